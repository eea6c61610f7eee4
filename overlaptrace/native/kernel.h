/* What a compiled loop is written with. It asks for its arguments by name and makes its results by name,
 * and NumPy owns all the memory, so it has no signature to keep in step and nothing to free:
 *
 *     KERNEL(lengths)
 *     {
 *         INPUTS(calls, int64_t *start_ns, *end_ns);
 *         OUTPUT(int64_t, length_ns, calls.rows);
 *         FOR (row, calls.rows) length_ns[row] = calls.end_ns[row] - calls.start_ns[row];
 *     }
 *
 *     native.run("lengths", calls=trace.arrays.calls)["length_ns"]
 */
#pragma once

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NONE = -1 };

struct kernel {
    void (*provide)(const char *name, const char *members, int64_t rows, bool zeroed, void *table);
    jmp_buf failed;
};

#define KERNEL(name)                                                                                         \
    static __attribute__((noinline)) void name##_body(struct kernel *kernel);                                \
    __attribute__((visibility("default"))) int name(__typeof__(((struct kernel *)0)->provide) provide)       \
    {                                                                                                        \
        struct kernel kernel = {.provide = provide};                                                         \
        if (setjmp(kernel.failed))                                                                           \
            return false;                                                                                    \
        name##_body(&kernel);                                                                                \
        return true;                                                                                         \
    }                                                                                                        \
    static void name##_body(struct kernel *kernel)

/* With NONE rows, it finds an argument. Else it makes a result: what that held so far, and then zeros if
 * asked. */
static inline void *kernel_fill(struct kernel *kernel, const char *name, const char *members, int64_t rows,
                                bool zeroed, void *table)
{
    *(int64_t *)table = NONE;
    kernel->provide(name, members, rows, zeroed, table);
    if (*(int64_t *)table == NONE)
        longjmp(kernel->failed, 1);
    return table;
}

/* Tables. Python reads the declaration of the members, and fills them in: a pointer with the column of that
 * name, and an int64_t or a double with the number. `rows` is the length of the first. */
#define TABLE(type, ...)                                                                                     \
    struct type {                                                                                            \
        int64_t rows;                                                                                        \
        __VA_ARGS__;                                                                                         \
    };                                                                                                       \
    static const char type##_members[] __attribute__((unused)) = #__VA_ARGS__
#define FILLED(type, name, rows, zeroed)                                                                     \
    (*(struct type *)kernel_fill(kernel, #name, type##_members, rows, zeroed, &(struct type){0}))
#define GIVEN(name) FILLED(name, name, NONE, false)
#define READ(name) const struct name name = GIVEN(name)
#define MAKE(name, rows) struct name name = FILLED(name, name, rows, true)
/* For a kernel that sets every element itself, and so need not pay for zeros. */
#define MAKE_UNSET(name, rows) struct name name = FILLED(name, name, rows, false)
#define RESIZE_TABLE(name, rows) (name = FILLED(name, name, rows, true))
/* The same, for a table that one kernel declares. */
#define INPUTS(name, ...)                                                                                    \
    TABLE(name, __VA_ARGS__);                                                                                 \
    READ(name)
#define OUTPUTS(name, rows, ...)                                                                             \
    TABLE(name, __VA_ARGS__);                                                                                 \
    MAKE(name, rows)
#define UNSET_OUTPUTS(name, rows, ...)                                                                       \
    TABLE(name, __VA_ARGS__);                                                                                 \
    MAKE_UNSET(name, rows)

/* Single arrays. */
struct array {
    int64_t length;
    void *data;
};
#define FILLED_ARRAY(type, name, length, zeroed)                                                             \
    (*(struct array *)kernel_fill(kernel, name, #type " *", length, zeroed, &(struct array){0}))
#define ARRAY(type, name, length) FILLED_ARRAY(type, name, length, true)
#define DECLARE(qualifier, type, variable, name, length, zeroed)                                             \
    struct array variable##_array = FILLED_ARRAY(type, name, length, zeroed);                                \
    qualifier type *restrict variable = variable##_array.data

#define LENGTH(variable) (variable##_array.length)
#define INPUT(type, name) DECLARE(const, type, name, #name, NONE, false)
#define COLUMN(type, table, column) DECLARE(const, type, table##_##column, #table "." #column, NONE, false)
#define SCALAR(type, name) const type name = *(type *)ARRAY(type, #name, NONE).data
#define OUTPUT(type, name, count) DECLARE(, type, name, #name, count, true)
#define UNSET_OUTPUT(type, name, count) DECLARE(, type, name, #name, count, false)
#define RESIZE(name, count) (name = (name##_array = ARRAY(void, #name, count)).data)
/* Memory for any type, which lasts until the kernel returns. */
#define SCRATCH(type, name, count)                                                                           \
    type *restrict name = ARRAY(uint64_t, "_" #name, ((count) * sizeof(type) + 7) / 8).data
#define UNSET_SCRATCH(type, name, count)                                                                     \
    type *restrict name = FILLED_ARRAY(uint64_t, "_" #name, ((count) * sizeof(type) + 7) / 8, false).data

#define FOR(index, count) for (int64_t index = 0, index##_bound = (count); index < index##_bound; index++)

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return least(most(value, low), high);
}
/* NaN if the first is. */
static inline double smaller(double a, double b) { return b < a ? b : a; }
static inline double larger(double a, double b) { return b > a ? b : a; }

/* For hashes. No two values give the same. */
static inline uint64_t mixed(uint64_t value)
{
    value *= 0x9E3779B97F4A7C15;
    return value ^ value >> 32;
}
