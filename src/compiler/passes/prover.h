#pragma once

#include "compiler/passes/linear_form.h"

namespace weft::passes {

/// What is known of a kernel's values at the point where a builder stands: ranges, and linear inequalities from the
/// conditions and loops around it. It must be told of each value as that is made.
class Prover {
  public:
    explicit Prover(const ir::Kernel& kernel) : kernel_(kernel), forms_(kernel) {}

    /// Does nothing if the result is known already.
    void define(const ir::Instruction& instruction, ir::Value result);
    /// For a value that is no simple instruction's result.
    void define(ir::Value value, const ir::Facts& facts);

    /// Assumptions last until `forget_since` gets a mark taken before them.
    size_t mark() const { return changes_.size(); }
    void forget_since(size_t mark);
    void assume(ir::Value condition, bool holds);
    /// `a + gap <= b`.
    void assume_ordered(ir::Value a, ir::Value b, int64_t gap);

    const ir::Facts& facts(ir::Value value) const { return known_[value].facts; }
    std::vector<ir::Facts> facts(const ir::Values& values) const;
    ir::Interval range(ir::Value value) const { return ir::interval_of(facts(value), kernel_.type_of(value)); }
    ir::Interval range(const LinearForm& form) const;
    const LinearForms& forms() const { return forms_; }
    /// The scalar operation that made a value, if it is one of kind `op`. Valid until the next `define`.
    const ir::Instruction* definition(ir::Value value, Op op) const;

    /// Whether `a + gap <= b` for certain.
    bool proves_ordered(ir::Value a, ir::Value b, int64_t gap) const;
    bool proves_at_least(ir::Value value, int64_t bound) const;
    bool proves_within(const LinearForm& form, ir::Interval limits) const;

  private:
    struct Known {
        bool defined = false;
        ir::Facts facts;
        ir::Instruction definition;
        std::vector<LinearForm> constraints;  ///< Each mentions this value, and is not negative.
    };
    struct Change {
        ir::Value value = 0;
        ir::Facts facts;
        size_t constraints = 0;
    };

    void define_bounds(const ir::Instruction& instruction, ir::Value result);
    Known& changing(ir::Value value);
    void assume_not_negative(LinearForm form);
    bool proves_not_negative(const std::optional<LinearForm>& form) const;
    bool search(const LinearForm& form, int depth, int& steps_left) const;
    bool search_both_operands(const LinearForm& form, LinearForm::Term term, int depth, int& steps_left) const;

    const ir::Kernel& kernel_;
    LinearForms forms_;
    std::vector<Known> known_;
    std::vector<Change> changes_;
};

}  // namespace weft::passes
