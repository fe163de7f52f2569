#include "compiler/targets/ptx/frame.h"

#include "compiler/targets/ptx/casts.h"
#include "support/check.h"

namespace weft::ptx {
namespace {

constexpr std::string_view kAxes = "xyz";
constexpr std::array<uint32_t, 3> kLargestGrid = {INT32_MAX, 65535, 65535};
constexpr size_t kConstantBank = size_t{64} * 1024;

}  // namespace

Frame::Frame(Assembler& out, const std::vector<ir::Facts>& facts, Module& module)
    : out_(out), storage_(out.kernel.buffers.size()) {
    std::vector<bool> uniform(storage_.size(), true);
    ir::walk(out.kernel.body, [&](const ir::Instruction& access) {
        if (is_access(access.op) && facts[access.operands[0]].spread != ir::Spread::Uniform)
            uniform[access.buffer()] = false;
    });
    for (ir::BufferId id = 0; id < storage_.size(); ++id) {
        switch (out.kernel.buffers[id].space) {
            case ir::Space::Global: {
                const Operand pointer = out.value(Type::U64, "ld.param.u64 [$buffer{}]", id);
                storage_[id] = {"global", out.value(Type::U64, "cvta.to.global.u64 {}", pointer)};
                break;
            }
            case ir::Space::Private: storage_[id] = {"local", out.value(Type::U64, "mov.u64 $private{}", id)}; break;
            case ir::Space::Constant: storage_[id] = place_table(id, uniform[id], module); break;
            case ir::Space::Shared: break;
        }
    }
    place_shared();
}

/// Constant memory serves one address at a time, so it suits only a table that all threads read alike.
Storage Frame::place_table(ir::BufferId id, bool uniform, Module& module) const {
    const ir::Buffer& table = out_.kernel.buffers[id];
    const size_t bytes = table.data.size() * bytes_of(table.type) + 16;
    const bool constant = uniform && module.constant_bytes + bytes <= kConstantBank;
    if (constant) module.constant_bytes += bytes;
    const std::string_view space = constant ? "const" : "global";
    const std::string name = fmt::format("{}$table{}", out_.kernel.name, id);
    std::string elements;
    for (const uint64_t bits : table.data) {
        const Type raw = integer_type(bits_of(table.type), false);
        elements += fmt::format("{}{:#x}", elements.empty() ? "" : ", ", Scalar::of_bits(raw, bits).bits);
    }
    module.declarations += fmt::format(".{} .align 16 .b{} {}[] = {{{}}};\n", space, bits_of(table.type), name,
                                       elements.empty() ? "0" : elements);
    return {space, out_.value(Type::U64, "mov.u64 {}", name)};
}

void Frame::place_shared() {
    constexpr uint32_t kSpare = bundle::kSharedAlignment - 1;
    std::optional<Operand> next;
    for (const bool dynamic : {false, true}) {
        for (ir::BufferId id = 0; id < storage_.size(); ++id) {
            const ir::Buffer& buffer = out_.kernel.buffers[id];
            if (buffer.space != ir::Space::Shared || buffer.size_parameter.has_value() != dynamic) continue;
            if (!next) next = out_.value(Type::U32, "mov.u32 $shared");
            storage_[id] = {"shared", *next};
            std::string bytes = std::to_string((buffer.size * bytes_of(buffer.type) + kSpare) & ~kSpare);
            if (buffer.size_parameter) {
                const Operand count = scalar(*buffer.size_parameter);
                const Operand padded =
                    out_.value(Type::U32, "mad.lo.u32 {}, {}, {}", count, bytes_of(buffer.type), kSpare);
                bytes = out_.value(Type::U32, "and.b32 {}, {}", padded, ~kSpare).text;
            }
            next = out_.value(Type::U32, "add.u32 {}, {}", *next, bytes);
        }
    }
}

Operand Frame::scalar(size_t index) const {
    const Type type = out_.sized(out_.kernel.parameters[index].type);
    const Operand value =
        out_.value(type == Type::Bool ? Type::U8 : type, "ld.param.{} [$scalar{}]", memory_suffix(type), index);
    return emit_cast(out_, type, false, value);
}

Operand Frame::leaf(const ir::Instruction& instruction) const {
    const uint64_t which = instruction.immediate;
    switch (instruction.op) {
        case Op::Parameter: return scalar(which);
        case Op::LocalId: return out_.value(Type::I32, "mov.u32 %tid.{}", kAxes[which]);
        case Op::GroupId: {
            Operand id = out_.value(Type::I32, "mov.u32 %ctaid.{}", kAxes[which]);
            if (out_.kernel.grid_limit[which] <= kLargestGrid[which]) return id;
            return out_.value(Type::I32, "add.s32 {}, {}", id,
                              out_.value(Type::I32, "ld.param.u32 [$first_{}]", kAxes[which]));
        }
        case Op::GridSize: return out_.value(Type::I32, "ld.param.u32 [$grid_{}]", kAxes[which]);
        case Op::SubgroupLane: return out_.value(Type::I32, "mov.u32 %laneid");
        default: WEFT_UNREACHABLE("a leaf that no target sees");
    }
}

std::string Frame::opening() const {
    const ir::Kernel& kernel = out_.kernel;
    std::string parameters;
    std::string arrays;
    for (size_t id = 0; id < kernel.buffers.size(); ++id) {
        const ir::Buffer& buffer = kernel.buffers[id];
        if (buffer.space == ir::Space::Global) parameters += fmt::format("    .param .u64 $buffer{},\n", id);
        if (buffer.space != ir::Space::Private) continue;
        arrays += fmt::format("    .local .align 16 .b8 $private{}[{}];\n", id,
                              std::max(buffer.size, 1U) * bytes_of(buffer.type));
    }
    for (size_t i = 0; i < kernel.parameters.size(); ++i)
        parameters += fmt::format("    .param .align 8 .b8 $scalar{}[8],\n", i);
    std::string maps;
    for (size_t i = 0; i < kernel.tensor_maps.size(); ++i)
        maps += fmt::format(",\n    .param .align 64 .b8 $map{}[128]", i);
    // With so few groups no multiprocessor fills up, and saving registers would only keep loads from overlapping.
    constexpr double kFewThreads = 16384;
    double threads = 1;
    for (size_t axis = 0; axis < 3; ++axis)
        threads *= static_cast<double>(kernel.grid_limit[axis]) * kernel.group[axis];
    const uint32_t resident = threads <= kFewThreads ? 1 : kernel.least_resident;
    return fmt::format(
        ".visible .entry {}(\n{}"
        "    .param .u32 $first_x, .param .u32 $first_y, .param .u32 $first_z,\n"
        "    .param .u32 $grid_x, .param .u32 $grid_y, .param .u32 $grid_z{})\n"
        ".maxntid {}, {}, {}\n{}{{\n{}",
        kernel.name, parameters, maps, kernel.group[0], kernel.group[1], kernel.group[2],
        resident > 0 ? fmt::format(".minnctapersm {}\n", resident) : "", arrays);
}

}  // namespace weft::ptx
