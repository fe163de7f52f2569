#include "compiler/targets/ptx/subgroups.h"

#include "compiler/targets/ptx/arithmetic.h"
#include "compiler/targets/ptx/casts.h"

namespace weft::ptx {
namespace {

/// The calling thread's warp. Only a group's last one can lack lanes.
class Warp {
  public:
    explicit Warp(Assembler& out) : out_(out) {
        const auto [x, y, z] = out.kernel.group;
        if (x * y * z % kWarpSize == 0) return;
        const auto id = [&](char axis) { return out.value(Type::U32, "mov.u32 %tid.{}", axis); };
        Operand thread = id('z');
        thread = out.value(Type::U32, "mad.lo.u32 {}, {}, {}", thread, y, id('y'));
        thread = out.value(Type::U32, "mad.lo.u32 {}, {}, {}", thread, x, id('x'));
        const Operand first = out.value(Type::U32, "and.b32 {}, -32", thread);
        threads_left_ = out.value(Type::U32, "sub.u32 {}, {}", x * y * z, first).text;
        members_ = out.value(Type::U32, "not.b32 {}", out.value(Type::U32, "shl.b32 -1, {}", threads_left_)).text;
    }

    Operand ballot(const Operand& vote) const {
        return out_.value(Type::U64, "cvt.u64.u32 {}",
                          out_.value(Type::U32, "vote.sync.ballot.b32 {}, {}", vote, members_));
    }

    Operand shuffle(std::string_view mode, const Operand& value, const std::string& lane) const {
        const auto word = [&](Type type, const Operand& bits) {
            return out_.value(type, "shfl.sync.{}.b32 {}, {}, {}, {}", mode, bits, lane, mode == "up" ? 0 : 31,
                              members_);
        };
        if (value.type == Type::Bool)
            return emit_cast(out_, Type::Bool, false, word(Type::U32, emit_cast(out_, Type::U32, false, value)));
        if (is_half(value.type))
            return emit_bitcast(out_, value.type, word(Type::U16, emit_bitcast(out_, Type::U16, value)));
        const Operand held = value.constant ? out_.copy(value) : value;
        if (bits_of(value.type) <= 32) return word(value.type, held);
        const Operand low = out_.fresh(Type::U32);
        const Operand high = out_.fresh(Type::U32);
        out_.line("mov.b64 {{{}, {}}}, {}", low, high, held);
        const Operand new_low = word(Type::U32, low);
        return out_.value(value.type, "mov.b64 {{{}, {}}}", new_low, word(Type::U32, high));
    }

    Operand reduce(Op op, Operand value) const {
        if (out_.has(bundle::feature::kSm80) && is_integer(value.type) && bits_of(value.type) <= 32) {
            return out_.wrapped(out_.value(value.type, "redux.sync.{}.{} {}, {}", info_of(op).name,
                                           arithmetic_suffix(value.type), value, members_));
        }
        const bool full = threads_left_.empty();
        for (uint32_t distance = kWarpSize / 2; distance > 0; distance /= 2) {
            const Operand both = combine(op, value, shuffle(full ? "bfly" : "down", value, std::to_string(distance)));
            value = full ? both : emit_select(out_, has_lane_above(distance), both, value);
        }
        return full ? value : shuffle("idx", value, "0");
    }

    Operand prefix_sum(Operand value) const {
        const auto from_lane = [&](uint32_t first) {
            return out_.value(Type::Bool, "setp.ge.u32 {}, {}", lane(), first);
        };
        for (uint32_t distance = 1; distance < kWarpSize; distance *= 2) {
            const Operand both = combine(Op::Add, shuffle("up", value, std::to_string(distance)), value);
            value = emit_select(out_, from_lane(distance), both, value);
        }
        const Operand before = shuffle("up", value, "1");
        return emit_select(out_, from_lane(1), before, out_.constant({value.type, 0}));
    }

  private:
    Operand lane() const { return out_.value(Type::U32, "mov.u32 %laneid"); }

    Operand has_lane_above(uint32_t distance) const {
        const Operand other = out_.value(Type::U32, "add.u32 {}, {}", lane(), distance);
        return out_.value(Type::Bool, "setp.lt.u32 {}, {}", other, threads_left_);
    }

    Operand combine(Op op, const Operand& a, const Operand& b) const {
        return emit_arithmetic(out_, op, false, std::array{a, b});
    }

    Assembler& out_;
    std::string members_ = "-1";
    std::string threads_left_;  ///< From this warp's first to the group's end; empty if every warp is full.
};

}  // namespace

Operand emit_subgroup(Assembler& out, Op op, std::span<const Operand> operands) {
    const Warp warp(out);
    switch (op) {
        case Op::SubgroupSum: return warp.reduce(Op::Add, operands[0]);
        case Op::SubgroupMin: return warp.reduce(Op::Min, operands[0]);
        case Op::SubgroupMax: return warp.reduce(Op::Max, operands[0]);
        case Op::SubgroupPrefixSum: return warp.prefix_sum(operands[0]);
        case Op::SubgroupShuffle: return warp.shuffle("idx", operands[0], operands[1].text);
        default: return warp.ballot(operands[0]);
    }
}

}  // namespace weft::ptx
