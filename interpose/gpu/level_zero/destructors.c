#include "gpu/level_zero/destructors.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern void *__dso_handle;
int __cxa_atexit(void (*destroy)(void *), void *object, void *library);

struct destructor {
    void (*destroy)(void *);
    void *object;
    pid_t process;
};

static void destroy_unless_forked(void *argument)
{
    struct destructor destructor = *(struct destructor *)argument;
    free(argument);
    if (destructor.process == getpid())
        destructor.destroy(destructor.object);
}

static int add_destructor(void (*destroy)(void *), void *object, void *library)
{
    (void)library;
    struct destructor *kept = malloc(sizeof *kept);
    if (!kept)
        return -1;
    *kept = (struct destructor){destroy, object, getpid()};
    return __cxa_atexit(destroy_unless_forked, kept, &__dso_handle);
}

static void divert(const struct dl_phdr_info *object, const ElfW(Sym) * symbol, const char *name, word *slot)
{
    (void)symbol;
    if (!strcmp(name, "__cxa_atexit"))
        elf_patch(object, (word)slot, (word)add_destructor);
}

void destructors_adopt(const struct dl_phdr_info *object) { elf_visit_references(object, true, divert); }
