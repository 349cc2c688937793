/* Views of arrays that have __cuda_array_interface__, versions 0 to 3. */
#include "view.h"

enum { NEWEST_VERSION = 3 };

/* Borrowed. None stands for a key that is absent. */
static PyObject *field(PyObject *interface, const char *key)
{
    PyObject *value = PyDict_GetItemString(interface, key);
    return value != NULL ? value : Py_None;
}

static int refuse(const char *what, const char *key)
{
    PyErr_Clear();
    return raise_message(FERRY_E_INVALID,
                         "Ferry cannot use the \"%s\" in the __cuda_array_interface__ of %s", key,
                         what);
}

/* Negative unless it is an integer that fits. */
static long count_in(PyObject *number)
{
    return PyLong_Check(number) ? PyLong_AsLong(number) : -1;
}

/* Such as "<f2": the byte order, the kind, and the bytes in an item. */
static bool read_type(PyObject *typestr, struct view *view)
{
    const char *text = PyUnicode_Check(typestr) ? PyUnicode_AsUTF8AndSize(typestr, NULL) : NULL;
    if (text == NULL || strlen(text) < 3 || strchr("biufcmMSV", text[1]) == NULL)
        return false;
    view->item_size = strtoul(text + 2, NULL, 10);
    return view->item_size > 0;
}

static bool read_layout(PyObject *shape, PyObject *strides, struct view *view)
{
    Py_ssize_t dimensions = PyTuple_Check(shape) ? PyTuple_Size(shape) : -1;
    if (dimensions < 0 || (strides != Py_None && PyTuple_Size(strides) != dimensions))
        return false;
    view->dimensions = (int)dimensions;
    view->length = view->item_size;
    view->contiguous = true;
    for (Py_ssize_t i = dimensions - 1; i >= 0; i--) {
        long extent = count_in(PyTuple_GetItem(shape, i));
        if (strides != Py_None && extent != 1)
            view->contiguous &= (uint64_t)count_in(PyTuple_GetItem(strides, i)) == view->length;
        if (extent < 0 || __builtin_mul_overflow(view->length, extent, &view->length))
            return false;
    }
    view->contiguous |= view->length == 0;
    return !PyErr_Occurred();
}

static int read_interface(PyObject *interface, const char *what, struct ordering *ordering,
                          struct view *view)
{
    long version = count_in(field(interface, "version"));
    if (version < 0 || version > NEWEST_VERSION)
        return refuse(what, "version");
    if (field(interface, "mask") != Py_None)
        return refuse(what, "mask");
    if (!read_type(field(interface, "typestr"), view))
        return refuse(what, "typestr");
    if (!read_layout(field(interface, "shape"), field(interface, "strides"), view))
        return refuse(what, "shape\" and \"strides");
    unsigned long address = 0;
    int read_only = 0;
    if (!PyArg_Parse(field(interface, "data"), "(kp)", &address, &read_only))
        return refuse(what, "data");
    view->data = pointer_at(address);
    view->read_only = read_only;

    if (field(interface, "stream") == Py_None)
        return 0;
    long stream = count_in(field(interface, "stream"));
    return stream > 0 ? ordering_require(ordering, stream, what) : refuse(what, "stream");
}

int view_open_cuda_array(PyObject *object, const char *what, struct ordering *ordering,
                         struct view *view)
{
    PyObject *interface = PyObject_GetAttrString(object, CUDA_ARRAY_INTERFACE);
    if (interface == NULL)
        return -1;
    int rc = read_interface(interface, what, ordering, view);
    Py_DECREF(interface);
    if (rc < 0)
        return -1;
    view->on_gpu = true;
    view->pin.tensor = Py_NewRef(object);
    return 0;
}
