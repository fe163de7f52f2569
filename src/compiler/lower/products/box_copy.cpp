#include "compiler/lower/products/box_copy.h"

#include <algorithm>

#include "compiler/ir/matrix.h"

namespace weft::lower {
namespace {

constexpr int64_t kLongestSide = 256;
constexpr int kAlignment = 16;

bool is_aligned_input(KernelWriter& writer, StageId id) {
    if (!writer.lowering.arrays.contains(writer.pipeline.owner_of(id))) return false;
    const Storage& storage = writer.storage_of(id);
    const int bytes = bytes_of(writer.pipeline.stage(id).type);
    const auto is_aligned = [&](Sym stride) { return (stride * bytes % kAlignment).number() == 0; };
    return !storage.strides.empty() && !storage.ring_axis && storage.strides.size() <= bundle::TensorMap::kMostAxes &&
           storage.alignment >= kAlignment && storage.strides.back().number() == 1 &&
           std::all_of(storage.strides.begin(), storage.strides.end() - 1, is_aligned) &&
           !writer.kernel.buffers[writer.buffer_of(id)].written;
}

}  // namespace

/// The variable must step along one axis alone, and a later one than the variables before it.
bool BoxCopy::place(Expr variable, int64_t length, size_t& next_axis) {
    Pipeline& pipeline = writer_->pipeline;
    const ExprList& subscripts = pipeline[panel_->operand()].operands;
    const auto moves = [&](Expr subscript) { return pipeline.algebra.depends_on(subscript, variable); };
    const auto axis = static_cast<size_t>(std::ranges::find_if(subscripts, moves) - subscripts.begin());
    if (std::ranges::count_if(subscripts, moves) != 1 || axis < next_axis || length > kLongestSide) return false;
    box_[axis] = length;
    next_axis = axis + 1;
    return !moves((pipeline.sym(subscripts[axis]) - pipeline.sym(variable)).expr);
}

std::optional<BoxCopy> BoxCopy::plan(KernelWriter& writer, const Panel& panel, const Slice& slice) {
    Pipeline& pipeline = writer.pipeline;
    const graph::Node& read = pipeline[panel.operand()];
    const auto is_exact = [&](Expr subscript) { return pipeline.algebra.is_exact(subscript); };
    if (read.op != Op::Read || !std::ranges::all_of(read.operands, is_exact) || !is_aligned_input(writer, read.stage()))
        return std::nullopt;

    BoxCopy copy(writer, panel);
    copy.box_.assign(read.operands.size(), 1);
    const Joined& lines = (panel.is_turned() ? slice.along : slice.across).axes;
    const Joined& within = (panel.is_turned() ? slice.across : slice.along).axes;
    size_t next_axis = 0;
    for (size_t i = 0; i < lines.variables.size(); ++i) {
        const int64_t length = lines.extents[i].number().value_or(1);
        if (length > 1 && !copy.place(lines.variables[i], length, next_axis)) return std::nullopt;
    }
    if (within.count(pipeline) != within.extents.back() ||
        !copy.place(within.variables.back(), panel.line_length(), next_axis) || next_axis != copy.box_.size())
        return std::nullopt;

    // A row or column that does not exist may hold anything, but a term must be zero: the array ends with the last.
    const Expr term = slice.along.axes.variables[0];
    for (size_t axis = 0; axis < read.operands.size(); ++axis) {
        const Sym last = pipeline.algebra.depends_on(read.operands[axis], term)
                             ? pipeline.sym(at(pipeline, read.operands[axis], with({}, term, slice.along.lasts[0])))
                             : pipeline.stored_region(read.stage()).box[axis].high;
        if (!writer.is_planned(last.expr)) return std::nullopt;
        copy.extents_.push_back(last + 1 - writer.storage_of(read.stage()).origin[axis]);
    }
    return copy;
}

void BoxCopy::declare() {
    ir::Kernel& kernel = writer_->kernel;
    const StageId id = writer_->pipeline[panel_->operand()].stage();
    const auto is_global = [](const ir::Buffer& buffer) { return buffer.space == ir::Space::Global; };
    const auto scalar = [&](Sym value) { return static_cast<uint16_t>(writer_->parameter_for(value.expr, Type::I64)); };
    const auto before =
        std::count_if(kernel.buffers.begin(), kernel.buffers.begin() + writer_->buffer_of(id), is_global);
    bundle::TensorMap map{static_cast<uint16_t>(before), static_cast<uint8_t>(bytes_of(panel_->type()))};
    for (size_t axis = box_.size(); axis-- > 0;)
        map.axes[map.rank++] = {static_cast<uint16_t>(box_[axis]), scalar(extents_[axis]),
                                scalar(writer_->storage_of(id).strides[axis])};
    number_ = static_cast<uint16_t>(kernel.tensor_maps.size());
    kernel.tensor_maps.push_back(map);
}

void BoxCopy::start(const Slice& slice, Sym stage, ir::BufferId signals) const {
    Pipeline& pipeline = writer_->pipeline;
    const graph::Node& read = pipeline[panel_->operand()];
    const ir::MatrixForm form{
        .left = static_cast<uint8_t>(panel_->buffer()), .right = static_cast<uint8_t>(signals), .left_lines = number_};
    const int length = panel_->stage_bytes() / bytes_of(panel_->type()) / panel_->lines();
    for (int first = 0; first < length; first += panel_->line_length()) {
        const Sym position = pipeline.number(panel_->is_turned() ? first : 0);
        const Sym k = pipeline.number(panel_->is_turned() ? 0 : first);
        const Place place = slice.along.axes.place(k, slice.across.axes.place(position, slice.place));
        ir::Values operands = {panel_->offset(stage, position, k), writer_->offset(stage)};
        for (size_t axis = box_.size(); axis-- > 0;) {
            operands.push_back(writer_->coordinate(pipeline.sym(at(pipeline, read.operands[axis], place)) -
                                                   writer_->storage_of(read.stage()).origin[axis]));
        }
        writer_->builder.emit({.op = Op::CopyBox, .immediate = form.immediate(), .operands = operands}, {});
    }
}

}  // namespace weft::lower
