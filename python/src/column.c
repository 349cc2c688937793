#include "column.h"

static int open_array(PyObject *object, struct column *column)
{
    struct view *view = &column->view;
    if (view_open(object, column->name, NULL, view) < 0)
        return -1;
    if (view->on_gpu)
        return raise_message(
            FERRY_E_INVALID,
            "%s is on a GPU, but the numbers that describe a batch must be in host "
            "memory; give tensors to move in a list, or as local_base",
            column->name);
    if (view->dimensions == 0)
        return parse_u64(object, column->name, -1, &column->value);
    if (view->dimensions != 1)
        return raise_message(FERRY_E_INVALID, "%s has %d dimensions; it must have one",
                             column->name, view->dimensions);
    size_t size = view->item_size;
    bool integers = (view->kind == ITEM_SIGNED || view->kind == ITEM_UNSIGNED) &&
                    (size == 1 || size == 2 || size == 4 || size == 8);
    /* NumPy makes an empty array of floats unless it is told otherwise. */
    if (!integers && view->length > 0) {
        PyErr_Format(PyExc_TypeError, "%s must hold integers in the machine's byte order",
                     column->name);
        return -1;
    }
    column->count = integers ? (Py_ssize_t)(view->length / size) : 0;
    return 0;
}

int column_open(PyObject *object, const char *name, struct column *column)
{
    *column = (struct column){.name = name, .count = -1};
    if (PyList_Check(object))
        column->list = Py_NewRef(object);
    else if (PyLong_Check(object))
        return parse_u64(object, name, -1, &column->value);
    else if (PyTuple_Check(object) || !view_is_offered(object))
        column->list = PySequence_Check(object) ? PySequence_List(object) : NULL;
    else
        return open_array(object, column);

    if (column->list == NULL)
        return PyErr_Occurred() ? -1 : parse_u64(object, name, -1, &column->value);
    column->count = PyList_Size(column->list);
    return 0;
}

void column_close(struct column *column)
{
    Py_CLEAR(column->list);
    pin_release(&column->view.pin);
}

static int get_from_array(const struct column *column, Py_ssize_t index, uint64_t *out)
{
    const struct view *view = &column->view;
    const char *at = view->data + index * view->stride;
    union {
        uint16_t u16;
        uint32_t u32;
    } item;
    /* Copied, as an array need not be aligned. */
    if (view->item_size == 8) {
        memcpy(out, at, 8);
    } else if (view->item_size == 4) {
        memcpy(&item.u32, at, 4);
        *out = item.u32;
    } else if (view->item_size == 2) {
        memcpy(&item.u16, at, 2);
        *out = item.u16;
    } else {
        *out = (uint8_t)*at;
    }
    if (view->kind == ITEM_SIGNED && *out >> (view->item_size * 8 - 1) != 0)
        return raise_message(FERRY_E_INVALID, "%s[%zd] is negative", column->name, index);
    return 0;
}

int column_get_item(const struct column *column, Py_ssize_t index, uint64_t *out)
{
    if (column->list == NULL)
        return get_from_array(column, index, out);
    PyObject *item = PyList_GetItem(column->list, index); /* Checked: the list may shrink. */
    if (item == NULL)
        return -1;
    if (PyLong_CheckExact(item)) {
        *out = PyLong_AsUnsignedLong(item);
        if (*out != UINT64_MAX)
            return 0;
        PyErr_Clear();
    }
    Py_INCREF(item);
    int rc = parse_u64(item, column->name, index, out);
    Py_DECREF(item);
    return rc;
}
