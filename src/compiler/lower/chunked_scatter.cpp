#include "compiler/lower/chunked_scatter.h"

#include "compiler/analysis/accumulation.h"
#include "compiler/lower/long_sums.h"
#include "compiler/lower/rows.h"
#include "compiler/lower/teams.h"
#include "compiler/lower/updates.h"

namespace weft::lower {
namespace {

constexpr int kStepsTogether = 4;

class ChunkWriter {
  public:
    ChunkWriter(KernelWriter& writer, const Loops& loops, const PlainScatter& scatter)
        : writer_(writer),
          builder_(writer.builder),
          pipeline_(writer.pipeline),
          id_(loops.stage),
          lanes_(loops.lanes),
          scatter_(scatter),
          // A float sum's terms are seldom votes: its zeros are those of a border.
          skips_(scatter.op && !pipeline_.remainders.contains(id_) &&
                 is_often_identity(pipeline_, scatter.term, scatter.identity)),
          // A longer chunk gives the stores of its vectors time to land before they are read.
          length_(lanes_ * (skips_ ? 1 : 8)),
          totals_(add_target(id_)),
          terms_(writer.add_shared("terms", pipeline_.stage(id_).type, pipeline_.number(length_))) {
        if (!pipeline_.remainders.contains(id_)) return;
        writer.will_write(pipeline_.remainders.at(id_));
        remainders_ = add_target(pipeline_.remainders.at(id_));
    }

    /// `line` is the update with only its innermost loop left.
    void write(const Stage& line, Expr term) {
        const Sym begin = pipeline_.sym(line.loops[0].begin);
        const Sym count = writer_.let("count", max(pipeline_.sym(line.loops[0].end), begin) - begin);
        const Sym whole = writer_.let("chunks", count / length_);
        writer_.loop("chunk", pipeline_.number(0), whole, 1,
                     [&](Sym chunk) { write_chunk(line, term, begin + chunk * length_, pipeline_.number(length_)); });
        const Sym rest = writer_.let("rest", count % length_);
        writer_.when(writer_.all_hold({rest - 1}), [&] { write_chunk(line, term, begin + whole * length_, rest); });
    }

  private:
    /// An array that the steps change, and the offset in it of each step of a chunk.
    struct Target {
        StageId array = 0;
        Type offset_type = Type::I32;
        ir::BufferId offsets = 0;
    };

    Target add_target(StageId array) {
        const bool is_small = pipeline_.algebra.range(writer_.storage_of(array).size.expr).high <= INT32_MAX;
        const Type type = is_small ? Type::I32 : Type::I64;
        return {array, type, writer_.add_shared("offsets", type, pipeline_.number(length_))};
    }

    void store_offset(const Target& target, Sym step, const Point& site) {
        const Sym offset = writer_.storage_of(target.array).offset(site);
        const ir::Value held = target.offset_type == Type::I32
                                   ? writer_.coordinate(offset)
                                   : builder_.cast(Type::I64, writer_.offset(offset), ir::flag::kPlain);
        builder_.store(target.offsets, writer_.offset(step), builder_.boolean(true), held);
    }

    ir::Value load_offset(const Target& target, Sym step) {
        const ir::Value held = builder_.load(target.offsets, writer_.offset(step), builder_.boolean(true));
        return builder_.cast(Type::Index, held, ir::flag::kPlain);
    }

    void write_chunk(const Stage& line, Expr term, Sym first, Sym count) {
        const auto at = [&](Expr expr, Sym step) {
            index::Substitution substitution = {{line.loops[0].variable, (first + step).expr}};
            return pipeline_.algebra.substitute(expr, substitution);
        };
        const ir::Value always = builder_.boolean(true);
        const auto any_counts = [&](Sym lane) {
            const ir::Value counts =
                builder_.op(Op::Ne, {writer_.value(at(term, lane)), builder_.constant(scatter_.identity)});
            return ir::Values{builder_.emit({.op = Op::SubgroupBallot, .operands = {counts}}, {Type::U64})[0]};
        };
        const bool tests = skips_ && count.number() == lanes_;
        writer_.when(tests ? builder_.cast(Type::Bool, writer_.lanes_yielding(lanes_, count, any_counts)[0]) : always,
                     [&] {
                         for_each_vector(writer_, {pipeline_.number(0), count - 1}, lanes_, [&](Sym step) {
                             Point site;
                             for (const Expr place : line.site) site.push_back(pipeline_.sym(at(place, step)));
                             store_offset(totals_, step, site);
                             if (remainders_) store_offset(*remainders_, step, site);
                             builder_.store(terms_, writer_.offset(step), always, writer_.value(at(term, step)));
                         });
                         const Sym even = count / kStepsTogether * kStepsTogether;
                         writer_.loop("step", pipeline_.number(0), even, kStepsTogether,
                                      [&](Sym step) { apply(step, kStepsTogether); });
                         if (even != count) writer_.loop("step", even, count, 1, [&](Sym step) { apply(step, 1); });
                     });
    }

    /// Where a core may not load ahead of a store whose address is unknown, each offset would wait for the one before.
    void apply(Sym first, int steps) {
        std::vector<std::pair<ir::Value, ir::Value>> offsets;
        for (int i = 0; i < steps; ++i)
            offsets.emplace_back(load_offset(totals_, first + i),
                                 remainders_ ? load_offset(*remainders_, first + i) : 0);
        for (int i = 0; i < steps; ++i) apply_step(first + i, offsets[i].first, offsets[i].second);
    }

    /// `place` is the offset among the remainders.
    void apply_step(Sym step, ir::Value offset, ir::Value place) {
        const ir::Value always = builder_.boolean(true);
        const ir::BufferId buffer = writer_.buffer_of(id_);
        ir::Value value = builder_.load(terms_, writer_.offset(step), always);
        if (remainders_) {
            const ir::BufferId lost = writer_.buffer_of(remainders_->array);
            const ir::Value low = builder_.op(Op::Add, {builder_.load(lost, place, always), value});
            const SplitSum sum = renormalise(builder_, {builder_.load(buffer, offset, always), low});
            builder_.store(lost, place, always, sum.low);
            value = sum.high;
        } else if (scatter_.op) {
            const ir::Value total = builder_.load(buffer, offset, always);
            value = builder_.op(*scatter_.op,
                                graph::combiner_operands(*scatter_.op, builder_.type_of(value), total, value));
        }
        builder_.store(buffer, offset, always, value);
    }

    KernelWriter& writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    StageId id_;
    int lanes_;
    PlainScatter scatter_;
    bool skips_;  ///< A vector whose terms change nothing gets no sites.
    int length_;
    Target totals_;
    ir::BufferId terms_;
    std::optional<Target> remainders_;  ///< Of a long float sum.
};

}  // namespace

void write_scatter_in_chunks(KernelWriter& writer, const Loops& loops, const Stage& update, const Point& point) {
    Pipeline& pipeline = writer.pipeline;
    const auto scatter = as_plain_scatter(pipeline, loops.stage, update);
    if (!scatter) return write_update(writer, loops.stage, update, {point}, 1);
    Stage placed = update;
    for (Expr* expr : expressions_of(placed)) *expr = at_point(pipeline, update, *expr, point);
    placed.variables.clear();
    ChunkWriter chunks(writer, loops, *scatter);
    for_each_step(
        writer, placed,
        [&](const Stage& line) {
            const auto own = as_plain_scatter(pipeline, loops.stage, line);
            // One step of the outer loops may simplify to another form.
            own && own->op == scatter->op ? chunks.write(line, own->term)
                                          : write_update(writer, loops.stage, line, {point}, 1);
        },
        1);
}

}  // namespace weft::lower
