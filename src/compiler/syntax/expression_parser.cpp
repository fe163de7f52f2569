#include "compiler/syntax/expression_parser.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/syntax/fail.h"

namespace weft::syntax {
namespace {

using ast::Expression;
using Kind = Expression::Kind;

constexpr int kMaxNesting = 256;
constexpr size_t kMaxRanges = 32;

std::string unescape(const Token& token) {
    constexpr std::string_view kWritten = "\"\\nt";
    constexpr std::string_view kMeant = "\"\\\n\t";
    std::string text;
    for (size_t at = 1; at + 1 < token.text.size(); ++at) {
        if (token.text[at] != '\\') {
            text += token.text[at];
            continue;
        }
        const size_t escape = kWritten.find(token.text[++at]);
        if (escape == std::string_view::npos) {
            fail(token.location, "this string has an unknown escape",
                 R"(the escapes are \", \\, \n and \t; write paths with '/')");
        }
        text += kMeant[escape];
    }
    return text;
}

Expression wrap(Kind kind, Expression inner) {
    Expression outer{.kind = kind, .location = inner.location};
    outer.operands.push_back(std::move(inner));
    return outer;
}

}  // namespace

void ExpressionParser::Nesting::deepen() {
    if (++parser_.depth_ <= kMaxNesting) return;
    fail(parser_.peek().location, fmt::format("the program nests more than {} levels deep here", kMaxNesting),
         "give inner parts names of their own");
}

const Token& ExpressionParser::peek(size_t ahead) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }

const Token& ExpressionParser::take() {
    const Token& token = peek();
    if (token.kind != Token::Kind::End) ++next_;
    return token;
}

bool ExpressionParser::accept(std::string_view text) {
    if (!at(text)) return false;
    take();
    return true;
}

void ExpressionParser::expect(std::string_view text) {
    if (accept(text)) return;
    if (text == ";" && peek().location.line > tokens_[next_ - 1].location.line) {
        Location end = tokens_[next_ - 1].location;
        end.column += static_cast<uint32_t>(tokens_[next_ - 1].text.size());
        fail(end, "expected ';' at the end of this statement");
    }
    expected(fmt::format("'{}'", text),
             at("as")   ? "a cast is written like a call: 'f32(x)'"
             : at("if") ? "'select(condition, then, else)' chooses between two values; a filter follows a range"
                        : "");
}

void ExpressionParser::expected(std::string_view what, std::string remedy) const {
    const Token& token = peek();
    const std::string found = token.kind == Token::Kind::End ? "the end of the file" : fmt::format("'{}'", token.text);
    fail(token.location, fmt::format("expected {}, but found {}", what, found), std::move(remedy));
}

void ExpressionParser::list(std::string_view closer, FunctionRef<void()> item) {
    while (!accept(closer)) {
        item();
        if (!accept(",") && !at(closer)) expected(fmt::format("',' or '{}'", closer));
    }
}

ast::Name ExpressionParser::name() {
    if (peek().kind != Token::Kind::Name) {
        expected("a name", peek().kind == Token::Kind::Keyword ? "that is a keyword: choose another name" : "");
    }
    const Token& token = take();
    return {std::string(token.text), token.location};
}

Expression ExpressionParser::expression() {
    const Nesting nesting(*this);
    return binary(1);
}

ast::Quoted ExpressionParser::quoted() {
    const size_t first = next_;
    ast::Quoted result{expression(), {}};
    for (size_t i = first; i < next_; ++i) {
        if (i > first && tokens_[i - 1].text.end() != tokens_[i].text.begin()) result.text += ' ';
        result.text += tokens_[i].text;
    }
    return result;
}

Expression ExpressionParser::binary(int lowest_precedence) {
    Expression chain = wrap(Kind::Chain, unary());
    while (const auto which = ast::binary_operator(peek().text)) {
        const ast::OperatorInfo& info = info_of(*which);
        if (info.precedence < lowest_precedence) break;
        if (is_comparison(info.op) && !chain.operators.empty() &&
            is_comparison(info_of(chain.operators.back().which).op)) {
            fail(peek().location, "comparisons do not chain", "write 'a < b && b < c', or add parentheses");
        }
        chain.operators.push_back({*which, take().location});
        chain.operands.push_back(binary(info.precedence + 1));
    }
    if (chain.operators.empty()) return std::move(chain.operands[0]);
    return chain;
}

Expression ExpressionParser::unary() {
    const auto which = ast::unary_operator(peek().text);
    if (!which) return postfix();
    const Nesting nesting(*this);
    const Location location = take().location;
    Expression result = wrap(Kind::Unary, unary());
    result.location = location;
    result.operators.push_back({*which, location});
    return result;
}

Expression ExpressionParser::postfix() {
    Expression result = primary();
    // Each suffix deepens the tree. Those after the first are rare, so only they are counted.
    std::optional<Nesting> nesting;
    for (int suffixes = 0; at("[") || at("."); ++suffixes) {
        if (suffixes == 1) nesting.emplace(*this);
        if (nesting) nesting->deepen();
        if (take().text == ".") {
            result = wrap(Kind::Field, std::move(result));
            result.text = peek().kind == Token::Kind::Number ? std::string(take().text) : name().text;
        } else {
            result = wrap(Kind::Index, std::move(result));
            list("]", [&] { result.operands.push_back(subscript()); });
        }
    }
    return result;
}

Expression ExpressionParser::subscript() {
    Expression slice{.kind = Kind::Slice, .location = peek().location};
    if (!at("..")) {
        Expression first = expression();
        if (!at("..")) return first;
        slice.operands.push_back(std::move(first));
        slice.text = "a";
    }
    slice.text += take().text;
    if (at(",") || at("]")) return slice;
    slice.operands.push_back(expression());
    slice.text += "b";
    return slice;
}

Expression ExpressionParser::parenthesised() {
    Expression tuple{.kind = Kind::Tuple, .location = take().location};
    tuple.operands.push_back(expression());
    if (!accept(",")) {
        expect(")");
        return std::move(tuple.operands[0]);
    }
    list(")", [&] { tuple.operands.push_back(expression()); });
    if (tuple.operands.size() == 1) return std::move(tuple.operands[0]);
    return tuple;
}

Expression ExpressionParser::block_value() {
    Expression block{.kind = Kind::Block, .location = take().location};
    while (at("let") || at("const")) block.statements.push_back(naming());
    block.operands.push_back(expression());
    if (!accept("}")) expected("'}'", "a block that is an expression holds 'let's, and then its value with no ';'");
    return block;
}

Expression ExpressionParser::primary() {
    if (at("(")) return parenthesised();
    if (at("{")) return block_value();
    const Token& token = peek();
    Expression result{.location = token.location, .text = std::string(token.text)};
    if (accept("[")) {
        result.kind = Kind::List;
        list("]", [&] {
            result.operands.push_back(expression());
            if (result.operands.size() > 1 || !accept("for")) return;
            result.ranges = ranges();
            if (!at("]")) expected("']'");
        });
        return result;
    }
    if (token.kind == Token::Kind::Name) {
        result.kind = at("(", 1) ? Kind::Call : at("...", 1) ? Kind::Pack : Kind::Name;
    } else if (token.kind == Token::Kind::String) {
        result.kind = Kind::String;
        result.text = unescape(token);
    } else if (at("true") || at("false")) {
        result.kind = Kind::Boolean;
    } else if (token.kind != Token::Kind::Number) {
        expected("an expression", at("if") ? "'select(condition, then, else)' chooses between two values" : "");
    }
    take();
    if (result.kind == Kind::Pack) take();
    if (result.kind == Kind::Call) arguments(result);
    return result;
}

void ExpressionParser::arguments(Expression& call) {
    expect("(");
    list(")", [&] {
        call.operands.push_back(expression());
        if (!accept("for")) return;
        call.ranges = ranges();
        if (!at(")")) expected("')'", "a reduction looks like 'sum(a[i, j] for i in 0..H, j in 0..W)'");
    });
}

/// `rev` is no keyword, so `rev(n)..m` may be a call.
bool ExpressionParser::at_reversed_range() const {
    if (!at("rev") || !at("(", 1)) return false;
    int open = 1;
    for (size_t ahead = 2; open > 0 && peek(ahead).kind != Token::Kind::End; ++ahead) {
        if (open == 1 && at("..", ahead)) return true;
        if (at("(", ahead) || at("[", ahead)) ++open;
        if (at(")", ahead) || at("]", ahead)) --open;
    }
    return false;
}

ast::Range ExpressionParser::range() {
    ast::Range result{.variable = name()};
    result.is_pack = accept("...");
    expect("in");
    result.reversed = at_reversed_range();
    if (result.reversed) next_ += 2;
    result.begin = expression();
    if (!accept("..")) expected("'..'", "a range looks like '0..N', and leaves out its end");
    result.end = expression();
    if (result.reversed) expect(")");
    if (accept("step")) result.step = expression();
    if (result.reversed && result.step) {
        fail(result.step->location, "a reversed range takes no 'step'", "count by one, and scale the variable");
    }
    return result;
}

std::vector<ast::Range> ExpressionParser::ranges() {
    std::vector<ast::Range> result;
    do {
        if (result.size() == kMaxRanges)
            fail(peek().location, fmt::format("one 'for' has at most {} ranges", kMaxRanges));
        result.push_back(range());
        if (accept("if")) result.back().filter = expression();
    } while (accept(",") && peek().kind == Token::Kind::Name);
    return result;
}

}  // namespace weft::syntax
