#include "compiler/targets/cpu/early_uses.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "compiler/ir/analysis.h"

namespace weft::cpu {
namespace {

using ir::Instruction;
using ir::Value;
using Order = std::vector<size_t>;

/// For a region that has no others in it.
class Reorderer {
  public:
    Reorderer(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts, ir::Region& region)
        : kernel_(kernel), facts_(facts), body_(region.body), yields_(region.yields), waits_(body_.size()) {
        for (size_t i = 0; i < body_.size(); ++i) {
            for (const Value operand : body_[i].operands) {
                const auto found = users_.find(operand);
                if (found == users_.end()) continue;
                found->second.push_back(i);
                ++waits_[i];
            }
            for (const Value result : body_[i].results) users_[result];
        }
    }

    void run(uint64_t room_for_each_lane) {
        Order written(body_.size());
        std::iota(written.begin(), written.end(), 0);
        const uint64_t before = most_live_bytes(written);
        if (before <= room_for_each_lane) return;
        const Order early = early_order();
        if (4 * most_live_bytes(early) > 3 * before) return;
        std::vector<Instruction> moved;
        for (const size_t i : early) moved.push_back(std::move(body_[i]));
        body_ = std::move(moved);
    }

  private:
    uint64_t bytes_in_lane(Value value) const {
        return facts_[value].spread == ir::Spread::Varying ? bytes_of(kernel_.type_of(value)) : 0;
    }

    uint64_t most_live_bytes(const Order& order) const {
        std::unordered_map<Value, size_t> uses_left;
        for (const auto& [value, users] : users_) uses_left[value] = users.size() + std::ranges::count(yields_, value);
        uint64_t live = 0;
        uint64_t most = 0;
        for (const size_t i : order) {
            for (const Value operand : body_[i].operands) {
                const auto found = uses_left.find(operand);
                if (found != uses_left.end() && --found->second == 0) live -= bytes_in_lane(operand);
            }
            for (const Value result : body_[i].results) live += uses_left[result] > 0 ? bytes_in_lane(result) : 0;
            most = std::max(most, live);
        }
        return most;
    }

    /// Accesses keep their order.
    Order early_order() {
        Order order;
        std::vector<bool> is_placed(body_.size());
        const auto place = [&](size_t first) {
            for (Order ready = {first}; !ready.empty();) {
                const size_t i = ready.back();
                ready.pop_back();
                if (is_placed[i]) continue;
                is_placed[i] = true;
                order.push_back(i);
                const size_t kept = ready.size();
                for (const Value result : body_[i].results) {
                    for (const size_t user : users_[result]) {
                        if (--waits_[user] == 0 && is_scalar(body_[user].op) && bytes_in_lane(result) > 0)
                            ready.push_back(user);
                    }
                }
                std::reverse(ready.begin() + static_cast<ptrdiff_t>(kept), ready.end());
            }
        };
        for (size_t i = 0; i < body_.size(); ++i) {
            if (body_[i].op == Op::Const) place(i);
        }
        for (size_t i = 0; i < body_.size(); ++i) place(i);
        return order;
    }

    const ir::Kernel& kernel_;
    const std::vector<ir::Facts>& facts_;
    std::vector<Instruction>& body_;
    const ir::Values& yields_;
    std::unordered_map<Value, Order> users_;  ///< Of each value that the region defines.
    std::vector<size_t> waits_;               ///< For each instruction, its operands that are not placed yet.
};

void visit(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts, const Machine& machine, ir::Region& region,
           uint64_t width) {
    bool is_flat = true;
    for (Instruction& instruction : region.body) {
        for (ir::Region& inner : instruction.regions)
            visit(kernel, facts, machine, inner, instruction.op == Op::Lanes ? instruction.immediate : width);
        is_flat = is_flat && instruction.regions.empty();
    }
    // Constants and uniform values want some of the registers.
    const uint64_t room = uint64_t{machine.vector_registers} * machine.vector_bytes * 5 / 8;
    if (is_flat && width > 0) Reorderer(kernel, facts, region).run(room / width);
}

}  // namespace

void use_values_early(ir::Kernel& kernel, const Machine& machine) {
    visit(kernel, ir::analyse(kernel), machine, kernel.body, 0);
}

}  // namespace weft::cpu
