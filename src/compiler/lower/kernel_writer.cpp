// The writer's scopes, loops, buffers and parameters. Expressions are in expressions.cpp.
#include "compiler/lower/kernel_writer.h"

#include <algorithm>

#include <map>
#include <utility>
#include "compiler/analysis/shape_of_work.h"
#include "compiler/ir/matrix.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/expand_maths.h"
#include "compiler/passes/remove_dead_code.h"
#include "support/check.h"

namespace weft::lower {
namespace {

/// A larger array is sized by the plan, so that a device that lacks the room refuses it with both numbers.
constexpr int64_t kLargestStaticShared = 1 << 22;

uint64_t key_of(Expr expr, uint8_t kind) { return uint64_t{expr} << 8U | kind; }

index::Interval counter_range(Sym begin, Sym end) {
    const int64_t low = std::max<int64_t>(begin.algebra->range(begin.expr).low, INT32_MIN);
    return {low, std::max(low, std::min<int64_t>(end.algebra->range(end.expr).high, INT32_MAX) - 1)};
}

/// Returns the factors of each marked product that has one use, by its result.
std::unordered_map<ir::Value, ir::Values> find_fusible_products(const ir::Kernel& code) {
    std::unordered_map<ir::Value, const ir::Instruction*> products;
    std::map<ir::Values, int> uses;  // By factors, since the same product may also stand unmarked.
    ir::walk(code.body, [&](const ir::Instruction& instruction) {
        for (const ir::Value operand : instruction.operands) {
            if (const auto found = products.find(operand); found != products.end()) ++uses[found->second->operands];
        }
        if (instruction.op == Op::Mul) products[instruction.result()] = &instruction;
    });
    std::unordered_map<ir::Value, ir::Values> fusible;
    for (const auto& [result, product] : products) {
        if (product->immediate == kFusible && uses[product->operands] == 1) fusible[result] = product->operands;
    }
    return fusible;
}

}  // namespace

KernelWriter::KernelWriter(Lowering& lowering, std::string label)
    : lowering(lowering),
      pipeline(lowering.pipeline),
      kernel{.name = "weft_" + std::to_string(lowering.kernels.size()),
             .label = std::move(label),
             .strict_float = pipeline.strict_float},
      builder(kernel) {}

KernelWriter::Scope::~Scope() {
    for (; writer_.made_.size() > kept_; writer_.made_.pop_back()) writer_.memo_.erase(writer_.made_.back());
}

std::optional<ir::Value> KernelWriter::recall(Expr expr, Width width) const {
    const auto found = memo_.find(key_of(expr, static_cast<uint8_t>(width)));
    return found == memo_.end() ? std::nullopt : std::optional(found->second);
}

ir::Value KernelWriter::remember(Expr expr, Width width, ir::Value value) {
    const uint64_t key = key_of(expr, static_cast<uint8_t>(width));
    if (memo_.emplace(key, value).second) made_.push_back(key);
    return value;
}

void KernelWriter::define(Expr expr, ir::Value value) { remember(expr, Width::Value, value); }

Sym KernelWriter::bind(std::string name, ir::Value value, index::Interval range) {
    if (const auto constant = builder.constant_of(value)) return pipeline.number(constant->as_int());
    const Sym variable = pipeline.algebra.variable(std::move(name), range);
    define(variable.expr, value);
    return variable;
}

Sym KernelWriter::let(std::string name, Sym index) {
    return index.number() ? index : bind(std::move(name), bound(index), pipeline.algebra.range(index.expr));
}

ir::Value KernelWriter::all_hold(const Syms& conditions) {
    ir::Value all = builder.boolean(true);
    for (const Sym condition : conditions) {
        if (proves_at_most(pipeline.number(0), condition)) continue;
        if (pipeline.algebra.upper_bound(condition) < 0) return builder.boolean(false);
        // With what the plan knows on one side, the other is a coordinate, which cannot overflow.
        index::Linear fixed{.constant = condition.linear().constant};
        for (const index::Term& term : condition.linear().terms) {
            if (is_planned(term.atom)) fixed.terms.push_back(term);
        }
        const Sym limit = -pipeline.algebra.sum(fixed);
        const bool is_negated =
            !(condition + limit).linear().terms.empty() && (condition + limit).linear().terms.back().factor < 0;
        const ir::Values sides = is_negated ? ir::Values{bound(-(condition + limit)), bound(-limit)}
                                            : ir::Values{bound(limit), bound(condition + limit)};
        all = builder.op(Op::And, {all, builder.op(Op::Le, sides)});
    }
    return all;
}

ir::Values KernelWriter::carry(Sym begin, Sym end, int64_t step, const ir::Values& initial,
                               FunctionRef<ir::Values(Sym, const ir::Values&)> body) {
    if (proves_at_most(end, begin)) return initial;
    return builder.for_loop(coordinate(begin), coordinate(end), builder.i32(step), initial,
                            [&](ir::Value i, const ir::Values& carried) {
                                const Scope scope(*this);
                                return body(bind("k", i, counter_range(begin, end)), carried);
                            });
}

void KernelWriter::loop(const std::string& name, Sym begin, Sym end, int64_t step, FunctionRef<void(Sym)> body) {
    const index::Interval range = counter_range(begin, end);
    if (proves_at_most(end, begin + step)) {
        const auto& terms = begin.linear().terms;
        const bool is_simple = std::all_of(terms.begin(), terms.end(), [&](const index::Term& term) {
            return pipeline[term.atom].op != Op::Min && pipeline[term.atom].op != Op::Max;
        });
        return when(all_hold({end - 1 - begin}), [&] { body(is_simple ? begin : bind(name, bound(begin), range)); });
    }
    const auto narrow = [&](Sym end_of_loop) { return builder.cast(Type::I32, bound(end_of_loop), ir::flag::kPlain); };
    builder.repeat(narrow(begin), narrow(end), builder.i32(step), [&](ir::Value i) {
        const Scope scope(*this);
        body(bind(name, i, range));
    });
}

void KernelWriter::when(ir::Value condition, FunctionRef<void()> then) {
    branch(condition, then, [] {});
}

void KernelWriter::branch(ir::Value condition, FunctionRef<void()> then, FunctionRef<void()> otherwise) {
    const auto arm = [&](FunctionRef<void()> body) {
        const Scope scope(*this);
        body();
        return ir::Values{};
    };
    builder.if_else(condition, [&] { return arm(then); }, [&] { return arm(otherwise); });
}

void KernelWriter::lanes(int width, Sym count, FunctionRef<void(Sym)> body) {
    if (width == 1) {
        const Scope scope(*this);
        return body(pipeline.number(0));
    }
    lanes_yielding(width, count, [&](Sym lane) {
        body(lane);
        return ir::Values{};
    });
}

ir::Values KernelWriter::lanes_yielding(int width, Sym count, FunctionRef<ir::Values(Sym)> body) {
    return builder.lanes(width, builder.cast(Type::I32, bound(count), ir::flag::kPlain), [&](ir::Value lane) {
        const Scope scope(*this);
        return body(bind("lane", lane, {0, width - 1}));
    });
}

uint32_t KernelWriter::parameter_for(Expr expr, Type type) {
    const auto [at, added] = parameters_.try_emplace(key_of(expr, static_cast<uint8_t>(type)),
                                                     static_cast<uint32_t>(kernel.parameters.size()));
    if (added) {
        ir::Parameter parameter{"p" + std::to_string(at->second), type};
        if (is_signed(type)) {
            const index::Interval range = pipeline.algebra.range(expr);
            parameter.low = range.low;
            parameter.high = range.high;
        }
        kernel.parameters.push_back(std::move(parameter));
        dispatch_.scalars.push_back(lowering.plan.evaluate(expr));
    }
    return at->second;
}

KernelWriter::Placed& KernelWriter::place(StageId id) {
    id = pipeline.owner_of(id);
    if (const auto found = placed_.find(id); found != placed_.end()) return found->second;
    const Stage& stage = pipeline.stage(id);
    Placed placed{static_cast<ir::BufferId>(kernel.buffers.size())};
    ir::Buffer buffer{stage.name, stage.type};
    if (is_listed(stage)) {
        placed.storage = Storage::packed(pipeline, Syms(stage.rank, pipeline.number(0)),
                                         pipeline.syms(stage.shape.value_or(ExprList{})));
        buffer.space = ir::Space::Constant;
        buffer.data = stage.data;
        buffer.size = static_cast<uint32_t>(stage.data.size());
        buffer.alignment = 16;
    } else {
        WEFT_CHECK(lowering.arrays.contains(id));
        const GlobalArray& array = lowering.arrays[id];
        placed.storage = array.storage;
        buffer.alignment = array.storage.alignment;
        const int64_t known_size = array.storage.size.number().value_or(0);
        buffer.size = known_size <= INT32_MAX ? static_cast<uint32_t>(known_size) : 0;
        dispatch_.buffers.push_back(array.buffer);
        is_small_ = is_small_ && pipeline.algebra.range(array.storage.size.expr).high <= INT32_MAX / 2;
    }
    kernel.buffers.push_back(std::move(buffer));
    return placed_[id] = std::move(placed);
}

ir::BufferId KernelWriter::buffer_of(StageId id) { return place(id).buffer; }
const Storage& KernelWriter::storage_of(StageId id) { return place(id).storage; }

ir::BufferId KernelWriter::will_write(StageId id) {
    const ir::BufferId buffer = buffer_of(id);
    kernel.buffers[buffer].written = true;
    return buffer;
}

ir::BufferId KernelWriter::add_shared(std::string name, Type type, Sym elements) {
    ir::Buffer buffer{std::move(name), type, ir::Space::Shared, true, bundle::kSharedAlignment};
    const int64_t count = elements.number().value_or(INT64_MAX);
    if (count <= kLargestStaticShared) {
        buffer.size = static_cast<uint32_t>(std::max<int64_t>(count, 1));
    } else {
        buffer.size_parameter = parameter_for(min(elements, pipeline.number(INT32_MAX)).expr, Type::I32);
    }
    kernel.buffers.push_back(std::move(buffer));
    return static_cast<ir::BufferId>(kernel.buffers.size() - 1);
}

ir::BufferId KernelWriter::keep(StageId id, Storage storage, std::optional<ir::BufferId> spent) {
    const ir::BufferId buffer =
        spent ? *spent : add_shared(pipeline.stage(id).name, pipeline.stage(id).type, storage.size);
    if (spent)
        kernel.buffers[buffer].size =
            std::max<uint32_t>(kernel.buffers[buffer].size, storage.size.number().value_or(0));
    placed_[pipeline.owner_of(id)] = {buffer, std::move(storage)};
    return buffer;
}

void KernelWriter::swap_arrays(StageId one, StageId other) { std::swap(place(one), place(other)); }

void KernelWriter::store(StageId id, const Syms& at, ir::Value value, uint8_t flags) {
    const Placed& placed = place(id);
    Syms site = at;
    for (size_t axis = 0; axis < site.size() && pipeline.is_displaced(id); ++axis)
        site[axis] = pipeline.sym(at_point(pipeline, pipeline.stage(id), pipeline.steps.at(id).site[axis], at));
    builder.store(placed.buffer, offset(placed.storage.offset(site)), builder.boolean(true), value, flags);
}

ir::Values KernelWriter::inline_code(const ir::Kernel& code, const ir::Values& arguments,
                                     std::vector<std::optional<ir::BufferId>>& buffers,
                                     FunctionRef<ir::Value(const ir::Instruction&)> parameter_or_stride) {
    buffers.resize(code.buffers.size());
    for (size_t i = 0; i < buffers.size(); ++i) {
        if (buffers[i]) continue;
        buffers[i] = static_cast<ir::BufferId>(kernel.buffers.size());
        kernel.buffers.push_back(code.buffers[i]);
    }
    const uint64_t first_format = kernel.formats.size();
    kernel.formats.insert(kernel.formats.end(), code.formats.begin(), code.formats.end());

    const auto products = find_fusible_products(code);
    const auto rule = [&](ir::Rewriter& rewriter, const ir::Instruction& instruction,
                          const ir::Values& operands) -> std::optional<ir::Values> {
        if (instruction.op == Op::Mul) return ir::Values{builder.op(Op::Mul, operands, instruction.flags)};
        const bool may_fuse = (instruction.op == Op::Add || instruction.op == Op::Sub) && !kernel.strict_float;
        for (size_t i = may_fuse ? 2 : 0; i-- > 0;) {
            if (const auto product = products.find(instruction.operands[i]); product != products.end())
                return ir::Values{fuse(builder, instruction.op, i, rewriter.mapped(product->second), operands[1 - i])};
        }
        if (instruction.op == Op::Parameter || instruction.op == Op::Stride)
            return ir::Values{parameter_or_stride(instruction)};
        if (instruction.op == Op::InBounds && lowering.unchecked) return ir::Values{builder.boolean(true)};
        if (instruction.op == Op::HasMatrixUnits)
            return ir::Values{
                builder.boolean(lowering.machine.matrix_units >= MatrixUnits::Warps && !kernel.strict_float)};
        if (!is_access(instruction.op) && instruction.op != Op::LoadFragments && instruction.op != Op::InBounds &&
            instruction.op != Op::Print)
            return std::nullopt;
        ir::Instruction moved = instruction;
        if (instruction.op == Op::Print) {
            moved.immediate += first_format;
        } else if (instruction.op == Op::LoadFragments) {
            ir::MatrixForm form = ir::MatrixForm::of(instruction.immediate);
            form.left = static_cast<uint8_t>(buffers[form.left].value_or(0));
            moved.immediate = form.immediate();
        } else if (instruction.op == Op::InBounds) {
            const ir::Place place = ir::Place::of(instruction.immediate);
            moved.immediate = ir::Place{buffers[place.buffer].value_or(0), place.axis}.immediate();
        } else {
            moved.immediate = buffers[instruction.buffer()].value_or(0);
        }
        return rewriter.copy(moved, operands);
    };
    return ir::Rewriter(code, builder, rule).inline_region(code.body, arguments);
}

ir::BufferId KernelWriter::add_gate(uint32_t scratch, bool is_written) {
    kernel.buffers.push_back({"gate", Type::I32, ir::Space::Global, is_written, 16, 2});
    dispatch_.buffers.push_back({bundle::BufferRef::Kind::Scratch, scratch});
    return static_cast<ir::BufferId>(kernel.buffers.size() - 1);
}

void KernelWriter::close_behind_gate() {
    if (!lowering.gate) return;
    ir::Instruction branch{.op = Op::If, .regions = {std::exchange(kernel.body, {}), {}}};
    ir::Builder outer(kernel);
    const ir::Value flag = outer.load(add_gate(lowering.gate->scratch, false),
                                      outer.integer(Type::Index, lowering.gate->element), outer.boolean(true));
    branch.operands = {outer.op(Op::Ne, {flag, outer.i32(0)})};
    kernel.body.body.push_back(std::move(branch));
}

void KernelWriter::finish(const std::array<Sym, 3>& grid) {
    passes::remove_dead_code(kernel);
    passes::expand_derived_maths(kernel);
    close_behind_gate();
    kernel.small_indices = lowering.small_indices || is_small_;
    for (size_t axis = 0; axis < grid.size(); ++axis) {
        dispatch_.grid[axis] = lowering.plan.evaluate(grid[axis].expr);
        kernel.grid_limit[axis] =
            static_cast<uint32_t>(std::clamp<int64_t>(pipeline.algebra.range(grid[axis].expr).high, 1, INT32_MAX));
    }
    dispatch_.function = static_cast<uint32_t>(lowering.kernels.size());
    lowering.kernels.push_back(std::move(kernel));
    lowering.variant.dispatches.push_back(std::move(dispatch_));
}

}  // namespace weft::lower
