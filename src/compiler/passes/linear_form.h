// Integers as sums of scaled values. These are equalities over the whole numbers: nothing in a form wraps.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "compiler/ir/ranges.h"

namespace weft::passes {

class LinearForm {
  public:
    struct Term {
        ir::Value atom = 0;
        int64_t scale = 0;
    };

    static LinearForm of_atom(ir::Value atom);
    static LinearForm of_constant(int64_t value);
    /// `p * a + q * b`, unless that has too many terms or too large a number.
    static std::optional<LinearForm> combine(int64_t p, const LinearForm& a, int64_t q, const LinearForm& b);

    /// In the order of their atoms.
    std::span<const Term> terms() const { return {terms_.data(), size_}; }
    bool is_constant() const { return size_ == 0; }
    int64_t scale_of(ir::Value atom) const;
    /// The terms as a list of words: equal for two forms when they differ by a constant.
    std::vector<uint64_t> terms_key() const;
    /// Adds a term whose atom follows all the others.
    void append(Term term) { terms_[size_++] = term; }

    int64_t constant = 0;

  private:
    std::array<Term, 8> terms_;
    size_t size_ = 0;
};

/// The form of each value of a kernel. One that is not a sum of others is its own atom.
class LinearForms {
  public:
    /// Keeps a reference to the kernel, for its types.
    explicit LinearForms(const ir::Kernel& kernel);

    LinearForm operator[](ir::Value value) const;
    /// The form that an instruction's result has if it does not wrap.
    std::optional<LinearForm> unwrapped(const ir::Instruction& instruction, Type type) const;
    /// For an instruction added since construction.
    void record(const ir::Instruction& instruction, ir::Value result);

  private:
    const ir::Kernel& kernel_;
    std::vector<uint32_t> places_;  ///< For each value, its place in `forms_` plus one; 0 for an atom.
    std::vector<LinearForm> forms_;
};

/// Whether an instruction is a cast between integers that leaves the value as it is.
bool keeps_value(const ir::Kernel& kernel, const ir::Instruction& cast, Type type);

}  // namespace weft::passes
