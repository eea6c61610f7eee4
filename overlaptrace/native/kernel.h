/* What a compiled loop is written with. It asks for its arguments by name and makes its results by name,
 * and NumPy owns all the memory, so it has no signature to keep in step and nothing to free:
 *
 *     KERNEL(lengths)
 *     {
 *         COLUMN(int64_t, calls, start_ns);
 *         COLUMN(int64_t, calls, end_ns);
 *         OUTPUT(int64_t, length_ns, LENGTH(calls_start_ns));
 *         FOR (row, LENGTH(length_ns)) length_ns[row] = calls_end_ns[row] - calls_start_ns[row];
 *     }
 *
 *     native.run("lengths", calls=trace.calls)["length_ns"]
 */
#pragma once

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NONE = -1 };

struct array {
    void *data;
    int64_t length;
    bool given;
};

struct kernel {
    void (*provide)(const char *name, char type, int64_t length, bool zeroed, struct array *answer);
    jmp_buf failed;
};

/* With a length of NONE, an argument. Else a result of that length: what it already held, and then zeros if
 * asked. */
static inline struct array kernel_array(struct kernel *kernel, const char *name, char type, int64_t length,
                                        bool zeroed)
{
    struct array answer = {0};
    kernel->provide(name, type, length, zeroed, &answer);
    if (!answer.given)
        longjmp(kernel->failed, 1);
    return answer;
}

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

// clang-format off
#define NUMPY_TYPE(type) _Generic((type){0}, bool: '?', int8_t: 'b', uint8_t: 'B', int16_t: 'h', uint16_t: 'H', \
                                  int32_t: 'i', uint32_t: 'I', int64_t: 'l', uint64_t: 'L', double: 'd')
// clang-format on
#define ARRAY(type, name, length) kernel_array(kernel, name, NUMPY_TYPE(type), length, true)
#define DECLARE(qualifier, type, variable, name, count)                                                      \
    struct array variable##_array = ARRAY(type, name, count);                                                \
    qualifier type *restrict variable = variable##_array.data

#define LENGTH(variable) (variable##_array.length)
#define INPUT(type, name) DECLARE(const, type, name, #name, NONE)
#define COLUMN(type, table, column) DECLARE(const, type, table##_##column, #table "." #column, NONE)
#define SCALAR(type, name) const type name = *(type *)ARRAY(type, #name, NONE).data
#define OUTPUT(type, name, count) DECLARE(, type, name, #name, count)
#define OUTPUT_COLUMN(type, table, column, count) DECLARE(, type, table##_##column, #table "." #column, count)
/* For a kernel that sets every element itself, and so need not pay for zeros. */
#define UNSET(type, variable, name, count)                                                                   \
    struct array variable##_array = kernel_array(kernel, name, NUMPY_TYPE(type), count, false);              \
    type *restrict variable = variable##_array.data
#define UNSET_OUTPUT(type, name, count) UNSET(type, name, #name, count)
#define UNSET_COLUMN(type, table, column, count) UNSET(type, table##_##column, #table "." #column, count)
#define UNSET_SCRATCH(type, name, count)                                                                     \
    type *restrict name = kernel_array(kernel, "_" #name, 'L', ((count) * sizeof(type) + 7) / 8, false).data
/* Zeroed memory for any type, which lasts until the kernel returns. */
#define SCRATCH(type, name, count)                                                                           \
    type *restrict name = ARRAY(uint64_t, "_" #name, ((count) * sizeof(type) + 7) / 8).data
/* Shortens or lengthens a result. */
#define RESIZE(name, count) (name = (name##_array = ARRAY(__typeof__(*name), #name, count)).data)
#define RESIZE_COLUMN(table, column, count)                                                                  \
    (table##_##column =                                                                                      \
         (table##_##column##_array = ARRAY(__typeof__(*table##_##column), #table "." #column, count)).data)

#define FOR(index, count) for (int64_t index = 0, index##_bound = (count); index < index##_bound; index++)

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return least(most(value, low), high);
}
