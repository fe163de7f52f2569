#include "compiler/scalar/op.h"

#include <iterator>

namespace weft {
namespace {

constexpr OpInfo kOps[] = {
#define WEFT_OP_INFO(enumerator, name, op_class, operands) {name, OpClass::op_class, operands},
    WEFT_OPS(WEFT_OP_INFO)
#undef WEFT_OP_INFO
};

}  // namespace

const OpInfo& info_of(Op op) { return kOps[static_cast<size_t>(op)]; }

std::optional<Op> op_named(std::string_view name) {
    for (size_t i = 0; i < std::size(kOps); ++i) {
        if (kOps[i].name == name) return static_cast<Op>(i);
    }
    return std::nullopt;
}

}  // namespace weft
