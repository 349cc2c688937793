/* A shared object that is not quite a module. Calling any of its functions would crash. */
#include "transport/transport.h"

FERRY_API const struct transport SYMBOL = {.abi = ABI, .name = NAME};
