/* Physical device memory: a file that the double maps far from the addresses that programs use. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model.h"

#define MAGIC UINT64_C(0x6d656d2d61647563)

/* cuMemAlloc() promises less than a page's alignment, and gives no more to odd sizes. */
enum { ODD_SIZE_SKEW = 512 };

/* Present only when ThreadSanitizer is linked. */
void AnnotateBenignRaceSized(const char *file, int line, const volatile void *memory, size_t length,
                             const char *reason) __attribute__((weak));

static LIST_HEAD(, backing) backings;

static struct backing *map_file(int fd, uint64_t file_bytes)
{
    char *memory = mmap(NULL, file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        close(fd);
        return NULL;
    }
    if (AnnotateBenignRaceSized != NULL)
        AnnotateBenignRaceSized(__FILE__, __LINE__, memory, file_bytes,
                                "ordered by other processes");
    struct backing *self = allocate(sizeof(*self));
    *self = (struct backing){.fd = fd, .header = (void *)memory, .bytes = memory + PAGE};
    LIST_INSERT_HEAD(&backings, self, link);
    return self;
}

struct backing *backing_create(uint64_t length, int physical)
{
    int fd = memfd_create("fake-cuda", MFD_CLOEXEC);
    if (fd < 0)
        return NULL;
    if (ftruncate(fd, (off_t)(PAGE + length)) != 0) {
        close(fd);
        return NULL;
    }
    struct backing *self = map_file(fd, PAGE + length);
    if (self == NULL)
        return NULL;
    self->header->magic = MAGIC;
    self->header->length = length;
    self->header->physical = physical;
    if (getrandom(&self->header->identity, sizeof(uint64_t), 0) != sizeof(uint64_t))
        abort();
    return self;
}

struct backing *backing_open(int fd)
{
    struct backing_header header;
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header) || header.magic != MAGIC) {
        close(fd);
        return NULL;
    }
    struct backing *self = map_file(fd, PAGE + header.length);
    if (self != NULL)
        self->imported = true;
    return self;
}

struct backing *backing_by_handle(CUmemGenericAllocationHandle handle)
{
    struct backing *self = NULL;
    LIST_FOREACH (self, &backings, link)
        if ((uintptr_t)self == handle && self->handles > 0)
            break;
    return self;
}

struct mapping *backing_opened(uint64_t identity, CUcontext context)
{
    struct backing *self = NULL;
    LIST_FOREACH (self, &backings, link) {
        struct mapping *mapping = self->header->identity == identity ? mapping_of(self) : NULL;
        if (mapping != NULL && (!self->imported || mapping->context == context))
            return mapping;
    }
    return NULL;
}

void backing_settle(struct backing *backing)
{
    if (backing->handles > 0 || backing->mappings > 0)
        return;
    LIST_REMOVE(backing, link);
    munmap(backing->header, PAGE + backing->header->length);
    close(backing->fd);
    free(backing);
}

void backing_attach(struct backing *backing, struct mapping *mapping)
{
    mapping->backing = backing;
    backing->mappings++;
    model.counts.imports += backing->imported;
}

struct mapping *backing_map(struct backing *backing, enum mapping_kind kind, CUcontext context)
{
    uint64_t length = backing->header->length;
    uint64_t skew = length % PAGE != 0 ? ODD_SIZE_SKEW : 0;
    /* A gap follows a small allocation, so that an overrun meets nothing. Large ones may touch. */
    uint64_t base = length >= GRANULE
                        ? addresses_reserve(round_up(skew + length, PAGE), GRANULE)
                        : addresses_reserve(round_up(skew + length, PAGE) + PAGE, PAGE);
    if (base == 0) {
        backing_settle(backing);
        return NULL;
    }
    struct mapping *mapping = mapping_add(kind, base + skew, length, backing->bytes, context);
    backing_attach(backing, mapping);
    return mapping;
}

void backing_unmap(struct mapping *mapping)
{
    struct mapping was = *mapping;
    struct backing *backing = was.backing;
    mapping_remove(mapping);
    if (was.kind != VIRTUAL)
        addresses_free(was.base / PAGE * PAGE);
    /* An importer that was frozen meanwhile must not find the old bytes. */
    if (was.kind == ALLOCATED)
        fallocate(backing->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAGE, (off_t)was.length);
    backing->mappings--;
    model.counts.imports -= backing->imported;
    backing_settle(backing);
}
