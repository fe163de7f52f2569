#include "compiler/lower/scans.h"

#include <algorithm>

#include "compiler/bounds/regions.h"
#include "compiler/lower/long_sums.h"
#include "compiler/lower/look_back.h"
#include "compiler/lower/rows.h"
#include "compiler/lower/teams.h"

namespace weft::lower {
namespace {

class RowScanner {
  public:
    RowScanner(KernelWriter& writer, const Loops& loops, const Stage& update, const Scan& scan, Point row)
        : writer_(writer),
          builder_(writer.builder),
          pipeline_(writer.pipeline),
          loops_(loops),
          scan_(scan),
          row_(std::move(row)),
          term_(at_point(pipeline_, update, scan.term, row_)),
          type_(update.type),
          identity_(builder_.constant(graph::identity_of(scan.reduction, type_))) {}

    /// The element that the scan starts from.
    ir::Value seed() { return writer_.value(pipeline_.read(loops_.stage, point_at(scan_.range.low - 1))); }

    ir::Value total_of(const Bounds& part) {
        const Expr reduce = pipeline_.entry.exprs.reduce(scan_.reduction, term_,
                                                         {{scan_.variable, part.low.expr, (part.high + 1).expr}});
        const auto join = [&](Op op, ir::Value value) { return join_team(writer_, op, value); };
        const auto with_team = [&](Sym member, int size) {
            const Team team{member, size, 1, join};
            return writer_.values({reduce}, &team);
        };
        if (writer_.lowering.machine.is_gpu) return with_team(thread_of(writer_), loops_.lanes)[0];
        const int lanes = std::min(4 * loops_.lanes, 64);
        return writer_.lanes_yielding(lanes, pipeline_.number(lanes),
                                      [&](Sym lane) { return with_team(lane, lanes); })[0];
    }

    /// `origin` is aligned, and less than `Scan::kAlignment` before the part.
    void scan(Sym origin, const Bounds& part, ir::Value carry) {
        const Bounds named = {writer_.let("first", part.low), writer_.let("last", part.high)};
        writer_.lowering.machine.is_gpu ? scan_by_threads(origin, named, carry) : scan_by_lanes(named, carry);
    }

    /// Threads read and write side by side, and in between each scans a run of neighbours, through shared memory.
    /// `carry_for` is given the chunk's own total. Returns that total.
    ir::Value scan_chunk(Sym first, const Bounds& part, FunctionRef<ir::Value(ir::Value)> carry_for) {
        const int threads = loops_.lanes;
        const int64_t length = int64_t{threads} * loops_.run;
        const ir::BufferId chunk = writer_.add_shared("chunk", type_, pipeline_.number(length));
        const ir::Value always = builder_.boolean(true);
        const Sym thread = thread_of(writer_);
        const auto place = [&](int i) { return first + thread + i * threads; };
        const auto exists = [&](int i, bool is_whole) {
            return is_whole ? always : writer_.all_hold({place(i) - part.low, part.high - place(i)});
        };
        const auto in_either_case = [&](FunctionRef<void(bool is_whole)> body) {
            writer_.branch(
                writer_.all_hold({first - part.low, part.high - first - (length - 1)}), [&] { body(true); },
                [&] { body(false); });
        };

        ir::Values values(loops_.run);
        in_either_case([&](bool is_whole) {
            // Clamping in place of a branch lets all the loads start together.
            for (int i = 0; i < loops_.run; ++i)
                values[i] = term_at(is_whole ? place(i) : max(min(place(i), part.high), part.low));
            for (int i = 0; i < loops_.run; ++i)
                builder_.store(chunk, writer_.offset(thread + i * threads), always,
                               builder_.select(exists(i, is_whole), values[i], identity_));
        });
        builder_.barrier();
        for (int i = 0; i < loops_.run; ++i) {
            values[i] = builder_.load(chunk, writer_.offset(thread * loops_.run + i), always);
            if (i > 0) values[i] = builder_.op(scan_.op, {values[i - 1], values[i]});
        }
        const auto [before, total] = scan_threads(values.back());
        for (int i = 0; i < loops_.run; ++i)
            builder_.store(chunk, writer_.offset(thread * loops_.run + i), always,
                           builder_.op(scan_.op, {before, values[i]}));
        const ir::Value carry = carry_for(total);
        builder_.barrier();
        in_either_case([&](bool is_whole) {
            for (int i = 0; i < loops_.run; ++i) {
                const ir::Value own = builder_.load(chunk, writer_.offset(thread + i * threads), always);
                writer_.when(exists(i, is_whole), [&] {
                    writer_.store(loops_.stage, point_at(place(i)), builder_.op(scan_.op, {carry, own}));
                });
            }
        });
        return total;
    }

  private:
    Point point_at(Sym i) const {
        Point point = row_;
        point.back() = i;
        return point;
    }

    /// Returns what a loop hands on: the running total, and for a float sum what that has lost to rounding.
    ir::Values carried_from(ir::Value total) const {
        return scan_.rounds(pipeline_) ? ir::Values{total, identity_} : ir::Values{total};
    }

    ir::Values advance(const ir::Values& carried, ir::Value more) {
        if (carried.size() == 1) return {builder_.op(scan_.op, {carried[0], more})};
        const SplitSum sum = renormalise(builder_, {carried[0], builder_.op(Op::Add, {carried[1], more})});
        return {sum.high, sum.low};
    }

    ir::Value term_at(Sym i) {
        index::Substitution at = {{scan_.variable, i.expr}};
        return writer_.values({pipeline_.algebra.substitute(term_, at)})[0];
    }

    void scan_by_lanes(const Bounds& part, ir::Value carry) {
        const int lanes = loops_.lanes;
        const uint8_t flags = suits_streaming(pipeline_, loops_.stage) ? ir::flag::kStreaming : 0;
        const auto scan_vector = [&](Sym first, Sym count, const ir::Values& carried, uint8_t store_flags) {
            const ir::Value before = carried[0];
            const ir::Values total = writer_.lanes_yielding(lanes, count, [&](Sym lane) {
                const ir::Value term = term_at(first + lane);
                const auto across = [&](Op op) { return builder_.emit({.op = op, .operands = {term}}, {type_})[0]; };
                const ir::Value own = builder_.op(Op::Add, {across(Op::SubgroupPrefixSum), term});
                writer_.store(loops_.stage, point_at(first + lane), builder_.op(Op::Add, {before, own}), store_flags);
                return ir::Values{across(Op::SubgroupSum)};
            });
            return advance(carried, total[0]);
        };
        const auto scan_ragged = [&](Sym first, Sym end, const ir::Values& before) {
            return writer_.carry(first, end, lanes, before, [&](Sym i, const ir::Values& carried) {
                return scan_vector(i, min(end - i, pipeline_.number(lanes)), carried, 0);
            });
        };
        const Sym start = writer_.let("start", min(round_up(part.low, lanes), part.high + 1));
        const Sym vectors = writer_.let("vectors", (part.high + 1 - start) / lanes);
        const ir::Values most =
            writer_.carry(pipeline_.number(0), vectors, 1, scan_ragged(part.low, start, carried_from(carry)),
                          [&](Sym i, const ir::Values& carried) {
                              return scan_vector(start + i * lanes, pipeline_.number(lanes), carried, flags);
                          });
        scan_ragged(start + vectors * lanes, part.high + 1, most);
    }

    /// Returns what the threads before this one hold in all, and what they all do.
    std::pair<ir::Value, ir::Value> scan_threads(ir::Value own) {
        constexpr int kFanIn = 16;
        const ir::Value always = builder_.boolean(true);
        ir::Value before = identity_;
        Sym place = thread_of(writer_);
        for (int count = loops_.lanes, sharing = 1; count > 1; sharing *= kFanIn) {
            const int fan = std::min(count, kFanIn);
            const ir::BufferId parts = writer_.add_shared("parts", type_, pipeline_.number(count));
            builder_.store(parts, writer_.offset(place), writer_.all_hold({-(thread_of(writer_) % sharing)}), own);
            builder_.barrier();
            own = identity_;
            ir::Value earlier = identity_;
            for (int i = 0; i < fan; ++i) {
                own = builder_.op(scan_.op, {own, builder_.load(parts, writer_.offset(place / fan * fan + i), always)});
                earlier = builder_.select(writer_.all_hold({place % fan - i - 1}), own, earlier);
            }
            before = builder_.op(scan_.op, {earlier, before});
            place = place / fan;
            count /= fan;
        }
        return {before, own};
    }

    void scan_by_threads(Sym origin, const Bounds& part, ir::Value carry) {
        const int64_t length = int64_t{loops_.lanes} * loops_.run;
        writer_.carry(pipeline_.number(0), ceil_div(part.high + 1 - origin, length), 1, carried_from(carry),
                      [&](Sym number, const ir::Values& carried) {
                          return advance(carried, scan_chunk(origin + number * length, part,
                                                             [&](ir::Value) { return carried[0]; }));
                      });
    }

    KernelWriter& writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    const Loops& loops_;
    const Scan& scan_;
    Point row_;
    Expr term_;
    Type type_;
    ir::Value identity_;
};

}  // namespace

void write_scan(KernelWriter& writer, const Loops& loops, const Stage& update, const Scan& scan, const Point& point) {
    writer.when(writer.all_hold({scan.range.extent() - 1}), [&] {
        RowScanner scanner(writer, loops, update, scan, point);
        scanner.scan(scan.origin(), scan.range, scanner.seed());
    });
}

void lower_parted_scan(Lowering& lowering, const Group& group, const Layout& layout, const Scan& scan) {
    Pipeline& pipeline = lowering.pipeline;
    const StageId id = group.head.stage;
    const Pipeline::ScanParts& parts = pipeline.scan_parts.at(id);
    const Region& region = pipeline.region(id);
    KernelWriter writer(lowering, layout.head.name);
    ir::Builder& builder = writer.builder;
    writer.kernel.group[0] = group.threads;
    writer.will_write(id);

    Point row(region.box.size());
    Sym rows = pipeline.number(1);
    const Sym row_number = writer.bind("row", builder.leaf(Op::GroupId, 1), {0, INT32_MAX});
    row.back() = pipeline.number(0);
    for (size_t axis = row.size() - 1; axis-- > 0;) {
        const Sym extent = max(region.box[axis].extent(), pipeline.number(1));
        row[axis] = writer.let("place", region.box[axis].low + row_number / rows % extent);
        rows = rows * extent;
    }

    const Sym count = scan.count_parts(parts.length);
    RowScanner scanner(writer, group.head, layout.head, scan, row);
    LookBack look_back(writer, scan, parts.helper, row, count);
    const Sym part = parts.looks_back ? look_back.take_part()
                                      : writer.bind("part", builder.leaf(Op::GroupId, 0),
                                                    {0, pipeline.algebra.range(count.expr).high - 1});
    const Bounds range = scan.part(part, parts.length);
    const Sym origin = scan.origin() + part * parts.length;
    const ir::Value seed = scanner.seed();
    const auto looked_back = [&](ir::Value total) {
        return builder.op(scan.op, {seed, look_back.await_total_before(part, total)});
    };
    if (!parts.looks_back) {
        row.back() = max(part - 1, pipeline.number(0));
        const ir::Value later = builder.op(scan.op, {seed, writer.value(pipeline.read(parts.helper, row))});
        scanner.scan(origin, range, builder.select(writer.all_hold({-part}), seed, later));
    } else if (!lowering.machine.is_gpu) {
        const auto total_of = [&](Sym other) { return scanner.total_of(scan.part(other, parts.length)); };
        scanner.scan(origin, range, builder.op(scan.op, {seed, look_back.work_out_total_before(part, total_of)}));
    } else if (int64_t{group.head.lanes} * group.head.run >= parts.length) {
        scanner.scan_chunk(origin, range, looked_back);
    } else {
        scanner.scan(origin, range, looked_back(scanner.total_of(range)));
    }

    Syms conditions = region.conditions;
    conditions.push_back(scan.range.extent() - 1);
    writer.finish({select(all_hold(pipeline, conditions), count, pipeline.number(0)), rows, pipeline.number(1)});
}

}  // namespace weft::lower
