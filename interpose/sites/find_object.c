/* A libgcc that was built beside glibc 2.35 calls _dl_find_object, which older ones lack. This stands in. */
#include "core/elf.h"

#include <dlfcn.h>

#ifdef DLFO_EH_SEGMENT_TYPE
static int (*glibcs)(void *address, struct dl_find_object *found);

__attribute__((constructor)) static void ask_glibc(void)
{
    glibcs = dlsym(RTLD_NEXT, "_dl_find_object");
    dlerror();
}

int __wrap__dl_find_object(void *address, struct dl_find_object *found)
{
    struct dl_phdr_info object;
    if (glibcs)
        return glibcs(address, found);
    if (!elf_object_at((word)address, &object))
        return -1;
    *found = (struct dl_find_object){0};
    for (int i = 0; i < object.dlpi_phnum; i++)
        if (object.dlpi_phdr[i].p_type == DLFO_EH_SEGMENT_TYPE)
            found->dlfo_eh_frame = (void *)(object.dlpi_addr + object.dlpi_phdr[i].p_vaddr);
    return 0;
}
#endif
