// Expressions of the stage graph as source text.
#pragma once

#include <map>
#include <set>

#include "compiler/gradient/statements.h"

namespace weft::gradient {

class Speller {
  public:
    explicit Speller(Pipeline& pipeline) : pipeline_(pipeline) {}

    /// Returns a valid name like `wish`, which hides no built-in and which nothing else will get.
    std::string claim(std::string_view wish);
    const std::string& name_of(StageId stage);
    /// Gives a dimension, a parameter, a turn or a loop's variable a name that lasts.
    const std::string& name_leaf(Expr leaf, std::string_view wish);

    /// Frees the names of the index variables so far.
    void start_statement() { local_names_.clear(), variables_.clear(); }

    /// Returns an expression that has its type wherever it stands. Parts that it uses twice get a `let` in a block.
    std::string value(Expr expr);
    /// For subscripts, extents and the ends of ranges, which are spelt in full.
    std::string integers(const ExprList& list);
    /// Returns " for a in b..c, ...", or nothing.
    std::string ranges(const Ranges& list);
    /// The names of the `fn`s whose calls it has spelt, by their numbers.
    const std::map<uint64_t, std::string>& functions() const { return functions_; }

  private:
    struct Text {
        std::string text;
        int binding = 0;  ///< How tightly its outermost operator binds.
    };

    std::string unused(std::string_view wish) const;
    Text spell(Expr expr);
    Text spell_whole(Expr expr);
    Text spell_sum(const index::Linear& sum);
    Text spell_operation(const graph::Node& node);
    Text spell_call(const graph::Node& call);
    Text typed(Expr expr);
    std::string operand(Expr expr, int least_binding);
    ExprList parts_to_name(Expr root);

    Pipeline& pipeline_;
    std::set<std::string> names_;
    std::set<std::string> local_names_;
    std::map<uint64_t, std::string> functions_;
    std::unordered_map<StageId, std::string> stages_;
    std::unordered_map<Expr, std::string> leaves_;
    std::unordered_map<Expr, std::string> variables_;
    std::unordered_map<Expr, std::string> lets_;
};

}  // namespace weft::gradient
