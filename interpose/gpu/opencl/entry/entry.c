/* The library that OPENCL_LAYERS names. Every layer exports these functions, so in the preloaded recorder
 * they would take the place of those of the user's own layers. */
#include "gpu/opencl/entry/entry.h"

#include "gpu/opencl/abi.h"

#include <stddef.h>

/* A launcher may have the variable and not the recorder. */
#pragma weak overlaptrace_opencl_layer

int32_t clGetLayerInfo(uint32_t asked, size_t room, char *answer, size_t *size_out)
{
    static const uint32_t version = OPENCL_LAYER_API_VERSION_100;
    static const char name[] = "overlaptrace";
    const char *value = asked == OPENCL_LAYER_NAME ? name : (const char *)&version;
    size_t size = asked == OPENCL_LAYER_NAME ? sizeof name : sizeof version;
    if ((asked != OPENCL_LAYER_NAME && asked != OPENCL_LAYER_API_VERSION) || (answer && room < size))
        return OPENCL_INVALID_VALUE;
    for (size_t i = 0; answer && i < size; i++)
        answer[i] = value[i];
    if (size_out)
        *size_out = size;
    return 0;
}

static int32_t join(const void *caller, uint32_t slots, void *const *next, uint32_t *slots_out,
                    void *const **out)
{
    static void *const no_functions[DISPATCH_SLOTS];
    if (!next || !slots_out || !out)
        return OPENCL_INVALID_VALUE;
    void *const *table = overlaptrace_opencl_layer ? overlaptrace_opencl_layer(caller, slots, next) : NULL;
    *out = table ? table : no_functions;
    *slots_out = slots < DISPATCH_SLOTS ? slots : DISPATCH_SLOTS;
    return 0;
}

int32_t clInitLayer(uint32_t slots, void *const *next, uint32_t *slots_out, void *const **out)
{
    return join(__builtin_return_address(0), slots, next, slots_out, out);
}

/* Newer loaders pass over a layer that lacks this one. */
int32_t clInitLayerWithProperties(uint32_t slots, void *const *next, uint32_t *slots_out, void *const **out,
                                  const void *properties)
{
    (void)properties;
    return join(__builtin_return_address(0), slots, next, slots_out, out);
}
