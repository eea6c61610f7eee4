#include "pmpi/hide.h"

#include "core/elf.h"
#include "pmpi/library.h"

static void clear_if_missing(const struct dl_phdr_info *object, const ElfW(Sym) * symbol, const char *name,
                             word *slot)
{
    enum prefix prefix;
    enum function function;
    if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && library_parse_name(name, &prefix, &function) &&
        !library_functions[prefix][function] && elf_self_holds(*slot))
        elf_patch(object, (word)slot, 0);
}

static int clear_weak_references(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    elf_visit_references(object, false, clear_if_missing);
    return 0;
}

void hide_missing_weak_references(void) { dl_iterate_phdr(clear_weak_references, NULL); }

void hide_missing_exports(void)
{
    struct dl_phdr_info self = elf_self();
    /* The dynamic linker passes over a symbol whose value is 0. */
    struct elf_tables tables = elf_tables_of(&self);
    for (int prefix = PREFIX_MPI; prefix <= PREFIX_PMPI; prefix++)
        for (int function = 0; function < FUNCTION_COUNT; function++)
            if (!library_functions[prefix][function])
                elf_patch(&self,
                          (word)&elf_definition(&tables, library_name(prefix, function).text)->st_value, 0);
}
