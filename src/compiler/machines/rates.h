// What a dispatch uses of a machine, and the time that each thing takes there.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace weft {

/// On a CPU an instruction works on one register of lanes. On a GPU it works for one thread, and an access counts once
/// for each cache line that its warp touches.
enum class Resource : uint8_t {
    Operations,   ///< Simple instructions of arithmetic.
    Divisions,    ///< And square roots.
    Conversions,  ///< On a GPU: between floats and integers.
    Scalars,      ///< Instructions on values that all lanes share, their loads included.
    Loads,        ///< Of neighbouring elements.
    Shuffles,     ///< Moves between lanes.
    Gathered,     ///< Lanes that are loaded or stored one by one.
    Stores,       ///< Of neighbouring elements.
    Spills,       ///< Operands that find no register.
    Stalls,       ///< Cycles in which a loop waits for its totals; on a GPU, instructions that no other group overlaps.
    Waits,        ///< On a GPU: trips to memory and barriers that no other group overlaps.
    Loops,        ///< Starts of a reduction's loop.
    Joins,        ///< Of a team's parts into one result.
    Fetches,      ///< On a GPU: instructions that do not fit its cache of them.
    Rows,         ///< Starts of a loop over vectors.
    Multiplies,   ///< Of a product, whose operands are in panels.
    FarBytes,     ///< Loaded from beyond the first cache.
    CachedBytes,  ///< Of stored stages that stay in cache between dispatches.
    MemoryBytes,  ///< Of those that do not.
    Tiles,
    Dispatches,
};

/// The parts of a machine that can work at the same time.
enum class Unit : uint8_t { Arithmetic, Cache, Memory, Waiting };
constexpr std::array<std::string_view, 4> kUnitNames = {"arithmetic", "cache", "memory", "waiting"};

struct ResourceInfo {
    std::string_view name;
    Unit unit = Unit::Arithmetic;
};

constexpr std::array<ResourceInfo, 21> kResources = {{
    {"operations"},
    {"divisions"},
    {"conversions"},
    {"scalars"},
    {"loads", Unit::Cache},
    {"shuffles"},
    {"gathered", Unit::Cache},
    {"stores", Unit::Cache},
    {"spills", Unit::Cache},
    {"stalls", Unit::Waiting},
    {"waits", Unit::Waiting},
    {"loops"},
    {"joins"},
    {"fetches"},
    {"rows"},
    {"multiplies"},
    {"far-bytes", Unit::Cache},
    {"cached-bytes", Unit::Memory},
    {"memory-bytes", Unit::Memory},
    {"tiles", Unit::Waiting},
    {"dispatches", Unit::Waiting},
}};

/// A number for each resource.
struct Usage {
    std::array<double, kResources.size()> counts = {};

    double& operator[](Resource resource) { return counts[static_cast<size_t>(resource)]; }
    double operator[](Resource resource) const { return counts[static_cast<size_t>(resource)]; }
    void add(const Usage& other, double times);
};

struct Rates {
    Usage nanoseconds;  ///< That one of each resource takes on one core or multiprocessor.
    /// The units' times are added at this power: at 1 they follow each other, and at a high one the longest hides the
    /// rest.
    double overlap = 1;
};

extern const Rates kCpuRates;
extern const Rates kGpuRates;

/// Returns the time of all but the dispatches.
double nanoseconds_of(const Usage& usage, const Rates& rates);

}  // namespace weft
