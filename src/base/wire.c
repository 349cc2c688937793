#include "base/wire.h"

#include <stdlib.h>
#include <sys/param.h>

enum { SMALLEST_BUFFER = 256, LARGEST_KEPT_BUFFER = 16 << 10 };

uint8_t *buffer_reserve(struct buffer *buffer, size_t length)
{
    if (buffer->failed)
        return NULL;
    if (buffer->memory != NULL && length <= buffer->capacity - buffer->end)
        return buffer->memory + buffer->end;
    size_t held = buffer_length(buffer);
    /* Half is left free, so that moving the bytes down costs constant time per byte. */
    size_t capacity = MAX(2 * held + length, SMALLEST_BUFFER);
    if (buffer->memory == NULL || capacity > buffer->capacity) {
        uint8_t *memory = realloc(buffer->memory, capacity);
        if (memory == NULL) {
            buffer->failed = true;
            return NULL;
        }
        buffer->memory = memory;
        buffer->capacity = capacity;
    }
    if (buffer->start > 0)
        memmove(buffer->memory, buffer->memory + buffer->start, held);
    buffer->start = 0;
    buffer->end = held;
    return buffer->memory + held;
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    buffer->start += length;
    if (buffer->start < buffer->end)
        return;
    buffer->start = buffer->end = 0;
    if (buffer->capacity > LARGEST_KEPT_BUFFER && !buffer->failed)
        buffer_release(buffer);
}

void buffer_release(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

void put_raw(struct buffer *buffer, const void *bytes, size_t length)
{
    uint8_t *room = length == 0 ? NULL : buffer_reserve(buffer, length);
    if (room == NULL)
        return;
    memcpy(room, bytes, length);
    buffer->end += length;
}

void put_u8(struct buffer *buffer, uint8_t value)
{
    put_raw(buffer, &value, sizeof(value));
}

void put_u32(struct buffer *buffer, uint32_t value)
{
    value = htole32(value);
    put_raw(buffer, &value, sizeof(value));
}

void put_u64(struct buffer *buffer, uint64_t value)
{
    value = htole64(value);
    put_raw(buffer, &value, sizeof(value));
}

void put_bytes(struct buffer *buffer, const void *bytes, size_t length)
{
    put_u32(buffer, (uint32_t)length);
    put_raw(buffer, bytes, length);
}

void put_text(struct buffer *buffer, const char *text)
{
    put_bytes(buffer, text, strlen(text));
}

const uint8_t *get_raw(struct reader *reader, size_t length)
{
    reader->failed |= length > reader->left;
    if (reader->failed)
        return NULL;
    const uint8_t *bytes = reader->at;
    reader->at += length;
    reader->left -= length;
    return bytes;
}

void get_copy(struct reader *reader, void *out, size_t length)
{
    const uint8_t *bytes = get_raw(reader, length);
    if (bytes == NULL)
        memset(out, 0, length);
    else
        memcpy(out, bytes, length);
}

uint8_t get_u8(struct reader *reader)
{
    const uint8_t *bytes = get_raw(reader, sizeof(uint8_t));
    return bytes == NULL ? 0 : *bytes;
}

uint32_t get_u32(struct reader *reader)
{
    const uint8_t *bytes = get_raw(reader, sizeof(uint32_t));
    return bytes == NULL ? 0 : load_u32(bytes);
}

uint64_t get_u64(struct reader *reader)
{
    const uint8_t *bytes = get_raw(reader, sizeof(uint64_t));
    return bytes == NULL ? 0 : load_u64(bytes);
}

size_t get_bytes(struct reader *reader, void *out, size_t capacity)
{
    size_t length = get_u32(reader);
    reader->failed |= length > capacity;
    const uint8_t *bytes = get_raw(reader, length);
    if (bytes == NULL)
        return 0;
    memcpy(out, bytes, length);
    return length;
}

void get_text(struct reader *reader, char *out, size_t capacity)
{
    size_t length = get_bytes(reader, out, capacity - 1);
    out[length] = '\0';
    reader->failed |= strlen(out) != length;
}
