/* What the files of libtransfer_engine share. A transfer_engine_t is a struct dropin. */
#ifndef DROPIN_LIBRARY_H
#define DROPIN_LIBRARY_H

#include <stdlib.h>
#include <string.h>
#include <transfer_engine_c.h>

#include "transfer.h"

/* Logs that an argument is bad unless @p holds. NIXL goes on with an engine that is NULL. */
#define require(holds) ((holds) || refuse(false, "%s needs: %s", __func__, #holds))

static inline struct notice notice_from(notify_msg_t strings)
{
    const char *name = strings.name != NULL ? strings.name : "";
    const char *message = strings.msg != NULL ? strings.msg : "";
    return (struct notice){name, message, strlen(name), strlen(message)};
}

#endif
