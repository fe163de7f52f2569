// The syntax tree: plain data, with no names resolved. Pipelines, kernels and fns share one set of statements.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/scalar/type.h"
#include "compiler/syntax/operators.h"
#include "support/result.h"

namespace weft::ast {

struct Name {
    std::string text;
    Location location;
};

struct OperatorUse {
    Operator which = Operator::Add;
    Location location;
};

struct Range;
struct Statement;

struct Expression {
    enum class Kind : uint8_t {
        Number,   ///< `text`, as written.
        Boolean,  ///< `text`.
        String,   ///< `text`, with its escapes replaced.
        Name,     ///< `text`.
        Pack,     ///< `text`..., which stands for one name for each of some axes.
        Field,    ///< operands[0].`text`, which is a name or a number.
        Index,    ///< operands[0][operands[1], ...]
        Slice,    ///< A subscript with the ends in `operands`. `text` is "..", "a..", "..b" or "a..b".
        Call,     ///< `text`(operands... for ranges...)
        Unary,    ///< operators[0] operands[0]
        Chain,    ///< operands[0] operators[0] operands[1] ..., from the left. Flat, so that length costs no stack.
        List,     ///< [operands...]  or  [operands[0] for ranges...]
        Tuple,    ///< (operands...)
        Block,    ///< { statements... operands[0] }
    };

    Kind kind = Kind::Number;
    Location location;  ///< Of its first token.
    std::string text;
    std::vector<Expression> operands;
    std::vector<OperatorUse> operators;
    std::vector<Range> ranges;
    std::vector<Statement> statements;
};

/// `variable in begin..end step s if filter`.
struct Range {
    Name variable;
    Expression begin;
    Expression end;
    std::optional<Expression> step;
    bool reversed = false;
    std::optional<Expression> filter;
    bool is_pack = false;  ///< It stands for one range for each of some axes.
};

/// An expression that messages repeat.
struct Quoted {
    Expression expression;
    std::string text;
};

constexpr uint32_t kMaxAxes = 8;

struct TypeName {
    Type element = Type::I32;
    std::optional<std::vector<Quoted>> shape;  ///< Absent for a scalar.
    Location location;
    std::string generic;          ///< The type parameter that stands in place of `element`, if any.
    std::vector<TypeName> items;  ///< Of a tuple.
};

using Block = std::vector<Statement>;

struct Statement {
    enum class Kind : uint8_t {
        Const,   ///< const targets[0]: type = value;
        Let,     ///< let targets[0]: type = value;  or  let (targets...) = value;
        Var,     ///< var targets[0]: type = value;
        Shared,  ///< shared targets[0]: type;
        Assign,  ///< targets[0] compound= value for ranges...;  or  (targets...) = value;
        Call,    ///< value;
        If,      ///< if value body else otherwise
        For,     ///< for ranges[0] body
        ConstFor,
        While,  ///< while value body
        Break,
        Continue,
        Return,  ///< return value;
        Nested,  ///< body
    };

    Kind kind = Kind::Nested;
    Location location;
    std::vector<Expression> targets;
    std::optional<TypeName> type;
    std::optional<OperatorUse> compound;
    std::optional<Expression> value;
    std::vector<Range> ranges;
    Block body;
    Block otherwise;
};

struct Parameter {
    Name name;
    TypeName type;
    bool inout = false;
    bool whole = false;  ///< A kernel promises to store every element of this output.
};

/// `extern("path", "symbol")`.
struct Extern {
    Name path;
    Name symbol;
};

/// A `fn`, a `pipeline` or a `kernel`.
struct Routine {
    enum class Kind : uint8_t { Function, Pipeline, Kernel };

    Kind kind = Kind::Function;
    Name name;
    std::vector<Name> types;          ///< Its type parameters.
    std::string pack;                 ///< The name of the axes whose number is open, if there are any.
    std::optional<size_t> pack_axes;  ///< That number, once they have been spelt out.
    std::vector<Parameter> inputs;
    std::vector<Parameter> outputs;
    std::optional<TypeName> result;  ///< Of a `fn`.
    std::vector<Quoted> conditions;
    std::vector<Quoted> grid;
    std::vector<Quoted> group;
    std::optional<Expression> version;
    std::vector<Extern> externs;
    bool has_body = true;  ///< A kernel with `externs` may end in `;`.
    Block body;
};

struct File {
    std::vector<Name> imports;  ///< Their paths, as written.
    Block constants;
    std::vector<Routine> routines;
};

}  // namespace weft::ast
