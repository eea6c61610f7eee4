/* Finds and loads PTI. */
#pragma once

#include "core/base.h"

struct pti {
    uint64_t version; /* 10200 for 1.2.0 */
    int (*ViewSetCallbacks)(void (*provide)(uint8_t **, size_t *), void (*take)(uint8_t *, size_t, size_t));
    int (*ViewSetTimestampCallback)(uint64_t (*)(void));
    int (*ViewEnable)(int kind);
    int (*ViewGetNextRecord)(uint8_t *buffer, size_t used, void **record);
    int (*FlushAllViews)(void);
};

/* Why PTI is to be left alone, or NULL. */
const char *pti_refusal(void);
/* NULL, or what went wrong and what to do. */
const char *pti_load(struct pti *pti);
