#include "tosa/stream.h"

#include <algorithm>

#include "tosa/stage.h"

namespace weft::tosa {
namespace {

Element element_for(Type type) {
    require(!is_float(type), "it computes in floats");
    require(bytes_of(type) <= 4, "it reads or is an array of 64 bits");
    return bytes_of(type) == 1 ? Element::I8 : bytes_of(type) == 2 ? Element::I16 : Element::I32;
}

// TOSA has only signed tensors. They hold a u8 less this. The bits of a u16 are taken for an i16's, and wrapped.
constexpr int64_t kHalfByte = 128;

Shape tensor_shape(const Area& area) { return area.shape.empty() ? Shape{1} : area.shape; }

}  // namespace

StageId Stages::source_of(StageId id) const {
    if (id >= checked_.stages.size() || checked_.stages[id].kind != StageKind::Extend) return id;
    const StageId source = checked_.stages[id].source;
    return checked_.stages[source].kind == StageKind::Extend ? id : source;
}

const std::set<StageId>& Stages::sources_of(StageId id) {
    const auto [found, is_new] = sources_.try_emplace(id);
    if (!is_new || is_given(pipeline.stage(id))) return found->second;
    Stage& stage = pipeline.stage(id);
    if (is_in_place(stage)) found->second.insert(source_of(stage.source));
    std::set<Expr> seen;
    for (ExprList open = roots_of(stage); !open.empty();) {
        const graph::Node& node = pipeline[open.back()];
        const bool is_first_visit = seen.insert(open.back()).second;
        open.pop_back();
        if (!is_first_visit) continue;
        if (node.op == Op::Read && node.stage() != id) found->second.insert(source_of(node.stage()));
        open.insert(open.end(), node.operands.begin(), node.operands.end());
    }
    return found->second;
}

Area Stages::area_of(StageId id) {
    constexpr int64_t kLongest = 1 << 16, kLargest = 1 << 26;
    require(pipeline.regions[id].has_value(), "it reads a stage that no run needs");
    const bool is_input = pipeline.stage(id).kind == StageKind::Input;
    const auto number = [](Sym end) {
        if (!end.number()) throw Refusal{"the part of it that is needed depends on a scalar that no --shape fixes"};
        return end.number().value_or(0);
    };
    for (const Sym condition : pipeline.region(id).conditions)
        require(number(condition) >= 0, "no run of these sizes needs it");
    Area area;
    for (const Bounds& bounds : is_input ? pipeline.whole(id) : pipeline.region(id).box) {
        const int64_t extent = number(bounds.extent());
        require(extent > 0 && extent <= kLongest && count_of(area.shape) * extent <= kLargest,
                "it reads or is an array that is empty or too large");
        area.first.push_back(number(bounds.low));
        area.shape.push_back(static_cast<int32_t>(extent));
    }
    require(area.shape.size() <= 4, "it reads or is an array of more than 4 axes");
    return area;
}

const Array& Stream::array_of(StageId id) {
    id = stages_.source_of(id);
    if (const auto found = arrays_.find(id); found != arrays_.end()) return found->second;
    const Stage& stage = stages_.pipeline.stage(id);
    const Element type = element_for(stage.type);
    const Area area = stages_.area_of(id);
    Interval range = Interval::of(stage.type);
    if (stage.kind == StageKind::Pure) {
        const Interval known =
            stages_.ranges.contains(id) ? stages_.ranges[id] : stages_.pipeline.algebra.range(stage.value);
        range = {std::max(range.low, known.low), std::min(range.high, known.high)};
    }
    require(range.within(range_of(Element::I32)), "it reads a u32 that may pass 2^31");
    const TensorId input = graph_.add({type, tensor_shape(area)});
    inputs_[input] = id;
    Value value = Value::of(input, range);
    if (stage.type == Type::U8) {
        value = {arithmetic_.flip_sign(input), {range.low - kHalfByte, range.high - kHalfByte}, range, 1, kHalfByte};
    } else if (!range.within(range_of(type))) {
        value = arithmetic_.wrap(Value::of(input, range_of(type)), Interval::of(stage.type));
    }
    return arrays_[id] = {area, value};
}

void Stream::compute(StageId id) {
    const Stage& stage = stages_.pipeline.stage(id);
    element_for(stage.type);
    const auto find = [&](StageId source) -> const Array& { return array_of(source); };
    const Space space = {stages_.pipeline, stages_.constants, arithmetic_, find, stage.variables, stages_.area_of(id)};
    const Value value = lower_expression(space, stage.value);
    arithmetic_.narrowed(value);  // Or each of its readers would be refused in its place.
    stages_.ranges[id] = value.range;
    arrays_[id] = {space.area, value};
}

void Stream::give_out(StageId id, const Area& area) {
    const Array& array = arrays_.at(id);
    const Type type = stages_.pipeline.stage(id).type;
    const Element element = element_for(type);
    TensorId tensor = type == Type::U8 ? arithmetic_.store(array.value, element, kHalfByte)
                                       : arithmetic_.store(arithmetic_.wrap(array.value, range_of(element)), element);
    tensor = graph_.broadcast(tensor, tensor_shape(array.area));
    for (size_t axis = 0; axis < area.shape.size(); ++axis)
        tensor = graph_.slice(tensor, axis, static_cast<int32_t>(area.first[axis] - array.area.first[axis]),
                              area.shape[axis]);
    if (type == Type::U8) tensor = arithmetic_.flip_sign(tensor);
    const bool is_taken = inputs_.contains(tensor) || std::ranges::count(outputs_, tensor) != 0;
    outputs_.push_back(is_taken ? graph_.elementwise(Opcode::Identity, {tensor}) : tensor);
}

std::vector<StageId> Stream::inputs() const {
    const std::vector<bool> needed = graph_.needed_for(outputs_);
    std::vector<StageId> stages;
    for (const auto& [tensor, id] : inputs_) {
        if (needed[tensor]) stages.push_back(id);
    }
    return stages;
}

}  // namespace weft::tosa
