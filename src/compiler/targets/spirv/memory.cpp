#include "compiler/targets/spirv/memory.h"

#include <algorithm>
#include <bit>

#include "bundle/spirv_launch.h"
#include "support/check.h"

namespace weft::spirv {
namespace {

using ir::BufferId;
using ir::Instruction;
using ir::Space;

constexpr uint32_t kWidestAccess = 16;

uint32_t element_bytes(Type type) { return type == Type::Index ? 4 : bytes_of(type); }

spv::Op atomic_opcode(Op op, Type type) {
    switch (op) {
        case Op::AtomicAdd: return is_float(type) ? spv::OpAtomicFAddEXT : spv::OpAtomicIAdd;
        case Op::AtomicMin: return is_signed(type) ? spv::OpAtomicSMin : spv::OpAtomicUMin;
        case Op::AtomicMax: return is_signed(type) ? spv::OpAtomicSMax : spv::OpAtomicUMax;
        case Op::AtomicAnd: return spv::OpAtomicAnd;
        case Op::AtomicOr: return spv::OpAtomicOr;
        case Op::AtomicXor: return spv::OpAtomicXor;
        case Op::AtomicExchange: return spv::OpAtomicExchange;
        default: return spv::OpAtomicCompareExchange;
    }
}

}  // namespace

Memory::Memory(const ir::Kernel& kernel, Module& module, Inputs& inputs)
    : kernel_(kernel), module_(module), inputs_(inputs), facts_(ir::analyse(kernel)), arrays_(kernel.buffers.size()) {
    uint32_t globals = 0;
    uint32_t dynamic = 0;
    for (size_t id = 0; id < arrays_.size(); ++id) {
        const ir::Buffer& buffer = kernel.buffers[id];
        if (buffer.space == Space::Global) arrays_[id].ordinal = globals++;
        if (buffer.size_parameter) arrays_[id].ordinal = dynamic++;
        arrays_[id].unit = buffer.space == Space::Shared ? kWidestAccess / element_bytes(buffer.type) : 1;
    }
    survey();
}

void Memory::survey() {
    std::vector<BufferId> touched;
    for (const Instruction& outer : kernel_.body.body) {
        bool has_barrier = false;
        const auto visit = [&](const Instruction& instruction) {
            has_barrier = has_barrier || instruction.op == Op::Barrier;
            if (instruction.op == Op::Cast && is_float(kernel_.type_of(instruction.result()))) {
                const ir::Facts& source = facts_[instruction.operands[0]];
                converts_bytes_ = converts_bytes_ || (source.low == 0 && source.high == UINT8_MAX);
            }
            if (is_matrix(instruction.op)) {
                module_.require(kCapabilityMatrices);
                module_.require(spv::CapabilityVulkanMemoryModel);
            }
            if (!is_access(instruction.op) || instruction.op == Op::Prefetch) return;
            Array& array = arrays_[instruction.buffer()];
            array.loaded = array.loaded || instruction.op == Op::Load;
            array.ordered = array.ordered || is_atomic(instruction.op);
            touched.push_back(instruction.buffer());
            // No store may be narrower than an item: on some devices it would rewrite the rest of the vector.
            const auto count = static_cast<uint32_t>(instruction.op == Op::Store ? instruction.operands.size() - 2 : 1);
            if (instruction.op == Op::Load) return;
            array.unit = std::min({array.unit, aligned_width(instruction, 0, count), 1U << std::countr_zero(count)});
        };
        visit(outer);
        for (const ir::Region& region : outer.regions) ir::walk(region, visit);
        if (!has_barrier) continue;
        for (const BufferId id : touched) {
            const ir::Buffer& buffer = kernel_.buffers[id];
            if (buffer.space == Space::Global && buffer.written) barriers_order_globals_ = arrays_[id].ordered = true;
        }
        touched.clear();
    }
}

bool Memory::is_addressed(BufferId id) const {
    return kernel_.buffers[id].space == Space::Global && arrays_[id].ordinal >= inputs_.bound_buffers();
}

spv::StorageClass Memory::storage_of(BufferId id) const {
    switch (kernel_.buffers[id].space) {
        case Space::Global:
            return is_addressed(id) ? spv::StorageClassPhysicalStorageBuffer : spv::StorageClassStorageBuffer;
        case Space::Shared: return spv::StorageClassWorkgroup;
        default: return spv::StorageClassFunction;
    }
}

/// The most of `count` elements, from the access's element `first`, that make one aligned piece.
uint32_t Memory::aligned_width(const Instruction& access, uint32_t first, uint32_t count) const {
    const ir::Facts& offset = facts_[access.operands[0]];
    const uint32_t widest = kWidestAccess / element_bytes(kernel_.buffers[access.buffer()].type);
    return 1U << std::countr_zero(offset.modulus | (offset.remainder + first) | std::bit_floor(count) | widest);
}

std::vector<Memory::Piece> Memory::pieces_of(const Instruction& access, uint32_t count) const {
    const bool global = kernel_.buffers[access.buffer()].space == Space::Global;
    const uint32_t unit = arrays_[access.buffer()].unit;
    std::vector<Piece> pieces;
    for (uint32_t first = 0; first < count; first += pieces.back().count) {
        const uint32_t width = aligned_width(access, first, count - first);
        pieces.push_back({first, global ? width : width >= unit ? unit : 1});
    }
    return pieces;
}

/// Narrow elements travel together as one wider integer, or as a vector of words.
Id Memory::item_type(Type element, uint32_t width) {
    if (element_bytes(element) >= 4) return module_.type(element, width);
    const uint32_t bytes = element_bytes(element) * width;
    return bytes < 4 ? module_.stored_type(integer_type(8 * static_cast<int>(bytes), false))
                     : module_.type(Type::U32, bytes / 4);
}

Id Memory::view(BufferId id, uint32_t width) {
    Id& variable = arrays_[id].views[width];
    if (variable == 0) {
        variable = kernel_.buffers[id].space == Space::Global ? declare_global(id, width) : declare_local(id, width);
        module_.name(variable, kernel_.buffers[id].name);
    }
    return variable;
}

Id Memory::declare_global(BufferId id, uint32_t width) {
    using namespace bundle::spirv;
    const Type element = kernel_.buffers[id].type;
    const Id block = module_.block(item_type(element, width), element_bytes(element) * width);
    if (is_addressed(id)) {
        module_.require(spv::CapabilityPhysicalStorageBufferAddresses);
        return module_.value(spv::OpBitcast, module_.pointer(storage_of(id), block),
                             {inputs_.address(arrays_[id].ordinal - inputs_.bound_buffers())}, Section::Prologue);
    }
    const Id variable = module_.variable(storage_of(id), block);
    module_.decorate(variable, spv::DecorationDescriptorSet, {0});
    module_.decorate(variable, spv::DecorationBinding, {kFirstBufferBinding + arrays_[id].ordinal});
    return variable;
}

Id Memory::declare_local(BufferId id, uint32_t width) {
    const ir::Buffer& buffer = kernel_.buffers[id];
    // Whole aligned pieces, because a merged load may have grown to one.
    const uint32_t piece = buffer.space == Space::Shared ? kWidestAccess / element_bytes(buffer.type) : 1;
    Id length = module_.word((std::max(buffer.size, 1U) + piece - 1) / piece * piece / width);
    if (buffer.size_parameter) {
        const Id word = module_.type(Type::U32);
        const Id bytes = module_.value(spv::OpSpecConstant, word, {bundle::kSharedAlignment}, Section::Globals);
        module_.decorate(bytes, spv::DecorationSpecId, {arrays_[id].ordinal});
        length =
            module_.value(spv::OpSpecConstantOp, word,
                          {spv::OpUDiv, bytes, module_.word(element_bytes(buffer.type) * width)}, Section::Globals);
    }
    const Id array = module_.declare_type(spv::OpTypeArray, {module_.type(buffer.type, width), length});
    Words elements;
    for (const uint64_t bits : buffer.data) elements.push_back(module_.constant({buffer.type, bits}));
    const Id table = elements.empty() ? 0 : module_.value(spv::OpConstantComposite, array, elements, Section::Globals);
    return module_.variable(storage_of(id), array, table);
}

Id Memory::pointer_to(BufferId id, Id offset, Piece piece) {
    const ir::Buffer& buffer = kernel_.buffers[id];
    const bool global = buffer.space == Space::Global;
    const uint32_t width = global ? piece.count : arrays_[id].unit;
    if (piece.first != 0) offset = word_op(spv::OpIAdd, offset, piece.first);
    Words chain = {view(id, width)};
    if (global) chain.push_back(module_.word(0));
    chain.push_back(width == 1 ? offset : word_op(spv::OpShiftRightLogical, offset, std::countr_zero(width)));
    if (piece.count < width) chain.push_back(word_op(spv::OpBitwiseAnd, offset, width - 1));
    return module_.value(spv::OpAccessChain, module_.pointer(storage_of(id), item_type(buffer.type, piece.count)),
                         chain);
}

/// Unless it is told that the array may change, NVIDIA's driver can move a load above the same thread's store.
bool Memory::is_changing(BufferId id) const { return kernel_.buffers[id].written && arrays_[id].loaded; }

/// An address has no variable to decorate, so each access through it says what a decoration would.
Words Memory::with_alignment(BufferId id, uint32_t width, Words operands) const {
    if (module_.has(kCapabilityMatrices) && kernel_.buffers[id].space == Space::Shared)
        operands.push_back(spv::MemoryAccessNonPrivatePointerMask);
    if (!is_addressed(id)) return operands;
    const bool is_volatile = arrays_[id].ordered || is_changing(id);
    operands.push_back(spv::MemoryAccessAlignedMask | (is_volatile ? spv::MemoryAccessVolatileMask : 0));
    operands.push_back(element_bytes(kernel_.buffers[id].type) * width);
    return operands;
}

/// NVIDIA's driver joins a bit field and its conversion into one instruction, which is slower than the three.
Id Memory::extract(Id word, uint32_t first, uint32_t bits) {
    if (converts_bytes_ && bits == 8)
        return word_op(spv::OpBitwiseAnd, word_op(spv::OpShiftRightLogical, word, first), UINT8_MAX);
    return module_.value(spv::OpBitFieldUExtract, module_.type(Type::U32),
                         {word, module_.word(first), module_.word(bits)});
}

Words Memory::unpack(Type element, Id item, uint32_t count) {
    const uint32_t bytes = element_bytes(element);
    const uint32_t per_word = std::max(4 / bytes, 1U);
    if (bytes * count < 4) item = module_.value(spv::OpUConvert, module_.type(Type::U32), {item});
    Words values;
    for (uint32_t i = 0; i < count; i += per_word) {
        const Id part = count > per_word
                            ? module_.value(spv::OpCompositeExtract, module_.type(element), {item, i / per_word})
                            : item;
        if (per_word == 1 || count == 1) {
            values.push_back(part);
            continue;
        }
        for (uint32_t slot = 0; slot < std::min(per_word, count); ++slot)
            values.push_back(extract(part, 8 * bytes * slot, 8 * bytes));
    }
    return values;
}

Id Memory::pack(Type element, const Words& values) {
    const auto count = static_cast<uint32_t>(values.size());
    const uint32_t bytes = element_bytes(element);
    const uint32_t per_word = std::max(4 / bytes, 1U);
    Words parts;
    for (uint32_t i = 0; i < count; ++i) {
        if (i % per_word == 0) {
            parts.push_back(values[i]);
        } else {
            parts.back() = module_.value(
                spv::OpBitFieldInsert, module_.type(Type::U32),
                {parts.back(), values[i], module_.word(i % per_word * 8 * bytes), module_.word(8 * bytes)});
        }
    }
    if (bytes * count < 4) return module_.value(spv::OpUConvert, item_type(element, count), parts);
    return parts.size() == 1 ? parts[0] : module_.value(spv::OpCompositeConstruct, item_type(element, count), parts);
}

// A failed guard reads the array's start instead of branching, so that a driver can issue many loads together.
Words Memory::load(const Instruction& instruction, const Words& operands) {
    const BufferId id = instruction.buffer();
    const Type element = kernel_.buffers[id].type;
    const Id guard = operands[1];
    Words values;
    for (const Piece piece : pieces_of(instruction, static_cast<uint32_t>(instruction.results.size()))) {
        Id offset = piece.first == 0 ? operands[0] : word_op(spv::OpIAdd, operands[0], piece.first);
        if (!is_unguarded(guard))
            offset = module_.value(spv::OpSelect, module_.type(Type::U32), {guard, offset, module_.word(0)});
        const Id item = module_.value(spv::OpLoad, item_type(element, piece.count),
                                      with_alignment(id, piece.count, {pointer_to(id, offset, {0, piece.count})}));
        for (const Id value : unpack(element, item, piece.count)) {
            values.push_back(is_unguarded(guard) ? value
                                                 : module_.value(spv::OpSelect, module_.type(element),
                                                                 {guard, value, module_.constant({element, 0})}));
        }
    }
    return values;
}

void Memory::store(const Instruction& instruction, const Words& operands) {
    const BufferId id = instruction.buffer();
    const auto write = [&] {
        for (const Piece piece : pieces_of(instruction, static_cast<uint32_t>(operands.size() - 2))) {
            const auto first = operands.begin() + 2 + piece.first;
            const Id item = pack(kernel_.buffers[id].type, Words(first, first + piece.count));
            module_.write(Section::Body, spv::OpStore,
                          with_alignment(id, piece.count, {pointer_to(id, operands[0], piece), item}));
        }
        return Words{};
    };
    if (is_unguarded(operands[1])) {
        write();
    } else {
        module_.if_else(operands[1], {}, write, [] { return Words{}; });
    }
}

Id Memory::atomic(const Instruction& instruction, const Words& operands) {
    const ir::Buffer& buffer = kernel_.buffers[instruction.buffer()];
    WEFT_CHECK(element_bytes(buffer.type) == 4 && (buffer.space == Space::Global || buffer.space == Space::Shared));
    if (is_float(buffer.type)) module_.require(spv::CapabilityAtomicFloat32AddEXT);
    const Id type = module_.type(buffer.type);
    const auto write = [&] {
        const Id relaxed = module_.word(spv::MemorySemanticsMaskNone);
        Words arguments = {pointer_to(instruction.buffer(), operands[0], {}),
                           module_.word(buffer.space == Space::Global ? spv::ScopeDevice : spv::ScopeWorkgroup),
                           relaxed};
        if (instruction.op == Op::AtomicCompareExchange) arguments.insert(arguments.end(), {relaxed, operands[3]});
        arguments.push_back(operands[2]);
        return Words{module_.value(atomic_opcode(instruction.op, buffer.type), type, arguments)};
    };
    if (is_unguarded(operands[1])) return write()[0];
    return module_.if_else(operands[1], {type}, write, [&] { return Words{module_.constant({buffer.type, 0})}; })[0];
}

std::pair<Id, Id> Memory::lines_at(BufferId id, Id offset, uint32_t pitch, uint32_t bytes) {
    const uint32_t unit = arrays_[id].unit;
    const uint32_t per_word = 4 / bytes;
    return {pointer_to(id, word_op(spv::OpUDiv, offset, per_word), {0, unit}), module_.word(pitch / per_word / unit)};
}

void Memory::barrier() {
    const uint32_t semantics =
        uint32_t{spv::MemorySemanticsAcquireReleaseMask} | spv::MemorySemanticsWorkgroupMemoryMask |
        (barriers_order_globals_ ? spv::MemorySemanticsUniformMemoryMask : 0) |
        (module_.has(kCapabilityMatrices) ? spv::MemorySemanticsMakeAvailableMask | spv::MemorySemanticsMakeVisibleMask
                                          : 0);
    const Id group = module_.word(spv::ScopeWorkgroup);
    module_.write(Section::Body, spv::OpControlBarrier, {group, group, module_.word(semantics)});
}

void Memory::finish() {
    for (BufferId id = 0; id < arrays_.size(); ++id) {
        const ir::Buffer& buffer = kernel_.buffers[id];
        const Array& array = arrays_[id];
        if (buffer.space != Space::Global || is_addressed(id)) continue;
        for (const auto& [width, variable] : array.views) {
            // Not `Restrict` when written: with it, a serial histogram lost an update on NVIDIA's driver.
            if (!buffer.written) module_.decorate(variable, spv::DecorationRestrict);
            if (buffer.written && array.views.size() > 1) module_.decorate(variable, spv::DecorationAliased);
            if (!buffer.written) module_.decorate(variable, spv::DecorationNonWritable);
            if (is_changing(id)) module_.decorate(variable, spv::DecorationCoherent);
        }
    }
}

}  // namespace weft::spirv
