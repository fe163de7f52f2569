#include "tosa/graph.h"

#include <algorithm>
#include <numeric>

namespace weft::tosa {

int64_t count_of(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::string packed(Element type, const Numbers& values) {
    const size_t bytes = type == Element::I8      ? 1
                         : type == Element::Shape ? 8
                                                  : 2 * (size_t(type) - size_t(Element::I8));
    std::string all;
    for (const int64_t& value : values) all.append(reinterpret_cast<const char*>(&value), bytes);
    return all;
}

TensorId Graph::add(Tensor tensor) {
    tensors_.push_back(std::move(tensor));
    return tensors_.size() - 1;
}

TensorId Graph::constant(Element type, Shape shape, Numbers values) {
    return add({.type = type, .shape = std::move(shape), .opcode = Opcode::Const, .values = std::move(values)});
}

TensorId Graph::shape_operand(const Shape& numbers) {
    return add({.type = Element::Shape, .opcode = Opcode::ConstShape, .values = {numbers.begin(), numbers.end()}});
}

TensorId Graph::elementwise(Opcode opcode, std::vector<TensorId> operands, std::vector<Field> attributes) {
    Tensor made = {tensors_[operands[0]].type, tensors_[operands[0]].shape, opcode, std::move(operands),
                   std::move(attributes)};
    for (const TensorId operand : made.operands) {
        const Shape& own = tensors_[operand].shape;
        for (size_t axis = 0; own.size() == made.shape.size() && axis < own.size(); ++axis)
            made.shape[axis] = std::max(made.shape[axis], own[axis]);
    }
    return add(std::move(made));
}

TensorId Graph::reshape(TensorId id, const Shape& shape) {
    if (tensors_[id].opcode == Opcode::Reshape) id = tensors_[id].operands[0];
    if (tensors_[id].shape == shape) return id;
    return add({tensors_[id].type, shape, Opcode::Reshape, {id, shape_operand(shape)}});
}

TensorId Graph::transpose(TensorId id, const std::vector<int32_t>& axes) {
    Shape shape;
    std::vector<int32_t> longer;
    for (const int32_t axis : axes) {
        shape.push_back(tensors_[id].shape[axis]);
        if (shape.back() > 1) longer.push_back(axis);
    }
    if (std::ranges::is_sorted(longer)) return reshape(id, shape);
    return add({tensors_[id].type, shape, Opcode::Transpose, {id}, {axes}});
}

TensorId Graph::slice(TensorId id, size_t axis, int32_t first, int32_t count) {
    Shape shape = tensors_[id].shape;
    if (count == shape[axis]) return id;
    if (tensors_[id].opcode == Opcode::Reshape) {
        // Vela moves a slice ahead of a RESCALE, and forgets a RESHAPE between the two.
        const TensorId inner = tensors_[id].operands[0];
        const auto count_before = [](const Shape& all, size_t end) {
            return count_of({all.begin(), all.begin() + static_cast<ptrdiff_t>(end)});
        };
        for (size_t own = 0; own < tensors_[inner].shape.size(); ++own) {
            const Shape& old = tensors_[inner].shape;
            if (old[own] != shape[axis] || count_before(old, own) != count_before(shape, axis)) continue;
            shape[axis] = count;
            return reshape(slice(inner, own, first, count), shape);
        }
    }
    Shape start(shape.size(), 0);
    start[axis] = first;
    shape[axis] = count;
    return add({tensors_[id].type, shape, Opcode::Slice, {id, shape_operand(start), shape_operand(shape)}});
}

TensorId Graph::concatenate(const std::vector<TensorId>& parts, size_t axis) {
    if (parts.size() == 1) return parts[0];
    Shape shape = tensors_[parts[0]].shape;
    shape[axis] = 0;
    for (const TensorId part : parts) shape[axis] += tensors_[part].shape[axis];
    return add({tensors_[parts[0]].type, shape, Opcode::Concat, parts, {static_cast<uint32_t>(axis)}});
}

TensorId Graph::pad(TensorId id, size_t axis, int32_t before, int32_t after, int64_t value) {
    if (before + after == 0) return id;
    Shape shape = tensors_[id].shape;
    Shape amounts(2 * shape.size(), 0);
    amounts[2 * axis] = before;
    amounts[2 * axis + 1] = after;
    shape[axis] += before + after;
    const Element type = tensors_[id].type;
    return add({type, shape, Opcode::Pad, {id, shape_operand(amounts), scalar(type, value)}});
}

TensorId Graph::broadcast(TensorId id, const Shape& shape) {
    if (tensors_[id].shape == shape) return id;
    Shape repeats = shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) repeats[axis] /= tensors_[id].shape[axis];
    return add({tensors_[id].type, shape, Opcode::Tile, {id, shape_operand(repeats)}});
}

std::vector<bool> Graph::needed_for(const std::vector<TensorId>& outputs) const {
    std::vector<bool> needed(tensors_.size());
    for (const TensorId id : outputs) needed[id] = true;
    for (size_t id = tensors_.size(); id-- > 0;) {
        for (const TensorId operand : tensors_[id].operands) needed[operand] = needed[operand] || needed[id];
    }
    return needed;
}

}  // namespace weft::tosa
