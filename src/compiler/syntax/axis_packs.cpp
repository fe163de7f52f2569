#include "compiler/syntax/axis_packs.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "compiler/syntax/fail.h"

namespace weft::syntax {
namespace {

using ast::Expression;
using ast::Operator;
using Expressions = std::vector<Expression>;
using Kind = Expression::Kind;

bool is_pack(const Expression& expression) { return expression.kind == Kind::Pack; }

Expression number(int value, Location at) { return {Kind::Number, at, std::to_string(value)}; }

Expression joined(Expression left, Operator which, Expression right) {
    const Location at = left.location;
    return {.kind = Kind::Chain,
            .location = at,
            .operands = {std::move(left), std::move(right)},
            .operators = {{which, at}}};
}

class Speller {
  public:
    explicit Speller(size_t count) : count_(count) {}

    void spell(ast::Routine& routine) {
        for (ast::Parameter& parameter : routine.inputs) spell(parameter.type);
        for (ast::Parameter& parameter : routine.outputs) spell(parameter.type);
        for (auto* list : {&routine.conditions, &routine.grid, &routine.group}) {
            for (ast::Quoted& item : *list) spell(item.expression);
        }
        spell(routine.body);
    }

  private:
    /// Stands while a part is spelt that each axis gets a copy of. Such parts multiply when they nest.
    class Copies {
      public:
        Copies(Speller& speller, Location at) : depth_(speller.copies_depth_) {
            if (depth_ == kMostDepth)
                fail(at, fmt::format("packs of ranges and 'unravel' nest at most {} deep", kMostDepth),
                     "give the inner one a stage");
            ++depth_;
        }
        ~Copies() { --depth_; }
        Copies(const Copies&) = delete;
        Copies& operator=(const Copies&) = delete;

      private:
        static constexpr int kMostDepth = 2;
        int& depth_;
    };

    /// No name that a program can write holds a '#'.
    std::string member(const std::string& pack, size_t axis) const {
        return count_ == 1 ? pack : fmt::format("{}#{}", pack, axis);
    }

    Expressions members(const Expression& pack) const {
        Expressions names;
        for (size_t axis = 0; axis < count_; ++axis)
            names.push_back({Kind::Name, pack.location, member(pack.text, axis)});
        return names;
    }

    static bool is_call(const Expression& expression, std::string_view name, size_t packs) {
        return expression.kind == Kind::Call && expression.text == name &&
               static_cast<size_t>(std::ranges::count_if(expression.operands, is_pack)) == packs &&
               is_pack(expression.operands.back());
    }

    static Expression product(std::span<const Expression> extents, Location at) {
        Expression result = extents.empty() ? number(1, at) : extents[0];
        for (size_t axis = 1; axis < extents.size(); ++axis) result = joined(result, Operator::Multiply, extents[axis]);
        return result;
    }

    /// The subscripts of `unravel(place, B...)`.
    Expressions unravelled(Expression call) {
        const Copies copies(*this, call.location);
        spell(call.operands[0]);
        const Expressions extents = members(call.operands[1]);
        Expressions subscripts;
        for (size_t axis = 0; axis < count_; ++axis) {
            Expression subscript = call.operands[0];
            if (axis + 1 < count_)
                subscript =
                    joined(subscript, Operator::Divide, product(std::span(extents).subspan(axis + 1), call.location));
            subscripts.push_back(axis == 0 ? subscript : joined(subscript, Operator::Remainder, extents[axis]));
        }
        return subscripts;
    }

    /// The value of `ravel(b..., B...)`.
    Expression ravelled(const Expression& call) const {
        const Expressions subscripts = members(call.operands[0]);
        const Expressions extents = members(call.operands[1]);
        Expression place = count_ == 0 ? number(0, call.location) : subscripts[0];
        for (size_t axis = 1; axis < count_; ++axis)
            place = joined(joined(place, Operator::Multiply, extents[axis]), Operator::Add, subscripts[axis]);
        return place;
    }

    void spell(Expression& expression) {
        if (is_pack(expression) && axis_) {
            expression = members(expression)[*axis_];
        } else if (is_call(expression, "count", 1) && expression.operands.size() == 1) {
            expression = product(members(expression.operands[0]), expression.location);
        } else if (is_call(expression, "ravel", 2) && expression.operands.size() == 2) {
            expression = ravelled(expression);
        } else {
            spell_operands(expression);
            spell(expression.ranges);
            spell(expression.statements);
        }
    }

    void spell_operands(Expression& expression) {
        const bool is_subscripted = expression.kind == Kind::Index;
        Expressions operands;
        for (Expression& operand : expression.operands) {
            Expressions items;
            if (is_subscripted && !operands.empty() && is_pack(operand)) {
                items = members(operand);
            } else if (is_subscripted && !operands.empty() && is_call(operand, "unravel", 1) &&
                       operand.operands.size() == 2) {
                items = unravelled(std::move(operand));
            } else if (operand.kind == Kind::Slice && operand.text == "..b" && is_pack(operand.operands[0])) {
                for (Expression& extent : members(operand.operands[0]))
                    items.emplace_back(operand).operands = {std::move(extent)};
            } else {
                spell(items.emplace_back(std::move(operand)));
            }
            std::ranges::move(items, std::back_inserter(operands));
        }
        expression.operands = std::move(operands);
    }

    void spell(std::optional<Expression>& expression) {
        if (expression) spell(*expression);
    }

    void spell(std::vector<ast::Range>& ranges) {
        std::vector<ast::Range> spelt;
        for (ast::Range& range : ranges) {
            if (range.is_pack && range.filter)
                fail(range.filter->location, "a pack of ranges takes no filter",
                     "put the pack before another range, and filter that");
            spell(range.filter);
            for (size_t axis = 0; axis < (range.is_pack ? count_ : 1); ++axis) {
                ast::Range& one = spelt.emplace_back(range);
                const std::optional<size_t> outer_axis = axis_;
                std::optional<Copies> copies;
                if (std::exchange(one.is_pack, false)) {
                    copies.emplace(*this, range.variable.location);
                    one.variable.text = member(range.variable.text, axis);
                    axis_ = axis;
                }
                spell(one.begin);
                spell(one.end);
                spell(one.step);
                axis_ = outer_axis;
            }
        }
        // A reduction needs a range, even where its pack has no axes.
        if (spelt.empty() && !ranges.empty()) {
            const ast::Name& name = ranges[0].variable;
            spelt.push_back({{name.text + "#", name.location}, number(0, name.location), number(1, name.location)});
        }
        ranges = std::move(spelt);
    }

    void spell(ast::TypeName& type) {
        if (!type.shape) return;
        std::vector<ast::Quoted> shape;
        for (ast::Quoted& extent : *type.shape) {
            if (!is_pack(extent.expression)) {
                spell(shape.emplace_back(std::move(extent)).expression);
                continue;
            }
            for (const Expression& name : members(extent.expression)) shape.push_back({name, name.text});
        }
        if (shape.size() > ast::kMaxAxes)
            fail(type.location, fmt::format("an array has at most {} axes, not {}", ast::kMaxAxes, shape.size()));
        type.shape = std::move(shape);
    }

    void spell(ast::Block& block) {
        for (ast::Statement& statement : block) {
            const bool is_loop =
                statement.kind == ast::Statement::Kind::For || statement.kind == ast::Statement::Kind::ConstFor;
            if (is_loop && statement.ranges[0].is_pack)
                fail(statement.location, "a loop takes one range, not a pack",
                     "count up to 'count(B...)', and subscript with 'unravel(i, B...)'");
            for (Expression& target : statement.targets) spell(target);
            if (statement.type) spell(*statement.type);
            spell(statement.value);
            spell(statement.ranges);
            spell(statement.body);
            spell(statement.otherwise);
        }
    }

    size_t count_;
    int copies_depth_ = 0;
    std::optional<size_t> axis_;  ///< Set within one of a pack of ranges.
};

}  // namespace

std::string pack_of(const std::vector<ast::Parameter>& inputs) {
    std::string name;
    for (const ast::Parameter& input : inputs) {
        bool has_one = false;
        for (const ast::Quoted& extent : input.type.shape.value_or(std::vector<ast::Quoted>())) {
            if (!is_pack(extent.expression)) continue;
            if (std::exchange(has_one, true) || (!name.empty() && name != extent.expression.text))
                fail(extent.expression.location, "a signature has one pack of axes, and a shape has it once");
            name = extent.expression.text;
        }
    }
    return name;
}

std::optional<size_t> axes_beside_pack(const ast::TypeName& type) {
    if (!type.shape || std::ranges::none_of(*type.shape, is_pack, &ast::Quoted::expression)) return std::nullopt;
    return type.shape->size() - 1;
}

ast::Routine spell_out_pack(ast::Routine routine, size_t count) {
    Speller(count).spell(routine);
    routine.pack.clear();
    routine.pack_axes = count;
    return routine;
}

}  // namespace weft::syntax
