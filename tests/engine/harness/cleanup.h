/* Releases what a test acquired, also when an assertion leaves it half way. */
#ifndef HARNESS_CLEANUP_H
#define HARNESS_CLEANUP_H

/** Stages run in this order, so that nothing is released while an earlier kind still uses it. */
enum cleanup_stage {
    CLEANUP_FAULTS,
    CLEANUP_ENGINES,
    CLEANUP_PROCESSES,
    CLEANUP_RESOURCES,
    CLEANUP_STAGES
};

void cleanup_add(enum cleanup_stage stage, void (*release)(void *), void *object);
/** The test releases @p object itself. */
void cleanup_forget(void *object);
void cleanup_run(void);

/** Close @p fd when the test ends. Fails the test if it is negative, else returns it. */
int cleanup_descriptor(int fd);

#endif
