#include "compiler/lower/prefetch.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compiler/analysis/shape_of_work.h"

namespace weft::lower {
namespace {

constexpr int64_t kMostStreams = 48;

struct Row {
    StageId stage = 0;
    Sym offset;
    double elements = 0;
};

/// A stage's loop over one row of vectors, as a place for prefetches.
struct Carrier {
    double cost = 0;
    double vectors = 1;
    double passes = 1;
};

class Planner {
  public:
    Planner(KernelWriter& writer, const Group& group, const Layout& layout)
        : writer_(writer), pipeline_(writer.pipeline), group_(group), layout_(layout) {}

    std::vector<Streams> run(Sym step) {
        for (const Kept& kept : layout_.members) {
            Box rows = kept.box;
            if (kept.ring) rows[kept.ring->axis] = {kept.ring->lead, kept.ring->lead};
            const auto lead = kept.ring ? kept.ring->lead : step;
            const Sym advance = layout_.at_step(lead, layout_.step + 1) - lead;
            kept.ring ? visit(kept.loops, kept.value, rows, pipeline_.algebra.upper_bound(advance))
                      : carriers_.push_back({});
        }
        Box rows = layout_.tiling.box;
        const Sym last = layout_.head_rows(group_).high;
        rows[group_.slide_axis.value_or(0)] = {last, last};
        visit(group_.head, layout_.head.value, rows, group_.slide_rows);

        std::vector<Row> wanted;
        for (const auto& [id, box] : read_) add_rows(id, box, step, wanted);
        std::vector<Streams> shares = share_out(wanted);
        // Only the head knows whether its stores will bypass the caches, so it alone takes the rows that it will write.
        wanted.clear();
        if (is_large(group_.head.stage)) add_rows(group_.head.stage, rows, step, wanted);
        for (const Row& row : wanted) assign(row, carriers_.back(), shares.back());
        return shares;
    }

  private:
    double length_of(const Bounds& bounds) {
        return static_cast<double>(
            pipeline_.estimate(layout_.tiling.largest(pipeline_, bounds.extent()).value_or(pipeline_.number(0))));
    }

    bool is_large(StageId id) {
        const double bytes = pipeline_.estimate_points(pipeline_.region(id).box) * bytes_of(pipeline_.stage(id).type);
        return writer_.lowering.arrays.contains(pipeline_.owner_of(id)) &&
               bytes > static_cast<double>(writer_.lowering.machine.cache_bytes);
    }

    void visit(const Loops& loops, Expr value, const Box& rows, int64_t rows_per_step) {
        for (const Access& access : accesses_in(pipeline_, {value})) {
            const StageId id = pipeline_[access.read].stage();
            if (is_large(id)) {
                read_[id] = hull(read_[id], footprint(pipeline_, access, pipeline_.stage(loops.stage), rows));
            }
        }
        Carrier& carrier = carriers_.emplace_back();
        if (!loops.vector_axis) return;
        carrier.vectors =
            std::max(length_of(rows[*loops.vector_axis]) / loops.lanes / loops.block[*loops.vector_axis], 1.0);
        if (*loops.vector_axis > 0)
            carrier.passes =
                static_cast<double>(std::max<int64_t>(rows_per_step / loops.block[*loops.vector_axis - 1], 1));
        carrier.cost = (measure_work(pipeline_, writer_.lowering.machine, loops.stage, value).cost + 4) *
                       pipeline_.estimate_points(pipeline_.region(loops.stage).box);
    }

    /// The rows that the next step will be the first to read.
    void add_rows(StageId id, const Box& box, Sym step, std::vector<Row>& wanted) {
        const auto at = [&](Sym row, Sym when) { return layout_.at_step(row, when); };
        const size_t along = row_axis(pipeline_, id).value_or(0);
        Point first;
        std::vector<int> counts(box.size(), 1);
        int64_t total = 1;
        double elements = 1;
        bool moves = false;
        for (size_t axis = 0; axis < box.size(); ++axis) {
            first.push_back(at(box[axis].low, step));
            int64_t count = static_cast<int64_t>(length_of(box[axis]));
            if (axis >= along) {
                elements *= static_cast<double>(count);
                continue;
            }
            if (pipeline_.algebra.depends_on(box[axis].high.expr, layout_.step.expr)) {
                // A row that only some steps need is not worth fetching in all of them.
                count = pipeline_.algebra.upper_bound(at(box[axis].high, step + 4) - at(box[axis].high, step));
                count = count < 2 ? 0 : (count + 3) / 4;
                first.back() = at(box[axis].high, step) + 1;
                moves = true;
            }
            if (count < 1 || count > kMostStreams / total) return;
            total *= count;
            counts[axis] = static_cast<int>(count);
        }
        if (!moves || elements < 1) return;
        for (const Point& point : points_in(first, counts))
            wanted.push_back({id, writer_.storage_of(id).offset(point), elements});
    }

    std::vector<Streams> share_out(const std::vector<Row>& wanted) {
        std::vector<Streams> shares(carriers_.size());
        for (const Row& row : wanted) {
            size_t best = 0;
            const auto room = [&](size_t i) {
                return carriers_[i].cost / (static_cast<double>(shares[i].size()) + 0.5);
            };
            for (size_t i = 1; i < shares.size(); ++i) best = room(i) > room(best) ? i : best;
            assign(row, carriers_[best], shares[best]);
        }
        return shares;
    }

    void assign(const Row& row, const Carrier& carrier, Streams& share) {
        const auto per_vector = static_cast<int64_t>(std::ceil(row.elements / carrier.vectors / carrier.passes - 0.05));
        if (carrier.cost == 0 || per_vector * bytes_of(pipeline_.stage(row.stage).type) > 8 * kLineBytes) return;
        share.push_back({row.stage, writer_.bind("ahead", writer_.bound(row.offset), {}), per_vector,
                         static_cast<int64_t>(carrier.vectors)});
    }

    KernelWriter& writer_;
    Pipeline& pipeline_;
    const Group& group_;
    const Layout& layout_;
    std::map<StageId, Box> read_;
    std::vector<Carrier> carriers_;
};

}  // namespace

std::vector<Streams> plan_prefetches(KernelWriter& writer, const Group& group, const Layout& layout, Sym step) {
    return Planner(writer, group, layout).run(step);
}

void prefetch_below(KernelWriter& writer, Expr value) {
    constexpr int64_t kRowsAhead = 12;
    Pipeline& pipeline = writer.pipeline;
    std::set<StageId> fetched;
    for (const Access& access : accesses_in(pipeline, {value})) {
        const graph::Node& read = pipeline[access.read];
        Point below = pipeline.syms(read.operands);
        if (below.size() < 2 || !access.ranges.empty() || !fetched.insert(read.stage()).second) continue;
        below[below.size() - 2] = below[below.size() - 2] + kRowsAhead;
        const Sym offset = writer.storage_of(read.stage()).offset(below);
        if (pipeline.algebra.is_exact(offset.expr)) writer.prefetch(read.stage(), writer.offset(offset));
    }
}

void write_prefetches(KernelWriter& writer, const Streams& streams, Sym pass, Sym vector) {
    for (const Stream& stream : streams) {
        const int64_t line = kLineBytes / bytes_of(writer.pipeline.stage(stream.stage).type);
        for (int64_t ahead = 0; ahead + line / 8 < std::max(stream.elements_per_vector, line); ahead += line) {
            const ir::Value offset = writer.bound(
                stream.offset + (pass * stream.vectors_per_pass + vector) * stream.elements_per_vector + ahead);
            writer.prefetch(stream.stage, offset);
        }
    }
}

}  // namespace weft::lower
