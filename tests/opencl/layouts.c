/* Compiles only if the layer's numbers agree with Khronos's headers. It prints the places of the arguments.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include "gpu/opencl/abi.h"

#include <CL/cl_layer.h>
#include <stddef.h>
#include <stdio.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #theirs);
#define CONSTANT(name, value) SAME(value, CL_##name)
OPENCL_CONSTANTS(CONSTANT)
SAME(DISPATCH_SLOTS * sizeof(void *), sizeof(cl_icd_dispatch))

struct function {
    const char *name;
    int slot;
    enum { COPY_TO_DEVICE, COPY_TO_HOST, COPY_ON_DEVICES } direction;
    enum { MEMORY_PINNED, MEMORY_DEVICE, MEMORY_MANAGED } memory;
    struct places at;
};

#define FUNCTION(text, place, handler, ...) {.name = #text, .slot = place, __VA_ARGS__},
#define SERVICE(text, place) FUNCTION(text, place, , )
static const struct function functions[] = {OPENCL_FUNCTIONS(FUNCTION) OPENCL_SERVICES(SERVICE)};

int main(void)
{
#define PLACE(role) printf(" " #role "=%d", function->at.role)
    for (const struct function *function = functions; function < (&functions)[1]; function++) {
        printf("%s slot=%d", function->name, function->slot);
        PLACE(waits), PLACE(blocking), PLACE(bytes), PLACE(region), PLACE(image), PLACE(kernel), PLACE(flags);
        PLACE(source), PLACE(target), puts("");
    }
}
