#include "pmpi/library.h"

#include "core/elf.h"
#include "core/system.h"
#include "pmpi/abi.h"
#include "pmpi/hide.h"
#include "pmpi/redirect.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *library_functions[PREFIXES][FUNCTION_COUNT];
atomic_bool library_bound;
static const char *bound_path = "";
static void *bound_handle;

const char *library_path(void) { return bound_path; }

struct function_name library_name(enum prefix prefix, enum function function)
{
    struct function_name name = {"P"};
    strcpy(name.text + (prefix == PREFIX_PMPI), function_names[function]);
    return name;
}

static int by_name(const void *name, const void *entry) { return strcmp(name, *(const char *const *)entry); }

bool library_parse_name(const char *symbol, enum prefix *prefix, enum function *function)
{
    *prefix = *symbol == 'P' ? PREFIX_PMPI : PREFIX_MPI;
    const char *name = symbol + (*prefix == PREFIX_PMPI);
    const char *const *entry = strncmp(name, "MPI_", 4) ? NULL
                                                        : bsearch(name, function_names, FUNCTION_COUNT,
                                                                  sizeof *function_names, by_name);
    *function = entry ? (enum function)(entry - function_names) : FUNCTION_COUNT;
    return entry;
}

static void *foreign_symbol(void *scope, const char *name)
{
    void *address = dlsym(scope, name);
    enum prefix prefix;
    enum function function;
    if (!elf_self_holds((word)address))
        return address;
    return library_parse_name(name, &prefix, &function) ? redirect_original(prefix, function) : NULL;
}

struct nth_object {
    int skip;
    char path[1024];
};

static int copy_nth_path(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct nth_object *nth = argument;
    if (nth->skip--)
        return 0;
    snprintf(nth->path, sizeof nth->path, "%s", object->dlpi_name);
    return 1;
}

/* mpi4py and plug-in hosts load MPI with RTLD_LOCAL, where RTLD_NEXT does not look. Objects are opened
 * outside dl_iterate_phdr, which holds a lock that dlopen may want. */
static void *find_definition(const char *name)
{
    void *address = foreign_symbol(RTLD_NEXT, name);
    for (int index = 1; !address; index++) {
        struct nth_object nth = {.skip = index};
        if (!dl_iterate_phdr(copy_nth_path, &nth))
            break;
        void *object = *nth.path ? dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (object) {
            address = foreign_symbol(object, name);
            dlclose(object);
        }
    }
    return address;
}

void *library_symbol(const char *name)
{
    void *address = bound_handle ? foreign_symbol(bound_handle, name) : NULL;
    address = address ? address : find_definition(name);
    dlerror();
    return address;
}

static void *open_library(const char **path)
{
    void *init = find_definition("PMPI_Init");
    if (!init)
        init = find_definition("MPI_Init"); /* stub libraries have no profiling interface */
    Dl_info home;
    if (!init || !dladdr(init, &home))
        return NULL;
    *path = home.dli_fname;
    return dlopen(home.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

bool library_bind(void)
{
    const char *path;
    void *library = open_library(&path);
    void *found[2][FUNCTION_COUNT];
    for (int function = 0; library && function < FUNCTION_COUNT; function++)
        for (int prefix = PREFIX_MPI; prefix <= PREFIX_PMPI; prefix++) {
            struct function_name name = library_name(prefix, function);
            void *next = foreign_symbol(RTLD_NEXT, name.text);
            found[prefix][function] = next ? next : foreign_symbol(library, name.text);
        }
    if (library) {
        static pthread_mutex_t binding = PTHREAD_MUTEX_INITIALIZER;
        pthread_mutex_lock(&binding);
        if (!library_bound) {
            memcpy(library_functions, found, sizeof found);
            bound_path = path;
            bound_handle = library;
            abi_select(library, path);
            hide_missing_exports();
            hide_missing_weak_references();
            atomic_store(&library_bound, true);
        }
        pthread_mutex_unlock(&binding);
    }
    dlerror(); /* the program must not find our failed look-ups there */
    return library != NULL;
}

int library_lacks(enum function function, word first)
{
    /* Libraries with optional MPI support look these two up by name, to learn whether to use it. */
    if (function == F_Initialized || function == F_Finalized) {
        *(int *)first = 0;
        return 0;
    }
    warn_once("the program called %s, which %s", function_names[function],
              library_bound ? "its MPI library lacks" : "no loaded library provides");
    return abi.err_unsupported ? abi.err_unsupported : 1;
}
