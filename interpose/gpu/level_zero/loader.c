/* The recorder exports nothing of Level Zero, since programs look for its functions to learn whether it is
 * there. Instead two of the loader's own symbols are pointed at wrappers, as pmpi/redirect.c does for MPI. */
#include "gpu/level_zero/loader.h"

#include "core/elf.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define LOADER "/libze_loader.so"

typedef int starter(word, word, word);
static starter init, init_drivers;

static struct {
    const char *name;
    starter *wrapper, *original;
} starters[] = {{"zeInit", init, NULL}, {"zeInitDrivers", init_drivers, NULL}};

static void (*on_start)(void);
static atomic_bool was_missed;
static void *library;

static int after_start(int result)
{
    int programs_errno = errno;
    if (!result)
        on_start();
    errno = programs_errno;
    return result;
}

static int init(word flags, word second, word third)
{
    return after_start(starters[0].original(flags, second, third));
}

static int init_drivers(word count, word drivers, word description)
{
    return after_start(starters[1].original(count, drivers, description));
}

static void mend_reference(const struct dl_phdr_info *object, const ElfW(Sym) * symbol, const char *name,
                           word *slot)
{
    (void)symbol;
    for (size_t i = 0; i < LENGTH(starters); i++)
        if (starters[i].original && *slot == (word)starters[i].original && !strcmp(name, starters[i].name) &&
            !elf_patch(object, (word)slot, (word)starters[i].wrapper))
            was_missed = true;
}

static int mend_references(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    elf_visit_references(object, true, mend_reference);
    return 0;
}

/* One that was only tried, and closed again, has taken its changes with it. */
static bool is_redirected(const struct dl_phdr_info *loader)
{
    struct elf_tables tables = elf_tables_of(loader);
    const ElfW(Sym) *symbol = elf_definition(&tables, starters[0].name);
    return symbol && loader->dlpi_addr + symbol->st_value == (word)starters[0].wrapper;
}

bool loader_is_new(void)
{
    struct dl_phdr_info loader;
    return !was_missed && elf_object_named(LOADER, &loader) && !is_redirected(&loader);
}

void loader_watch(void (*started)(void))
{
    struct dl_phdr_info loader, layer;
    /* The loader opens this as it starts. */
    if ((was_missed =
             !elf_object_named(LOADER, &loader) || elf_object_named("/libze_tracing_layer.so", &layer)))
        return;
    on_start = started;
    struct elf_tables tables = elf_tables_of(&loader);
    for (size_t i = 0; i < LENGTH(starters); i++) {
        ElfW(Sym) *symbol = elf_definition(&tables, starters[i].name);
        starters[i].original = symbol ? (starter *)(loader.dlpi_addr + symbol->st_value) : NULL;
        if (symbol &&
            !elf_patch(&loader, (word)&symbol->st_value, (word)starters[i].wrapper - loader.dlpi_addr))
            was_missed = true;
    }
    was_missed |= !starters[0].original;
    dl_iterate_phdr(mend_references, NULL);
}

bool loader_is_watched(void) { return on_start && !was_missed; }

bool loader_hold(void)
{
    struct dl_phdr_info loader;
    if (elf_object_named(LOADER, &loader))
        library = dlopen(loader.dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
    return library;
}

void *loader_function(const char *name)
{
    void *function = dlsym(library, name);
    dlerror();
    return function;
}
