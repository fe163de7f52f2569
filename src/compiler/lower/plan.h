#pragma once

#include <map>
#include <unordered_map>

#include "bundle/description.h"
#include "compiler/graph/entry.h"

namespace weft::lower {

using bundle::PlanOp;
using bundle::Register;

/// Turns expressions into the steps of a plan, each step once.
class PlanBuilder {
  public:
    explicit PlanBuilder(const graph::Entry& entry) : entry_(entry) {}

    Register constant(int64_t value) { return add({.value = value}); }
    Register step(PlanOp op, uint32_t a = 0, uint32_t b = 0, uint32_t c = 0) { return add({op, a, b, c}); }

    /// Lets a variable stand for a register.
    void bind(graph::Expr variable, Register value) { registers_[variable] = value; }
    bool is_bound(graph::Expr variable) const { return registers_.contains(variable); }

    /// A signature expression, or an exact one whose variables are all bound. A float parameter gives its bits.
    Register evaluate(graph::Expr expr);

    std::vector<bundle::PlanStep> steps;

  private:
    Register add(bundle::PlanStep step);
    Register translate(const graph::Node& node);
    Register translate_float(const graph::Node& node);
    Register compare_floats(const graph::Node& node);

    const graph::Entry& entry_;
    std::unordered_map<graph::Expr, Register> registers_;
    std::map<std::array<int64_t, 5>, Register> known_steps_;
};

}  // namespace weft::lower
