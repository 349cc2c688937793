/* Turns Python's sequences of integers into entries, a column at a time. */
#include "binding.h"

#include <stddef.h>

_Static_assert(sizeof(void *) == sizeof(uint64_t), "a local address is stored like the others");

/* Mooncake raises TypeError for a number that is out of range too. */
int as_u64(PyObject *object, void *number)
{
    PyObject *integer = PyNumber_Index(object);
    if (integer == NULL)
        return 0;
    uint64_t value = PyLong_AsUnsignedLong(integer);
    bool fits = value != UINT64_MAX || PyErr_Occurred() == NULL;
    if (fits) {
        memcpy(number, &value, sizeof(value));
    } else {
        PyErr_Clear();
        PyErr_Format(PyExc_TypeError,
                     "%R is not an address or a length: it must fit 64 bits, "
                     "and not be negative",
                     integer);
    }
    Py_DECREF(integer);
    return fits;
}

static void store(struct ferry_entry *entry, size_t field, uint64_t value)
{
    memcpy((char *)entry + field, &value, sizeof(value));
}

static int read_list(PyObject *list, size_t field, const struct entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        PyObject *item = PyList_GetItem(list, (Py_ssize_t)i); /* Checked: the list may shrink. */
        if (item == NULL)
            return -1;
        uint64_t value = PyLong_CheckExact(item) ? PyLong_AsUnsignedLong(item) : UINT64_MAX;
        if (value == UINT64_MAX) {
            PyErr_Clear();
            Py_INCREF(item); /* Its __index__ may change the list. */
            int converted = as_u64(item, &value);
            Py_DECREF(item);
            if (!converted)
                return -1;
        }
        store(&entries->list[i], field, value);
    }
    return 0;
}

/* False leaves the column to read_list(), which also words the errors. */
static bool read_array(PyObject *object, size_t field, const struct entries *entries)
{
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO) < 0) {
        PyErr_Clear();
        return false;
    }
    bool usable = view.ndim == 1 && view.itemsize == 8 && (size_t)view.shape[0] == entries->count &&
                  view.format != NULL && strlen(view.format) == 1 && strchr("lLqQ", *view.format);
    Py_ssize_t stride = view.strides != NULL && usable ? view.strides[0] : 8;
    for (size_t i = 0; usable && i < entries->count; i++) {
        uint64_t value = 0;
        memcpy(&value, (const char *)view.buf + (Py_ssize_t)i * stride, sizeof(value));
        usable = value <= INT64_MAX;
        store(&entries->list[i], field, value);
    }
    PyBuffer_Release(&view);
    return usable;
}

static int read_column(PyObject *object, size_t field, const struct entries *entries)
{
    if (object == NULL || (PyObject_CheckBuffer(object) && read_array(object, field, entries)))
        return 0;
    PyObject *list = PyList_Check(object) ? Py_NewRef(object) : PySequence_List(object);
    if (list == NULL)
        return -1;
    int rc = read_list(list, field, entries);
    Py_DECREF(list);
    return rc;
}

static Py_ssize_t measure(PyObject *object)
{
    if (PySequence_Check(object) && !PyUnicode_Check(object) && !PyBytes_Check(object))
        return PySequence_Size(object);
    PyErr_Format(PyExc_TypeError, "expected a list of integers, not %R", Py_TYPE(object));
    return -1;
}

int entries_read(PyObject *local, PyObject *remote, PyObject *lengths, uint32_t op,
                 struct entries *out)
{
    Py_ssize_t count = measure(local);
    if (count < 0)
        return -1;
    PyObject *const others[] = {remote, lengths};
    for (size_t i = 0; i < 2; i++) {
        Py_ssize_t size = others[i] == NULL ? count : measure(others[i]);
        if (size < 0)
            return -1;
        if (size != count)
            return refuse(0, "the lists differ in size: %zd buffers, but %zd %s", count, size,
                          i == 0 ? "peer addresses" : "lengths");
    }
    struct entries entries = {reallocarray(NULL, (size_t)count + 1, sizeof(*entries.list)),
                              (size_t)count};
    if (entries.list == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < entries.count; i++)
        entries.list[i] = (struct ferry_entry){.op = op};
    if (read_column(local, offsetof(struct ferry_entry, local), &entries) < 0 ||
        read_column(remote, offsetof(struct ferry_entry, remote), &entries) < 0 ||
        read_column(lengths, offsetof(struct ferry_entry, length), &entries) < 0) {
        free(entries.list);
        return -1;
    }
    *out = entries;
    return 1;
}
