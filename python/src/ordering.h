/* The CUDA stream whose work a batch waits for: the caller's, or else the one its tensors need. */
#ifndef FERRY_PYTHON_ORDERING_H
#define FERRY_PYTHON_ORDERING_H

#include "native.h"

/* As DLPack and __cuda_array_interface__ number them, which is also their handle in CUDA. */
enum { NO_STREAM = -1, LEGACY_STREAM = 1 };

struct ordering {
    int64_t stream;
    bool is_given; /* By the caller, whose choice overrides the tensors'. */
};

/* None, a number, or an object with __cuda_stream__(). */
int ordering_parse(PyObject *object, struct ordering *out);

/* The stream to name to a DLPack producer, which makes it wait for its own. NULL gives none. */
int64_t ordering_offer(struct ordering *ordering);

/* The array called @p what is ready after the work on @p stream. NULL is allowed. */
int ordering_require(struct ordering *ordering, int64_t stream, const char *what);

#endif
