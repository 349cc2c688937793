#include "engine/rail_connect.h"

enum { MOST_CONNECTING = 1024 };

struct attempt {
    struct adapter *adapter;
    struct rail *rail; /* NULL once it has been handed back. */
    struct blob introduction;
};

static int run(void *data)
{
    struct attempt *attempt = data;
    return attempt->adapter->transport->connect(attempt->rail, &attempt->introduction, -1);
}

static void discard(void *data)
{
    struct attempt *attempt = data;
    if (attempt->rail != NULL)
        attempt->adapter->transport->close_rail(attempt->rail);
    countdown_step(&attempt->adapter->engine->connecting);
}

static int start(struct errand **errand, const struct attempt *attempt, struct task *task)
{
    static const struct errand_kind kind = {"ferry-connect", sizeof(*attempt), run, discard};
    atomic_uint *connecting = &attempt->adapter->engine->connecting;
    int status = (*connecting)++ >= MOST_CONNECTING
                     ? fail(FERRY_E_BUSY, "%d rails are connecting already", MOST_CONNECTING)
                     : errand_start(&kind, attempt, task, errand);
    if (status == FERRY_OK)
        return FERRY_PENDING;
    countdown_step(connecting);
    return status;
}

int rail_connect(struct errand **errand, struct adapter *adapter, struct rail *rail,
                 const struct blob *their_introduction, struct task *task)
{
    if (*errand == NULL)
        return start(errand, &(struct attempt){adapter, rail, *their_introduction}, task);
    void *data = NULL;
    int status = errand_result(*errand, &data);
    if (status != FERRY_PENDING) {
        ((struct attempt *)data)->rail = NULL;
        errand_close(*errand);
        *errand = NULL;
    }
    return status;
}

bool rail_wind_down(const struct errand *errand, const struct adapter *adapter, struct rail *rail)
{
    return errand != NULL || adapter->rails->wind_down == NULL || adapter->rails->wind_down(rail);
}

void rail_close(struct errand *errand, struct adapter *adapter, struct rail *rail)
{
    if (errand != NULL)
        errand_close(errand);
    else
        adapter->rails->close_rail(rail);
}
