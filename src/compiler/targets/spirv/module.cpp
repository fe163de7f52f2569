#include "compiler/targets/spirv/module.h"

#include "support/check.h"

namespace weft::spirv {
namespace {

using namespace bundle::feature;

constexpr uint32_t kVersion = 0x00010300;

struct CapabilityInfo {
    spv::Capability capability;
    bundle::Features features;
    const char* extension = nullptr;
};

constexpr CapabilityInfo kCapabilities[] = {
    {spv::CapabilityFloat16, kFloat16},
    {spv::CapabilityFloat64, kFloat64},
    {spv::CapabilityInt64, kInt64},
    {spv::CapabilityStorageBuffer8BitAccess, kNarrowStorage, "SPV_KHR_8bit_storage"},
    {spv::CapabilityStorageBuffer16BitAccess, kNarrowStorage},
    {spv::CapabilityAtomicFloat32AddEXT, kFloatAtomicAdd, "SPV_EXT_shader_atomic_float_add"},
    {spv::CapabilityGroupNonUniform, kSubgroups},
    {kCapabilityMatrices, kCooperativeMatrices, "SPV_KHR_cooperative_matrix"},
    {spv::CapabilityVulkanMemoryModel, kCooperativeMatrices, "SPV_KHR_vulkan_memory_model"},
    {spv::CapabilityRoundingModeRTE, 0, "SPV_KHR_float_controls"},
    {spv::CapabilitySignedZeroInfNanPreserve, kStrictFloat},
    {spv::CapabilityPhysicalStorageBufferAddresses, kBufferAddresses, "SPV_KHR_physical_storage_buffer"},
};

void append(Words& words, spv::Op op, const Words& operands) {
    WEFT_CHECK(operands.size() < 0xFFFF);
    words.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
    words.insert(words.end(), operands.begin(), operands.end());
}

Words with_text(Words words, std::string_view text) {
    const size_t start = words.size();
    words.resize(start + text.size() / 4 + 1);
    for (size_t i = 0; i < text.size(); ++i)
        words[start + i / 4] |= uint32_t{static_cast<uint8_t>(text[i])} << (i % 4 * 8);
    return words;
}

}  // namespace

std::optional<bundle::Features> features_of(spv::Capability capability) {
    for (const CapabilityInfo& info : kCapabilities) {
        if (info.capability == capability) return info.features;
    }
    switch (capability) {
        case spv::CapabilityMatrix:
        case spv::CapabilityShader: return 0;
        case spv::CapabilityGroupNonUniformArithmetic:
        case spv::CapabilityGroupNonUniformBallot:
        case spv::CapabilityGroupNonUniformShuffle: return kSubgroups;
        default: return std::nullopt;
    }
}

void Module::write(Section section, spv::Op op, const Words& operands) { append(words(section), op, operands); }

Id Module::value(spv::Op op, Id type, Words operands, Section section) {
    const Id result = new_id();
    operands.insert(operands.begin(), {type, result});
    write(section, op, operands);
    return result;
}

Id Module::glsl(uint32_t function, Id type, Words operands) {
    operands.insert(operands.begin(), {kGlsl, function});
    return value(spv::OpExtInst, type, std::move(operands));
}

void Module::decorate(Id target, spv::Decoration decoration, Words operands) {
    operands.insert(operands.begin(), {target, decoration});
    write(Section::Decorations, spv::OpDecorate, operands);
}

void Module::name(Id target, std::string_view text) {
    // Cut between characters, to keep it UTF-8.
    size_t length = std::min<size_t>(text.size(), 64);
    while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;
    write(Section::Names, spv::OpName, with_text({target}, text.substr(0, length)));
}

void Module::set_mode(spv::ExecutionMode mode, Words operands) {
    operands.insert(operands.begin(), {kEntry, mode});
    if (modes_.insert(operands).second) write(Section::Modes, spv::OpExecutionMode, operands);
}

Id Module::declare_type(spv::Op op, const Words& operands) {
    Words key = operands;
    key.insert(key.begin(), op);
    const auto [found, fresh] = declared_.try_emplace(key, bound_);
    if (fresh) {
        key[0] = new_id();
        write(Section::Globals, op, key);
    }
    return found->second;
}

Id Module::type(Type type, uint32_t components) {
    if (components > 1) return declare_type(spv::OpTypeVector, {this->type(type), components});
    switch (type) {
        case Type::Bool: return declare_type(spv::OpTypeBool, {});
        case Type::F16: require(spv::CapabilityFloat16); return declare_type(spv::OpTypeFloat, {16});
        case Type::F32: return declare_type(spv::OpTypeFloat, {32});
        case Type::F64: require(spv::CapabilityFloat64); return declare_type(spv::OpTypeFloat, {64});
        case Type::I64:
        case Type::U64: require(spv::CapabilityInt64); return declare_type(spv::OpTypeInt, {64, 0});
        default: return declare_type(spv::OpTypeInt, {32, 0});
    }
}

Id Module::stored_type(Type type) {
    if (bytes_of(type) >= 4) return this->type(type);
    require(bytes_of(type) == 1 ? spv::CapabilityStorageBuffer8BitAccess : spv::CapabilityStorageBuffer16BitAccess);
    return declare_type(spv::OpTypeInt, {static_cast<uint32_t>(bits_of(type)), 0});
}

Id Module::block(Id element, uint32_t stride, uint32_t length) {
    const Words key = {spv::OpTypeStruct, element, length};
    if (const auto found = declared_.find(key); found != declared_.end()) return found->second;
    // Not through `declare_type`: an array with a stride must not be shared with the group's own memory.
    const Id array = new_id();
    if (length == 0) {
        write(Section::Globals, spv::OpTypeRuntimeArray, {array, element});
    } else {
        write(Section::Globals, spv::OpTypeArray, {array, element, word(length)});
    }
    const Id block = new_id();
    write(Section::Globals, spv::OpTypeStruct, {block, array});
    decorate(array, spv::DecorationArrayStride, {stride});
    decorate(block, spv::DecorationBlock);
    write(Section::Decorations, spv::OpMemberDecorate, {block, 0, spv::DecorationOffset, 0});
    return declared_[key] = block;
}

Id Module::constant(Scalar value) {
    const Id type_id = type(value.type);
    Words bits = {static_cast<uint32_t>(value.bits)};
    if (bytes_of(value.type) == 8 && value.type != Type::Index)
        bits.push_back(static_cast<uint32_t>(value.bits >> 32U));
    const Words key = {spv::OpConstant, type_id, bits.front(), bits.back()};
    if (const auto found = declared_.find(key); found != declared_.end()) return found->second;
    if (value.type != Type::Bool) return declared_[key] = this->value(spv::OpConstant, type_id, bits, Section::Globals);
    const spv::Op op = value.bits != 0 ? spv::OpConstantTrue : spv::OpConstantFalse;
    return declared_[key] = this->value(op, type_id, {}, Section::Globals);
}

Id Module::variable(spv::StorageClass storage, Id pointee, Id initial) {
    const Section section = storage == spv::StorageClassFunction ? Section::Locals : Section::Globals;
    const Words operands = initial != 0 ? Words{storage, initial} : Words{storage};
    const Id variable = value(spv::OpVariable, pointer(storage, pointee), operands, section);
    if (storage == spv::StorageClassInput) inputs_.push_back(variable);
    return variable;
}

void Module::start_block(Id label) {
    write(Section::Body, spv::OpLabel, {label});
    current_block_ = label;
}

Words Module::if_else(Id condition, const Words& types, FunctionRef<Words()> then, FunctionRef<Words()> otherwise) {
    const Id starts[] = {new_id(), new_id()};
    const Id merge = new_id();
    write(Section::Body, spv::OpSelectionMerge, {merge, spv::SelectionControlMaskNone});
    write(Section::Body, spv::OpBranchConditional, {condition, starts[0], starts[1]});
    Words values[2];
    Id ends[2];
    for (int arm = 0; arm < 2; ++arm) {
        start_block(starts[arm]);
        values[arm] = arm == 0 ? then() : otherwise();
        ends[arm] = current_block_;
        branch(merge);
    }
    start_block(merge);
    Words merged;
    for (size_t i = 0; i < types.size(); ++i) {
        merged.push_back(value(spv::OpPhi, types[i], {values[0][i], ends[0], values[1][i], ends[1]}));
    }
    return merged;
}

Words Module::loop(const Words& types, const Words& initial, FunctionRef<Id(const Words&)> test,
                   FunctionRef<Words(const Words&)> body) {
    const Id before = current_block_;
    const Id header = new_id();
    const Id check = new_id();
    const Id inside = new_id();
    const Id latch = new_id();
    const Id merge = new_id();
    branch(header);
    start_block(header);
    Words carried;
    std::vector<size_t> holes;  // Where each phi will name its value from the latch.
    for (size_t i = 0; i < types.size(); ++i) {
        carried.push_back(value(spv::OpPhi, types[i], {initial[i], before, 0, latch}));
        holes.push_back(words(Section::Body).size() - 2);
    }
    write(Section::Body, spv::OpLoopMerge, {merge, latch, spv::LoopControlMaskNone});
    branch(check);
    start_block(check);
    write(Section::Body, spv::OpBranchConditional, {test(carried), inside, merge});
    start_block(inside);
    const Words next = body(carried);
    for (size_t i = 0; i < holes.size(); ++i) words(Section::Body)[holes[i]] = next[i];
    branch(latch);
    start_block(latch);
    branch(header);
    start_block(merge);
    return carried;
}

void Module::finish(std::string_view entry_name) {
    const Id nothing = declare_type(spv::OpTypeVoid, {});
    const Id signature = declare_type(spv::OpTypeFunction, {nothing});
    write(Section::Globals, spv::OpFunction, {nothing, kEntry, spv::FunctionControlMaskNone, signature});
    write(Section::Globals, spv::OpLabel, {kFirstBlock});
    write(Section::Body, spv::OpReturn, {});
    write(Section::Body, spv::OpFunctionEnd, {});
    entry_point_ = with_text({spv::ExecutionModelGLCompute, kEntry}, entry_name);
    entry_point_.insert(entry_point_.end(), inputs_.begin(), inputs_.end());
}

std::vector<uint8_t> Module::bytes() const {
    Words all = {spv::MagicNumber, kVersion, 0, bound_, 0};
    for (const spv::Capability capability : capabilities_) append(all, spv::OpCapability, {capability});
    for (const CapabilityInfo& info : kCapabilities) {
        if (info.extension == nullptr || !capabilities_.contains(info.capability)) continue;
        append(all, spv::OpExtension, with_text({}, info.extension));
    }
    append(all, spv::OpExtInstImport, with_text({kGlsl}, "GLSL.std.450"));
    const bool addresses = capabilities_.contains(spv::CapabilityPhysicalStorageBufferAddresses);
    append(all, spv::OpMemoryModel,
           {addresses ? spv::AddressingModelPhysicalStorageBuffer64 : spv::AddressingModelLogical,
            has(kCapabilityMatrices) ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450});
    append(all, spv::OpEntryPoint, entry_point_);
    for (const Words& section : sections_) all.insert(all.end(), section.begin(), section.end());

    std::vector<uint8_t> bytes;
    bytes.reserve(4 * all.size());
    for (const uint32_t word : all) {
        for (uint32_t shift = 0; shift < 32; shift += 8) bytes.push_back(static_cast<uint8_t>(word >> shift));
    }
    return bytes;
}

bundle::Features Module::features() const {
    bundle::Features features = 0;
    for (const CapabilityInfo& info : kCapabilities)
        features |= capabilities_.contains(info.capability) ? info.features : 0;
    return features;
}

}  // namespace weft::spirv
