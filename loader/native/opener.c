/* Opens a plugin and collects what its entry point registers. Plugins are never closed. */
#include "native.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

typedef int (*EntryPoint)(cpugate_registry *);

typedef struct {
    cpugate_registry registry; /* first, so that `collect` can find the rest */
    PyObject *entries;
    const char *plugin; /* the same for all of a plugin's builds */
} Collector;

/* The registry's `add`. It can't report an error, so open_plugin looks for one afterwards. */
static void collect(cpugate_registry *registry, const char *Py_UNUSED(abi), const char *record,
                    cpugate_kernel kernel, void *data, uint32_t flags) {
    if (PyErr_Occurred()) {
        return;
    }
    const char *after_magic = record + sizeof(CPUGATE_MAGIC_) - 1;
    PyObject *entry = Py_BuildValue("yKKI", after_magic, (unsigned long long)(uintptr_t)kernel,
                                    (unsigned long long)(uintptr_t)data, flags);
    if (entry) {
        PyList_Append(((Collector *)registry)->entries, entry);
    }
    Py_XDECREF(entry);
}

/* A note is read from the stamp. It is passed here only so that no linker drops it. */
static void ignore_note(cpugate_registry *Py_UNUSED(registry), const char *Py_UNUSED(record)) {}

static void *share_state(cpugate_registry *registry, const char *Py_UNUSED(abi), size_t size,
                         Initialiser initialise) {
    if (PyErr_Occurred()) {
        return NULL;
    }
    return shared_state_of(((Collector *)registry)->plugin, size, initialise, registry);
}

static EntryPoint find_entry_point(PyObject *path) {
    EntryPoint entry_point;
#ifdef _WIN32
    wchar_t *wide = PyUnicode_AsWideCharString(path, NULL);
    if (!wide) {
        return NULL;
    }
    HMODULE library = LoadLibraryExW(
        wide, NULL, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (!library) {
        PyErr_SetFromWindowsErr(0);
    }
    PyMem_Free(wide);
    if (!library) {
        return NULL;
    }
    entry_point = (EntryPoint)(void (*)(void))GetProcAddress(library, "cpugate_register");
#else
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path, &encoded)) {
        return NULL;
    }
    void *library = dlopen(PyBytes_AS_STRING(encoded), RTLD_NOW | RTLD_LOCAL);
    Py_DECREF(encoded);
    if (!library) {
        PyErr_Format(PyExc_OSError, "%s", dlerror());
        return NULL;
    }
    entry_point = (EntryPoint)(uintptr_t)dlsym(library, "cpugate_register");
#endif
    if (!entry_point) {
        PyErr_SetString(PyExc_OSError, "it exports no cpugate_register");
    }
    return entry_point;
}

/* open_plugin(path, plugin): a list of (record, kernel, data, flags), one for each schema. */
static PyObject *open_plugin(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *path;
    const char *plugin;
    if (!PyArg_ParseTuple(args, "Uy", &path, &plugin)) {
        return NULL;
    }
    EntryPoint entry_point = find_entry_point(path);
    if (!entry_point) {
        return NULL;
    }
    char message[MESSAGE_CAPACITY] = "";
    Collector collector = {
        {CPUGATE_ABI_VERSION, sizeof(cpugate_registry), collect, message, sizeof message,
         ignore_note, share_state},
        PyList_New(0),
        plugin,
    };
    if (!collector.entries) {
        return NULL;
    }
    int status = entry_point(&collector.registry);
    if (status != CPUGATE_OK && !PyErr_Occurred()) {
        PyErr_Format(PyExc_OSError, "its registration failed with status %d%s%.511s", status,
                     *message ? ": " : "", message);
    }
    if (PyErr_Occurred()) {
        Py_CLEAR(collector.entries);
    }
    return collector.entries;
}

static PyMethodDef functions[] = {
    {"open_plugin", open_plugin, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

int add_opener(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
