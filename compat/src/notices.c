/* A notice travels as the length of its name in four bytes, little-endian, the name and the
 * message. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "dropin.h"

int notice_attach(const struct notice *notice, struct ferry_batch_options *options, void **storage)
{
    uint32_t header = htole32((uint32_t)notice->name_length);
    size_t length = sizeof(header) + notice->name_length + notice->message_length;
    char *bytes = malloc(length);
    if (bytes == NULL)
        return refuse(FERRY_E_NO_MEMORY, "no memory for a notification of %zu bytes", length);
    char *name = mempcpy(bytes, &header, sizeof(header));
    memcpy(mempcpy(name, notice->name, notice->name_length), notice->message,
           notice->message_length);
    options->notification = *storage = bytes;
    options->notification_length = length;
    return FERRY_OK;
}

struct notice notice_of(const struct ferry_notification *notification)
{
    const char *bytes = notification->data;
    uint32_t header = 0;
    if (notification->length >= sizeof(header)) {
        memcpy(&header, bytes, sizeof(header));
        const char *name = bytes + sizeof(header);
        size_t name_length = le32toh(header);
        size_t both = notification->length - sizeof(header);
        if (name_length <= both)
            return (struct notice){name, name + name_length, name_length, both - name_length};
    }
    return (struct notice){notification->sender, bytes, strlen(notification->sender),
                           notification->length};
}
