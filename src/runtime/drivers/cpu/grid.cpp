#include "runtime/drivers/cpu/grid.h"

#include "runtime/core/platform.h"
#include "runtime/platform/image_calls.h"

namespace weft::cpu {
namespace {

/// A worker takes this fraction of what it has left: few claims on a huge grid, and fine grain at the end.
constexpr uint32_t kBites = 16;

struct Range {
    uint32_t first, end;

    static Range unpack(uint64_t word) { return {static_cast<uint32_t>(word), static_cast<uint32_t>(word >> 32U)}; }
    uint64_t pack() const { return uint64_t{end} << 32U | first; }
    uint32_t size() const { return end - first; }
};

/// Empty if the share is. Relaxed, since a claim publishes nothing: the pool orders the groups' own accesses.
Range claim(Share& share, bool is_own) {
    uint64_t seen = share.range.load(std::memory_order_relaxed);
    while (true) {
        const Range whole = Range::unpack(seen);
        if (whole.size() == 0) return whole;
        const uint32_t cut = whole.first + (is_own ? runtime::max(whole.size() / kBites, 1U) : whole.size() / 2);
        const Range front = {whole.first, cut};
        const Range back = {cut, whole.end};
        if (share.range.compare_exchange_weak(seen, (is_own ? back : front).pack(), std::memory_order_relaxed)) {
            return is_own ? front : back;
        }
    }
}

bool steal(const Grid& grid, uint32_t thief) {
    for (uint32_t distance = 1; distance < grid.workers; ++distance) {
        const Range loot = claim(grid.shares[(thief + distance) % grid.workers], false);
        if (loot.size() == 0) continue;
        grid.shares[thief].range.store(loot.pack(), std::memory_order_relaxed);
        return true;
    }
    return false;
}

}  // namespace

void Grid::run_groups(uint64_t first, uint64_t end, uint32_t worker) const {
    const int32_t width = launch.grid[0];
    const int32_t height = launch.grid[1];
    int32_t x = 0;
    int32_t y = 0;
    int32_t z = 0;
    if (first != 0) {
        x = static_cast<int32_t>(first % width);
        y = static_cast<int32_t>(first / width % height);
        z = static_cast<int32_t>(first / width / height);
    }
    void* memory = shared + worker * shared_stride;
    for (uint64_t group = first; group < end && !runtime::is_set(launch.interrupt); ++group) {
        runtime::platform::call_image(&launch, x, y, z, memory, function);
        if (++x < width) continue;
        x = 0;
        if (++y < height) continue;
        y = 0;
        ++z;
    }
}

void Grid::deal() {
    batch_groups = (groups - 1) / UINT32_MAX + 1;
    const uint64_t batches = (groups - 1) / batch_groups + 1;
    const auto start = [&](uint64_t worker) { return static_cast<uint32_t>(batches * worker / workers); };
    for (uint32_t worker = 0; worker < workers; ++worker) {
        shares[worker].range.store(Range{start(worker), start(worker + 1)}.pack(), std::memory_order_relaxed);
    }
}

void Grid::work(void* grid, uint32_t worker) {
    const Grid& self = *static_cast<const Grid*>(grid);
    while (!runtime::is_set(self.launch.interrupt)) {
        const Range bite = claim(self.shares[worker], true);
        if (bite.size() != 0) {
            self.run_groups(bite.first * self.batch_groups, runtime::min(bite.end * self.batch_groups, self.groups),
                            worker);
        } else if (!steal(self, worker)) {
            return;
        }
    }
}

}  // namespace weft::cpu
