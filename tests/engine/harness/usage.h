/* What a process holds, as the kernel reports it. */
#ifndef HARNESS_USAGE_H
#define HARNESS_USAGE_H

#include "check.h"

#include <sys/types.h>

size_t usage_descriptors(pid_t pid);
size_t usage_threads(pid_t pid);
uint64_t usage_resident_bytes(pid_t pid);
uint64_t usage_resident_shared_bytes(pid_t pid);
uint64_t usage_cpu_ns(pid_t pid);
/** Mappings of ferry_alloc() memory and of whatever else Ferry shares between processes. */
size_t usage_shared_mappings(pid_t pid);
uint64_t host_available_bytes(void);

#endif
