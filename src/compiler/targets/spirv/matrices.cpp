#include "compiler/targets/spirv/matrices.h"

#include "compiler/ir/matrix.h"

namespace weft::spirv {
namespace {

// Older headers lack these.
constexpr auto kOpType = static_cast<spv::Op>(4456);
constexpr auto kOpLoad = static_cast<spv::Op>(4457);
constexpr auto kOpStore = static_cast<spv::Op>(4458);
constexpr auto kOpMultiplyAdd = static_cast<spv::Op>(4459);

constexpr uint32_t kSide = 16;
constexpr uint32_t kHeld = 8;

}  // namespace

Id Matrices::type(Use use) {
    return module_.declare_type(
        kOpType, {module_.type(use == Use::Totals ? Type::F32 : Type::F16), module_.word(spv::ScopeSubgroup),
                  module_.word(kSide), module_.word(kSide), module_.word(static_cast<uint32_t>(use))});
}

Id Matrices::load(Use use, ir::BufferId buffer, Id offset, uint32_t pitch, bool is_by_columns) {
    Id& matrix = loaded_[{module_.current_block(), buffer, offset}];
    if (matrix != 0) return matrix;
    const auto [pointer, stride] = memory_.lines_at(buffer, offset, pitch, bytes_of(Type::F16));
    return matrix = module_.value(
               kOpLoad, type(use),
               {pointer, module_.word(is_by_columns ? 1 : 0), stride, spv::MemoryAccessNonPrivatePointerMask});
}

Id Matrices::gather(const Words& operands) {
    Id matrix = module_.value(spv::OpUndef, type(Use::Totals), {});
    for (uint32_t i = 0; i < kHeld; ++i)
        matrix = module_.value(spv::OpCompositeInsert, type(Use::Totals),
                               {operands[operands.size() - kHeld + i], matrix, i});
    return matrix;
}

Words Matrices::write(const ir::Instruction& instruction, const Words& operands) {
    using ir::MatrixForm;
    const MatrixForm form = MatrixForm::of(instruction.immediate);
    if (instruction.op == Op::StoreTile) {
        const auto [pointer, stride] = memory_.lines_at(form.left, operands[0], form.left_lines, bytes_of(Type::F32));
        module_.write(Section::Body, kOpStore,
                      {pointer, gather(operands), module_.word(0), stride, spv::MemoryAccessNonPrivatePointerMask});
        return {};
    }
    const Id sums =
        module_.value(kOpMultiplyAdd, type(Use::Totals),
                      {load(Use::Left, form.left, operands[0], form.left_lines, form.has(MatrixForm::kLeftTurned)),
                       load(Use::Right, form.right, operands[1], form.right_lines, !form.has(MatrixForm::kRightTurned)),
                       gather(operands)});
    Words totals;
    for (uint32_t i = 0; i < kHeld; ++i)
        totals.push_back(module_.value(spv::OpCompositeExtract, module_.type(Type::F32), {sums, i}));
    return totals;
}

}  // namespace weft::spirv
