// Integer stencils are bound by their multiplications. `dp2a` and `dp4a` do two or four at once, on the words that a
// wide load brings, which then need no unpacking either.
#pragma once

#include <array>
#include <unordered_map>

#include "compiler/targets/ptx/assembler.h"

namespace weft::ptx {

/// A sum, modulo the width of its type.
struct DotProduct {
    struct Word {
        ir::Value element = 0;  ///< The first that it holds.
        std::array<int64_t, 4> weights = {};
    };
    struct Term {
        ir::Value value = 0;
        int64_t weight = 0;
    };

    std::vector<Word> words;
    std::vector<Term> others;
};

struct DotProducts {
    std::unordered_map<ir::Value, DotProduct> by_result;
    std::vector<bool> replaced;  ///< For each value: only those sums used it.
};

/// Finds the sums that take fewer instructions this way.
DotProducts find_dot_products(const ir::Kernel& kernel);

/// `values` has the operand for each value of the kernel so far.
Operand emit_dot_product(Assembler& out, Type type, const DotProduct& sum, const std::vector<Operand>& values);

}  // namespace weft::ptx
