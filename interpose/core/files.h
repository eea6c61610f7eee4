/* The recorder's own files. Each is open only for a moment, so a program that closes every descriptor, or
 * counts them, neither breaks the recorder nor has its own files written to. These work even while the
 * program has no descriptor left, and leave errno alone. Each returns 0 or an error number. */
#pragma once

#include "core/base.h"

/* Makes or replaces a file, and any folders that it lacks: they may be local to each host. */
int file_create(const char *path, const void *bytes, size_t length);
/* ESTALE if the file no longer reaches `offset`. */
int file_write(const char *path, const void *bytes, size_t length, uint64_t offset);
int file_read(const char *path, void *bytes, size_t length, uint64_t offset);
/* Maps a file, shared, and makes it read-only, since a store to one that was truncated raises SIGBUS.
 * The mapping replaces what is at *memory, unless that is NULL. */
int file_map(const char *path, size_t length, void **memory);

/* True where a page fault can wait for a server, or fail there and raise SIGBUS. */
bool file_is_remote(const char *path);
