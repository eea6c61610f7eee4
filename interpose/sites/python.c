#include "sites/python.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* All from Python's stable ABI, as of 3.9. */
static struct {
    int (*Py_IsInitialized)(void);
    const char *(*Py_GetVersion)(void);
    void *(*PyGILState_GetThisThreadState)(void);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int);
    void *(*PyEval_GetFrame)(void);
    void *(*PyFrame_GetCode)(void *);
    int (*PyFrame_GetLineNumber)(void *);
    void *(*PyObject_GetAttrString)(void *, const char *);
    void *(*PyUnicode_EncodeFSDefault)(void *);
    char *(*PyBytes_AsString)(void *);
    void (*PyErr_Fetch)(void **, void **, void **);
    void (*PyErr_Restore)(void *, void *, void *);
    void (*Py_IncRef)(void *);
    void (*Py_DecRef)(void *);
} api;
static bool api_found;

/* Byte offsets in CPython's own structures. mpi4py gives up the GIL round each MPI call, and taking it
 * back would stall behind other threads; a thread's frames hold still while it is in C. */
static const struct frame_layout {
    int minor;
    int hops[2]; /* from the thread state to the running frame; -1 for no second hop */
    int code, instruction;
    bool instruction_is_index;
} layouts[] = {
    {9, {24, -1}, 32, 104, true}, {10, {24, -1}, 32, 96, true}, {11, {56, 8}, 32, 56, false},
    {12, {56, 0}, 0, 56, false},  {13, {72, -1}, 0, 56, false}, {14, {72, -1}, 0, 56, false},
};
static const struct frame_layout *layout;
/* The layout is used only once it has given the same code object as the API. */
static atomic_bool layout_confirmed;

static void find_api(void)
{
    bool all = true;
#define FIND(name) all &= (*(void **)&api.name = dlsym(RTLD_DEFAULT, #name)) != NULL
    FIND(Py_IsInitialized);
    FIND(Py_GetVersion);
    FIND(PyGILState_GetThisThreadState);
    FIND(PyGILState_Ensure);
    FIND(PyGILState_Release);
    FIND(PyEval_GetFrame);
    FIND(PyFrame_GetCode);
    FIND(PyFrame_GetLineNumber);
    FIND(PyObject_GetAttrString);
    FIND(PyUnicode_EncodeFSDefault);
    FIND(PyBytes_AsString);
    FIND(PyErr_Fetch);
    FIND(PyErr_Restore);
    FIND(Py_IncRef);
    FIND(Py_DecRef);
    if (!(api_found = all))
        return;
    const char *version = api.Py_GetVersion();
    bool usual_build = !strstr(version, "free-threading") && !dlsym(RTLD_DEFAULT, "_Py_PrintReferences");
    for (size_t i = 0; usual_build && i < LENGTH(layouts); i++)
        if (!strncmp(version, "3.", 2) && atoi(version + 2) == layouts[i].minor)
            layout = &layouts[i];
}

static word word_at(word base, int offset) { return base ? *(const word *)(base + (word)offset) : 0; }

INLINE word running_frame(void)
{
    word frame = word_at((word)api.PyGILState_GetThisThreadState(), layout->hops[0]);
    return layout->hops[1] < 0 ? frame : word_at(frame, layout->hops[1]);
}

/* Keys keep a return address's range free: they have the top bit set. */
static word key_of(word code, word position)
{
    return (code * 0x9e3779b97f4a7c15u + position) | (word)1 << 63;
}

word python_instruction(void)
{
    if (!atomic_load_explicit(&layout_confirmed, memory_order_acquire))
        return 0;
    word frame = running_frame();
    if (!frame)
        return 0;
    word instruction = word_at(frame, layout->instruction);
    return key_of(word_at(frame, layout->code),
                  layout->instruction_is_index ? (uint32_t)instruction : instruction);
}

static void copy_attribute(void *object, const char *name, char *text, size_t size)
{
    void *value = api.PyObject_GetAttrString(object, name);
    void *bytes = value ? api.PyUnicode_EncodeFSDefault(value) : NULL;
    snprintf(text, size, "%s", bytes ? api.PyBytes_AsString(bytes) : "");
    api.Py_DecRef(bytes);
    api.Py_DecRef(value);
}

static bool find_user_frame(struct python_place *place, bool past_mpi4py)
{
    void *frame = api.PyEval_GetFrame();
    api.Py_IncRef(frame);
    for (place->innermost = true; frame; place->innermost = false) {
        void *code = api.PyFrame_GetCode(frame);
        if (place->innermost && layout && word_at(running_frame(), layout->code) == (word)code)
            atomic_store(&layout_confirmed, true);
        copy_attribute(code, "co_filename", place->file, sizeof place->file);
        void *outer = NULL;
        if ((past_mpi4py && strstr(place->file, "/mpi4py/")) || !strncmp(place->file, "<frozen", 7))
            outer = api.PyObject_GetAttrString(frame, "f_back");
        /* The outermost frame's f_back is None, which has no frame's attributes. */
        void *outer_code = outer ? api.PyObject_GetAttrString(outer, "f_code") : NULL;
        if (!outer_code) {
            api.PyErr_Restore(NULL, NULL, NULL);
            /* The reference to the code is kept, so that no other code takes its address and its key. */
            copy_attribute(code, "co_name", place->function, sizeof place->function);
            place->line = api.PyFrame_GetLineNumber(frame);
            place->key = key_of((word)code, ~(word)place->line);
            api.Py_DecRef(outer);
            api.Py_DecRef(frame);
            return true;
        }
        api.Py_DecRef(outer_code);
        api.Py_DecRef(code);
        api.Py_DecRef(frame);
        frame = outer;
    }
    return false;
}

bool python_locate(struct python_place *place, bool past_mpi4py)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_api);
    /* mpi4py calls MPI_Finalize after the interpreter has gone. */
    if (!api_found || !api.Py_IsInitialized() || !api.PyGILState_GetThisThreadState())
        return false;
    void *type, *value, *traceback;
    int gil = api.PyGILState_Ensure();
    api.PyErr_Fetch(&type, &value, &traceback);
    bool found = find_user_frame(place, past_mpi4py);
    api.PyErr_Restore(type, value, traceback);
    api.PyGILState_Release(gil);
    return found;
}
