/* Left alone, PTI's destructors can hang exit(). They wait for its thread, which a forked child lacks. And if
 * it started before main, they run after the tracing layer's, and use a lock that is gone. */
#pragma once

#include "core/elf.h"

/* Those that the object registers from now on run with the recorder's, which is the first library to end,
 * and only in this process. */
void destructors_adopt(const struct dl_phdr_info *object);
