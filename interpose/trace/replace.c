#include "trace/replace.h"

#include "core/settings.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each name in the list ends with a NUL. */
static void remove_listed(int folder, const char *list_name)
{
    int file = openat(folder, list_name, O_RDONLY | O_CLOEXEC);
    FILE *list = file < 0 ? NULL : fdopen(file, "r");
    if (!list)
        return;
    char *name = NULL;
    size_t size = 0;
    if (unlinkat(folder, list_name, 0) == 0)
        while (getdelim(&name, &size, 0, list) > 0)
            if (!strchr(name, '/'))
                unlinkat(folder, name, 0);
    free(name);
    fclose(list);
}

void replace_older_trace(void)
{
    int folder = settings.replaces ? open(settings.folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0)
        return;
    for (const char *list_name; (list_name = strsep(&settings.replaces, "/"));)
        remove_listed(folder, list_name);
    close(folder);
}
