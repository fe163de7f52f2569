// The values of a block's code in the order of their making, and the registers that they hold meanwhile.
#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/schedule/instructions.h"

namespace weft {

class LiveValues {
  public:
    struct Value {
        double registers = 0;
        double times = 0;   ///< That it is computed, for one block.
        double totals = 0;  ///< Registers that the loops around it hold.
        double depth = 0;   ///< Loads that must arrive in turn before it is known.
        size_t last_use = 0;
    };

    size_t size() const { return values_.size(); }
    bool contains(Expr expr) const { return places_.contains(expr); }

    /// Keeps a value live until the next one is made. Returns null if it has not been added.
    const Value* use(Expr expr) {
        const auto found = places_.find(expr);
        if (found == places_.end()) return nullptr;
        values_[found->second].last_use = values_.size();
        return &values_[found->second];
    }

    void add(Expr expr, const ExprList& operands, Value value) {
        for (const Expr operand : operands) use(operand);
        places_[expr] = value.last_use = values_.size();
        values_.push_back(value);
    }

    /// Calls `visit` in order, with each value and all the registers that are wanted as it is made.
    template <typename Visit>
    void for_each(Visit visit) const {
        std::vector<double> freed(values_.size() + 1);
        double live = 0;
        for (size_t i = 0; i < values_.size(); ++i) {
            const Value& value = values_[i];
            live += value.registers;
            freed[value.last_use] += value.registers;
            visit(value, live + value.totals);
            live -= freed[i];
        }
    }

  private:
    std::vector<Value> values_;
    std::unordered_map<Expr, size_t> places_;  ///< In `values_`.
};

}  // namespace weft
