/* The usual cast: two engines in this process, on the double's devices. The one header that a
 * suite includes. Every test also fails if the double saw a violation or a leak. */
#ifndef VERBS_RIG_H
#define VERBS_RIG_H

#include "fake/fake.h"
#include "harness/suite.h"

void nic_add(struct fake_device description);
#define NIC(...) nic_add((struct fake_device){__VA_ARGS__})
/** Ordinary NICs named @p prefix and a number from 0. */
void nics_add(const char *prefix, unsigned count);
/** @p prefix and a number. */
const char *nic_name(const char *prefix, unsigned number);
void port_set_down(const char *device, bool down);

/** Engines that open from now on run on this one of tests/topology's machines. */
void machine_set(const char *name);

struct rig_options {
    /** The initiator takes the NICs a0 to a7 and the target b0 to b7, unless these name others. */
    const char *our_devices, *their_devices;
    const char *settings; /**< Of both engines. Only rdma is allowed unless these say otherwise. */
    uint64_t length;      /**< 1 MiB unless given. */
    uint64_t local_skew, remote_skew; /**< How far past a multiple of 1 MiB the memory starts. */
    const char *local_location, *remote_location;
    bool unregistered; /**< The local memory. */
};

struct rig {
    struct ferry_engine *initiator, *target;
    struct ferry_peer *peer;
    uint8_t *local;  /**< Holds MINE. */
    uint8_t *remote; /**< Holds THEIRS. */
    uint64_t length;
};

struct rig rig_open(struct rig_options options);
#define RIG(...) rig_open((struct rig_options){__VA_ARGS__})
/** More memory, for the same engines. */
struct rig rig_with_memory(const struct rig *rig, struct rig_options options);
#define RIG_MEMORY(rig, ...) rig_with_memory(rig, (struct rig_options){__VA_ARGS__})
/** Memory that holds @p pattern and starts @p skew bytes past a multiple of 1 MiB. */
uint8_t *memory_skewed(uint64_t length, uint64_t skew, uint64_t pattern);

/** An entry between the same offset on both sides. */
struct ferry_entry rig_entry(const struct rig *rig, uint32_t op, uint64_t offset, uint64_t length);
struct ferry_entry rig_whole(const struct rig *rig, uint32_t op);
/** Put MINE and THEIRS back. */
void rig_refill(const struct rig *rig);
/** Wait until so many rails are open, and their probes are no longer part of any count. */
void rig_warm(const struct rig *rig, uint64_t rails);

/** After rig_refill(), these entries were carried out and no other byte changed on either side.
 * They have one op, and ascend at their destination. */
void expect_moved(const struct rig *rig, const struct ferry_entry *entries, size_t count);
/** Refill, transfer, and expect_moved(). */
void expect_exact(const struct rig *rig, const struct ferry_entry *entries, size_t count,
                  const struct ferry_batch_options *options);
/** The whole memory is read and written exactly, on @p route unless that is NULL. */
void expect_round_trip(const struct rig *rig, const char *route);

/** Bytes that the engine's counters say it read and wrote through a device, or "" for tcp. */
uint64_t bytes_through(struct ferry_engine *engine, const char *device);
/** What ferry_engine_devices() says of an RDMA device; its name is NULL if it is not listed. */
struct ferry_device_info device_info(struct ferry_engine *engine, const char *device);
void check_device(const char *file, int line, struct ferry_engine *engine, const char *device,
                  int status, const char *words);
#define expect_used(engine, device, words) check_device(HERE, engine, device, FERRY_OK, words)
#define expect_skipped(engine, device, words)                                                      \
    check_device(HERE, engine, device, FERRY_E_NO_TRANSPORT, words)

#endif
