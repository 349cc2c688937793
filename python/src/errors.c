/* Turns statuses into the exceptions that ferry._errors defines. */
#include "native.h"

#include <pthread.h>

static PyObject *make_error; /* (status, message, results) -> exception */
static bool exiting;
static pthread_t exiting_thread;

void errors_begin_exit(void)
{
    exiting = true;
    exiting_thread = pthread_self();
}

/* Takes the reference to @p message. */
static void raise_error(int status, PyObject *message, PyObject *results)
{
    if (message == NULL)
        return;
    /* A daemon thread that prints a traceback during shutdown can abort the interpreter. */
    if (status == FERRY_E_CLOSED && exiting && !pthread_equal(pthread_self(), exiting_thread)) {
        PyErr_SetNone(PyExc_SystemExit);
    } else {
        PyObject *error = PyObject_CallFunction(make_error, "iOO", status, message, results);
        if (error != NULL)
            PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_XDECREF(error);
    }
    Py_DECREF(message);
}

PyObject *raise_status(int status)
{
    raise_error(status, decode_text(ferry_last_error()), Py_None);
    return NULL;
}

PyObject *raise_batch_status(int status, const struct ferry_batch *batch, size_t count)
{
    PyObject *message = decode_text(ferry_last_error()); /* First: the next call clears it. */
    if (message == NULL)
        return NULL;
    PyObject *results = bytes_or_none(ferry_batch_results(batch), count);
    if (results == NULL) {
        Py_DECREF(message);
        return NULL;
    }
    raise_error(status, message, results);
    Py_DECREF(results);
    return NULL;
}

int raise_message(int status, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *message = PyUnicode_FromFormatV(format, values);
    va_end(values);
    raise_error(status, message, Py_None);
    return -1;
}

static PyObject *set_error_factory(PyObject *Py_UNUSED(module), PyObject *factory)
{
    PyObject *previous = make_error;
    make_error = Py_NewRef(factory);
    Py_XDECREF(previous);
    return Py_NewRef(Py_None);
}

static PyObject *status_retryable(PyObject *Py_UNUSED(module), PyObject *args)
{
    int status = 0;
    if (!PyArg_ParseTuple(args, "i", &status))
        return NULL;
    return PyBool_FromLong(ferry_status_retryable(status));
}

PyMethodDef error_methods[] = {
    {"set_error_factory", set_error_factory, METH_O, NULL},
    {"status_retryable", status_retryable, METH_VARARGS, NULL},
    {0},
};
