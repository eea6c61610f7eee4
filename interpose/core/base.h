/* What every part of the recorder uses. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
/* For a variable that every call reads: it is then reached without the global offset table. */
#define INTERNAL __attribute__((visibility("hidden")))
/* The usual case of each step of a call is INLINE, and hands any other case to a function. */
#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define PEEK(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)

/* Any MPI argument. All of them travel in 64-bit integer registers or stack slots, so one signature
 * serves every ABI. Above an int, the upper half of a word is junk. */
typedef uintptr_t word;
_Static_assert(sizeof(word) == 8, "the recorder needs a 64-bit target");

static inline uint64_t hash_word(uint64_t value) { return value * 0x9e3779b97f4a7c15u >> 32; }

/* Its upper bits are the best. */
static inline uint64_t hash_words(uint64_t first, uint64_t second)
{
    uint64_t mixed = (first + 1) * 0x9e3779b97f4a7c15u;
    return ((mixed ^ mixed >> 29) + second) * 0xbf58476d1ce4e5b9u;
}

/* A place in a cache of 2^bits entries. */
INLINE unsigned cache_index(word key, unsigned bits) { return (uint32_t)key * 0x9e3779b1u >> (32 - bits); }

#define HASH_START 0xcbf29ce484222325u
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    while (*text)
        hash = (hash ^ (unsigned char)*text++) * 0x100000001b3u;
    return hash;
}
