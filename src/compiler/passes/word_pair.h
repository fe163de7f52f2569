// 64-bit integer arithmetic on pairs of `u32`s, with the language's meaning.
#pragma once

#include "compiler/ir/term.h"

namespace weft::passes {

struct WordPair {
    ir::Term low;
    ir::Term high;
};

/// Applies a scalar or subgroup operation whose operands and result are pairs. A unary one ignores `b`.
WordPair pair_operation(Op op, bool with_sign, WordPair a, WordPair b);
ir::Term pair_comparison(Op op, bool with_sign, WordPair a, WordPair b);
WordPair pair_select(ir::Term condition, WordPair then, WordPair otherwise);
WordPair pair_ballot(ir::Term condition);

/// Casts from and to `bool`, `f32`, `index` and the 32-bit integers.
WordPair cast_to_pair(ir::Term value, bool with_sign);
ir::Term cast_from_pair(WordPair value, bool with_sign, Type type);

}  // namespace weft::passes
