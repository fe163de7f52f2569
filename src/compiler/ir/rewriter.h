#pragma once

#include <optional>

#include "compiler/ir/builder.h"

namespace weft::ir {

/// Copies code from one kernel into a builder, letting a pass replace any instruction on the way.
class Rewriter {
  public:
    /// Receives an instruction of the source, and its operands as they are in the copy. Returns what stands for its
    /// results, or nothing to have it copied as it is.
    using Rule = FunctionRef<std::optional<Values>(Rewriter&, const Instruction&, const Values& operands)>;

    Rewriter(const Kernel& source, Builder& builder, Rule rule);

    /// Copies a region's instructions to where the builder stands, and returns its yields.
    Values inline_region(const Region& region, const Values& arguments);
    /// Copies one instruction without asking the rule, which still sees those inside it. The values that a region
    /// carries take their types from the copy, so a rule may change a value's type.
    Values copy(const Instruction& instruction, const Values& operands);

    Value& mapped(Value source_value) { return map_[source_value]; }
    Values mapped(const Values& source_values) const;

    const Kernel& source;
    Builder& builder;

  private:
    Rule rule_;
    Values map_;
};

/// Rebuilds a kernel in place through `rule`. Analyses of the kernel made before describe the rewriter's source.
void rewrite(Kernel& kernel, Rewriter::Rule rule);

/// Lets a pass that has nothing to do skip its `rewrite`, which costs far more than a look.
bool any_instruction(const Kernel& kernel, FunctionRef<bool(const Instruction&)> test);

}  // namespace weft::ir
