/* One field of every entry in a batch: a list, an array of integers, or one value for all. */
#ifndef FERRY_PYTHON_COLUMN_H
#define FERRY_PYTHON_COLUMN_H

#include "view.h"

struct column {
    const char *name;
    Py_ssize_t count; /* Negative if `value` stands for every entry. */
    uint64_t value;
    PyObject *list; /* NULL for an array, which is in `view`. */
    struct view view;
};

/* Close the column afterwards, even if this fails. */
int column_open(PyObject *object, const char *name, struct column *column);
void column_close(struct column *column);

int column_get_item(const struct column *column, Py_ssize_t index, uint64_t *out);

static inline int column_get(const struct column *column, Py_ssize_t index, uint64_t *out)
{
    *out = column->value;
    return column->count < 0 ? 0 : column_get_item(column, index, out);
}

#endif
