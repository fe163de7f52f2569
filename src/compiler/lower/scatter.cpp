#include "compiler/bounds/regions.h"
#include "compiler/ir/term.h"
#include "compiler/lower/blocks.h"
#include "compiler/lower/groups.h"
#include "compiler/schedule/loop_shapes.h"

namespace weft::lower {
namespace {

constexpr int64_t kThreadsPerUnit = 2048;
constexpr int kSharedTier = -1;
/// One addition in 2^9 moves its bin's total on to the next tier, so no total takes many more than that.
constexpr int kFlushBits = 9;
constexpr int64_t kFlushBelow = int64_t{1} << (32 - kFlushBits);

Op atomic_form_of(Op op) {
    switch (op) {
        case Op::Min: return Op::AtomicMin;
        case Op::Max: return Op::AtomicMax;
        case Op::And: return Op::AtomicAnd;
        case Op::Or: return Op::AtomicOr;
        case Op::Xor: return Op::AtomicXor;
        default: return Op::AtomicAdd;
    }
}

/// The loops and free variables are cut into pieces, each a stretch of the innermost loop that gives every thread one
/// run. A few groups take the pieces in turn, counting into shared memory where the bins are few.
class ScatterWriter {
  public:
    ScatterWriter(Lowering& lowering, const Group& group, const Layout& layout, const PlainScatter& scatter)
        : writer_(lowering, label_of(lowering.pipeline, group)),
          builder_(writer_.builder),
          pipeline_(lowering.pipeline),
          group_(group),
          update_(layout.head),
          id_(group.head.stage),
          thread_(writer_.bind("thread", builder_.leaf(Op::LocalId, 0), {0, group.threads - 1})),
          op_(scatter.op.value_or(Op::Add)),
          term_(scatter.term),
          identity_(scatter.identity) {
        for (const Expr variable : update_.variables) {
            const Bounds& bounds = pipeline_.region(id_).box[axis_of(update_, variable)];
            ranges_.push_back({variable, bounds.low.expr, (bounds.high + 1).expr});
        }
        ranges_.insert(ranges_.end(), update_.loops.begin(), update_.loops.end());
    }

    void write() {
        writer_.kernel.group[0] = group_.threads;
        writer_.lowering.went_forwards = true;
        writer_.will_write(id_);
        const Sym size = is_tiered() ? writer_.storage_of(id_).strides[0] : writer_.storage_of(id_).size;
        const bool is_private = size.number().value_or(INT64_MAX) <= most_shared_bins();
        copies_ = is_private ? std::min(copies_of_bins(writer_.lowering.machine, size * (bytes_of(update_.type) / 4)),
                                        group_.threads)
                             : 1;
        if (is_private) bins_ = writer_.add_shared("bins", update_.type, size * copies_);
        first_tier_ = is_private ? kSharedTier : 0;
        const ir::Value nothing = builder_.constant(identity_);
        const ir::Value always = builder_.boolean(true);
        if (is_private) {
            writer_.loop("bin", thread_, size * copies_, group_.threads,
                         [&](Sym bin) { builder_.store(bins_, writer_.offset(bin), always, nothing); });
            builder_.barrier();
        }
        const Sym groups = write_pieces();
        if (is_private) {
            builder_.barrier();
            writer_.loop("bin", thread_, size, group_.threads, [&](Sym bin) {
                const auto copy = [&](int i) {
                    return builder_.load(bins_, writer_.offset(bin * copies_ + (bin + i) % copies_), always);
                };
                ir::Value total = copy(0);
                for (int i = 1; i < copies_; ++i) total = builder_.op(op_, {total, copy(i)});
                writer_.when(builder_.op(Op::Ne, {total, nothing}), [&] {
                    join(0, bin, total, mix(builder_.leaf(Op::GroupId, 0), most_shared_bins() + 1, bin), kFlushBelow);
                });
            });
        }
        writer_.finish({select(all_hold(pipeline_, pipeline_.region(id_).conditions), groups, pipeline_.number(0)),
                        pipeline_.number(1), pipeline_.number(1)});
    }

  private:
    Sym length(const graph::Range& range) {
        return max(pipeline_.sym(range.end) - pipeline_.sym(range.begin), pipeline_.number(0));
    }

    /// Returns the number of groups.
    Sym write_pieces() {
        const int run = group_.head.run;
        const int64_t stretch = int64_t{group_.threads} * run;
        const graph::Range& inner = ranges_.back();
        const Sym stretches = ceil_div(length(inner), stretch);
        Sym pieces = stretches;
        for (size_t i = 0; i + 1 < ranges_.size(); ++i) pieces = pieces * length(ranges_[i]);
        const Sym groups =
            min(pieces, writer_.lowering.compute_units() * (kThreadsPerUnit / std::max(group_.threads, 256)));

        const ir::Value first_piece = builder_.leaf(Op::GroupId, 0);
        builder_.repeat(first_piece, writer_.coordinate(pieces), builder_.leaf(Op::GridSize, 0), [&](ir::Value number) {
            const KernelWriter::Scope scope(writer_);
            const Sym piece = writer_.bind("piece", number, {0, INT32_MAX});
            index::Substitution outer;
            Sym rest = piece / stretches;
            for (size_t i = ranges_.size() - 1; i-- > 0;) {
                outer[ranges_[i].variable] =
                    (pipeline_.sym(ranges_[i].begin) + writer_.let("outer", rest % length(ranges_[i]))).expr;
                rest = rest / length(ranges_[i]);
            }
            const Sym stretch_number = writer_.let("stretch", piece % stretches);
            const Sym first = pipeline_.sym(inner.begin) + stretch_number * stretch + thread_ * run;
            const auto add_one = [&](Sym at) {
                index::Substitution point = outer;
                point[inner.variable] = at.expr;
                accumulate(point, mix(number, stretch, (at - pipeline_.sym(inner.begin)) - stretch_number * stretch));
            };
            const Sym end = pipeline_.sym(inner.end);
            writer_.branch(
                writer_.all_hold({end - first - run}),
                [&] {
                    for (int i = 0; i < run; ++i) add_one(first + i);
                },
                [&] { writer_.loop("odd", first, end, 1, add_one); });
        });
        return groups;
    }

    void accumulate(index::Substitution& point, ir::Value ticket) {
        const ir::Value term = writer_.value(pipeline_.algebra.substitute(term_, point));
        const ir::Value counts = is_often_identity(pipeline_, term_, identity_)
                                     ? builder_.op(Op::Ne, {term, builder_.constant(identity_)})
                                     : builder_.boolean(true);
        writer_.when(counts, [&] {
            Point site;
            for (const Expr place : update_.site)
                site.push_back(pipeline_.sym(pipeline_.algebra.substitute(place, point)));
            join(first_tier_, writer_.storage_of(id_).offset(site), term, ticket, kFlushBelow);
        });
    }

    int64_t most_shared_bins() const {
        constexpr int64_t kMostBytes = 24 << 10;  // More would leave room for too few groups.
        return std::min(writer_.lowering.machine.chunk_bytes, kMostBytes) / bytes_of(update_.type);
    }

    bool is_tiered() const { return pipeline_.tiered_scatters.contains(id_); }

    /// Returns a hash of `major * stride + minor`, whose values spread evenly over `u32`.
    ir::Value mix(ir::Value major, int64_t stride, Sym minor) {
        constexpr int64_t kGoldenRatio = 0x9E3779B1;
        const ir::Term number = ir::Term{&builder_, major}.cast(Type::U32) * stride;
        return (number + number.with(writer_.coordinate(minor)).cast(Type::U32)) * kGoldenRatio;
    }

    /// Joins `term` to a bin of one tier. In a tiered scatter, a `ticket` below `flush_below` then empties the bin into
    /// the next tier.
    void join(int tier, Sym bin, ir::Value term, ir::Value ticket, int64_t flush_below) {
        const bool is_shared = tier == kSharedTier;
        const Sym place = is_shared   ? bin * copies_ + thread_ % copies_
                          : tier == 0 ? bin
                                      : bin + writer_.storage_of(id_).strides[0] * tier;
        const auto change = [&](Op atomic, ir::Value value) {
            return builder_.emit({.op = atomic,
                                  .immediate = is_shared ? bins_ : writer_.buffer_of(id_),
                                  .operands = {writer_.offset(place), builder_.boolean(true), value}},
                                 {update_.type})[0];
        };
        change(atomic_form_of(op_), term);
        if (!is_tiered() || tier + 1 == Pipeline::kTiers) return;
        writer_.when(ir::Term{&builder_, ticket}.below(flush_below), [&] {
            join(tier + 1, bin, change(Op::AtomicExchange, builder_.real(update_.type, 0)), ticket,
                 flush_below >> kFlushBits);
        });
    }

    KernelWriter writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    const Group& group_;
    const Stage& update_;
    StageId id_;
    Sym thread_;
    Op op_ = Op::Add;
    Expr term_ = 0;
    Scalar identity_;
    std::vector<graph::Range> ranges_;
    ir::BufferId bins_ = 0;
    int copies_ = 1;
    int first_tier_ = 0;
};

}  // namespace

void lower_scatter(Lowering& lowering, const Group& group, const Layout& layout, const PlainScatter& scatter) {
    ScatterWriter(lowering, group, layout, scatter).write();
}

}  // namespace weft::lower
