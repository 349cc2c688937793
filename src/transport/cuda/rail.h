/* A rail of the cuda transport: a GPU of this process reads the peer's memory through mappings.
 * Threads and failures are as in transport.h. */
#ifndef FERRY_CUDA_RAIL_H
#define FERRY_CUDA_RAIL_H

#include "transport/transport.h"

int cuda_rail_open(struct device *device, bool initiator, struct rail **out,
                   struct blob *introduction);
int cuda_rail_connect(struct rail *rail, const struct blob *their_introduction, int socket);
void cuda_rail_post(struct rail *rail, struct work *work);
int cuda_rail_progress(struct rail *rail);
bool cuda_rail_wind_down(struct rail *rail);
void cuda_rail_close(struct rail *rail);

#endif
