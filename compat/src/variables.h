/* Mooncake's MC_* variables, and the Ferry settings that are made of them. */
#ifndef DROPIN_VARIABLES_H
#define DROPIN_VARIABLES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* For ferry_engine_options.settings. Starts as zeros. */
struct choices {
    char *list[32]; /* More than the options that the drop-in sets, so it ends with NULL. */
    size_t count;
    bool out_of_memory;
};

/* Set @p option, unless an earlier choice or the user's own FERRY_* variable has. Returns whether
 * this choice counts. */
bool choose(struct choices *choices, const char *option, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same for @p devices, unless it is empty, then for every variable that maps to a setting. */
void choose_devices_and_variables(struct choices *choices, const char *devices);

void choices_release(struct choices *choices);

/* The value of a variable, or NULL if it is unset or blank. */
const char *variable(const char *name);

/* Whether a switch is on. As in Mooncake, any value turns it on, even 0. */
bool variable_is_present(const char *name);

/* False if the variable is unset. A bad value gives a warning and false, as in Mooncake. */
bool variable_number(const char *name, uint64_t least, uint64_t most, uint64_t *out);

/* Log the variables that are set but have no effect. Only the first call in a process does. */
void mention_idle_variables(void);

#endif
