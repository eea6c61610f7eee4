#include "sites/python.h"

#include "trace/table.h"

#include <dlfcn.h>
#include <pthread.h>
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
    void *_Py_NoneStruct;
    int (*PyGC_Disable)(void), (*PyGC_Enable)(void); /* from 3.10 */
    /* These only read, and so need no GIL. The last two are not in the stable ABI. */
    ptrdiff_t (*PyUnicode_GetLength)(void *);
    uint32_t (*PyUnicode_ReadChar)(void *, ptrdiff_t);
    int (*PyCode_Addr2Line)(void *, int);
    void *PyCode_Type;
} api;
static bool api_found;
void (*_Atomic python_after_visit)(void);

/* Byte offsets in CPython's own structures. mpi4py gives up the GIL round each MPI call, and taking it
 * back would stall behind other threads; a thread's frames hold still while it is in C. */
static const struct frame_layout {
    int minor;
    int hops[2]; /* from the thread state to the running frame; -1 for no second hop */
    int code, instruction, outer;
    bool instruction_is_index;
} layouts[] = {
    {9, {24, -1}, 32, 104, 24, true}, {10, {24, -1}, 32, 96, 24, true}, {11, {56, 8}, 32, 56, 48, false},
    {12, {56, 0}, 0, 56, 8, false},   {13, {72, -1}, 0, 56, 8, false},  {14, {72, -1}, 0, 56, 8, false},
    {15, {72, -1}, 0, 56, 8, false},
};
/* Its frames are the same. But its objects have a longer header, and each thread a copy of the code. */
static bool is_free_threaded;
/* From 3.14 the low bits of a frame's references are flags. */
#define REFERENCE_TAG ((word)3)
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
    FIND(_Py_NoneStruct);
    FIND(PyUnicode_GetLength);
    FIND(PyUnicode_ReadChar);
    FIND(PyCode_Addr2Line);
    FIND(PyCode_Type);
    if (!(api_found = all))
        return;
    FIND(PyGC_Disable);
    FIND(PyGC_Enable);
    const char *version = api.Py_GetVersion();
    bool usual_build = !dlsym(RTLD_DEFAULT, "_Py_PrintReferences");
    is_free_threaded = strstr(version, "free-threading");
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

struct python_key python_key(unsigned depth)
{
    if (!atomic_load_explicit(&layout_confirmed, memory_order_acquire))
        return (struct python_key){0};
    /* mpi4py calls MPI_Finalize after the interpreter has gone, and the thread then has no state. */
    const struct frame_layout at = *layout;
    struct python_key running = {HASH_START, 0};
    for (word frame = running_frame(); frame && running.frames < depth; frame = word_at(frame, at.outer)) {
        word instruction = word_at(frame, at.instruction);
        if (at.instruction_is_index)
            instruction = (uint32_t)instruction;
        running.key = mixed(running.key, mixed(HASH_START, word_at(frame, at.code)) + instruction);
        running.frames++;
    }
    running.key |= 1;
    return running;
}

static void *encoded_attribute(void *object, const char *name)
{
    void *value = api.PyObject_GetAttrString(object, name);
    void *bytes = value ? api.PyUnicode_EncodeFSDefault(value) : NULL;
    api.Py_DecRef(value);
    if (!bytes)
        api.PyErr_Restore(NULL, NULL, NULL);
    return bytes;
}

static bool is_passed_over(const char *file)
{
    return strstr(file, "/mpi4py/") || strstr(file, "/pyopencl/") || !strncmp(file, "<frozen", 7);
}

static bool visit_frame(void *frame, void *code, bool (*visit)(const struct python_frame *, void *),
                        void *argument)
{
    void *file = encoded_attribute(code, "co_filename"), *function = encoded_attribute(code, "co_name");
    int line = api.PyFrame_GetLineNumber(frame);
    struct python_frame found = {file ? api.PyBytes_AsString(file) : "",
                                 function ? api.PyBytes_AsString(function) : "", line < 0 ? 0 : line};
    bool more = is_passed_over(found.file) || visit(&found, argument);
    api.Py_DecRef(file);
    api.Py_DecRef(function);
    return more;
}

static void walk(unsigned depth, bool (*visit)(const struct python_frame *, void *), void *argument)
{
    void *frame = api.PyEval_GetFrame();
    api.Py_IncRef(frame);
    bool wanted = true;
    for (unsigned i = 0; frame && frame != api._Py_NoneStruct && i < depth; i++) {
        /* The reference to the code is kept, so that no other code takes its address and its key. */
        void *code = api.PyFrame_GetCode(frame);
        if (!i && layout && (word_at(running_frame(), layout->code) & ~REFERENCE_TAG) == (word)code)
            atomic_store(&layout_confirmed, true);
        wanted = wanted && visit && visit_frame(frame, code, visit, argument);
        if (!wanted && !layout_confirmed)
            break;
        void *outer = api.PyObject_GetAttrString(frame, "f_back");
        api.Py_DecRef(frame);
        frame = outer;
    }
    api.Py_DecRef(frame);
}

bool python_is_loaded(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_api);
    return api_found;
}

void python_visit(unsigned depth, bool (*visit)(const struct python_frame *, void *), void *argument)
{
    if (!python_is_loaded() || !api.Py_IsInitialized() || !api.PyGILState_GetThisThreadState())
        return;
    void *type, *value, *traceback;
    int gil = api.PyGILState_Ensure();
    api.PyErr_Fetch(&type, &value, &traceback);
    /* Making frame objects could start a collection, whose finalizers may call MPI. */
    bool collects = api.PyGC_Disable && api.PyGC_Disable();
    walk(depth, visit, argument);
    void (*after)(void) = python_after_visit;
    if (after && layout_confirmed && !is_free_threaded)
        after();
    if (collects)
        api.PyGC_Enable();
    api.PyErr_Restore(type, value, traceback);
    api.PyGILState_Release(gil);
}

bool python_is_readable(void)
{
    if (!layout_confirmed && python_is_loaded() && layout)
        python_visit(1, NULL, NULL);
    return layout_confirmed;
}

/* Byte offsets in a type, which are the same in every version with a GIL. */
enum { TYPE_OF_AN_OBJECT = 8, TYPE_BASIC_SIZE = 32, TYPE_MEMBERS = 240 };

struct member {
    const char *name;
    int type;
    ptrdiff_t offset;
    int flags;
    const char *doc;
};

/* Of a code object, in UTF-8. A lone surrogate stands for a byte of a file's name. */
static void copy_member(word code, const char *name, char *text, size_t size)
{
    const struct member *member = (const struct member *)word_at((word)api.PyCode_Type, TYPE_MEMBERS);
    while (member && member->name && strcmp(member->name, name))
        member++;
    void *string = member && member->name ? (void *)word_at(code, (int)member->offset) : NULL;
    char *end = text;
    for (ptrdiff_t i = 0, length = string ? api.PyUnicode_GetLength(string) : 0;
         i < length && end + 5 < text + size; i++) {
        uint32_t point = api.PyUnicode_ReadChar(string, i);
        int more = point < 0x80 || point >> 7 == 0xdc80 >> 7 ? 0
                   : point < 0x800                           ? 1
                   : point < 0x10000                         ? 2
                                                             : 3;
        *end++ = (char)(more ? 0xff80 >> more | point >> 6 * more : point);
        while (more--)
            *end++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    }
    *end = 0;
}

static int line_of(word frame, word code)
{
    word instruction = word_at(frame, layout->instruction);
    /* 3.9 counts bytes and 3.10 instructions. Later ones point into the code, which follows its object. */
    int offset = layout->instruction_is_index
                     ? (int)instruction * (layout->minor == 9 ? 1 : 2)
                     : (int)(instruction - code - word_at((word)api.PyCode_Type, TYPE_BASIC_SIZE));
    int line = api.PyCode_Addr2Line((void *)code, offset);
    return line < 0 ? 0 : line;
}

bool python_peek(unsigned depth, void (*take)(const struct python_frame *, void *), void *argument)
{
    if (!python_is_loaded() || !layout || is_free_threaded || !api.Py_IsInitialized())
        return false;
    for (word frame = running_frame(); frame && depth--; frame = word_at(frame, layout->outer)) {
        word code = word_at(frame, layout->code) & ~REFERENCE_TAG;
        if (word_at(code, TYPE_OF_AN_OBJECT) != (word)api.PyCode_Type)
            continue;
        char file[1024], function[256];
        copy_member(code, "co_filename", file, sizeof file);
        if (is_passed_over(file) || *file == 0 || !strcmp(file, "<shim>"))
            continue;
        copy_member(code, "co_name", function, sizeof function);
        take(&(struct python_frame){file, function, line_of(frame, code)}, argument);
        return true;
    }
    return false;
}
