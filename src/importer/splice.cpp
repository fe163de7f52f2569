#include "importer/splice.h"

#include <algorithm>
#include <numeric>

#include "bundle/reader.h"

namespace weft::importer {
namespace {

using namespace bundle;

class Splicer {
  public:
    Splicer(const Variant& own, const std::vector<SplicedArgument>& arguments, Variant& mixed)
        : own_(own), arguments_(arguments), mixed_(mixed), first_register_(mixed.plan.size()) {}

    void splice(uint32_t first_function, size_t part, Arena& arena) {
        for (uint32_t i = 0; i < own_.scratch.size(); ++i) scratch_.push_back(place_scratch(i, part, arena));
        for (const PlanStep& step : own_.plan) mixed_.plan.push_back(moved(step));
        for (Check guard : own_.guards) {
            guard.condition += first_register_;
            move(guard.values);
            mixed_.guards.push_back(std::move(guard));
        }
        for (Dispatch dispatch : own_.dispatches) {
            dispatch.function += first_function;
            move(dispatch.grid);
            move(dispatch.scalars);
            for (BufferRef& buffer : dispatch.buffers) {
                const Home home = home_of(buffer);
                buffer = home.buffer;
                dispatch.scalars.push_back(constant(mixed_.plan, static_cast<int64_t>(home.offset)));
            }
            mixed_.dispatches.push_back(std::move(dispatch));
        }
        mixed_.constants.insert(mixed_.constants.end(), own_.constants.begin(), own_.constants.end());
    }

  private:
    void move(auto& registers) const {
        for (Register& value : registers) value += first_register_;
    }

    Home place_scratch(uint32_t index, size_t part, Arena& arena) {
        const PlanStep& size = own_.plan[own_.scratch[index]];
        // The runtime looks for a loop's flag at the start of a buffer.
        const bool is_flag = std::ranges::any_of(
            own_.plan, [&](const PlanStep& step) { return step.op == PlanOp::RepeatWhile && step.value == index; });
        if (size.op == PlanOp::Constant && !is_flag)
            return {kArena, arena.place(size.value, start_of_part(part), end_of_part(part))};
        mixed_.scratch.push_back(own_.scratch[index] + first_register_);
        return {{BufferRef::Kind::Scratch, static_cast<uint32_t>(mixed_.scratch.size() - 1)}};
    }

    PlanStep moved(PlanStep step) const {
        if (step.op == PlanOp::Stride) {
            const std::vector<int32_t>& shape = arguments_.at(step.a).shape;
            return {.value = std::accumulate(shape.begin() + step.b + 1, shape.end(), int64_t{1}, std::multiplies())};
        }
        if (step.op == PlanOp::Scalar) step.a = arguments_.at(step.a).home.buffer.index;
        uint32_t* const operands[] = {&step.a, &step.b, &step.c};
        for (uint32_t i = 0; i < register_operands(step.op); ++i) *operands[i] += first_register_;
        if (is_loop(step.op)) step.b += static_cast<uint32_t>(mixed_.dispatches.size());
        if (step.op == PlanOp::RepeatWhile) step.value = scratch_.at(step.value).buffer.index;
        return step;
    }

    Home home_of(BufferRef buffer) const {
        if (buffer.kind == BufferRef::Kind::Parameter) return arguments_.at(buffer.index).home;
        if (buffer.kind == BufferRef::Kind::Scratch) return scratch_.at(buffer.index);
        return {{buffer.kind, static_cast<uint32_t>(mixed_.constants.size() + buffer.index)}};
    }

    const Variant& own_;
    const std::vector<SplicedArgument>& arguments_;
    Variant& mixed_;
    Register first_register_;
    std::vector<Home> scratch_;
};

}  // namespace

Register constant(std::vector<PlanStep>& plan, int64_t value) {
    plan.push_back({.op = PlanOp::Constant, .value = value});
    return plan.size() - 1;
}

uint32_t splice_code(const CpuPart& part, const Code& code, Variant& mixed) {
    const auto first_function = static_cast<uint32_t>(mixed.code.functions.size());
    for (Function function : code.functions) {
        function.module += static_cast<uint32_t>(mixed.code.modules.size());
        function.label = "cpu " + function.label;
        function.scalars.insert(function.scalars.end(), function.buffer_written.size(), ElementType::I64);
        if (mixed.code.functions.size() == first_function) {
            for (const std::string& note : part.notes) {
                function.driver_data.insert(function.driver_data.end(), note.begin(), note.end());
                function.driver_data.push_back('\n');
            }
        }
        mixed.code.functions.push_back(std::move(function));
    }
    mixed.code.modules.insert(mixed.code.modules.end(), code.modules.begin(), code.modules.end());
    mixed.code.needs.features |= code.needs.features;
    return first_function;
}

void splice_work(const Variant& own, const std::vector<SplicedArgument>& arguments, uint32_t first_function,
                 size_t part, Arena& arena, Variant& mixed) {
    Splicer(own, arguments, mixed).splice(first_function, part, arena);
}

}  // namespace weft::importer
