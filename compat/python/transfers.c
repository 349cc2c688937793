/* Batches: blocking, in the background, and in the order of a CUDA stream. */
#include "binding.h"

#define BATCH_CAPSULE "ferry._mooncake.batch"

/* How long a signal may wait for its handler. */
#define WAIT_SLICE_NS 100000000U

/* The arguments that every transfer starts with. */
struct request {
    struct ferry_peer *peer;
    int writes;
    PyObject *local, *remote, *lengths;
    struct entries entries;
    struct ferry_batch_options options;
};

#define REQUEST_FORMAT "O&pOOO"
#define REQUEST_OUTPUTS(r) as_peer, &(r).peer, &(r).writes, &(r).local, &(r).remote, &(r).lengths

/* As entries_read(). */
static int prepare(struct request *request, uint32_t flags)
{
    request->options =
        (struct ferry_batch_options)FERRY_OPTIONS(ferry_batch_options, .flags = flags);
    return entries_read(request->local, request->remote, request->lengths,
                        request->writes ? FERRY_WRITE : FERRY_READ, &request->entries);
}

static int submit(const struct request *request, struct ferry_batch **out)
{
    return checked("submit a transfer",
                   ferry_submit(request->peer, request->entries.list, request->entries.count,
                                &request->options, out));
}

static int wait_a_while(struct ferry_batch *batch, uint64_t timeout_ns)
{
    return checked("transfer", ferry_batch_wait(batch, timeout_ns));
}

static int submit_and_wait_a_while(const struct request *request, struct ferry_batch **out)
{
    int status = submit(request, out);
    return status == FERRY_OK ? wait_a_while(*out, WAIT_SLICE_NS) : status;
}

/* Stays FERRY_PENDING if a signal's handler raised. */
static int wait_to_the_end(struct ferry_batch *batch, int status)
{
    while (status == FERRY_PENDING && PyErr_CheckSignals() == 0)
        UNLOCKED(status = wait_a_while(batch, WAIT_SLICE_NS));
    return status;
}

/* Taking the GIL back can cost milliseconds, so it is given up only for a batch that still runs. */
static void free_batch(struct ferry_batch *batch)
{
    if (batch != NULL && ferry_batch_results(batch) == NULL)
        UNLOCKED(ferry_batch_free(batch));
    else
        ferry_batch_free(batch);
}

static PyObject *transfer(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct request request;
    struct notice notice = {0};
    Py_ssize_t name_length = 0;
    Py_ssize_t message_length = 0;
    if (!PyArg_ParseTuple(args, REQUEST_FORMAT "|s#s#", REQUEST_OUTPUTS(request), &notice.name,
                          &name_length, &notice.message, &message_length))
        return NULL;
    int prepared = prepare(&request, FERRY_BORROW_ENTRIES | FERRY_WILL_WAIT);
    if (prepared <= 0)
        return prepared < 0 ? NULL : PyLong_FromLong(-1);
    notice.name_length = (size_t)name_length;
    notice.message_length = (size_t)message_length;
    void *storage = NULL;
    struct ferry_batch *batch = NULL;
    int status = notice.message ? notice_attach(&notice, &request.options, &storage) : FERRY_OK;
    if (status == FERRY_OK)
        UNLOCKED(status = submit_and_wait_a_while(&request, &batch));
    status = wait_to_the_end(batch, status);
    free_batch(batch);
    free(storage);
    free(request.entries.list);
    return status == FERRY_PENDING ? NULL : PyLong_FromLong(status == FERRY_OK ? 0 : -1);
}

static void destroy_batch(PyObject *capsule)
{
    free_batch(PyCapsule_GetPointer(capsule, BATCH_CAPSULE));
    free(PyCapsule_GetContext(capsule));
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct request request;
    if (!PyArg_ParseTuple(args, REQUEST_FORMAT, REQUEST_OUTPUTS(request)))
        return NULL;
    int prepared = prepare(&request, FERRY_BORROW_ENTRIES);
    if (prepared <= 0)
        return prepared < 0 ? NULL : Py_NewRef(Py_None);
    struct ferry_batch *batch = NULL;
    UNLOCKED(submit(&request, &batch));
    PyObject *capsule = batch ? PyCapsule_New(batch, BATCH_CAPSULE, destroy_batch) : NULL;
    if (capsule != NULL) {
        PyCapsule_SetContext(capsule, request.entries.list);
        return capsule;
    }
    free_batch(batch);
    free(request.entries.list);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* Gives the codes of transfer_check_status(). */
static PyObject *outcome(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule = NULL;
    int waits = 0;
    if (!PyArg_ParseTuple(args, "Op", &capsule, &waits))
        return NULL;
    struct ferry_batch *batch = PyCapsule_GetPointer(capsule, BATCH_CAPSULE);
    if (batch == NULL)
        return NULL;
    int status = wait_a_while(batch, 0);
    if (waits)
        status = wait_to_the_end(batch, status);
    else if (status == FERRY_PENDING) /* A loop that polls must let other threads run. */
        UNLOCKED(status = wait_a_while(batch, 0));
    if (status == FERRY_PENDING)
        return waits ? NULL : PyLong_FromLong(0);
    return PyLong_FromLong(status == FERRY_OK ? 1 : status == FERRY_E_TIMEOUT ? -2 : -1);
}

static PyObject *start_on_stream(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct request request;
    void *stream = NULL;
    if (!PyArg_ParseTuple(args, REQUEST_FORMAT "O&", REQUEST_OUTPUTS(request), as_u64, &stream))
        return NULL;
    int prepared = prepare(&request, FERRY_AFTER_STREAM | FERRY_BLOCK_STREAM);
    if (prepared <= 0)
        return prepared < 0 ? NULL : PyErr_Format(PyExc_RuntimeError, "the lists differ in size");
    request.options.stream = stream;
    struct ferry_batch *batch = NULL;
    UNLOCKED(submit(&request, &batch));
    free(request.entries.list);
    if (batch == NULL)
        return PyErr_Format(PyExc_RuntimeError, "%s", ferry_last_error());
    watch_stream_batch(batch);
    return Py_NewRef(Py_None);
}

PyMethodDef transfer_methods[] = {
    {"transfer", transfer, METH_VARARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {"outcome", outcome, METH_VARARGS, NULL},
    {"start_on_stream", start_on_stream, METH_VARARGS, NULL},
    {0},
};
