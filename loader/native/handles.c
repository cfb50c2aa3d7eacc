/* A Handle owns an object of a plugin's, and knows the build that made it. */
#include "binder.h"

#include <structmember.h>

typedef struct {
    PyObject_HEAD
    PyObject *name;  /* of its type: "Index" for `handle<Index>` */
    PyObject *key;   /* of the kernel that made it */
    PyObject *maker; /* that build's path, or the key of a Python reference */
    cpugate_handle native;
    PyObject *payload; /* what a Python reference has made in its place */
    PyObject *owners;  /* if it has no `release`: a set of the handles that its object may lie in */
} Handle;

static Handle *new_handle(PyTypeObject *type, PyObject *name, PyObject *key, PyObject *maker) {
    Handle *handle = (Handle *)type->tp_alloc(type, 0);
    if (handle) {
        handle->name = Py_NewRef(name);
        handle->key = Py_NewRef(key);
        handle->maker = Py_NewRef(maker);
    }
    return handle;
}

/* A result with no `release` may be an argument's object or a part of it, so it keeps the
 * arguments alive. It takes over their owners, so that `node = next(node)` builds no chain. */
static int keep_owners(Handle *handle, const Frame *frame) {
    handle->owners = PySet_New(NULL);
    if (!handle->owners) {
        return -1;
    }
    for (int i = 0; i < frame->handle_count; i++) {
        PyObject *given = frame->handles[i];
        PyObject *owners = ((Handle *)given)->owners;
        if (owners) {
            Py_SETREF(handle->owners, PyNumber_Or(handle->owners, owners));
        } else if (PySet_Add(handle->owners, given)) {
            return -1;
        }
        if (!handle->owners) {
            return -1;
        }
    }
    return 0;
}

PyObject *box_handle(const Invocation *invocation, const Parameter *result,
                     cpugate_handle *native) {
    const Binder *binder = invocation->binder;
    if (!native->object) {
        return PyErr_Format(binder->state->kernel_error, "%U (%U) gave no object for its %U",
                            binder->name, invocation->key, result->text);
    }
    Handle *handle = new_handle((PyTypeObject *)binder->state->handle_type, result->handle_name,
                                invocation->key, invocation->maker);
    if (!handle) {
        return NULL;
    }
    handle->native = *native;
    native->object = NULL;
    const Frame *frame = &invocation->frame;
    if (!native->release && frame->maker && keep_owners(handle, frame)) {
        Py_CLEAR(handle);
    }
    return (PyObject *)handle;
}

int bind_handle(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                cpugate_handle *native) {
    if ((PyObject *)Py_TYPE(object) != binder->state->handle_type) {
        return refuse(binder, parameter, "expected a handle, got %s", Py_TYPE(object)->tp_name);
    }
    const Handle *handle = (const Handle *)object;
    if (!is_same_text(handle->name, parameter->handle_name)) {
        return refuse(binder, parameter, "it is a handle<%U>", handle->name);
    }
    if (frame->maker && !is_same_text(frame->maker, handle->maker)) {
        return refuse(binder, parameter, "it was made by %U, and an earlier handle by %U",
                      handle->maker, frame->maker);
    }
    if (!frame->maker) {
        frame->maker = handle->maker;
        frame->handle_count = 0;
    }
    frame->handles[frame->handle_count] = object;
    frame->handle_count++;
    native->object = handle->native.object;
    native->release = NULL;
    return 0;
}

/* Handle(name, key, payload), for a Python reference. */
static PyObject *handle_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *name, *key, *payload;
    if (!PyArg_ParseTuple(args, "UUO", &name, &key, &payload)) {
        return NULL;
    }
    Handle *handle = new_handle(type, name, key, key);
    if (handle) {
        handle->payload = Py_NewRef(payload);
    }
    return (PyObject *)handle;
}

static int handle_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((Handle *)self)->payload);
    return 0;
}

static int handle_clear(PyObject *self) {
    Py_CLEAR(((Handle *)self)->payload);
    return 0;
}

static void handle_dealloc(PyObject *self) {
    Handle *handle = (Handle *)self;
    PyObject_GC_UnTrack(self);
    if (handle->native.release) {
        handle->native.release(handle->native.object);
    }
    handle_clear(self);
    Py_XDECREF(handle->owners); /* they own no Python object, so they are in no cycle */
    Py_DECREF(handle->name);
    Py_DECREF(handle->key);
    Py_DECREF(handle->maker);
    free_instance(self);
}

static PyObject *handle_repr(PyObject *self) {
    Handle *handle = (Handle *)self;
    return PyUnicode_FromFormat("<handle<%U> of %U>", handle->name, handle->key);
}

static PyObject *handle_reduce(PyObject *self, PyObject *Py_UNUSED(args)) {
    return PyErr_Format(PyExc_TypeError, "a handle<%U> can't be pickled or copied",
                        ((Handle *)self)->name);
}

static PyMemberDef members[] = {
    {"key", T_OBJECT_EX, offsetof(Handle, key), READONLY, NULL},
    {"_maker", T_OBJECT_EX, offsetof(Handle, maker), READONLY, NULL},
    {"_payload", T_OBJECT_EX, offsetof(Handle, payload), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyMethodDef methods[] = {
    {"__reduce__", handle_reduce, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)handle_new},
    {Py_tp_dealloc, (void *)handle_dealloc},
    {Py_tp_traverse, (void *)handle_traverse},
    {Py_tp_clear, (void *)handle_clear},
    {Py_tp_repr, (void *)handle_repr},
    {Py_tp_members, members},
    {Py_tp_methods, methods},
    {0, NULL},
};
static PyType_Spec spec = {
    .name = "cpugate._native.Handle",
    .basicsize = sizeof(Handle),
    .flags = TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int add_handles(PyObject *module) {
    State *state = PyModule_GetState(module);
    state->handle_type = add_type(module, &spec);
    return state->handle_type ? 0 : -1;
}
