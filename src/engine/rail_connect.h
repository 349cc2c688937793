/* Connects either half of a rail that has no socket. That may block, as while the kernel looks for
 * a RoCE neighbour that is not there, so it is an errand. For the rail's holder only. */
#ifndef FERRY_ENGINE_RAIL_CONNECT_H
#define FERRY_ENGINE_RAIL_CONNECT_H

#include "base/errand.h"
#include "engine/engine.h"

/* FERRY_PENDING until @p task has been woken; call it again then. *errand starts as NULL. */
int rail_connect(struct errand **errand, struct adapter *adapter, struct rail *rail,
                 const struct blob *their_introduction, struct task *task);

/* Repeat it until it is true, or closing would hold up the loop for as long as the device takes. */
bool rail_wind_down(const struct errand *errand, const struct adapter *adapter, struct rail *rail);

/* Closes the rail. One that is still connecting has carried nothing, and is closed afterwards. */
void rail_close(struct errand *errand, struct adapter *adapter, struct rail *rail);

#endif
