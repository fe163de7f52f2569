// What a dispatch uses of a machine, and the time that each thing takes there.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace weft {

/// On a CPU an instruction works on one register of lanes, and on a GPU for one thread.
enum class Resource : uint8_t {
    Operations,   ///< Simple instructions of arithmetic.
    Divisions,    ///< And square roots.
    Scalars,      ///< Instructions on values that all lanes share, their loads included.
    Loads,        ///< Of neighbouring elements.
    Shuffles,     ///< Moves between lanes.
    Gathered,     ///< Lanes that are loaded or stored one by one.
    Stores,       ///< Of neighbouring elements.
    Spills,       ///< Operands that find no register.
    Stalls,       ///< Cycles in which a loop waits for its totals.
    Loops,        ///< Starts of a reduction's loop.
    Joins,        ///< Of a team's parts into one result.
    Rows,         ///< Starts of a loop over vectors.
    Multiplies,   ///< Of a product, whose operands are in panels.
    FarBytes,     ///< Loaded from beyond the first cache.
    CachedBytes,  ///< Of stored stages that stay in cache between dispatches.
    MemoryBytes,  ///< Of those that do not.
    Tiles,
    Dispatches,
};

constexpr std::array<std::string_view, 18> kResourceNames = {
    "operations", "divisions", "scalars",      "loads",        "shuffles", "gathered",
    "stores",     "spills",    "stalls",       "loops",        "joins",    "rows",
    "multiplies", "far-bytes", "cached-bytes", "memory-bytes", "tiles",    "dispatches"};

/// A number for each resource.
struct Usage {
    std::array<double, kResourceNames.size()> counts = {};

    double& operator[](Resource resource) { return counts[static_cast<size_t>(resource)]; }
    double operator[](Resource resource) const { return counts[static_cast<size_t>(resource)]; }
    void add(const Usage& other, double times);
};

/// The nanoseconds that one of each resource takes on one core or multiprocessor.
using Rates = Usage;

extern const Rates kCpuRates;
extern const Rates kGpuRates;

double nanoseconds_of(const Usage& usage, const Rates& rates);

}  // namespace weft
