/* The wire codec: little-endian integers and counted bytes. Pure; the caller provides locking.
 * Failure is sticky, so a whole message is written or read and then checked once. */
#ifndef FERRY_BASE_WIRE_H
#define FERRY_BASE_WIRE_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline void store_u32(uint8_t *at, uint32_t value)
{
    value = htole32(value);
    memcpy(at, &value, sizeof(value));
}

static inline void store_u64(uint8_t *at, uint64_t value)
{
    value = htole64(value);
    memcpy(at, &value, sizeof(value));
}

static inline uint32_t load_u32(const uint8_t *at)
{
    uint32_t value = 0;
    memcpy(&value, at, sizeof(value));
    return le32toh(value);
}

static inline uint64_t load_u64(const uint8_t *at)
{
    uint64_t value = 0;
    memcpy(&value, at, sizeof(value));
    return le64toh(value);
}

/* A queue of bytes that grows. Zeroed, it is empty. */
struct buffer {
    uint8_t *memory;
    size_t start, end, capacity;
    bool failed; /* An allocation failed, so bytes are missing. */
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Valid until the buffer is next changed. */
static inline uint8_t *buffer_data(const struct buffer *buffer)
{
    return buffer->memory == NULL ? NULL : buffer->memory + buffer->start;
}

/* Room for @p length more bytes, which count once `end` is advanced. NULL on failure. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t length);

/* Drops bytes from the front. A large buffer gives its memory back when it empties. */
void buffer_consume(struct buffer *buffer, size_t length);

/* Leaves the buffer empty and usable. */
void buffer_release(struct buffer *buffer);

void put_raw(struct buffer *buffer, const void *bytes, size_t length);
void put_u8(struct buffer *buffer, uint8_t value);
void put_u32(struct buffer *buffer, uint32_t value);
void put_u64(struct buffer *buffer, uint64_t value);

/* A u32 length, then the bytes. */
void put_bytes(struct buffer *buffer, const void *bytes, size_t length);
void put_text(struct buffer *buffer, const char *text);

struct reader {
    const uint8_t *at;
    size_t left;
    bool failed; /* After which every value reads as zero or empty. */
};

/* Points into the message; NULL if it is too short. */
const uint8_t *get_raw(struct reader *reader, size_t length);
void get_copy(struct reader *reader, void *out, size_t length);
uint8_t get_u8(struct reader *reader);
uint32_t get_u32(struct reader *reader);
uint64_t get_u64(struct reader *reader);

/* Copies counted bytes and returns their length; fails if they exceed @p capacity. */
size_t get_bytes(struct reader *reader, void *out, size_t capacity);

/* Always terminates @p out; fails on text that is too long or holds a zero byte. */
void get_text(struct reader *reader, char *out, size_t capacity);

#endif
