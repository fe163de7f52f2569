#include "compiler/targets/cpu/dot_products.h"

#include <algorithm>
#include <utility>

#include "support/check.h"

namespace weft::cpu {
namespace {

Term add_byte_products(Function& code, const Term& totals, const Term& left, const Term& right) {
    // Newer releases of LLVM take bytes here, and upgrade this form as they read it.
    return code.intrinsic(totals.form, "x86.avx512.vpdpbusd." + std::to_string(32 * left.lanes()),
                          {totals, left, right});
}

}  // namespace

Term emit_dot_product(Context& context, const ir::Instruction& instruction) {
    const bool is_mixed = instruction.op == Op::MixedDotProduct;
    WEFT_CHECK(is_mixed || (instruction.op == Op::DotProduct && instruction.immediate == 2));
    Function& code = context.code;
    const bool varying = context.is_varying(instruction.result());
    const uint32_t width = varying ? context.width : 1;
    const auto operand = [&](size_t i) { return code.splat(context.expanded(instruction.operands[i]), width); };
    const uint32_t lanes = std::clamp(width, 4U, context.machine.vector_bytes / 4);
    const char* name = context.machine.is_wasm() ? "wasm.dot"
                       : lanes == 4              ? "x86.sse2.pmadd.wd"
                       : lanes == 8              ? "x86.avx2.pmadd.wd"
                                                 : "x86.avx512.pmaddw.d.512";
    const Term right = operand(1);
    const Term totals = operand(2);
    uint32_t next = 0;
    const Term sums = code.in_pieces(operand(0), lanes, [&](const Term& left) {
        const uint32_t first = std::exchange(next, next + lanes);
        if (is_mixed)
            return add_byte_products(code, code.slice(totals, first, lanes), left, code.slice(right, first, lanes));
        const Form pairs{Element::I16, 2 * lanes};
        const Term products = code.intrinsic(
            left.form, name, {code.bitcast(left, pairs), code.bitcast(code.slice(right, first, lanes), pairs)});
        return code.binary("add", code.slice(totals, first, lanes), products);
    });
    return varying ? sums : code.extract(sums, i32(0));
}

}  // namespace weft::cpu
