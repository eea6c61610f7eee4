#include "sites/unindexed.h"

#include "core/elf.h"
#include "core/files.h"
#include "sites/modules.h"
#include "trace/table.h"

#include <pthread.h>
#include <string.h>

void __register_frame(const void *records);

static bool read_section(const char *path, const ElfW(Ehdr) * head, unsigned index, ElfW(Shdr) * section)
{
    return index < head->e_shnum &&
           !file_read(path, section, sizeof *section, head->e_shoff + index * sizeof *section);
}

static bool find_section(const char *path, ElfW(Shdr) * section)
{
    static const char wanted[] = ".eh_frame";
    char name[sizeof wanted];
    ElfW(Ehdr) head;
    ElfW(Shdr) names;
    if (file_read(path, &head, sizeof head, 0) || !read_section(path, &head, head.e_shstrndx, &names))
        return false;
    for (unsigned i = 0; read_section(path, &head, i, section); i++)
        if (section->sh_flags == SHF_ALLOC &&
            !file_read(path, name, sizeof name, names.sh_offset + section->sh_name) &&
            !memcmp(name, wanted, sizeof name))
            return true;
    return false;
}

/* The file may have been replaced since it was loaded, so the section is believed only if it lies in one
 * segment, where its records follow each other up to an empty one at its end. */
static const void *loaded_records(const struct dl_phdr_info *object, const ElfW(Shdr) * section)
{
    bool is_loaded = false;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        word within = section->sh_addr - segment->p_vaddr;
        is_loaded |= segment->p_type == PT_LOAD && segment->p_flags & PF_R && within < segment->p_filesz &&
                     section->sh_size <= segment->p_filesz - within;
    }
    const char *records = (const char *)(object->dlpi_addr + section->sh_addr);
    uint32_t length;
    for (word at = 0; is_loaded && at + sizeof length <= section->sh_size; at += sizeof length + length) {
        memcpy(&length, records + at, sizeof length);
        if (!length)
            return at + sizeof length == section->sh_size ? records : NULL;
    }
    return NULL;
}

static bool register_object(const struct dl_phdr_info *object)
{
    ElfW(Shdr) section;
    const void *records = find_section(object->dlpi_name, &section) ? loaded_records(object, &section) : NULL;
    if (records)
        __register_frame(records);
    return records;
}

bool unindexed_register(const void *address)
{
    struct dl_phdr_info object;
    if (!elf_object_at((word)address, &object))
        return false;
    for (int i = 0; i < object.dlpi_phnum; i++)
        if (object.dlpi_phdr[i].p_type == PT_GNU_EH_FRAME)
            return false;
    /* libgcc would go on reading a library that was unloaded. Julia keeps its images. */
    if (module_at(address).owner != OWNER_JULIA)
        return false;
    enum { REGISTERED = 1, FAILED };
    static struct table tried;
    static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&registering);
    word outcome = table_get(&tried, (word)object.dlpi_phdr, 0);
    if (!outcome)
        table_put(&tried, (word)object.dlpi_phdr, 0,
                  outcome = register_object(&object) ? REGISTERED : FAILED);
    pthread_mutex_unlock(&registering);
    return outcome == REGISTERED;
}
