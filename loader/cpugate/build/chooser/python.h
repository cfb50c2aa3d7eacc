/* An extension module's entry points, which table.h lists in ENTRY_POINTS.
 * Python's C API is found by name, so that one chooser serves every version. */

typedef struct Object Object;
#define PYTHON(type, name, parameters) ((type(*) parameters)find_in_python(#name))

static void release(Object *object) {
    PYTHON(void, Py_DecRef, (Object *))(object);
}

/* sys.getdlopenflags(), so that a build is opened as Python would open it. */
static int dlopen_flags(void) {
    Object *function = PYTHON(Object *, PySys_GetObject, (const char *))("getdlopenflags");
    Object *flags = NULL;
    long value = -1;
    if (function) {
        flags = PYTHON(Object *, PyObject_CallObject, (Object *, Object *))(function, NULL);
    }
    if (flags) {
        value = PYTHON(long, PyLong_AsLong, (Object *))(flags);
    }
    release(flags);
    if (value < 0) {
        PYTHON(void, PyErr_Clear, (void))();
        return RTLD_NOW;
    }
    return (int)value;
}

static void raise_import_error(const char *text) {
    Object *message = PYTHON(Object *, PyUnicode_FromFormat, (const char *, ...))("%s", text);
    if (!message) {
        return;
    }
    Object *name = PYTHON(Object *, PyUnicode_FromString, (const char *))(TITLE);
    if (name) {
        PYTHON(Object *, PyErr_SetImportError, (Object *, Object *, Object *))(message, name, NULL);
    }
    release(message);
    release(name);
}

static void *forward(const char *entry) {
    Choice choice;
    if (chosen) {
        /* It may have been opened before Python's flags were known, and RTLD_GLOBAL still works. */
        char why[TEXT_CAPACITY] = "";
        open_sibling(chosen_file, dlopen_flags(), why);
    } else if (!open_best(&choice, dlopen_flags())) {
        raise_import_error(choice.message);
        return NULL;
    }
    Function function = find_in(chosen, entry);
    if (!function) {
        raise_import_error("the builds of '" TITLE "' do not export the same entry points");
        return NULL;
    }
    return ((void *(*)(void))function)();
}

#define FORWARD(entry)                                                                             \
    EXPORT void *entry(void);                                                                      \
    EXPORT void *entry(void) {                                                                     \
        return forward(#entry);                                                                    \
    }
ENTRY_POINTS
