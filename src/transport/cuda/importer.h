/* The mappings of one rail. Making one waits for the peer and dropping one for the GPU, so both
 * happen on a thread of the importer's own. One thread at a time may call. */
#ifndef FERRY_CUDA_IMPORTER_H
#define FERRY_CUDA_IMPORTER_H

#include "transport/cuda/mapping.h"

struct importer;

/* Failures are as in transport.h. */
int importer_open(const uint8_t desk_name[DESK_NAME_BYTES], struct importer **out);

/* Gives the mapping by which @p gpu reads that address of the peer's, valid until the next call.
 * After FERRY_PENDING it is being made: ask for the same again later. FERRY_E_NO_TRANSPORT says
 * that the peer is sound, but that this memory cannot be mapped. After a failure, only close. */
int importer_find(struct importer *importer, const uint8_t ticket[TICKET_BYTES], uint64_t address,
                  struct cuda_gpu *gpu, const struct mapping **out);

/* Starts to drop the mappings, which no copy may still read. Repeat it until it is true: they are
 * then gone, or else the GPU is busy or a stream is held, and they go later. */
bool importer_stop(struct importer *importer);

/* Stops it too, without waiting. NULL is allowed. */
void importer_close(struct importer *importer);

#endif
