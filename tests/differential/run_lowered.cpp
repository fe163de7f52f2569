// Runs a pipeline's lowered kernels in the interpreter, which sees what a device would hide: an access outside a
// buffer, a race, a read of unwritten group memory. The arguments must fit the shape family; they are spelt as for
// `weft run`:
//
//   weft_run_lowered FILE NAME=VALUE... --target NAME[:LEVEL] [--schedule FILE]
//                    [--general] [--compact] [--unaligned] [--strict-float]
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "arrays/npy.h"
#include "compiler/check/check.h"
#include "compiler/lower/plan.h"
#include "compiler/lower_variants.h"
#include "interpreter/interpreter.h"
#include "support/files.h"

namespace weft {
namespace {

using bundle::PlanOp;
using bundle::Role;

constexpr char kJunk = 0x5A;
constexpr int64_t kComputeUnits = 3;

struct Request {
    CompileOptions options = {.general = false};
    bool unaligned = false;
    std::map<std::string, std::vector<std::string>> values;  ///< An `inout` is named twice.
};

Result<Request> read_request(std::span<char*> words) {
    Request request;
    for (size_t i = 0; i < words.size(); ++i) {
        const std::string word = words[i];
        const bool has_next = i + 1 < words.size();
        if (const size_t sign = word.find('='); sign != std::string::npos) {
            request.values[word.substr(0, sign)].push_back(word.substr(sign + 1));
        } else if (word == "--target" && has_next) {
            request.options.targets = {WEFT_TRY(targets_named(words[++i]))[0]};
        } else if (word == "--schedule" && has_next) {
            request.options.schedule = WEFT_TRY(read_file(words[++i]));
            request.options.schedule_path = words[i];
        } else if (word == "--general") {
            request.options.general = true;
        } else if (word == "--compact") {
            request.options.compact = true;
        } else if (word == "--strict-float") {
            request.options.strict_float = true;
        } else if (word == "--unaligned") {
            request.unaligned = true;
        } else {
            return Error{"cannot read the argument " + word};
        }
    }
    if (request.options.targets.empty()) return Error{"name a --target"};
    return request;
}

/// An array in memory of the least size that its strides allow.
struct Argument {
    arrays::Array dense;
    arrays::Shape strides;
    arrays::Array memory;

    size_t offset_of(size_t element) const {
        const arrays::Shape position = arrays::position_of(element, dense.shape);
        size_t offset = 0;
        for (size_t axis = 0; axis < position.size(); ++axis) offset += position[axis] * strides[axis];
        return offset;
    }

    /// Leaves a gap after each axis that need not be dense.
    void spread(const bundle::Layout& layout) {
        strides = dense.shape;
        int64_t stride = 1;
        for (size_t axis = strides.size(); axis-- > 0;) {
            if (axis + layout.dense_axes < strides.size())
                stride = (stride / layout.stride_multiple + 1) * layout.stride_multiple;
            strides[axis] = stride;
            stride *= dense.shape[axis];
        }
        const size_t size = dense.size() == 0 ? 0 : offset_of(dense.size() - 1) + 1;
        memory = {.type = dense.type, .bytes = std::string(size * bytes_of(dense.type), kJunk)};
        for (size_t i = 0; i < dense.size(); ++i) memory.set(offset_of(i), dense.get(i));
    }

    Status collect() {
        const size_t bytes = bytes_of(dense.type);
        for (size_t i = 0; i < dense.size(); ++i) {
            dense.set(i, memory.get(offset_of(i)));
            memory.bytes.replace(offset_of(i) * bytes, bytes, bytes, kJunk);
        }
        if (memory.bytes.find_first_not_of(kJunk) == std::string::npos) return Ok{};
        return Error{"a kernel wrote between the rows of an argument"};
    }
};

Op operation_of(PlanOp op) {
    constexpr std::array kOps = {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Rem, Op::Shl, Op::Shr, Op::And,
                                 Op::Or,  Op::Xor, Op::Min, Op::Max, Op::Eq,  Op::Lt,  Op::Le};
    return kOps.at(static_cast<size_t>(op) - static_cast<size_t>(PlanOp::Add));
}

class Run {
  public:
    Run(const graph::Program& program, Request request)
        : program_(program),
          entry_(program.entries.back()),
          request_(std::move(request)),
          arguments_(entry_.parameters.size()) {}

    Status perform() {
        for (size_t i = 0; i < arguments_.size(); ++i) WEFT_TRY(load(entry_.parameters[i], arguments_[i].dense));
        for (size_t i = 0; i < arguments_.size(); ++i) {
            if (entry_.parameters[i].role == Role::Output)
                WEFT_TRY(allocate(entry_.parameters[i], arguments_[i].dense));
        }
        if (!request_.options.general) request_.options.profiles = {exact_profile()};
        const std::vector<lower::Lowered> variants = WEFT_TRY(lower_variants(program_, entry_, request_.options));
        const auto fits = [&](const lower::Lowered& lowered) { return take_layouts(lowered.variant); };
        const auto chosen =
            request_.unaligned ? variants.end() - 1 : std::find_if(variants.begin(), variants.end() - 1, fits);
        WEFT_TRY(execute(*chosen));
        for (size_t i = 0; i < arguments_.size(); ++i) {
            const graph::Parameter& parameter = entry_.parameters[i];
            if (!parameter.result) continue;
            WEFT_TRY(arguments_[i].collect());
            const arrays::Array& result = arguments_[i].dense;
            WEFT_TRY(write_file(request_.values[parameter.name].back(), arrays::npy_header(result) + result.bytes));
        }
        return Ok{};
    }

  private:
    Status load(const graph::Parameter& parameter, arrays::Array& array) {
        if (!request_.values.contains(parameter.name)) return Error{"no value for " + parameter.name};
        const std::string& text = request_.values[parameter.name].front();
        if (parameter.role == Role::Scalar) {
            array = WEFT_TRY(arrays::Array::zeros(parameter.type, {}));
            array.set(0, Scalar::of_float(parameter.type, std::stod(text)));
        } else if (parameter.role != Role::Output) {
            array = WEFT_TRY(arrays::decode_npy(WEFT_TRY(read_file(text))));
        }
        return Ok{};
    }

    Status allocate(const graph::Parameter& parameter, arrays::Array& array) const {
        lower::PlanBuilder plan(entry_);
        arrays::Shape shape;
        for (const graph::Extent& extent : parameter.shape) {
            const bundle::Register value = plan.evaluate(extent.value);
            shape.push_back(run_plan(plan.steps)[value]);
        }
        array = WEFT_TRY(arrays::Array::zeros(parameter.type, shape));
        // A kernel may leave part of an output as it was, but a pipeline writes all of it.
        const bool is_kept = std::any_of(entry_.stages.begin(), entry_.stages.end(), [&](const graph::Stage& stage) {
            return stage.kind == graph::StageKind::Input && &entry_.parameters[stage.parameter] == &parameter;
        });
        if (!is_kept) array.bytes.assign(array.bytes.size(), parameter.type == Type::Bool ? 1 : kJunk);
        return Ok{};
    }

    int64_t size_of(const graph::Dimension& dimension) const {
        return arguments_[dimension.parameter].dense.shape.at(dimension.axis);
    }

    ShapeProfile exact_profile() const {
        ShapeProfile profile;
        for (const graph::Dimension& dimension : entry_.dimensions)
            profile.push_back({dimension.name, size_of(dimension), size_of(dimension)});
        return profile;
    }

    /// Loops are at the turns that `turns` has for their steps, or else at the first.
    std::vector<int64_t> run_plan(const std::vector<bundle::PlanStep>& steps,
                                  const std::map<size_t, int64_t>& turns = {}) const {
        std::vector<int64_t> values;
        for (const bundle::PlanStep& step : steps) {
            const auto turn = turns.find(values.size());
            values.push_back(turn != turns.end() ? turn->second : is_loop(step.op) ? 0 : value_of(step, values));
        }
        return values;
    }

    int64_t value_of(const bundle::PlanStep& step, const std::vector<int64_t>& values) const {
        switch (step.op) {
            case PlanOp::Constant: return step.value;
            case PlanOp::Dimension: return size_of(entry_.dimensions[step.a]);
            case PlanOp::Scalar: return arguments_[step.a].dense.get(0).as_int();
            case PlanOp::Stride: return arguments_[step.a].strides[step.b];
            case PlanOp::ComputeUnits: return kComputeUnits;
            case PlanOp::Select: return values[values[step.a] != 0 ? step.b : step.c];
            default: break;
        }
        if (step.op >= PlanOp::FloatAdd) {
            constexpr Op kOps[] = {Op::Add, Op::Mul, Op::Div, Op::Cast, Op::Cast};
            const Type from = step.op == PlanOp::ToFloat ? Type::I32 : Type::F32;
            const std::array reals = {Scalar::of_bits(from, values[step.a]), Scalar::of_bits(from, values[step.b])};
            return evaluate(kOps[static_cast<int>(step.op) - static_cast<int>(PlanOp::FloatAdd)],
                            step.op == PlanOp::ToInteger ? Type::I32 : Type::F32, reals)
                .as_int();
        }
        const Op op = operation_of(step.op);
        const std::array operands = {Scalar::of_int(Type::I64, values[step.a]),
                                     Scalar::of_int(Type::I64, values[step.b])};
        return evaluate(op, yields_bool(op) ? Type::Bool : Type::I64, operands).as_int();
    }

    /// Lays the arguments out as a variant asks, and returns whether they then pass its guards.
    bool take_layouts(const bundle::Variant& variant) {
        for (size_t i = 0; i < arguments_.size(); ++i) arguments_[i].spread(variant.layouts[i]);
        const std::vector<int64_t> values = run_plan(variant.plan);
        return std::ranges::all_of(variant.guards,
                                   [&](const bundle::Check& guard) { return values[guard.condition] != 0; });
    }

    Status execute(const lower::Lowered& lowered) {
        const bundle::Variant& variant = lowered.variant;
        if (!take_layouts(variant)) return Error{"the last variant's guards refuse the call"};
        const std::vector<int64_t> values = run_plan(variant.plan);
        for (const bundle::Register bytes : variant.scratch) scratch_.emplace_back(values[bytes], kJunk);
        return run_body(lowered, 0, variant.dispatches.size(), 0, {});
    }

    /// Runs the dispatches from `done` to `end`, with the loops among them, whose steps are `first_step` or later.
    Status run_body(const lower::Lowered& lowered, size_t done, size_t end, size_t first_step,
                    std::map<size_t, int64_t> turns) {
        const std::vector<bundle::PlanStep>& plan = lowered.variant.plan;
        const std::vector<int64_t> values = run_plan(plan, turns);
        for (size_t i = first_step; i < plan.size(); ++i) {
            const bundle::PlanStep& step = plan[i];
            if (!is_loop(step.op) || step.b < done || step.b >= end) continue;
            WEFT_TRY(run_dispatches(lowered, done, step.b, values));
            done = step.b + step.c;
            // As on a GPU, a closed gate is noticed only after a few turns.
            for (int64_t& turn = turns[i] = 0; turn < values[step.a]; ++turn) {
                WEFT_TRY(run_body(lowered, step.b, done, i + 1, turns));
                if (step.op == PlanOp::RepeatWhile && turn % 3 == 2 && scratch_[step.value][0] == 0) break;
            }
        }
        return run_dispatches(lowered, done, end, values);
    }

    Status run_dispatches(const lower::Lowered& lowered, size_t first, size_t end, const std::vector<int64_t>& values) {
        for (const bundle::Dispatch& dispatch : std::span(lowered.variant.dispatches).subspan(first, end - first)) {
            const ir::Kernel& kernel = lowered.kernels[dispatch.function];
            const Status status = interpreter::run_kernel(kernel, WEFT_TRY(call_of(kernel, dispatch, values)),
                                                          {.subgroups_run_alone = true});
            if (!status) return Error{fmt::format("in '{}': {}", kernel.label, status.error().message)};
        }
        return Ok{};
    }

    /// Also holds the dispatch to what the kernel was promised.
    Result<interpreter::KernelCall> call_of(const ir::Kernel& kernel, const bundle::Dispatch& dispatch,
                                            const std::vector<int64_t>& values) {
        interpreter::KernelCall call;
        const auto is_empty = [&](bundle::Register groups) { return values[groups] == 0; };
        const bool runs = std::none_of(dispatch.grid.begin(), dispatch.grid.end(), is_empty);
        for (size_t axis = 0; axis < call.grid.size(); ++axis) {
            const int64_t groups = values[dispatch.grid[axis]];
            if (groups < 0 || groups > kernel.grid_limit[axis]) return Error{fmt::format("a grid of {}", groups)};
            call.grid[axis] = static_cast<int32_t>(groups);
        }
        for (const bundle::Register scalar : dispatch.scalars) {
            const ir::Parameter& parameter = kernel.parameters[call.parameters.size()];
            if (runs && (values[scalar] < parameter.low || values[scalar] > parameter.high))
                return Error{fmt::format("a kernel's parameter is {}, which is outside its range", values[scalar])};
            call.parameters.push_back(Scalar::of_bits(parameter.type, values[scalar]));
        }
        for (const ir::Buffer& buffer : kernel.buffers) {
            if (buffer.space != ir::Space::Global) continue;
            const bundle::BufferRef given = dispatch.buffers.at(call.arrays.size());
            if (std::count(dispatch.buffers.begin(), dispatch.buffers.end(), given) > 1)
                return Error{"a buffer is bound twice"};
            const bool is_scratch = given.kind == bundle::BufferRef::Kind::Scratch;
            std::string& bytes = is_scratch ? scratch_[given.index] : arguments_[given.index].memory.bytes;
            call.arrays.push_back({bytes.data(), bytes.size() / bytes_of(buffer.type)});
        }
        return call;
    }

    const graph::Program& program_;
    const graph::Entry& entry_;
    Request request_;
    std::vector<Argument> arguments_;
    std::vector<std::string> scratch_;
};

Status run(std::span<char*> words) {
    if (words.empty()) return Error{"name a program"};
    const auto read = [](const std::string& path) { return read_file(path); };
    const graph::Program program = WEFT_TRY(check_program(words[0], WEFT_TRY(read(words[0])), read));
    try {
        return Run(program, WEFT_TRY(read_request(words.subspan(1)))).perform();
    } catch (const Error& error) {
        return error;
    }
}

}  // namespace
}  // namespace weft

int main(int count, char** words) {
    const weft::Status status = weft::run({words + 1, words + count});
    if (!status) fmt::print(stderr, "{}\n", status.error().message);
    return status ? 0 : 1;
}
