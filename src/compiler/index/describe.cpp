#include "compiler/index/describe.h"

#include <fmt/core.h>

namespace weft::index {
namespace {

struct Describer {
    const graph::Entry& entry;
    Algebra& algebra;
    int budget = 60;

    std::string atom(Expr expr) {
        const graph::Node& node = entry.exprs[expr];
        if (--budget < 0) return "...";
        switch (node.op) {
            case Op::Const: return Scalar{node.type, node.immediate}.to_string();
            case Op::Dimension: return entry.dimensions[node.immediate].name;
            case Op::Parameter: return entry.parameters[node.immediate].name;
            case Op::Variable: return entry.exprs.name_of(expr);
            case Op::Turn: return fmt::format("the turn of '{}'", entry.loops[node.immediate].name);
            case Op::Cast: return is_float(entry.exprs.type_of(node.operands[0])) ? "i32(...)" : atom(node.operands[0]);
            case Op::Mul:
            case Op::Div:
            case Op::Rem: {
                const char sign = node.op == Op::Mul ? '*' : node.op == Op::Div ? '/' : '%';
                return fmt::format("({} {} {})", operand(node.operands[0]), sign, operand(node.operands[1]));
            }
            default: break;
        }
        std::string operands;
        for (const Expr each : node.operands) operands += (operands.empty() ? "" : ", ") + sum(each);
        return fmt::format("{}({})", info_of(node.op).name, operands);
    }

    std::string operand(Expr expr) {
        const bool is_atom = algebra.linear(expr).terms.empty() || algebra.linear(expr).factor_of(expr) != 0;
        return is_atom ? atom(expr) : "(" + sum(expr) + ")";
    }

    std::string sum(Expr expr) {
        std::string text;
        const auto append = [&](int64_t factor, const std::string& part) {
            if (factor < 0) text += text.empty() ? "-" : " - ";
            if (factor > 0 && !text.empty()) text += " + ";
            text += part;
        };
        const Linear& form = algebra.linear(expr);
        for (const Term& term : form.terms) {
            const int64_t size = std::abs(term.factor);
            append(term.factor, size == 1 ? atom(term.atom) : fmt::format("{} * {}", size, atom(term.atom)));
        }
        if (form.constant != 0 || text.empty()) append(form.constant, std::to_string(std::abs(form.constant)));
        return text;
    }
};

}  // namespace

std::string describe(const graph::Entry& entry, Sym value) { return Describer{entry, *value.algebra}.sum(value.expr); }

}  // namespace weft::index
