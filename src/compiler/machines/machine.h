#pragma once

#include <cstdint>

#include "compiler/machines/rates.h"
#include "compiler/targets/target.h"

namespace weft {

constexpr int kLineBytes = 64;  ///< Of a CPU's caches.
constexpr int kGpuLineBytes = 128;
constexpr int kBankBytes = 128;  ///< One word in each bank of a GPU's shared memory.

/// Who multiplies matrices together on a GPU's tensor cores: a subgroup in a layout that only Vulkan knows, a warp
/// from its registers, or four warps from shared memory.
enum class MatrixUnits : uint8_t { None, Subgroups, Warps, WarpGroups };

/// What the scheduler knows of a target. Costs count operations on one `f32`.
struct Machine {
    bool is_gpu = false;
    int vector_bytes = 16;
    int vector_registers = 16;
    bool masks_operations = false;  ///< An addition can skip some lanes at no cost.
    bool streams_stores = false;    ///< A CPU can write past its caches.
    bool prefetches = false;        ///< A GPU can ask for memory before it reads it.
    /// A GPU thread may take several neighbouring elements of a row at once, because rows are aligned.
    bool wide_accesses = true;
    bool mixes_widths = true;  ///< One array can be written both by vectors and by elements, which WGSL's cannot.
    bool stores_bytes = true;  ///< Where it does not, threads that share a word store their parts atomically.
    int threads = 1;           ///< In a GPU group.
    int most_threads = 1;
    int64_t local_bytes = 0;  ///< The memory for one tile's stages: a share of L2, or a group's shared memory.
    int chunk_threads = 1;    ///< In a GPU group that moves a scan or a recurrence through shared memory.
    int64_t chunk_bytes = 0;  ///< The most that a recurrence takes there.
    int64_t cache_bytes = 0;  ///< An array below this size stays in cache between dispatches.
    double busy_tiles = 1;    ///< This many tiles keep the machine busy.
    double load_cost = 1;     ///< From L1 or shared memory.
    double local_store_cost = 1;
    double cached_byte_cost = 1;
    double memory_byte_cost = 1;
    double dispatch_cost = 0;
    double least_task_cost = 2e5;    ///< Some microseconds on a CPU: less is not worth waking a thread for.
    int64_t product_bytes = 0;       ///< For the panels of a product.
    int64_t strip_bytes = 32 << 20;  ///< The most that is held at once of a product that is only reduced further.
    MatrixUnits matrix_units = MatrixUnits::None;
    int dot_terms = 1;  ///< Narrow integer terms that one `dot_product` adds.
    bool has_mixed_dots = false;
    bool has_wide_atomics = false;  ///< On 64-bit integers.
    bool has_one_core = false;
    int subgroup_lanes = 1;  ///< On a GPU: neighbouring threads that are sure to form a subgroup.
    /// Groups can pass totals on through 64-bit atomics. A GPU's keep running once started; a CPU's need not wait.
    bool groups_progress = false;

    const Rates* rates = &kCpuRates;
    /// The cores or multiprocessors that a schedule should fill. The device at hand may have fewer or more.
    double compute_units = 1;
    // What the groups on one multiprocessor share.
    double unit_threads = 2048;
    double unit_registers = 65536;
    double unit_shared_bytes = 228 << 10;
    double first_cache_bytes = 32 << 10;
    /// The share of its price that a candidate must save to replace what the rules propose. It covers the error of
    /// `rates`, so 1 turns the search off.
    double search_margin = 1;
};

Machine machine_for(const Target& target, bool aligned_rows);

}  // namespace weft
