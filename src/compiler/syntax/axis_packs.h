// `C...` stands for any number of axes. A routine that has it is spelt out for the number that its arguments have.
#pragma once

#include "compiler/syntax/ast.h"

namespace weft::syntax {

/// Returns the name of the pack in these inputs' shapes, or nothing. Refuses two.
std::string pack_of(const std::vector<ast::Parameter>& inputs);

/// Returns how many axes an array has beside its pack, if it has one.
std::optional<size_t> axes_beside_pack(const ast::TypeName& type);

/// Returns the routine as it would be written for a pack of `count` axes.
ast::Routine spell_out_pack(ast::Routine routine, size_t count);

}  // namespace weft::syntax
