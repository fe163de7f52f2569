#include "compiler/schedule/drafts.h"

#include <unordered_set>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/schedule/loop_shapes.h"

namespace weft {

/// For each element of a product, whose tile reads an operand once for all the rows or columns that share it.
double ReadCounter::staged_reads(const Draft& draft, const Demand& demand) {
    const Reader& reader = draft.readers[demand.reader];
    const Stage& stage = pipeline_.stage(reader.loops.stage);
    std::vector<graph::Range> ranges = demand.access.ranges;
    std::erase_if(ranges, [&](const graph::Range& range) {
        return !pipeline_.algebra.depends_on(demand.access.read, range.variable);
    });
    double reads = estimate_trips(pipeline_, reader.loops.stage, ranges);
    for (size_t axis = 0; axis < stage.rank && !demand.access.ranges.empty(); ++axis) {
        if (!pipeline_.algebra.depends_on(demand.access.read, stage.variables[axis]))
            reads /= pipeline_.estimate_points({reader.box[axis]});
    }
    return reads;
}

/// Each point of a typical block, as a substitution that remembers its results.
std::vector<index::Substitution>& ReadCounter::points_of_block(const Loops& loops) {
    const auto [found, is_new] = blocks_.try_emplace({loops.stage, loops.block});
    const Stage& stage = pipeline_.stage(loops.stage);
    for (const Point& point : is_new ? typical_block(pipeline_, stage, loops.block) : std::vector<Point>()) {
        index::Substitution& at = found->second.emplace_back();
        for (const Expr variable : stage.variables) at[variable] = point[axis_of(stage, variable)].expr;
    }
    return found->second;
}

std::map<size_t, double> ReadCounter::per_block(const Draft& draft, const std::vector<Demand>& demands,
                                                bool with_trips) {
    std::map<size_t, double> counts;
    std::unordered_set<uint64_t> seen;
    for (const Demand& demand : demands) {
        const Loops& loops = draft.readers[demand.reader].loops;
        if (with_trips && loops.is_product()) {
            counts[demand.reader] += staged_reads(draft, demand) * block_size(loops);
            continue;
        }
        const double trips = with_trips ? estimate_trips(pipeline_, loops.stage, demand.access.ranges) : 1;
        for (index::Substitution& point : points_of_block(loops)) {
            const uint64_t read = pipeline_.algebra.substitute(demand.access.read, point);
            if (seen.insert(read << 32U | demand.reader).second) counts[demand.reader] += trips;
        }
    }
    return counts;
}

double ReadCounter::in_all(const Draft& draft, const std::vector<Demand>& demands) {
    double reads = 0;
    for (const auto& [reader, count] : per_block(draft, demands, true)) {
        reads += count * draft.readers[reader].points / block_size(draft.readers[reader].loops);
    }
    return reads;
}

}  // namespace weft
