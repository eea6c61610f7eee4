#include "mpi/hide.h"

#include "mpi/library.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
enum { GOT_ENTRY = R_X86_64_GLOB_DAT, POINTER = R_X86_64_64 };
#elif defined(__aarch64__)
enum { GOT_ENTRY = R_AARCH64_GLOB_DAT, POINTER = R_AARCH64_ABS64 };
#elif defined(__powerpc64__)
enum { GOT_ENTRY = R_PPC64_GLOB_DAT, POINTER = R_PPC64_ADDR64 };
#else
#error "the recorder supports x86-64, aarch64 and ppc64"
#endif

struct tables {
    ElfW(Sym) * symbols;
    const char *names;
    const ElfW(Rela) * relocations;
    size_t relocation_count, relative_count;
};

static int by_name(const void *name, const void *entry) { return strcmp(name, *(const char *const *)entry); }

static bool is_missing(const char *symbol)
{
    enum prefix prefix = *symbol == 'P' ? PREFIX_PMPI : PREFIX_MPI;
    const char *name = symbol + (prefix == PREFIX_PMPI);
    const char *const *entry = strncmp(name, "MPI_", 4) ? NULL
                                                        : bsearch(name, function_names, FUNCTION_COUNT,
                                                                  sizeof *function_names, by_name);
    return entry && !library_functions[prefix][entry - function_names];
}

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

static struct tables tables_of(const struct dl_phdr_info *object)
{
    struct tables tables = {0};
    const ElfW(Phdr) *dynamic = segment_at(object, PT_DYNAMIC, 0);
    if (!dynamic)
        return tables;
    for (const ElfW(Dyn) *entry = (const ElfW(Dyn) *)(object->dlpi_addr + dynamic->p_vaddr); entry->d_tag;
         entry++) {
        /* Some loaders have already added the object's base to these. */
        word address = entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0);
        switch (entry->d_tag) {
        case DT_SYMTAB: tables.symbols = (ElfW(Sym) *)address; break;
        case DT_STRTAB: tables.names = (const char *)address; break;
        case DT_RELA: tables.relocations = (const ElfW(Rela) *)address; break;
        case DT_RELASZ: tables.relocation_count = entry->d_un.d_val / sizeof(ElfW(Rela)); break;
        case DT_RELACOUNT: tables.relative_count = entry->d_un.d_val; break;
        }
    }
    return tables;
}

/* Zeroes one word of a loaded object, and leaves its page as protected as it was. */
static void clear(const struct dl_phdr_info *object, word address)
{
    const ElfW(Phdr) *segment = segment_at(object, PT_LOAD, address),
                     *relro = segment_at(object, PT_GNU_RELRO, address);
    if (!segment)
        return;
    word page_bytes = (word)sysconf(_SC_PAGESIZE), page = address & -page_bytes;
    bool sealed = relro && page < ((object->dlpi_addr + relro->p_vaddr + relro->p_memsz) & -page_bytes);
    int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
                     (segment->p_flags & PF_W && !sealed ? PROT_WRITE : 0);
    if (mprotect((void *)page, page_bytes, protection | PROT_WRITE))
        return;
    *(word *)address = 0;
    mprotect((void *)page, page_bytes, protection);
}

static int find_self(struct dl_phdr_info *object, size_t size, void *self)
{
    (void)size;
    *(struct dl_phdr_info *)self = *object;
    return segment_at(object, PT_LOAD, (word)&library_bound) != NULL;
}

static int clear_weak_references(struct dl_phdr_info *object, size_t size, void *self)
{
    (void)size;
    struct tables tables = tables_of(object);
    for (size_t i = tables.relative_count; i < tables.relocation_count; i++) {
        const ElfW(Rela) *relocation = &tables.relocations[i];
        if (ELF64_R_TYPE(relocation->r_info) != GOT_ENTRY && ELF64_R_TYPE(relocation->r_info) != POINTER)
            continue;
        const ElfW(Sym) *symbol = &tables.symbols[ELF64_R_SYM(relocation->r_info)];
        word address = object->dlpi_addr + relocation->r_offset;
        if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && symbol->st_shndx == SHN_UNDEF &&
            is_missing(tables.names + symbol->st_name) && *(word *)address &&
            segment_at(self, PT_LOAD, *(word *)address))
            clear(object, address);
    }
    return 0;
}

void hide_missing_weak_references(void)
{
    struct dl_phdr_info self;
    if (dl_iterate_phdr(find_self, &self))
        dl_iterate_phdr(clear_weak_references, &self);
}

void hide_missing_exports(void)
{
    struct dl_phdr_info self;
    if (!dl_iterate_phdr(find_self, &self))
        return;
    /* The dynamic linker passes over a symbol whose value is 0. The table states no length, but holds at
     * least the exported wrappers, so walk it until all of those have been seen. */
    struct tables tables = tables_of(&self);
    ElfW(Sym) *symbol = tables.symbols;
    for (int wrappers = 0; wrappers < 2 * FUNCTION_COUNT; symbol++) {
        const char *name = tables.names + symbol->st_name;
        if (strncmp(name, "MPI_", 4) && strncmp(name, "PMPI_", 5))
            continue;
        wrappers++;
        if (is_missing(name))
            clear(&self, (word)&symbol->st_value);
    }
}
