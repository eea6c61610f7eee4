#include "pmpi/redirect.h"

#include "core/elf.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* Every MPI has this, and no tool that stands in for PMPI functions has a use for it. */
#define MARK_OF_AN_MPI "PMPI_Get_processor_name"

static atomic_bool is_wanted;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static struct dl_phdr_info self, library;
static struct {
    word original, wrapper;
} redirected[2][FUNCTION_COUNT];
static bool has_failed;

void *redirect_original(enum prefix prefix, enum function function)
{
    return (void *)redirected[prefix][function].original;
}

bool redirect_covers(const void *address)
{
    return !has_failed && (!library.dlpi_phdr || elf_holds(&library, (word)address));
}

static void mend_reference(const struct dl_phdr_info *object, const ElfW(Sym) * symbol, const char *name,
                           word *slot)
{
    (void)symbol;
    enum prefix prefix;
    enum function function;
    if (library_parse_name(name, &prefix, &function) && redirected[prefix][function].wrapper &&
        *slot == redirected[prefix][function].original)
        has_failed |= !elf_patch(object, (word)slot, redirected[prefix][function].wrapper);
}

static int mend_references(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    elf_visit_references(object, true, mend_reference);
    return 0;
}

/* Another tool may come between a wrapper and MPI. It finds MPI by dlsym, and must not be led back to itself.
 */
static bool goes_straight_to_mpi(const char *name)
{
    word next = (word)dlsym(RTLD_NEXT, name);
    return !next || elf_holds(&library, next);
}

/* A program may call these before it starts MPI, to learn which library it has, and then go on to another.
 * The first call of a wrapper would tie the recorder to this one. */
static bool may_only_probe(enum function function)
{
    const char *name = function_names[function];
    return function == F_Get_library_version || function == F_Initialized || function == F_Finalized ||
           function == F_Get_processor_name || !strncmp(name, "MPI_Err", 7) || !strncmp(name, "MPI_Info_", 9);
}

static void redirect_symbols(void)
{
    struct elf_tables ours = elf_tables_of(&self), theirs = elf_tables_of(&library);
    static struct elf_change changes[2 * FUNCTION_COUNT];
    size_t count = 0;
    for (int function = 0; function < FUNCTION_COUNT; function++) {
        word wrapper = 0;
        for (int prefix = PREFIX_PMPI; prefix >= PREFIX_MPI; prefix--) {
            struct function_name name = library_name(prefix, function);
            ElfW(Sym) *symbol = elf_definition(&theirs, name.text);
            if (symbol && ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
                symbol = NULL;
            if (symbol && !may_only_probe(function) && goes_straight_to_mpi(name.text))
                wrapper = self.dlpi_addr + elf_definition(&ours, name.text)->st_value;
            redirected[prefix][function].original = symbol ? library.dlpi_addr + symbol->st_value : 0;
            redirected[prefix][function].wrapper = symbol ? wrapper : 0;
            if (symbol && wrapper)
                changes[count++] = (struct elf_change){&symbol->st_value, wrapper - library.dlpi_addr};
        }
    }
    has_failed = !elf_patch_all(&library, changes, count);
    dlerror();
}

static int find_mpi(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct elf_tables tables = elf_tables_of(object);
    if (!object->dlpi_name[0] || object->dlpi_addr == self.dlpi_addr ||
        !elf_definition(&tables, MARK_OF_AN_MPI))
        return 0;
    *(struct dl_phdr_info *)argument = *object;
    return 1;
}

static void redirect_if_new(void)
{
    static unsigned long long loads_seen;
    struct dl_phdr_info found;
    self = elf_self();
    if (loads_seen == self.dlpi_adds)
        return;
    loads_seen = self.dlpi_adds;
    if (!dl_iterate_phdr(find_mpi, &found))
        return;
    /* Is it changed already? One that was only tried, and closed again, has taken its changes with it. */
    struct elf_tables tables = elf_tables_of(&found);
    const ElfW(Sym) *sample = elf_definition(&tables, "PMPI_Comm_rank");
    if (!sample || !elf_holds(&found, found.dlpi_addr + sample->st_value))
        return;
    library = found;
    redirect_symbols();
    dl_iterate_phdr(mend_references, NULL);
}

void redirect_notice_load(void)
{
    if (!PEEK(is_wanted) || PEEK(library_bound) || pthread_mutex_trylock(&held))
        return;
    redirect_if_new();
    pthread_mutex_unlock(&held);
}

void redirect_start(void)
{
    is_wanted = true;
    pthread_mutex_lock(&held);
    redirect_if_new();
    pthread_mutex_unlock(&held);
}
