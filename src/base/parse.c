#include "base/parse.h"

#include <ctype.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *spellings; /* Separated by spaces. */
    uint64_t scale;
};

static const char *skip_space(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool is_spelled(const char *spellings, const char *word, size_t length)
{
    while (*spellings != '\0') {
        size_t span = strcspn(spellings, " ");
        if (span == length && strncasecmp(spellings, word, length) == 0)
            return true;
        spellings = skip_space(spellings + span);
    }
    return false;
}

/* Integer arithmetic throughout: strtod would follow the host program's locale. */
static bool parse_scaled(const char *text, const struct unit *units, uint64_t bare_scale,
                         uint64_t *out)
{
    __uint128_t digits = 0;
    uint64_t divisor = 1;
    bool point = false;
    bool any = false;
    for (text = skip_space(text); isdigit((unsigned char)*text) || (*text == '.' && !point);
         text++) {
        if (*text == '.') {
            point = true;
            continue;
        }
        digits = digits * 10 + (unsigned)(*text - '0');
        if (digits > UINT64_MAX || (point && __builtin_mul_overflow(divisor, 10, &divisor)))
            return false;
        any = true;
    }
    const char *word = skip_space(text);
    size_t length = 0;
    while (isalpha((unsigned char)word[length]))
        length++;
    uint64_t scale = length == 0 ? bare_scale : 0;
    for (; scale == 0 && units->spellings != NULL; units++)
        if (is_spelled(units->spellings, word, length))
            scale = units->scale;
    if (!any || scale == 0 || *skip_space(word + length) != '\0')
        return false;
    __uint128_t value = digits * scale / divisor;
    if (value > UINT64_MAX || (scale == 1 && digits % divisor != 0))
        return false;
    *out = (uint64_t)value;
    return true;
}

bool parse_count(const char *text, uint64_t *out)
{
    static const struct unit none[] = {{NULL, 0}};
    return strchr(text, '.') == NULL && parse_scaled(text, none, 1, out);
}

bool parse_size(const char *text, uint64_t *out)
{
    static const struct unit units[] = {
        {"b byte bytes", 1},         {"k kb ki kib", 1ULL << 10}, {"m mb mi mib", 1ULL << 20},
        {"g gb gi gib", 1ULL << 30}, {"t tb ti tib", 1ULL << 40}, {NULL, 0},
    };
    return parse_scaled(text, units, 1, out);
}

bool parse_duration(const char *text, uint64_t *out)
{
    static const struct unit units[] = {
        {"ns", 1},
        {"us", 1000},
        {"ms msec", 1000000},
        {"s sec secs second seconds", 1000000000},
        {"m min mins minute minutes", 60000000000},
        {"h hour hours", 3600000000000},
        {NULL, 0},
    };
    return parse_scaled(text, units, 1000000000, out);
}

size_t words_next(const char **list, const char **word)
{
    static const char separators[] = ",; \t\r\n";
    *word = *list + strspn(*list, separators);
    size_t length = strcspn(*word, separators);
    *list = *word + length;
    return length;
}

bool words_allow(const char *list, const char *name)
{
    const char *word = NULL;
    bool empty = true;
    for (size_t length = 0; (length = words_next(&list, &word)) > 0; empty = false)
        if (length == strlen(name) && strncasecmp(word, name, length) == 0)
            return true;
    return empty;
}
