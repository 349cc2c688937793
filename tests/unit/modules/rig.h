/* Two engines in this process that have the mock transport, each with one registered region. */
#ifndef MODULES_RIG_H
#define MODULES_RIG_H

#include <stdbool.h>

#include "../unit.h"
#include "mock.h"

enum { RIG_BYTES = 1 << 20 };

struct rig {
    struct mock_panel *panel;
    struct ferry_engine *initiator, *target;
    struct ferry_peer *peer;
    uint8_t *local, *remote; /* Neither starts on a page, and their seams do not line up. */
};

extern struct rig rig;

int rig_set_up(void **state);

/* Also checks that the engines kept to transport.h and left nothing with the module. */
int rig_tear_down(void **state);

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

/* Allows mock and tcp, unless one of the two settings, which may be NULL, says otherwise. */
int rig_open_engine(const char *setting, const char *another, struct ferry_engine **out);

/* Each setting may be NULL. */
void rig_start(const char *initiator_setting, const char *target_setting);

/* Gives both regions bytes that they have not had before. */
void rig_refill(void);

/* A batch between the whole of the two regions. */
struct ferry_batch *rig_submit(enum ferry_op op);

/* Waits for that batch to succeed, checks its bytes, frees it and returns its path. */
const char *rig_finish(struct ferry_batch *batch, enum ferry_op op);

/* All three. */
const char *rig_transfer(enum ferry_op op);

/* The initiator's counter, of one device ("" for the engine's and tcp's). */
uint64_t rig_counter(const char *name, const char *device);

/* Only a failing test waits this long. */
#define RIG_PATIENCE (30 * SECOND)

#define wait_until(condition)                                                                      \
    for (uint64_t limit = clock_now() + RIG_PATIENCE; !(condition); usleep(1000))                  \
    expect(clock_now() < limit)

#endif
