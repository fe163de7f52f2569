// One variant as plain data, for the tools that show it to people or search around it.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "compiler/compile.h"
#include "compiler/machines/rates.h"
#include "compiler/syntax/schedule.h"

namespace weft {

/// Figures are exact where the shapes are known, and otherwise the scheduler's guesses.
struct Outline {
    struct Axis {
        std::string name;
        std::string bounds;  ///< "-1..H + 1", leaving out the end.
        int64_t extent = 0;
        bool is_free = true;  ///< A schedule may cut it.
    };

    /// A stage that a run needs.
    struct Stage {
        std::string name;  ///< As a schedule has it.
        graph::StageKind kind = graph::StageKind::Pure;
        Type type = Type::F32;
        Location location;
        std::vector<Axis> axes;
        std::vector<size_t> reads;  ///< Indices into `stages`.
        bool is_argument = false;   ///< It lives in the caller's array.
        bool is_stored = false;     ///< Whole, in an argument, a table or scratch.
        bool must_be_stored = false;
        bool has_loops = false;  ///< A reduction that is not written out, or an update's ranges.
        double bytes = 0;        ///< Of all that is needed of it.
    };

    struct Kept {
        size_t stage = 0;
        std::vector<int64_t> extents;  ///< Of its memory in one tile.
        bool is_ring = false;
        double bytes = 0;
    };

    /// A group, or the launch of a kernel.
    struct Dispatch {
        std::string label;           ///< As a trace has it.
        std::vector<size_t> stored;  ///< What it writes, the group's head last.
        std::vector<Kept> kept;
        std::vector<size_t> inlined;
        std::optional<size_t> line;  ///< Its place in `schedule.lines`. A kernel has none.
        double bytes = 0;            ///< The least that it must read from and write to global memory.
        double operations = 0;       ///< The least arithmetic, counted as on `f32`. Not known for a kernel.
        bool shares_next = false;    ///< It is in a band, and one dispatch runs it and the next.
        Usage usage;                 ///< As the cost model counts it. Not known for a kernel.
        double busy_units = 1;       ///< The most cores or multiprocessors that can share it.
        double shared_ms = 0;        ///< The price of its work, on one of those.
        double starting_ms = 0;      ///< The price of dispatching it.
        std::string why_serial;  ///< If it is a long update on one lane of one thread: the dependence that keeps it so.

        double price_ms(double compute_units) const {
            return starting_ms + shared_ms / std::min(busy_units, compute_units);
        }
    };

    /// One of the scheduler's candidates, as a line to add to a partial schedule.
    struct Change {
        std::string group;       ///< The head under which `line` goes; empty for the top of the block.
        ast::ScheduleLine line;  ///< It has no inner ones.
        size_t dispatch = 0;     ///< Which one it is meant to speed up.
    };

    std::vector<Stage> stages;  ///< Each after those that it reads.
    std::vector<Dispatch> dispatches;
    ast::Schedule schedule;  ///< Exact.
    std::vector<Change> changes;
    double compute_units = 1;  ///< Of the machine that it was scheduled for.
};

/// Of the first variant that `compile_entry` would make. Its figures take the sizes that `call` fixes.
Result<Outline> outline_entry(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options,
                              const ShapeProfile& call = {});

}  // namespace weft
