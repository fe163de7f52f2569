#pragma once

#include <string>
#include <vector>

#include "compiler/syntax/ast.h"
#include "compiler/syntax/lexer.h"
#include "support/function_ref.h"

namespace weft::syntax {

/// A cursor over tokens, and the grammar of expressions and ranges.
class ExpressionParser {
  protected:
    explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}
    virtual ~ExpressionParser() = default;

    /// A `let` or a `const`, in a block that is an expression.
    virtual ast::Statement naming() { expected("an expression"); }

    /// Counts levels of nesting, which bounds the recursion of everything that walks the tree.
    class Nesting {
      public:
        explicit Nesting(ExpressionParser& parser) : parser_(parser), outer_(parser.depth_) { deepen(); }
        ~Nesting() { parser_.depth_ = outer_; }
        Nesting(const Nesting&) = delete;
        Nesting& operator=(const Nesting&) = delete;
        void deepen();

      private:
        ExpressionParser& parser_;
        int outer_;
    };

    const Token& peek(size_t ahead = 0) const;
    bool at(std::string_view text, size_t ahead = 0) const { return peek(ahead).text == text; }
    const Token& take();
    size_t position() const { return next_; }
    void rewind(size_t position) { next_ = position; }
    bool accept(std::string_view text);
    void expect(std::string_view text);
    [[noreturn]] void expected(std::string_view what, std::string remedy = {}) const;
    /// Items with commas between them and perhaps after them, up to and including `closer`.
    void list(std::string_view closer, FunctionRef<void()> item);

    ast::Name name();
    ast::Expression expression();
    ast::Expression postfix();
    ast::Quoted quoted();
    ast::Range range();
    std::vector<ast::Range> ranges();

  private:
    ast::Expression binary(int lowest_precedence);
    ast::Expression unary();
    ast::Expression primary();
    ast::Expression subscript();
    ast::Expression parenthesised();
    ast::Expression block_value();
    void arguments(ast::Expression& call);
    bool at_reversed_range() const;

    std::vector<Token> tokens_;
    size_t next_ = 0;
    int depth_ = 0;
};

}  // namespace weft::syntax
