/* The program's own MPI library, found among the loaded objects. */
#pragma once

#include "core/base.h"
#include "functions.h"

/* Where a wrapper goes next. MPI_X goes to the next MPI_X, which may belong to another tool. */
enum prefix { PREFIX_MPI, PREFIX_PMPI, PREFIX_STUB, PREFIXES };

/* Wide enough for any MPI function; a callee ignores the arguments that it does not have. */
typedef int (*mpi_function)(word, word, word, word, word, word, word, word, word, word, word, word, word);

INTERNAL extern void *library_functions[PREFIXES][FUNCTION_COUNT];
INTERNAL extern atomic_bool library_bound;

/* Looks for the library until it is found. False while there is none. */
bool library_bind(void);
const char *library_path(void);
/* Any symbol of the library itself, or NULL. */
void *library_symbol(const char *name);

struct function_name {
    char text[64];
};

struct function_name library_name(enum prefix prefix, enum function function);
/* False if the symbol is no wrapped function. */
bool library_parse_name(const char *symbol, enum prefix *prefix, enum function *function);

INLINE void *library_function(enum prefix prefix, enum function function)
{
    if (unlikely(!atomic_load_explicit(&library_bound, memory_order_acquire)) && !library_bind())
        return NULL;
    return library_functions[prefix][function];
}

/* The result of a call to a function that no loaded library has. `first` is its first argument. */
int library_lacks(enum function function, word first);

/* The recorder's own queries: PMPI(Comm_rank, comm, &rank). No wrapper and no other tool sees them. */
#define HAS_PMPI(name) (library_functions[PREFIX_PMPI][F_##name] != NULL)
#define PMPI(name, ...) PMPI_PADDED(name, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
#define PMPI_PADDED(name, a, b, c, d, e, f, g, h, i, j, k, l, ...)                                           \
    ((mpi_function)library_functions[PREFIX_PMPI][F_##name])((word)(a), (word)(b), (word)(c), (word)(d),     \
                                                             (word)(e), (word)(f), (word)(g), (word)(h),     \
                                                             (word)(i), (word)(j), (word)(k), (word)(l), 0)
