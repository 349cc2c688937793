#include "topology/matrix.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MATRIX_BYTES = 1 << 20, MAX_MENTIONED = 8 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define EXAMPLE "{\"cpu:0\": [[\"mlx5_0\"], [\"mlx5_1\"]]}"

static const char *const list_names[] = {"first", "second"};

static const char *past_mark(const char *text)
{
    size_t length = strlen(BYTE_ORDER_MARK);
    return strncmp(text, BYTE_ORDER_MARK, length) == 0 ? text + length : text;
}

static bool is_path(const char *setting)
{
    const char *text = past_mark(setting);
    text += strspn(text, " \t\r\n");
    return *text != '{' && *text != '[';
}

__attribute__((format(printf, 2, 3))) static int refuse(const struct survey *survey,
                                                        const char *format, ...)
{
    char cause[512];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof(cause), format, values);
    va_end(values);
    if (is_path(survey->matrix))
        survey->describe("the priority matrix in \"%.200s\": %s", survey->matrix, cause);
    else
        survey->describe("the priority matrix: %s", cause);
    return FERRY_E_SETTING;
}

/* ---- Shape ---- */

static const char *type_name(const json_t *value)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null"};
    return names[json_typeof(value)];
}

/* Any kind is allowed, so that one matrix serves hosts with other accelerators. */
static bool is_location(const char *name)
{
    size_t kind = strspn(name, "abcdefghijklmnopqrstuvwxyz_");
    if (kind == 0 || name[kind] != ':' || strlen(name) >= LOCATION_BYTES)
        return false;
    const char *number = name + kind + 1;
    size_t digits = strspn(number, "0123456789");
    return digits > 0 && number[digits] == '\0' && (digits == 1 || *number != '0');
}

static int check_list(const struct survey *survey, const char *location, const char *which,
                      const json_t *list)
{
    if (!json_is_array(list))
        return refuse(survey, "the %s item of \"%s\" is %s, not a list of NICs; write it like %s",
                      which, location, type_name(list), EXAMPLE);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i)))
            return refuse(survey, "item %zu in the %s list of \"%s\" is %s, not a NIC's name",
                          i + 1, which, location, type_name(json_array_get(list, i)));
    return FERRY_OK;
}

static int check_row(const struct survey *survey, const char *location, const json_t *row)
{
    if (strcmp(location, MATRIX_ANY) != 0 && !is_location(location))
        return refuse(survey, "\"%.64s\" is not a location such as \"cpu:0\" or \"cuda:3\"",
                      location);
    if (!json_is_array(row))
        return refuse(survey, "\"%s\" is %s, not a pair of lists; write it like %s", location,
                      type_name(row), EXAMPLE);
    if (json_array_size(row) != 2)
        return refuse(survey,
                      "\"%s\" needs 2 lists but has %zu: the NICs to use first, then those to use "
                      "when they fail, which may be []",
                      location, json_array_size(row));
    int status = FERRY_OK;
    for (size_t i = 0; status == FERRY_OK && i < 2; i++)
        status = check_list(survey, location, list_names[i], json_array_get(row, i));
    return status;
}

static int check_shape(const struct survey *survey, json_t *matrix)
{
    if (!json_is_object(matrix))
        return refuse(survey, "it is %s, not an object such as %s", type_name(matrix), EXAMPLE);
    int status = FERRY_OK;
    for (void *at = json_object_iter(matrix); status == FERRY_OK && at != NULL;
         at = json_object_iter_next(matrix, at))
        status = check_row(survey, json_object_iter_key(at), json_object_iter_value(at));
    return status;
}

/* ---- Reading ---- */

/* `text` is followed by a zero byte. */
static int parse(const struct survey *survey, const char *text, size_t length, json_t **out)
{
    if (length > MAX_MATRIX_BYTES)
        return refuse(survey, "it is larger than the limit of %d bytes", MAX_MATRIX_BYTES);
    if (memchr(text, '\0', length) != NULL)
        return refuse(survey, "it has zero bytes, as UTF-16 does; save it as UTF-8");
    text = past_mark(text);
    if (text[strspn(text, " \t\r\n")] == '\0')
        return refuse(survey, "it is empty; write it like %s", EXAMPLE);
    json_error_t error;
    json_t *matrix = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (matrix == NULL)
        return refuse(survey, "bad JSON at line %d, column %d: %s", error.line, error.column,
                      error.text);
    int status = check_shape(survey, matrix);
    if (status == FERRY_OK)
        *out = matrix;
    else
        json_decref(matrix);
    return status;
}

static int parse_file(const struct survey *survey, json_t **out)
{
    FILE *file = fopen(survey->matrix, "re");
    if (file == NULL)
        return refuse(survey, "cannot open it: %s; give the path of a file, or JSON such as %s",
                      strerror(errno), EXAMPLE);
    int status = FERRY_E_NO_MEMORY;
    char *text = malloc(MAX_MATRIX_BYTES + 2);
    if (text != NULL) {
        size_t length = fread(text, 1, MAX_MATRIX_BYTES + 1, file);
        text[length] = '\0';
        status = ferror(file) ? refuse(survey, "cannot read it: %s", strerror(errno))
                              : parse(survey, text, length, out);
    }
    free(text);
    fclose(file);
    return status;
}

int matrix_read(const struct survey *survey, json_t **out)
{
    *out = NULL;
    if (*survey->matrix == '\0')
        return FERRY_OK;
    return is_path(survey->matrix) ? parse_file(survey, out)
                                   : parse(survey, survey->matrix, strlen(survey->matrix), out);
}

/* ---- Applying ---- */

struct unknown_nics {
    const char *names;
    size_t count;
};

static uint64_t resolve(const json_t *list, const struct machine *machine,
                        struct unknown_nics *unknown, struct texts *texts)
{
    uint64_t set = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        uint64_t nics =
            strcmp(name, MATRIX_ANY) == 0 ? machine->all_nics : machine_nics_named(machine, name);
        set |= nics;
        if (nics == 0 && ++unknown->count <= MAX_MENTIONED)
            unknown->names =
                texts_join(texts, unknown->names, ", ", texts_add(texts, "\"%s\"", name));
    }
    return set;
}

void matrix_apply(const json_t *matrix, const struct machine *machine, struct site *site,
                  struct texts *texts)
{
    const json_t *row = json_object_get(matrix, site->location.name);
    if (row == NULL)
        row = json_object_get(matrix, MATRIX_ANY);
    if (row == NULL)
        return;
    struct unknown_nics unknown = {.names = ""};
    uint64_t first = resolve(json_array_get(row, 0), machine, &unknown, texts);
    uint64_t second = resolve(json_array_get(row, 1), machine, &unknown, texts);

    /* A container may have none of the NICs that its host's matrix names. Its own still serve. */
    if ((first | second) != 0 || unknown.count == 0) {
        site->location.nearest = first != 0 ? first : second;
        site->location.usable = first | second;
        site->reason = "the priority matrix";
    }
    if (unknown.count > MAX_MENTIONED)
        unknown.names =
            texts_add(texts, "%s and %zu more", unknown.names, unknown.count - MAX_MENTIONED);
    if (unknown.count > 0)
        site->reason = texts_add(texts, "%s; ignored in the matrix, as not in use: %s",
                                 site->reason, unknown.names);
}
