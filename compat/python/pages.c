/* Turns page numbers into addresses, with no Python integer for each. */
#include "binding.h"

/* False if an address does not fit 64 bits. */
static bool fill(char *out, const uint64_t *pages, size_t count, uint64_t base, uint64_t stride)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t address = 0;
        if (__builtin_mul_overflow(pages[i], stride, &address) ||
            __builtin_add_overflow(address, base, &address))
            return false;
        memcpy(out + i * sizeof(address), &address, sizeof(address));
    }
    return true;
}

static PyObject *spread(const Py_buffer *pages, const uint64_t *bases, const uint64_t *strides,
                        Py_ssize_t rows)
{
    Py_ssize_t bytes = 0;
    if (__builtin_mul_overflow(pages->len, rows, &bytes))
        return PyErr_NoMemory();
    PyObject *column = PyBytes_FromStringAndSize(NULL, bytes);
    for (Py_ssize_t row = 0; column != NULL && row < rows; row++) {
        if (!fill(PyBytes_AsString(column) + row * pages->len, pages->buf,
                  (size_t)pages->len / sizeof(uint64_t), bases[row], strides[row])) {
            Py_CLEAR(column);
            PyErr_Format(PyExc_ValueError, "field %zd gives an address beyond 64 bits", row);
        }
    }
    return column;
}

PyObject *spread_pages(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer pages;
    Py_buffer bases;
    Py_buffer strides;
    if (!PyArg_ParseTuple(args, "y*y*y*", &pages, &bases, &strides))
        return NULL;
    Py_ssize_t rows = Py_MIN(bases.len, strides.len) / (Py_ssize_t)sizeof(uint64_t);
    PyObject *column = spread(&pages, bases.buf, strides.buf, rows);
    PyBuffer_Release(&strides);
    PyBuffer_Release(&bases);
    PyBuffer_Release(&pages);
    return column;
}
