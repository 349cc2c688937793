/* Views of tensors that speak DLPack, versions 0.x and 1.x. */
#include "view.h"

enum {
    DEVICE_CPU = 1,
    DEVICE_CUDA = 2,
    DEVICE_CUDA_PINNED_HOST = 3,
    DEVICE_ROCM_PINNED_HOST = 11,
    DEVICE_CUDA_MANAGED = 13,
};
enum { TYPE_INT = 0, TYPE_UINT = 1 };
enum { FLAG_READ_ONLY = 1, FLAG_COPIED = 2 };

/* The layout of DLTensor, which is also how a 0.x capsule starts. */
struct tensor {
    char *data;
    int32_t device_type;
    int32_t device_id;
    int32_t dimensions;
    uint8_t type_code;
    uint8_t type_bits;
    uint16_t type_lanes;
    const int64_t *shape;
    const int64_t *strides; /* In items. NULL means C order. */
    uint64_t byte_offset;
};

/* The layout of DLManagedTensorVersioned. */
struct versioned_tensor {
    uint32_t major;
    uint32_t minor;
    void *manager;
    void (*deleter)(void *);
    uint64_t flags;
    struct tensor tensor;
};

/* Asked before the export, which takes a stream only on a GPU. */
static int find_device(PyObject *object, const char *what, bool *on_gpu)
{
    PyObject *device = PyObject_CallMethod(object, "__dlpack_device__", NULL);
    if (device == NULL)
        return -1;
    int type = 0;
    PyObject *number = NULL;
    int parsed = PyArg_Parse(device, "(iO)", &type, &number);
    Py_DECREF(device);
    if (!parsed)
        return -1;
    *on_gpu = type == DEVICE_CUDA || type == DEVICE_CUDA_MANAGED;
    if (*on_gpu || type == DEVICE_CPU || type == DEVICE_CUDA_PINNED_HOST ||
        type == DEVICE_ROCM_PINNED_HOST)
        return 0;
    return raise_message(FERRY_E_INVALID,
                         "%s has DLPack device type %d, and Ferry moves only host and CUDA memory; "
                         "copy it to the CPU first",
                         what, type);
}

/* Takes the reference to @p keywords, which may be NULL after a failure. */
static PyObject *export_capsule(PyObject *object, PyObject *keywords)
{
    PyObject *method = keywords ? PyObject_GetAttrString(object, "__dlpack__") : NULL;
    PyObject *none = method ? PyTuple_New(0) : NULL;
    PyObject *capsule = none ? PyObject_Call(method, none, keywords) : NULL;
    if (none != NULL && capsule == NULL && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear(); /* It predates versions. */
        if (PyDict_DelItemString(keywords, "max_version") == 0)
            capsule = PyObject_Call(method, none, keywords);
    }
    Py_XDECREF(keywords);
    Py_XDECREF(none);
    Py_XDECREF(method);
    return capsule;
}

/* PyTorch exports only from the current GPU, but describes a tensor on any. */
static bool can_describe_instead(PyObject *object)
{
    if (!PyErr_ExceptionMatches(PyExc_BufferError))
        return false;
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    bool can = PyObject_HasAttrString(object, CUDA_ARRAY_INTERFACE);
    PyErr_Restore(type, value, traceback);
    return can;
}

static void describe(const struct tensor *tensor, struct view *view)
{
    int64_t items = 1;
    view->contiguous = true;
    for (int32_t i = tensor->dimensions - 1; i >= 0; i--) {
        if (tensor->strides != NULL && tensor->shape[i] != 1 && tensor->strides[i] != items)
            view->contiguous = false;
        items *= tensor->shape[i];
    }
    view->contiguous |= items == 0;
    view->data = items > 0 ? tensor->data + tensor->byte_offset : tensor->data;
    view->item_size = (size_t)tensor->type_bits * tensor->type_lanes / 8;
    view->length = (uint64_t)items * view->item_size;
    view->dimensions = tensor->dimensions;
    view->stride = (Py_ssize_t)view->item_size;
    if (tensor->dimensions == 1 && tensor->strides != NULL)
        view->stride *= tensor->strides[0];
    if (tensor->type_lanes == 1 && tensor->type_code <= TYPE_UINT)
        view->kind = tensor->type_code == TYPE_INT ? ITEM_SIGNED : ITEM_UNSIGNED;
}

static int read_capsule(PyObject *capsule, const char *what, struct view *view)
{
    const struct tensor *tensor = NULL;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const struct versioned_tensor *managed =
            PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (managed->major != 1)
            return raise_message(FERRY_E_INVALID, "%s uses DLPack %u, and Ferry knows 0 and 1",
                                 what, managed->major);
        /* Bytes written to a copy would never reach the caller's tensor. */
        view->read_only = (managed->flags & (FLAG_READ_ONLY | FLAG_COPIED)) != 0;
        tensor = &managed->tensor;
    } else {
        tensor = PyCapsule_GetPointer(capsule, "dltensor");
        if (tensor == NULL)
            return -1;
    }
    if (tensor->type_bits * tensor->type_lanes % 8 != 0)
        return raise_message(FERRY_E_INVALID,
                             "%s has items that are not whole bytes; view it as uint8", what);
    describe(tensor, view);
    return 0;
}

int view_open_dlpack(PyObject *object, const char *what, struct ordering *ordering,
                     struct view *view)
{
    if (find_device(object, what, &view->on_gpu) < 0)
        return -1;
    long stream = view->on_gpu ? ordering_offer(ordering) : NO_STREAM;
    PyObject *keywords = view->on_gpu
                             ? Py_BuildValue("{s(ii)sl}", "max_version", 1, 0, "stream", stream)
                             : Py_BuildValue("{s(ii)}", "max_version", 1, 0);
    /* The capsule is kept rather than consumed, so its own destructor lets go of the tensor. */
    PyObject *capsule = export_capsule(object, keywords);
    if (capsule == NULL && view->on_gpu && stream == NO_STREAM && can_describe_instead(object)) {
        PyErr_Clear();
        return view_open_cuda_array(object, what, ordering, view);
    }
    if (capsule == NULL)
        return -1;
    if (read_capsule(capsule, what, view) < 0) {
        Py_DECREF(capsule);
        return -1;
    }
    view->pin.tensor = capsule;
    return 0;
}
