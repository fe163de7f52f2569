#include "interpreter/stage_tape.h"

#include <span>
#include <unordered_map>
#include <unordered_set>

namespace weft::interpreter {
namespace {

using graph::Expr;
using Kind = StageRequest::Kind;

struct Subscript {
    Register value = 0;
    Type type = Type::I64;  ///< Or `U64`, whose upper half `i64` cannot hold.
};
using Subscripts = std::vector<Subscript>;

class Translator {
  public:
    Translator(const graph::Entry& entry, Signature& signature)
        : entry_(entry), exprs_(entry.exprs), signature_(signature), tape_(out_.tape) {}

    StageTape stage(const graph::Stage& stage) {
        const size_t count = stage.kind == graph::StageKind::Update ? stage.variables.size() : stage.rank;
        for (size_t i = 0; i < count; ++i) out_.variables.push_back(tape_.fresh());
        for (size_t i = 0; i < stage.variables.size(); ++i) bind(stage.variables[i], out_.variables[i]);
        if (stage.kind == graph::StageKind::Update) {
            update(stage);
        } else if (stage.kind == graph::StageKind::Pure) {
            write(stage, out_.variables, value(stage.value));
        } else {
            Subscripts point;
            for (const Register variable : out_.variables) point.push_back({variable});
            write(stage, out_.variables, read_extended(stage, point, stage.location));
        }
        return finish({});
    }

    StageTape finish(const graph::ExprList& results) {
        request({.kind = Kind::End, .operands = values(results)});
        return std::move(out_);
    }

  private:
    void update(const graph::Stage& stage) {
        update_ = &stage;
        turn_ = tape_.fresh();
        loops(stage.loops, [&] {
            const auto step = [&] {
                const Registers site = narrowed(subscripts(stage.site));
                write(stage, site, value(stage.value));
            };
            stage.filter ? tape_.when(value(*stage.filter), [&] { scoped(step); }) : step();
            tape_.compute_into(turn_, Op::Add, Type::I64, Type::I64, {turn_, constant(1)});
        });
    }

    Register request(StageRequest request) {
        tape_.pause(out_.requests.size());
        return out_.requests.emplace_back(std::move(request)).value;
    }

    void write(const graph::Stage& stage, Registers point, Register value) {
        request({Kind::Write, 0, value, std::move(point), stage.location});
    }

    Register constant(int64_t value) { return tape_.fresh(value); }

    void bind(Expr expr, Register value) {
        known_[expr] = value;
        bound_.push_back(expr);
    }

    /// Forgets afterwards what `code` computed, since it may not have run.
    void scoped(FunctionRef<void()> code) {
        const size_t before = bound_.size();
        code();
        for (; bound_.size() > before; bound_.pop_back()) known_.erase(bound_.back());
    }

    /// Keeps a stack of its own, because a chain of operations may be of any length.
    Register value(Expr root) {
        for (graph::ExprList pending = {root}; !pending.empty();) {
            const Expr expr = pending.back();
            const graph::Node& node = exprs_[expr];
            const size_t waiting = pending.size();
            const bool is_new = !known_.contains(expr);
            for (auto operand = node.operands.rbegin(); operand != node.operands.rend(); ++operand) {
                if (is_new && node.op != Op::Reduce && node.op != Op::If && !known_.contains(*operand))
                    pending.push_back(*operand);
            }
            if (pending.size() > waiting) continue;
            if (is_new) bind(expr, translate(node));
            pending.pop_back();
        }
        return known_.at(root);
    }

    Registers values(const graph::ExprList& exprs) {
        Registers registers;
        for (const Expr expr : exprs) registers.push_back(value(expr));
        return registers;
    }

    Register translate(const graph::Node& node) {
        if (const auto leaf = signature_.leaf(node)) return tape_.fresh(leaf->bits);
        if (node.op == Op::Read) return read(node.stage(), subscripts(node.operands), node.location);
        if (node.op == Op::Reduce) return reduce_unless_repeated(node);
        if (node.op == Op::If) return read_if_guarded(node);
        const Register result = tape_.fresh();
        if (node.op == Op::Call) {
            return request({Kind::Call, static_cast<uint32_t>(node.immediate), result, values(node.operands)});
        }
        tape_.compute_into(result, node.op, node.type, exprs_.type_of(node.operands.at(node.operands.size() - 1)),
                           values(node.operands));
        return result;
    }

    Register read_if_guarded(const graph::Node& node) {
        const Register result = tape_.fresh();
        values(exprs_[node.operands[1]].operands);
        tape_.move(result, value(node.operands[2]));
        tape_.when(value(node.operands[0]), [&] { scoped([&] { tape_.move(result, value(node.operands[1])); }); });
        return result;
    }

    Subscripts subscripts(const graph::ExprList& exprs) {
        Subscripts point;
        for (const Expr expr : exprs) {
            point.push_back({value(expr), exprs_.type_of(expr) == Type::U64 ? Type::U64 : Type::I64});
        }
        return point;
    }

    Registers narrowed(const Subscripts& point) {
        Registers registers;
        for (const auto& [value, type] : point) {
            registers.push_back(type == Type::U64 ? tape_.compute(Op::Min, type, {value, constant(INT64_MAX)}) : value);
        }
        return registers;
    }

    Register read(graph::StageId id, const Subscripts& point, Location location) {
        const graph::Stage& stage = entry_.stages[id];
        if (stage.kind == graph::StageKind::Extend) return read_extended(stage, point, location);
        return request({Kind::Read, id, tape_.fresh(), narrowed(point), location});
    }

    Subscript fold_inside(graph::Border border, Subscript subscript, int64_t extent) {
        const auto apply = [&](Op op, Register a, Register b) { return tape_.compute(op, subscript.type, {a, b}); };
        if (extent == 0) return {constant(-1)};
        if (border == graph::Border::Wrap) return {apply(Op::Rem, subscript.value, constant(extent))};
        if (border == graph::Border::Edge) {
            return {apply(Op::Min, apply(Op::Max, subscript.value, constant(0)), constant(extent - 1))};
        }
        const bool repeats_edge = border == graph::Border::Mirror;
        const int64_t period = repeats_edge ? 2 * extent : 2 * extent - 2;
        const Register phase = apply(Op::Rem, subscript.value, constant(period));
        return {apply(Op::Min, phase, apply(Op::Sub, constant(repeats_edge ? period - 1 : period), phase))};
    }

    Register read_extended(const graph::Stage& stage, Subscripts point, Location location) {
        const std::vector<int64_t> shape = signature_.shape_of(stage);
        if (stage.border != graph::Border::With) {
            for (size_t axis = 0; axis < point.size(); ++axis) {
                point[axis] = fold_inside(stage.border, point[axis], shape[axis]);
            }
            return read(stage.source, point, location);
        }
        Register inside = constant(1);
        for (size_t axis = 0; axis < point.size(); ++axis) {
            const Register below = tape_.compute(Op::Lt, Type::U64, {point[axis].value, constant(shape[axis])});
            inside = tape_.compute(Op::And, Type::Bool, {inside, below});
        }
        const Register result = tape_.fresh();
        tape_.move(result, value(stage.value));
        tape_.when(inside, [&] { scoped([&] { tape_.move(result, read(stage.source, point, location)); }); });
        return result;
    }

    void loops(std::span<const graph::Range> ranges, FunctionRef<void()> body) {
        if (ranges.empty()) return body();
        const graph::Range& range = ranges[0];
        const Register begin = value(range.begin);
        const Register end = value(range.end);
        const Register i = tape_.fresh();
        const auto step = [&](Op op) { tape_.compute_into(i, op, Type::I64, Type::I64, {i, constant(1)}); };
        tape_.move(i, range.reversed ? end : begin);
        tape_.loop(
            [&] { return tape_.compute(Op::Lt, Type::I64, range.reversed ? Registers{begin, i} : Registers{i, end}); },
            [&] {
                if (range.reversed) step(Op::Sub);
                scoped([&] {
                    bind(range.variable, i);
                    loops(ranges.subspan(1), body);
                });
                if (!range.reversed) step(Op::Add);
            });
    }

    void accumulate(const graph::Node& node, Register total) {
        const Type type = node.type;
        tape_.move(total, tape_.fresh(graph::identity_of(node.reduction(), type).bits));
        loops(node.ranges(), [&] {
            tape_.compute_into(total, graph::combiner_of(node.reduction(), type), type, type,
                               {total, value(node.operands[0])});
        });
    }

    void search(const graph::Node& node, Register place) {
        const Type type = exprs_.type_of(node.operands[0]);
        const graph::Range range = node.ranges()[0];
        const Register best = tape_.fresh();
        tape_.move(best, tape_.fresh(graph::identity_of(node.reduction(), type).bits));
        const Register any = tape_.compute(Op::Lt, Type::I32, {value(range.begin), value(range.end)});
        tape_.move(place, tape_.compute(Op::Select, Type::I32, {any, value(range.begin), constant(-1)}));
        const Register lacks_best = tape_.fresh();
        tape_.move(lacks_best, constant(1));
        loops({&range, 1}, [&] {
            const Register term = value(node.operands[0]);
            const bool least = node.reduction() == graph::Reduction::ArgMin;
            const Register beats = tape_.compute(Op::Lt, type, least ? Registers{term, best} : Registers{best, term});
            const Register is_first =
                tape_.compute(Op::And, Type::Bool, {lacks_best, tape_.compute(Op::Eq, type, {term, best})});
            tape_.when(tape_.compute(Op::Or, Type::Bool, {beats, is_first}), [&] {
                tape_.move(lacks_best, constant(0));
                tape_.move(best, term);
                tape_.move(place, value(range.variable));
            });
        });
    }

    /// The registers of the variables that `node` uses and that something around it binds.
    Registers free_variables(const graph::Node& node) const {
        Registers variables;
        std::unordered_set<Expr> seen;
        for (graph::ExprList pending = node.operands; !pending.empty();) {
            const Expr expr = pending.back();
            pending.pop_back();
            if (!seen.insert(expr).second) continue;
            const graph::Node& inner = exprs_[expr];
            if (inner.op == Op::Variable && known_.contains(expr)) variables.push_back(known_.at(expr));
            pending.insert(pending.end(), inner.operands.begin(), inner.operands.end());
            // What an update has written so far changes from turn to turn.
            if (inner.op == Op::Read && &entry_.stages[inner.stage()] == update_) variables.push_back(turn_);
        }
        return variables;
    }

    /// Keeps the last result while the variables that it depends on stay the same. Without that, a mean written inside
    /// the sum of a variance would cost the square of the length.
    Register reduce_unless_repeated(const graph::Node& node) {
        const Register result = tape_.fresh();
        const Register unset = tape_.fresh(1);
        Register stale = unset;
        for (const Register variable : free_variables(node)) {
            const Register previous = tape_.fresh();
            stale = tape_.compute(Op::Or, Type::Bool, {stale, tape_.compute(Op::Ne, Type::I64, {variable, previous})});
            tape_.move(previous, variable);
        }
        tape_.when(stale, [&] {
            tape_.move(unset, constant(0));
            scoped([&] {
                node.reduction() >= graph::Reduction::ArgMin ? search(node, result) : accumulate(node, result);
            });
        });
        return result;
    }

    const graph::Entry& entry_;
    const graph::Exprs& exprs_;
    Signature& signature_;
    StageTape out_;
    Tape& tape_;
    std::unordered_map<Expr, Register> known_;
    graph::ExprList bound_;  ///< The keys of `known_`, oldest first.
    const graph::Stage* update_ = nullptr;
    Register turn_ = 0;  ///< Counts the writes of `update_`.
};

}  // namespace

StageTape StageTape::of_stage(const graph::Entry& entry, Signature& signature, const graph::Stage& stage) {
    return Translator(entry, signature).stage(stage);
}

StageTape StageTape::of_values(const graph::Entry& entry, Signature& signature, const graph::ExprList& values) {
    return Translator(entry, signature).finish(values);
}

}  // namespace weft::interpreter
