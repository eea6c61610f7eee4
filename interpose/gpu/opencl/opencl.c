#include "gpu/opencl/opencl.h"

#include "core/elf.h"
#include "core/system.h"
#include "gpu/opencl/layer.h"
#include "gpu/opencl/memory.h"
#include "gpu/runtimes.h"

#include <string.h>

/* Without the layer no call is seen, so what the objects define and import must tell. A loader loads the
 * drivers at its first call, and hwloc only lists their devices. */
struct survey {
    bool has_driver, has_bare_loader;
    bool makes_contexts, lists_platforms;
};

static atomic_bool is_bypassed;

static bool mentions_layers(const struct dl_phdr_info *object)
{
    static const char variable[] = "OPENCL_LAYERS";
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && part->p_flags & PF_R &&
            memmem((void *)(object->dlpi_addr + part->p_vaddr), part->p_filesz, variable, sizeof variable))
            return true;
    return false;
}

static int note_definitions(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct survey *survey = argument;
    struct elf_tables tables = elf_tables_of(object);
    if (!tables.names || !elf_definition(&tables, "clGetExtensionFunctionAddress"))
        return 0;
    if (elf_definition(&tables, "clIcdGetPlatformIDsKHR") || !elf_definition(&tables, "clCreateContext"))
        survey->has_driver = true;
    /* Where one loader took the layer, another that knows of layers has just not been called yet. */
    else if (!layer_is_in(object->dlpi_addr) && !(layer_is_in_any_loader() && mentions_layers(object)))
        survey->has_bare_loader = true;
    return 0;
}

static _Thread_local struct survey *importing;

static void note_import(const struct dl_phdr_info *object, const ElfW(Sym) * symbol, const char *name,
                        word *slot)
{
    (void)object, (void)symbol, (void)slot;
    importing->makes_contexts |= !strcmp(name, "clCreateContext") || !strcmp(name, "clCreateContextFromType");
    importing->lists_platforms |= !strcmp(name, "clGetPlatformIDs");
}

static int note_imports(struct dl_phdr_info *object, size_t size, void *survey)
{
    (void)size;
    importing = survey;
    elf_visit_references(object, true, note_import);
    return 0;
}

bool opencl_may_bypass_layer(void)
{
    struct survey survey = {0};
    dl_iterate_phdr(note_definitions, &survey);
    if (!survey.has_driver || (!survey.has_bare_loader && layer_is_in_any_loader()))
        return is_bypassed = false;
    dl_iterate_phdr(note_imports, &survey);
    /* A loader that nothing imports from was opened by name, and then anything may be called. */
    return is_bypassed = survey.makes_contexts || (survey.has_bare_loader && !survey.lists_platforms);
}

static enum memory_kind memory_kind(word address)
{
    enum memory_kind kind = memory_kind_in_opencl(address);
    return kind == MEMORY_HOST && (PEEK(is_bypassed) || !layer_is_in_any_loader()) ? MEMORY_UNKNOWN : kind;
}

static const char *unrecorded(void)
{
    if (!opencl_may_bypass_layer())
        return NULL;
    if (!variable_has("OPENCL_LAYERS", "liboverlaptrace"))
        return "OPENCL_LAYERS was replaced, or did not reach the rank; add to it or forward it" IF_UNUSED;
    return "the OpenCL loader ignores OPENCL_LAYERS; put the libOpenCL of ocl-icd 2.3 or of Khronos first on "
           "LD_LIBRARY_PATH" IF_UNUSED;
}

const struct gpu_backend opencl_backend = {RUNTIME_OPENCL, NULL, memory_kind, unrecorded};
