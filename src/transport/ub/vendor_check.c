/* Compiles only if urma.h agrees with the vendor's headers. It adds nothing to the module. */
#include <errno.h>
#include <stddef.h>

#include "transport/ub/urma.h"

/* The linter also reads this file where the build leaves it out. */
#if __has_include(<urma_api.h>)
#include <urma_api.h>

#define SAME(condition, what) _Static_assert(condition, "UMDK's headers differ in " what);
#define THEIRS(type) urma_##type##_t
#define MEMBER_SIZE(type, member) sizeof(__typeof__(((type *)NULL)->member))

#define WHOLE(type, size)                                                                          \
    SAME(sizeof(THEIRS(type)) == (size) && _Alignof(THEIRS(type)) == _Alignof(struct ub_##type),   \
         #type)
#define ROOMY(type, size) SAME(sizeof(THEIRS(type)) <= (size), #type)
#define AT(type, member, offset)                                                                   \
    SAME(offsetof(THEIRS(type), member) == (offset) &&                                             \
             MEMBER_SIZE(THEIRS(type), member) == MEMBER_SIZE(struct ub_##type, member),           \
         #type "." #member)
#include "transport/ub/layout.h"

#define CONSTANT(name, value) SAME(URMA_##name == (value), #name)
UB_CONSTANTS(CONSTANT)
SAME((int)JETTY_STATE == UB_MASK_STATE, "JETTY_STATE")
SAME(URMA_SUCCESS == 0 && URMA_EEXIST == EEXIST && URMA_ENOMEM == ENOMEM && URMA_EAGAIN == EAGAIN,
     "statuses")

#define PROTOTYPE(result, name, parameters)                                                        \
    SAME(__builtin_types_compatible_p(__typeof__(urma_##name), result parameters), "urma_" #name)
UB_FUNCTIONS(PROTOTYPE, THEIRS)

/* Where a bit-field lies is no constant expression, but the optimiser drops a call that it can
 * prove is never made. */
void ub_flags_differ(void) __attribute__((error("UMDK's headers differ in a flag's bits")));
void ub_check_flags(void);

#define FLAG(type, ours, ...)                                                                      \
    if ((THEIRS(type)){.bs = {__VA_ARGS__}}.value != (ours))                                       \
    ub_flags_differ()

void ub_check_flags(void)
{
    FLAG(reg_seg_flag, UB_SEG_READ_WITH_TOKEN, .token_policy = URMA_TOKEN_PLAIN_TEXT,
         .access = URMA_ACCESS_READ);
    FLAG(seg_attr, UB_SEG_READ_WITH_TOKEN, .token_policy = URMA_TOKEN_PLAIN_TEXT,
         .access = URMA_ACCESS_READ);
    FLAG(import_seg_flag, UB_IMPORT_READ, .access = URMA_ACCESS_READ, .mapping = URMA_SEG_NOMAP);
    FLAG(jetty_flag, UB_JETTY_SHARES_JFR, .share_jfr = URMA_SHARE_JFR);
    FLAG(jfs_wr_flag, UB_WR_COMPLETES, .complete_enable = 1);
}
#endif
