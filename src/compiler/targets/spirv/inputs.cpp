#include "compiler/targets/spirv/inputs.h"

#include <algorithm>

#include "bundle/spirv_launch.h"
#include "support/check.h"

namespace weft::spirv {
namespace {

using namespace bundle::spirv;

constexpr uint32_t kGroupsOnEveryDevice = 65535;

bool takes_two_words(Type type) { return bytes_of(type) == 8 && type != Type::Index; }

}  // namespace

Inputs::Inputs(const ir::Kernel& kernel, Module& module, uint32_t bound_buffers)
    : kernel_(kernel), module_(module), bound_buffers_(bound_buffers) {
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        one_row_ =
            one_row_ || info_of(instruction.op).op_class == OpClass::Subgroup || instruction.op == Op::SubgroupLane;
    });
    first_address_word_ = kFirstScalarWord;
    for (const ir::Parameter& parameter : kernel.parameters) {
        parameter_words_.push_back(first_address_word_);
        first_address_word_ += takes_two_words(parameter.type) ? 2 : 1;
    }
    const auto globals =
        static_cast<uint32_t>(std::count_if(kernel.buffers.begin(), kernel.buffers.end(),
                                            [](const ir::Buffer& b) { return b.space == ir::Space::Global; }));
    word_count_ = first_address_word_ + 2 * (std::max(globals, bound_buffers) - bound_buffers);
}

std::array<uint32_t, 3> Inputs::local_size() const {
    const auto& group = kernel_.group;
    return one_row_ ? std::array<uint32_t, 3>{group[0] * group[1] * group[2], 1, 1} : group;
}

Id Inputs::launch_word(uint32_t index) {
    Id& value = words_[index];
    if (value != 0) return value;
    const Id word = module_.type(Type::U32);
    const bool pushed = index < kPushWords;
    const spv::StorageClass storage = pushed ? spv::StorageClassPushConstant : spv::StorageClassUniform;
    if (pushed && push_constants_ == 0) {
        push_constants_ = module_.variable(storage, module_.block(word, 4, std::min(word_count_, kPushWords)));
    }
    if (!pushed && launch_buffer_ == 0) {  // A uniform array's stride is 16.
        const uint32_t rows = (word_count_ - kPushWords + 3) / 4;
        launch_buffer_ = module_.variable(storage, module_.block(module_.type(Type::U32, 4), 16, rows));
        module_.decorate(launch_buffer_, spv::DecorationDescriptorSet, {0});
        module_.decorate(launch_buffer_, spv::DecorationBinding, {kLaunchBinding});
    }
    const Words chain = pushed ? Words{push_constants_, module_.word(0), module_.word(index)}
                               : Words{launch_buffer_, module_.word(0), module_.word((index - kPushWords) / 4),
                                       module_.word(index % 4)};
    return value = prologue(spv::OpLoad, word, {prologue(spv::OpAccessChain, module_.pointer(storage, word), chain)});
}

Id Inputs::word_pair(uint32_t index) {
    return prologue(spv::OpCompositeConstruct, module_.type(Type::U32, 2),
                    {launch_word(index), launch_word(index + 1)});
}

Id Inputs::built_in(spv::BuiltIn name, uint32_t components, uint32_t component) {
    Id& value = built_ins_[name];
    if (value == 0) {
        const Id type = module_.type(Type::U32, components);
        const Id variable = module_.variable(spv::StorageClassInput, type);
        module_.decorate(variable, spv::DecorationBuiltIn, {name});
        value = prologue(spv::OpLoad, type, {variable});
    }
    return components == 1 ? value : prologue(spv::OpCompositeExtract, module_.type(Type::U32), {value, component});
}

Id Inputs::local_id(uint32_t axis) {
    if (local_size() == kernel_.group) return built_in(spv::BuiltInLocalInvocationId, 3, axis);
    const Id word = module_.type(Type::U32);
    Id rest = built_in(spv::BuiltInLocalInvocationId, 3, 0);
    for (uint32_t below = 0; below < axis; ++below)
        rest = prologue(spv::OpUDiv, word, {rest, module_.word(kernel_.group[below])});
    return prologue(spv::OpUMod, word, {rest, module_.word(kernel_.group[axis])});
}

Id Inputs::parameter(uint32_t number) {
    const Type type = kernel_.parameters[number].type;
    const uint32_t index = parameter_words_[number];
    if (!takes_two_words(type) && !is_float(type)) return launch_word(index);
    return prologue(spv::OpBitcast, module_.type(type),
                    {takes_two_words(type) ? word_pair(index) : launch_word(index)});
}

Id Inputs::leaf(Op op, uint32_t immediate) {
    switch (op) {
        case Op::Parameter: return parameter(immediate);
        case Op::LocalId: return local_id(immediate);
        case Op::GridSize: return launch_word(kGridSizeWord + immediate);
        case Op::GroupId: {
            const Id id = built_in(spv::BuiltInWorkgroupId, 3, immediate);
            if (kernel_.grid_limit[immediate] <= kGroupsOnEveryDevice) return id;
            return prologue(spv::OpIAdd, module_.type(Type::U32), {id, launch_word(kFirstGroupWord + immediate)});
        }
        case Op::SubgroupLane:
        case Op::SubgroupSize:
            module_.require(spv::CapabilityGroupNonUniform);
            return built_in(op == Op::SubgroupLane ? spv::BuiltInSubgroupLocalInvocationId : spv::BuiltInSubgroupSize,
                            1);
        default: WEFT_UNREACHABLE("not an input of a lowered kernel");
    }
}

}  // namespace weft::spirv
