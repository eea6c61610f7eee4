/* The dynamic tables of loaded objects. */
#pragma once

#include "core/base.h"

#include <link.h>

struct elf_tables {
    const ElfW(Dyn) * entries;
    ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *hash;
    const ElfW(Rela) * relocations, *call_relocations;
    size_t relocation_count, relative_count, call_relocation_count;
};

struct elf_tables elf_tables_of(const struct dl_phdr_info *object);
/* The symbol that the object itself defines under this name, or NULL. */
ElfW(Sym) * elf_definition(const struct elf_tables *tables, const char *name);
bool elf_holds(const struct dl_phdr_info *object, word address);
/* False if no loaded object holds the address. */
bool elf_object_at(word address, struct dl_phdr_info *object);
/* The first whose path has this text in it. False if there is none. */
bool elf_object_named(const char *text, struct dl_phdr_info *object);
/* The recorder's own object, with the loader's counts as they are now. */
struct dl_phdr_info elf_self(void);

static inline bool elf_self_holds(word address)
{
    struct dl_phdr_info self = elf_self();
    return elf_holds(&self, address);
}

struct elf_change {
    word *at, value;
};

/* Changes words of one table of a loaded object, and leaves their pages as protected as they were. */
bool elf_patch_all(const struct dl_phdr_info *object, const struct elf_change *changes, size_t count);

static inline bool elf_patch(const struct dl_phdr_info *object, word address, word value)
{
    return elf_patch_all(object, &(struct elf_change){(word *)address, value}, 1);
}

/* Visits each word that the loader fills with the address of another object's symbol. */
void elf_visit_references(const struct dl_phdr_info *object, bool with_calls,
                          void (*visit)(const struct dl_phdr_info *object, const ElfW(Sym) * symbol,
                                        const char *name, word *slot));

/* Loads a library from a path `below` the first `length` bytes of a folder. NULL if it cannot. */
void *elf_open_in(const char *folder, size_t length, const char *below, const char *name, int mode);
/* Loads the library of this name from the folder of the object that holds the address. NULL if it cannot. */
void *elf_open_beside(word address, const char *name, int mode);
