#include "trace/regions.h"

#include "trace/fibers.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 4096, REGION_END = 0, REGION_BEGIN = 1 };
/* A program may make up a new name for every region. Those beyond this much memory are not remembered. */
enum { NAME_BUCKETS = 1 << 14, MOST_NAME_BYTES = 4 << 20 };

struct name {
    struct name *next;
    uint32_t id, length;
    char text[];
};

/* Names are only ever added, so threads read them without a lock. */
static struct name *_Atomic names[NAME_BUCKETS];

static struct thread *recording_thread(void)
{
    if (recorder_state != RECORDER_ACTIVE)
        return NULL;
    if (inside_wrapper.stack)
        fibers_notice_move();
    return this_thread ? this_thread : thread_attach(THREAD_OTHER);
}

static void remember(struct name *_Atomic *bucket, uint32_t id, const char *text, uint32_t length)
{
    static atomic_size_t held_bytes;
    size_t bytes = sizeof(struct name) + length;
    struct name *name = atomic_fetch_add(&held_bytes, bytes) < MOST_NAME_BYTES ? malloc(bytes) : NULL;
    if (!name)
        return;
    *name = (struct name){.next = *bucket, .id = id, .length = length};
    memcpy(name->text, text, length);
    while (!atomic_compare_exchange_weak(bucket, &name->next, name))
        continue;
}

/* By its text, since one buffer may hold many names in turn. Threads that meet a new name at the same moment
 * each define it, which the reader does not mind. */
static uint32_t number_of(struct thread *thread, const char *text, size_t most_bytes)
{
    static atomic_uint defined;
    uint32_t length = 0;
    uint64_t hash = HASH_START;
    for (; text && length < most_bytes && length < LONGEST_NAME && text[length]; length++)
        hash = hash * 33 + (unsigned char)text[length];
    text = length ? text : "";
    struct name *_Atomic *bucket = &names[hash_word(hash) % NAME_BUCKETS];
    for (const struct name *name = *bucket; name; name = name->next)
        if (name->length == length && !memcmp(name->text, text, length))
            return name->id;
    uint32_t id = atomic_fetch_add(&defined, 1) + 1;
    log_define(&thread->log, DEFINE_NAME, id, text, length);
    remember(bucket, id, text, length);
    return id;
}

uint32_t overlaptrace_region_name(const char *name)
{
    struct thread *thread = recording_thread();
    return thread ? number_of(thread, name, SIZE_MAX) : 0;
}

static void put_edge(struct thread *thread, uint8_t edge, uint32_t name)
{
    if (log_is_full(&thread->log) && !thread->open_call)
        log_write_out(&thread->log);
    log_put(&thread->log, (struct record){.kind = RECORD_REGION,
                                          .flags = edge,
                                          .small = thread->region_depth,
                                          .medium = name,
                                          .large = clock_ticks()});
}

void overlaptrace_region_begin(uint32_t name)
{
    struct thread *thread = recording_thread();
    if (!thread)
        return;
    put_edge(thread, REGION_BEGIN, name);
    thread->region_depth++;
}

void overlaptrace_region_end(void)
{
    struct thread *thread = recording_thread();
    if (!thread || !thread->region_depth)
        return;
    thread->region_depth--;
    put_edge(thread, REGION_END, 0);
}

void regions_mark(int begins, const char *name, size_t most_bytes)
{
    struct thread *thread = recording_thread();
    if (thread && begins)
        overlaptrace_region_begin(number_of(thread, name, most_bytes));
    else if (thread)
        overlaptrace_region_end();
}

/* How overlaptrace/include finds regions_mark. Users build those files into their programs, so this note and
 * that function's signature must stay as they are; another interface needs a note of another type. */
__asm__(".pushsection .note.overlaptrace, \"a\", %note\n"
        ".balign 4\n"
        ".long 13, 4, 1\n" /* the sizes of the owner and the body, and the type */
        ".asciz \"overlaptrace\"\n"
        ".balign 4\n"
        ".long regions_mark - .\n"
        ".popsection");
