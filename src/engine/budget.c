/* Keeps regions within the pages that each NIC can map. A region that would take more than half
 * of every NIC's room is dealt out over them in stretches, which leaves room for the next. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/mappings.h"
#include "engine/engine.h"

/* Drivers map GPU memory in pages of at least this size. */
enum { GPU_PAGE_BYTES = 64 << 10 };

struct plan {
    const struct ferry_engine *engine;
    struct region *region;
    uint64_t page;
    uint64_t first, pages; /* Those that the region lies in. */
};

static uint64_t room_of(const struct plan *plan, size_t device)
{
    const struct page_budget *budget = plan->engine->adapters[device].device->pages;
    return budget->total - budget->used;
}

static void give(const struct plan *plan, size_t device, uint64_t from, uint64_t pages)
{
    const struct region *region = plan->region;
    struct layout *layout = &plan->region->layouts[device];
    layout->held.start = MAX((plan->first + from) * plan->page, region->base);
    layout->held.end =
        MIN((plan->first + from + pages) * plan->page, region->base + region->length);
    layout->pages = pages;
    plan->engine->adapters[device].device->pages->used += pages;
}

/* Each gives half of its room, or as much more as one whole copy needs. Going round again gives
 * a stretch more than one NIC. Returns those that got any. */
static uint64_t deal_out(const struct plan *plan, uint64_t nics, uint64_t all_room)
{
    uint64_t wanted = MAX(plan->pages, all_room / 2);
    uint64_t given = 0;
    for (uint64_t from = 0; nics != 0; nics &= nics - 1) {
        size_t device = (size_t)__builtin_ctzll(nics);
        __uint128_t share = ((__uint128_t)room_of(plan, device) * wanted + all_room - 1) / all_room;
        uint64_t pages = MIN((uint64_t)share, plan->pages - from);
        if (pages == 0)
            continue;
        give(plan, device, from, pages);
        given |= UINT64_C(1) << device;
        from = (from + pages) % plan->pages;
    }
    return given;
}

static int reserve(const struct plan *plan, uint64_t nics, uint64_t *chosen)
{
    uint64_t all_room = 0;
    for (uint64_t rest = nics; rest != 0; rest &= rest - 1) {
        size_t device = (size_t)__builtin_ctzll(rest);
        all_room += room_of(plan, device);
        if (room_of(plan, device) / 2 >= plan->pages) {
            give(plan, device, 0, plan->pages);
            *chosen |= UINT64_C(1) << device;
        }
    }
    if (*chosen != 0)
        return FERRY_OK;
    if (all_room < plan->pages)
        return fail(FERRY_E_LIMIT,
                    "%" PRIu64 " bytes take %" PRIu64 " pages of %" PRIu64
                    " KiB, and the %d NICs have room for %" PRIu64
                    " more between them; use huge pages, or unregister other memory",
                    plan->region->length, plan->pages, plan->page >> 10, __builtin_popcountll(nics),
                    all_room);
    *chosen = deal_out(plan, nics, all_room);
    plan->region->in_stretches = true;
    return FERRY_OK;
}

int budget_reserve(const struct ferry_engine *engine, struct region *region, uint64_t *devices)
{
    uint64_t nics = 0;
    for (size_t i = 0; i < engine->adapter_count; i++)
        nics |= (uint64_t)(engine->adapters[i].device->pages != NULL) << i;
    nics &= *devices;
    if (nics == 0)
        return FERRY_OK;
    uint64_t end = region->base + region->length;
    uint64_t page = region->gpu ? GPU_PAGE_BYTES : mappings_page_bytes(region->base, end);
    uint64_t first = region->base / page;
    struct plan plan = {engine, region, page, first, (end - 1) / page + 1 - first};
    uint64_t chosen = 0;
    process_lock();
    int status = reserve(&plan, nics, &chosen);
    process_unlock();
    *devices = (*devices & ~nics) | chosen;
    return status;
}

void budget_return(const struct adapter *adapter, struct layout *layout)
{
    if (layout->pages == 0)
        return;
    process_lock();
    adapter->device->pages->used -= layout->pages;
    process_unlock();
    layout->pages = 0;
}
