#include "ordering.h"

/* Returns a new reference. */
static PyObject *handle_of(PyObject *stream)
{
    if (PyIndex_Check(stream))
        return PyNumber_Index(stream);
    if (!PyObject_HasAttrString(stream, "__cuda_stream__"))
        return PyErr_Format(PyExc_TypeError,
                            "stream must be a CUDA stream or its handle as an integer, not %R",
                            Py_TYPE(stream));
    PyObject *version_and_handle = PyObject_CallMethod(stream, "__cuda_stream__", NULL);
    PyObject *handle = version_and_handle ? PySequence_GetItem(version_and_handle, 1) : NULL;
    Py_XDECREF(version_and_handle);
    return handle;
}

int ordering_parse(PyObject *object, struct ordering *out)
{
    *out = (struct ordering){.stream = NO_STREAM};
    if (object == Py_None)
        return 0;
    PyObject *handle = handle_of(object);
    if (handle == NULL)
        return -1;
    int overflow = 0;
    long stream = PyLong_AsLongAndOverflow(handle, &overflow);
    Py_DECREF(handle);
    if (PyErr_Occurred())
        return -1;
    if (overflow || stream < NO_STREAM)
        return raise_message(FERRY_E_INVALID, "stream is %R, which is not a CUDA stream's handle",
                             object);
    /* DLPack does not allow CUDA's other name for it. */
    *out = (struct ordering){stream == 0 ? LEGACY_STREAM : stream, true};
    return 0;
}

int64_t ordering_offer(struct ordering *ordering)
{
    if (ordering == NULL)
        return NO_STREAM;
    if (!ordering->is_given && ordering->stream == NO_STREAM)
        ordering->stream = LEGACY_STREAM;
    return ordering->stream;
}

int ordering_require(struct ordering *ordering, int64_t stream, const char *what)
{
    if (ordering == NULL || ordering->is_given)
        return 0;
    if (ordering->stream != NO_STREAM && ordering->stream != stream)
        return raise_message(FERRY_E_INVALID,
                             "%s is in use on stream %ld and an earlier entry on stream %ld; make "
                             "one stream wait for both, and give it as stream",
                             what, stream, ordering->stream);
    ordering->stream = stream;
    return 0;
}
