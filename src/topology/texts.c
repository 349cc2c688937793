#include "topology/texts.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct text {
    struct text *older;
    char bytes[];
};

const char *texts_add(struct texts *texts, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int length = vsnprintf(NULL, 0, format, values);
    va_end(values);
    struct text *text = length < 0 ? NULL : malloc(sizeof(*text) + (size_t)length + 1);
    if (text == NULL) {
        texts->out_of_memory = true;
        return "";
    }
    va_start(values, format);
    vsnprintf(text->bytes, (size_t)length + 1, format, values);
    va_end(values);
    text->older = texts->newest;
    texts->newest = text;
    return text->bytes;
}

const char *texts_join(struct texts *texts, const char *first, const char *separator,
                       const char *second)
{
    return texts_add(texts, "%s%s%s", first, *first && *second ? separator : "", second);
}

void texts_free(struct texts *texts)
{
    while (texts->newest != NULL) {
        struct text *text = texts->newest;
        texts->newest = text->older;
        free(text);
    }
}
