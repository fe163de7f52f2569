#include "compiler/targets/cpu/buffers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>

#include "bundle/cpu_launch.h"

namespace weft::cpu {
namespace {

/// A group's private arrays share this much stack, where LLVM can keep them in registers. The rest go to its memory.
constexpr uint64_t kStackBudget = 8192;
constexpr uint64_t kMicrocontrollerStackBudget = 512;
constexpr std::string_view kInvariant = ", !invariant.load !{}";

uint64_t aligned(uint64_t bytes) {
    return (bytes + bundle::kSharedAlignment - 1) / bundle::kSharedAlignment * bundle::kSharedAlignment;
}

/// How `lanes` regions use a buffer.
struct Usage {
    uint32_t widest = 1;
    uint32_t reach = 0;  ///< The most elements that one vector access spans.
};

std::vector<Usage> find_usage(const Context& context) {
    std::vector<Usage> usage(context.kernel.buffers.size());
    ir::walk(context.kernel.body, [&](const ir::Instruction& lanes) {
        if (lanes.op != Op::Lanes) return;
        const auto width = static_cast<uint32_t>(lanes.immediate);
        ir::walk(lanes.regions[0], [&](const ir::Instruction& access) {
            if (!is_access(access.op)) return;
            const int64_t stride =
                std::abs(std::clamp(context.facts[access.operands[0]].stride, -kMaxShuffledStride, kMaxShuffledStride));
            Usage& use = usage[access.buffer()];
            use.widest = std::max(use.widest, width);
            // A varying access may load a window of two vectors.
            const int64_t vectors = context.is_varying(access.operands[0]) ? 2 : std::max<int64_t>(stride, 1);
            use.reach = std::max(use.reach, width * static_cast<uint32_t>(vectors));
        });
    });
    return usage;
}

class Placer {
  public:
    Placer(Context& context, const Term& group_memory)
        : context_(context), code_(context.code), group_memory_(group_memory), usage_(find_usage(context)) {}

    uint64_t run() {
        const std::string root = code_.module().node(R"(!"buffers")");
        for (ir::BufferId id = 0; id < usage_.size(); ++id) {
            const ir::Buffer& buffer = context_.kernel.buffers[id];
            Storage& storage = context_.buffers.emplace_back();
            storage.element = buffer.type == Type::Bool ? Element::I8 : element_of(buffer.type);
            storage.alias_tag = alias_tag(id, root);
            if (buffer.space == ir::Space::Global) {
                storage.pointer = next_argument();
            } else if (!buffer.size_parameter) {
                place_static(id, storage);
            }
        }
        static_bytes_ += last_padding_;
        place_dynamic();
        return static_bytes_;
    }

  private:
    std::string alias_tag(ir::BufferId id, const std::string& root) {
        const std::string type = code_.module().node(fmt::format(R"(!"buffer {}", {}, i64 0)", id, root));
        return ", !tbaa " + code_.module().node(fmt::format("{0}, {0}, i64 0", type));
    }

    Term next_argument() {
        const Term table = launch_pointer(context_, LaunchPointer::Buffers);
        return code_.load({Element::Pointer}, code_.advance(table, Element::Pointer, i64(arguments_++)), kInvariant);
    }

    Term at_byte(const Term& pointer, uint64_t offset) {
        return code_.advance(pointer, Element::I8, i64(static_cast<int64_t>(offset)));
    }

    void place_static(ir::BufferId id, Storage& storage) {
        const ir::Buffer& buffer = context_.kernel.buffers[id];
        const uint64_t element_bytes = bytes_of(storage.element);
        if (buffer.space == ir::Space::Private) storage.pitch = usage_[id].widest;
        const uint64_t bytes = aligned(buffer.size * element_bytes * storage.pitch);
        const uint64_t budget = context_.machine.is_thumb() ? kMicrocontrollerStackBudget : kStackBudget;
        if (buffer.space == ir::Space::Private && stack_bytes_ + bytes <= budget) {
            stack_bytes_ += bytes;
            storage.pointer = code_.stack_bytes(bytes);
            storage.is_on_stack = true;
            return;
        }
        storage.padding = static_cast<uint32_t>(aligned(usage_[id].reach * element_bytes));
        if (buffer.space == ir::Space::Constant) {
            storage.pointer = at_byte(table(id, storage), storage.padding);
            return;
        }
        static_bytes_ += std::max(storage.padding, last_padding_);
        storage.pointer = at_byte(group_memory_, static_bytes_);
        static_bytes_ += bytes;
        last_padding_ = storage.padding;
    }

    Term table(ir::BufferId id, const Storage& storage) {
        std::string bytes(storage.padding, '\0');
        for (const uint64_t bits : context_.kernel.buffers[id].data) {
            for (uint32_t i = 0; i < bytes_of(storage.element); ++i) bytes += static_cast<char>(bits >> (8 * i));
        }
        bytes.resize(aligned(bytes.size()) + storage.padding);
        return code_.module().add_bytes(bytes);
    }

    void place_dynamic() {
        Term next = at_byte(group_memory_, static_bytes_);
        for (ir::BufferId id = 0; id < usage_.size(); ++id) {
            const std::optional<uint32_t> parameter = context_.kernel.buffers[id].size_parameter;
            if (!parameter) continue;
            Storage& storage = context_.buffers[id];
            storage.pointer = next;
            const Term count = code_.resize(kernel_parameter(context_, *parameter), Element::I64, true);
            const Term bytes = code_.binary("mul", count, bytes_of(storage.element));
            const int64_t slack = bundle::kSharedAlignment - 1;
            next = code_.advance(next, Element::I8, code_.binary("and", code_.binary("add", bytes, slack), ~slack));
        }
    }

    Context& context_;
    Function& code_;
    const Term& group_memory_;
    const std::vector<Usage> usage_;
    int64_t arguments_ = 0;
    uint64_t stack_bytes_ = 0;
    uint64_t static_bytes_ = 0;
    uint32_t last_padding_ = 0;
};

}  // namespace

Term launch_pointer(Context& context, LaunchPointer field) {
    Function& code = context.code;
    const Term address = code.advance(context.launch, Element::Pointer, i64(static_cast<int64_t>(field)));
    return code.load({Element::Pointer}, address, kInvariant);
}

Term grid_size(Context& context, uint64_t axis) {
    Function& code = context.code;
    const Term grid =
        code.advance(context.launch, Element::Pointer, i64(offsetof(bundle::CpuLaunch, grid) / sizeof(void*)));
    return code.load({Element::I32}, code.advance(grid, Element::I32, i64(static_cast<int64_t>(axis))), kInvariant);
}

Term interrupt_flag(Context& context) {
    Function& code = context.code;
    const Term address = code.advance(context.launch, Element::I8, i64(offsetof(bundle::CpuLaunch, interrupt)));
    // Volatile, or it would be hoisted and hold a register through every loop.
    return code.instruction({Element::Pointer}, "load volatile ptr, " + address.typed());
}

Term kernel_parameter(Context& context, uint64_t number) {
    Function& code = context.code;
    const Type type = context.kernel.parameters[number].type;
    const Term table = launch_pointer(context, LaunchPointer::Scalars);
    const Term slot = code.advance(table, Element::I64, i64(static_cast<int64_t>(number)));
    if (type == Type::Bool) return code.binary("icmp ne", code.load({Element::I8}, slot, kInvariant), 0);
    if (type == Type::Index && context.kernel.small_indices) {
        return code.resize(code.load({Element::I32}, slot, kInvariant), Element::I64, true);
    }
    return code.load({element_of(type)}, slot, kInvariant);
}

uint64_t place_buffers(Context& context, const Term& group_memory) { return Placer(context, group_memory).run(); }

}  // namespace weft::cpu
