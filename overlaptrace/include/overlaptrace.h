/* Marks regions of a C or C++ program for overlaptrace. There is nothing to link, and a program that is not
 * traced runs as before. You may copy this file into your project.
 *
 *     overlaptrace_begin("step");            C and C++
 *     ...
 *     overlaptrace_end();
 *
 *     overlaptrace::region guard("step");    C++: until the end of the scope
 *
 * Regions nest, and each ends on the thread that began it. The name is copied. A region that begins before
 * MPI_Init is not recorded. With OVERLAPTRACE_DISABLE defined, and off 64-bit Linux, the calls are empty. */
#ifndef OVERLAPTRACE_H
#define OVERLAPTRACE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
#define OVERLAPTRACE_INLINE_ inline
#elif defined(__GNUC__)
#define OVERLAPTRACE_INLINE_ static __inline__
#else
#define OVERLAPTRACE_INLINE_ static inline
#endif

#if defined(__linux__) && defined(__LP64__) && defined(__GNUC__) && !defined(OVERLAPTRACE_DISABLE)
/* One source serves C89 and C++, so it cannot follow every project's choice of warnings. */
#pragma GCC system_header

/* The recorder gives the place of its entry point in an ELF note. dlsym would need -ldl before glibc 2.34,
 * and a weak symbol stays null in a program that is not position-independent. <link.h> has these
 * declarations only under _GNU_SOURCE, and with a thousand macros. */
struct overlaptrace_segment_ {
    uint32_t type, flags;
    uint64_t offset, address, physical_address, file_bytes, bytes, alignment;
};
struct overlaptrace_module_ {
    uintptr_t base;
    const char *path;
    const struct overlaptrace_segment_ *segments;
    uint16_t segment_count;
};
extern int overlaptrace_each_module_(int (*)(struct overlaptrace_module_ *, size_t, void *),
                                     void *) __asm__("dl_iterate_phdr");
typedef void (*overlaptrace_entry_)(int begins, const char *name, size_t most_bytes);

OVERLAPTRACE_INLINE_ int overlaptrace_search_(struct overlaptrace_module_ *loaded, size_t size, void *entry)
{
    enum { notes = 4, version = 1, offset_word = 7 };
    static const char owner[] = "overlaptrace";
    const struct overlaptrace_segment_ *segment = loaded->segments;
    (void)size;
    for (; segment < loaded->segments + loaded->segment_count; segment++) {
        const uint32_t *note = (const uint32_t *)(loaded->base + segment->address);
        uint64_t words = segment->type == notes && segment->alignment == 4 ? segment->bytes / 4 : 0, at = 0;
        /* A note is its owner's size, its body's size, its type, the owner and the body. */
        for (; at + offset_word < words; at += 3 + (note[at] + 3ul) / 4 + (note[at + 1] + 3ul) / 4)
            if (note[at] == sizeof owner && note[at + 2] == version &&
                !memcmp(note + at + 3, owner, sizeof owner)) {
                const uint32_t *offset = note + at + offset_word;
                *(uintptr_t *)entry = (uintptr_t)((intptr_t)offset + (int32_t)*offset);
                return 1;
            }
    }
    return 0;
}

OVERLAPTRACE_INLINE_ void overlaptrace_mark_(int begins, const char *name)
{
    enum { unknown, absent };
    static uintptr_t known;
    uintptr_t entry = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (entry == unknown) {
        uintptr_t found = absent;
        overlaptrace_each_module_(overlaptrace_search_, &found);
        __atomic_store_n(&known, entry = found, __ATOMIC_RELAXED);
    }
    if (entry != absent)
        ((overlaptrace_entry_)entry)(begins, name, (size_t)-1);
}
#else
OVERLAPTRACE_INLINE_ void overlaptrace_mark_(int begins, const char *name) { (void)begins, (void)name; }
#endif

OVERLAPTRACE_INLINE_ void overlaptrace_begin(const char *name) { overlaptrace_mark_(1, name); }

/* Ends the calling thread's innermost region. */
OVERLAPTRACE_INLINE_ void overlaptrace_end(void) { overlaptrace_mark_(0, ""); }

#ifdef __cplusplus
namespace overlaptrace
{
class region
{
  public:
    explicit region(const char *name) { overlaptrace_begin(name); }
    explicit region(char *name) { overlaptrace_begin(name); }
    /* For std::string and its like. */
    template <class String> explicit region(const String &name) { overlaptrace_begin(name.c_str()); }
    ~region() { overlaptrace_end(); }

  private:
    region(const region &);
    region &operator=(const region &);
};
} /* namespace overlaptrace */
#endif

#undef OVERLAPTRACE_INLINE_
#endif
