/* Reads and writes words of the program's memory through the kernel, which fails where a load or a store
 * would fault. A call takes about 2 µs, and each 16 words add a quarter of that. */
#pragma once

#include "core/base.h"

#include <sys/uio.h>

/* `packed` holds the words end to end. False unless all were copied. */
bool words_read(const struct iovec *words, unsigned count, void *packed);
bool words_write(const struct iovec *words, unsigned count, const void *packed);
