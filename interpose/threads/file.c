#include "threads/file.h"

#include "core/settings.h"
#include "sites/modules.h"
#include "trace/log.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

enum { BUFFERED_RECORDS = 2048, MOST_MODULES = 1024, CACHED_PAGE_BITS = 10, PAGE_BITS = 12 };

static struct threads_record buffer[BUFFERED_RECORDS];
static size_t buffered;
static struct spool spool;

static uint64_t module_hashes[MOST_MODULES];
static uint32_t module_count;
static struct {
    word page, base;
    uint32_t module;
} pages[1 << CACHED_PAGE_BITS];

void threads_file_flush(void)
{
    if (spool.length && !PEEK(recording_stopped))
        spool_succeeded(spool_append(&spool, buffer, buffered * sizeof *buffer));
    buffered = 0;
}

void threads_file_put(struct threads_record record)
{
    if (buffered == BUFFERED_RECORDS)
        threads_file_flush();
    buffer[buffered++] = record;
}

static void keep_modules(struct spool *from, const void *records, size_t count)
{
    for (const struct threads_record *record = records; count--; record++)
        if (record->kind == THREADS_MODULE || record->kind == THREADS_TEXT)
            spool_keep(from, record, sizeof *record);
}

void threads_file_begin(bool sampled)
{
    if (spool.path || recording_stopped) /* MPI has started again */
        return;
    spool = (struct spool){.record_bytes = sizeof *buffer, .kind = SPOOL_THREADS, .condense = keep_modules};
    struct threads_record header = {
        .kind = THREADS_HEADER, .flags = sampled, .slot = THREADS_VERSION, .values = {log_identity.process}};
    bool is_named = asprintf(&spool.path, "%s/threads.%016lx.%016lx.ots", settings.folder,
                             (unsigned long)log_identity.run, (unsigned long)log_identity.process) >= 0;
    spool_succeeded(is_named ? spool_open(&spool, &header, sizeof header) : ENOMEM);
}

static uint32_t number_of(const struct module *module)
{
    uint64_t hash = hash_text(hash_text(HASH_START, module->path), module->build_id);
    for (uint32_t i = 0; i < module_count; i++)
        if (module_hashes[i] == hash)
            return i + 1;
    if (!*module->path || module_count == MOST_MODULES)
        return 0;
    module_hashes[module_count++] = hash;
    char text[sizeof module->path + sizeof module->build_id + sizeof *buffer] = "";
    size_t length = (size_t)sprintf(text, "%s%c%s", module->path, 0, module->build_id);
    threads_file_put((struct threads_record){.kind = THREADS_MODULE, .values = {module_count, length}});
    for (size_t done = 0; done < length; done += sizeof *buffer - 1) {
        struct threads_record part = {.kind = THREADS_TEXT};
        memcpy((char *)&part + 1, text + done, sizeof part - 1);
        threads_file_put(part);
    }
    return module_count;
}

uint32_t threads_file_module(word address, uint64_t *offset)
{
    word page = address >> PAGE_BITS;
    unsigned at = cache_index(page, CACHED_PAGE_BITS);
    if (pages[at].page != page) {
        struct module module = module_at((const void *)address);
        pages[at].page = page;
        pages[at].base = module.base;
        pages[at].module = number_of(&module);
    }
    *offset = pages[at].module ? address - pages[at].base : 0;
    return pages[at].module;
}

static int count_changes(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = object->dlpi_adds + object->dlpi_subs;
    return 1;
}

void threads_file_check_modules(void)
{
    static unsigned long long known;
    unsigned long long changes = 0;
    dl_iterate_phdr(count_changes, &changes);
    if (changes != known)
        memset(pages, 0, sizeof pages);
    known = changes;
}
