// Expressions of the stage graph: immutable, and shared, so that equal ones have equal ids.
//
// Beyond the scalar operations of scalar/op.h ("#" is the immediate):
//
//   parameter #n, dimension #n     Of the entry's signature.
//   turn #loop                     The i32 that counts a loop's turns from 0. Within one it is as fixed as a dimension.
//   variable #n                    An i32 that a stage, an update or a reduction binds. `Exprs::variable` makes each.
//   read #stage (subscripts...)    Each subscript has any integer type, and stands for its mathematical value.
//   reduce #Reduction (term, variable, begin, end, variable, begin, end, ...)
//                                  The first range is outermost, and later ones may depend on it. The term is never
//                                  `f16` or `bf16`. `ArgMin` and `ArgMax` have type i32, the others the term's.
//   add, mul, min, max #n          With n above 0, a reduction that is written out, and whose result is the same in any
//                                  order: one operand holds its first n terms. That is the left one, but for floats.
//   mul #kFusible                  Of floats: an operand of an `add` or a `sub`, or the term of a sum.
//   if (guard, read, zero)         A read in an arm of a `select`, or on the right of `&&` or `||`. Its value is used
//                                  only where `guard` holds, and elsewhere it may lie outside its array.
//   call #function (arguments...)  A `fn` that could not be expanded in place, because it loops.
//   tuple (values...)              The stages that one group stores, its head first, whose type it has. Never an
//   operand.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/scalar/scalar.h"
#include "support/result.h"

namespace weft::graph {

using Expr = uint32_t;
using ExprList = std::vector<Expr>;
using StageId = uint32_t;

/// `any` and `all` are `Max` and `Min` of bools.
enum class Reduction : uint8_t { Sum, Product, Min, Max, ArgMin, ArgMax };

/// Joins the `Reduction` in the immediate of a float `reduce` whose terms must be taken one by one, in order.
constexpr uint64_t kInOrder = 0x100;

/// `begin..end`, in i32, leaving out `end`.
struct Range {
    Expr variable = 0;
    Expr begin = 0;
    Expr end = 0;
    bool reversed = false;  ///< Updates only.
};

struct Node {
    Op op = Op::Const;
    Type type = Type::I32;
    uint64_t immediate = 0;
    ExprList operands;
    Location location;  ///< Where it was first written. Not part of its identity.

    StageId stage() const { return static_cast<StageId>(immediate); }
    Reduction reduction() const { return static_cast<Reduction>(immediate); }
    std::vector<Range> ranges() const;
    bool is_fusible() const { return op == Op::Mul && immediate == kFusible; }
    bool is_in_order() const { return op == Op::Reduce && (immediate & kInOrder) != 0; }
};

/// Owns an entry's expressions. An operand's id is below its user's, and a `Node&` stays valid as more are made.
/// Making one folds constants and exact identities, but never drops a read.
class Exprs {
  public:
    Exprs();
    Exprs(const Exprs& other);
    Exprs(Exprs&& other) noexcept;
    Exprs& operator=(Exprs other) noexcept;
    ~Exprs();

    const Node& operator[](Expr expr) const;
    size_t size() const;
    Type type_of(Expr expr) const { return (*this)[expr].type; }
    std::optional<Scalar> constant_of(Expr expr) const;
    /// Whether a `read` stands anywhere inside.
    bool reads(Expr expr) const;
    const std::string& name_of(Expr variable) const;

    /// From now on, `make` folds only what every device would compute alike.
    void fold_only_exactly();

    Expr make(Node node);
    /// `expr`, rounded before any sum uses it.
    Expr unfused(Expr expr);
    Expr constant(Scalar value) { return make({Op::Const, value.type, value.bits}); }
    Expr integer(Type type, int64_t value) { return constant(Scalar::of_int(type, value)); }
    /// A new one each time.
    Expr variable(std::string name, Type type = Type::I32);
    /// A scalar operation whose type follows from its operands.
    Expr op(Op op, ExprList operands, Location location = {});
    Expr cast(Type type, Expr value, Location location = {}) { return make({Op::Cast, type, 0, {value}, location}); }
    Expr reduce(Reduction reduction, Expr term, const std::vector<Range>& ranges, Location location = {});

  private:
    struct State;
    std::unique_ptr<State> state_;
};

/// What an empty reduction gives; for `ArgMin` and `ArgMax`, the starting value of the term.
Scalar identity_of(Reduction reduction, Type term);

/// The operation that joins two terms of a reduction other than `ArgMin` and `ArgMax`.
Op combiner_of(Reduction reduction, Type term);

/// Returns the operands of that operation, in order. A float total goes last, where `min` and `max` keep it if the term
/// is NaN.
template <typename Id>
std::vector<Id> combiner_operands(Op combiner, Type type, Id total, Id term) {
    return is_float(type) && (combiner == Op::Min || combiner == Op::Max) ? std::vector{term, total}
                                                                          : std::vector{total, term};
}

}  // namespace weft::graph
