#include "core/elf.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
enum { GOT_ENTRY = R_X86_64_GLOB_DAT, POINTER = R_X86_64_64, CALL = R_X86_64_JUMP_SLOT };
#elif defined(__aarch64__)
enum { GOT_ENTRY = R_AARCH64_GLOB_DAT, POINTER = R_AARCH64_ABS64, CALL = R_AARCH64_JUMP_SLOT };
#elif defined(__powerpc64__)
enum { GOT_ENTRY = R_PPC64_GLOB_DAT, POINTER = R_PPC64_ADDR64, CALL = R_PPC64_JMP_SLOT };
#else
#error "the recorder supports x86-64, aarch64 and ppc64"
#endif

static const ElfW(Phdr) * segment_at(const struct dl_phdr_info *object, ElfW(Word) type, word address)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == type &&
            (!address || address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    }
    return NULL;
}

bool elf_holds(const struct dl_phdr_info *object, word address)
{
    return address && segment_at(object, PT_LOAD, address);
}

static int take_if_it_holds(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct dl_phdr_info *found = argument;
    if (!elf_holds(object, found->dlpi_addr))
        return 0;
    *found = *object;
    return 1;
}

bool elf_object_at(word address, struct dl_phdr_info *object)
{
    object->dlpi_addr = address;
    return dl_iterate_phdr(take_if_it_holds, object);
}

static int take_if_named(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct dl_phdr_info *found = argument;
    if (!strstr(object->dlpi_name, found->dlpi_name))
        return 0;
    *found = *object;
    return 1;
}

bool elf_object_named(const char *text, struct dl_phdr_info *object)
{
    object->dlpi_name = text;
    return dl_iterate_phdr(take_if_named, object);
}

struct dl_phdr_info elf_self(void)
{
    /* The search cannot fail, since the recorder is never unloaded. */
    static const char within = 0;
    struct dl_phdr_info self = {0};
    elf_object_at((word)&within, &self);
    return self;
}

struct elf_tables elf_tables_of(const struct dl_phdr_info *object)
{
    const ElfW(Phdr) *dynamic = segment_at(object, PT_DYNAMIC, 0);
    struct elf_tables tables = {.entries = dynamic ? (const ElfW(Dyn) *)(object->dlpi_addr + dynamic->p_vaddr)
                                                   : NULL};
    for (const ElfW(Dyn) *entry = tables.entries; entry && entry->d_tag; entry++) {
        /* Some loaders have already added the object's base to these. */
        word address = entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0);
        switch (entry->d_tag) {
        case DT_SYMTAB: tables.symbols = (ElfW(Sym) *)address; break;
        case DT_STRTAB: tables.names = (const char *)address; break;
        case DT_GNU_HASH: tables.gnu_hash = (const uint32_t *)address; break;
        case DT_HASH: tables.hash = (const uint32_t *)address; break;
        case DT_RELA: tables.relocations = (const ElfW(Rela) *)address; break;
        case DT_RELASZ: tables.relocation_count = entry->d_un.d_val / sizeof(ElfW(Rela)); break;
        case DT_RELACOUNT: tables.relative_count = entry->d_un.d_val; break;
        case DT_JMPREL: tables.call_relocations = (const ElfW(Rela) *)address; break;
        case DT_PLTRELSZ: tables.call_relocation_count = entry->d_un.d_val / sizeof(ElfW(Rela)); break;
        }
    }
    return tables;
}

static bool defines(const struct elf_tables *tables, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &tables->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && !strcmp(tables->names + symbol->st_name, name);
}

/* The table: the number of buckets, the first hashed symbol, the words of a filter and its shift; then the
 * filter, the buckets, and a hash for each symbol, whose lowest bit ends a bucket. */
static uint32_t by_gnu_hash(const struct elf_tables *tables, const char *name)
{
    const uint32_t *table = tables->gnu_hash, *buckets = table + 4 + 2 * table[2],
                   *hashes = buckets + table[0];
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    for (uint32_t index = table[0] ? buckets[hash % table[0]] : 0; index; index++) {
        uint32_t found = hashes[index - table[1]];
        if ((found | 1) == (hash | 1) && defines(tables, index, name))
            return index;
        if (found & 1)
            break;
    }
    return 0;
}

/* The table: the numbers of buckets and of symbols, the buckets, and each symbol's successor. */
static uint32_t by_hash(const struct elf_tables *tables, const char *name)
{
    const uint32_t *table = tables->hash, *buckets = table + 2, *successors = buckets + table[0];
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t index = table[0] ? buckets[hash % table[0]] : 0;
    while (index && !defines(tables, index, name))
        index = successors[index];
    return index;
}

ElfW(Sym) * elf_definition(const struct elf_tables *tables, const char *name)
{
    uint32_t index = tables->gnu_hash ? by_gnu_hash(tables, name) : tables->hash ? by_hash(tables, name) : 0;
    return index ? &tables->symbols[index] : NULL;
}

bool elf_patch_all(const struct dl_phdr_info *object, const struct elf_change *changes, size_t count)
{
    word low = UINTPTR_MAX, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = (word)changes[i].at < low ? (word)changes[i].at : low;
        high = (word)(changes[i].at + 1) > high ? (word)(changes[i].at + 1) : high;
    }
    const ElfW(Phdr) *segment = segment_at(object, PT_LOAD, low),
                     *relro = segment_at(object, PT_GNU_RELRO, low);
    if (!segment)
        return !count;
    word page_bytes = (word)sysconf(_SC_PAGESIZE), page = low & -page_bytes;
    bool sealed = relro && page < ((object->dlpi_addr + relro->p_vaddr + relro->p_memsz) & -page_bytes);
    int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
                     (segment->p_flags & PF_W && !sealed ? PROT_WRITE : 0);
    if (mprotect((void *)page, high - page, protection | PROT_WRITE))
        return false;
    for (size_t i = 0; i < count; i++)
        *changes[i].at = changes[i].value;
    mprotect((void *)page, high - page, protection);
    return true;
}

void elf_visit_references(const struct dl_phdr_info *object, bool with_calls,
                          void (*visit)(const struct dl_phdr_info *, const ElfW(Sym) *, const char *, word *))
{
    struct elf_tables tables = elf_tables_of(object);
    for (size_t i = tables.relative_count;
         i < tables.relocation_count + with_calls * tables.call_relocation_count; i++) {
        const ElfW(Rela) *relocation = i < tables.relocation_count
                                           ? &tables.relocations[i]
                                           : &tables.call_relocations[i - tables.relocation_count];
        word type = ELF64_R_TYPE(relocation->r_info);
        const ElfW(Sym) *symbol = &tables.symbols[ELF64_R_SYM(relocation->r_info)];
        if ((type == GOT_ENTRY || type == POINTER || type == CALL) && symbol->st_shndx == SHN_UNDEF)
            visit(object, symbol, tables.names + symbol->st_name,
                  (word *)(object->dlpi_addr + relocation->r_offset));
    }
}

void *elf_open_in(const char *folder, size_t length, const char *below, const char *name, int mode)
{
    char path[PATH_MAX];
    int needed = snprintf(path, sizeof path, "%.*s%s/%s", (int)length, folder, below, name);
    return length && needed < PATH_MAX ? dlopen(path, mode) : NULL;
}

void *elf_open_beside(word address, const char *name, int mode)
{
    struct dl_phdr_info object;
    const char *slash = elf_object_at(address, &object) ? strrchr(object.dlpi_name, '/') : NULL;
    return slash ? elf_open_in(object.dlpi_name, slash - object.dlpi_name, "", name, mode) : NULL;
}
