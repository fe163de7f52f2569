#include "lsp/declarations.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace weft::lsp {
namespace {

using syntax::Token;
using Kind = Declaration::Kind;
using Numbers = std::vector<size_t>;  ///< Of declarations.

/// What is known of the statement, the signature or the parameter that is being read.
struct Statement {
    size_t first = 0;        ///< The number of its first token.
    bool has_value = false;  ///< Its `=`, or its `return`, has been passed.
    Numbers summarised;      ///< Those that it declares for what follows.
    Numbers bound;           ///< Its index variables, which end with it.
};

struct Scope {
    enum class Shape : uint8_t { File, Routine, Block, Value, Brackets };

    Shape shape = Shape::File;
    size_t start = 0;  ///< An offset.
    /// The depth of the scope that gets the stages defined here: a loop's body, or the routine's.
    size_t home_of_stages = 0;
    Statement statement;
    Numbers declared;
};
using Shape = Scope::Shape;

class Finder {
  public:
    explicit Finder(const Text& text) : text_(text), tokens_(text.tokens()), scopes_(1) {}

    Declarations run() {
        for (; next_ < tokens_.size(); ++next_) step();
        close_to(1);
        end_statement();
        return std::move(found_);
    }

  private:
    /// Returns a token's text, counting from the one at hand; empty beyond either end.
    std::string_view word(ptrdiff_t ahead = 0) const {
        return next_ + ahead < tokens_.size() ? tokens_[next_ + ahead].text : "";
    }
    bool at(std::initializer_list<std::string_view> choices, ptrdiff_t ahead = 0) const {
        return std::ranges::find(choices, word(ahead)) != choices.end();
    }
    bool has_kind(Token::Kind kind, ptrdiff_t ahead = 0) const {
        return next_ + ahead < tokens_.size() && tokens_[next_ + ahead].kind == kind;
    }
    size_t offset_of(size_t token) const {
        return token < tokens_.size() ? text_.offset_of(tokens_[token].text) : text_.view().size();
    }
    Scope& scope() { return scopes_.back(); }
    /// Returns the scope so many levels out, or the file's.
    Scope& outer(size_t levels) { return scopes_[scopes_.size() - 1 - std::min(levels, scopes_.size() - 1)]; }
    std::string_view first_word_of(const Scope& holder) const {
        return tokens_[std::min(holder.statement.first, next_)].text;
    }

    void step() {
        if (at({"fn", "pipeline", "kernel"})) {
            start_routine();
        } else if (at({"(", "[", "{"})) {
            open();
        } else if (at({")", "]"})) {
            if (scope().shape == Shape::Brackets) close_to(scopes_.size() - 1);
        } else if (at({"}", ";"})) {
            close_brackets();
            word() == "}" ? close_brace() : close_statement();
        } else if (word() == ",") {
            if (outer(1).shape == Shape::Routine && scope().shape == Shape::Brackets) end_statement();
        } else if (at({"let", "var", "shared", "const"})) {
            close_brackets();
            end_statement();
            scope().statement.first = next_;
            if (word(1) != "for") declare_targets();
        } else if (word() == "return" || (word().ends_with('=') && !at({"==", "!=", "<=", ">="}))) {
            scope().statement.has_value = true;
        } else if (has_kind(Token::Kind::Name)) {
            read_name();
        }
    }

    size_t declare(Kind kind, std::string_view name, Numbers& ends_with, size_t visible_from) {
        const size_t number = found_.names.size();
        found_.names.push_back({kind, name, name, routine_, visible_from});
        ends_with.push_back(number);
        if (!routine_.empty()) latest_[name] = number;
        return number;
    }

    bool is_local(std::string_view name) const {
        const auto found = latest_.find(name);
        return found != latest_.end() && found_.names[found->second].visible_to == SIZE_MAX;
    }

    void start_routine() {
        close_to(1);
        end_statement();
        is_in_pipeline_ = word() == "pipeline";
        scopes_.push_back({.shape = Shape::Routine, .start = offset_of(next_), .statement = {.first = next_}});
        if (has_kind(Token::Kind::Name, 1))
            scope().statement.summarised.push_back(
                declare(word() == "fn" ? Kind::Function : Kind::Entry, word(1), scopes_[0].declared, 0));
        routine_ = has_kind(Token::Kind::Name, 1) ? word(1) : word();
        if (word(2) != "<") return;
        for (next_ += 2; has_kind(Token::Kind::Name, 1) || word(1) == ","; ++next_) {
            if (word(1) != ",") declare(Kind::TypeParameter, word(1), scope().declared, scope().start);
        }
    }

    void open() {
        Scope inner{Shape::Brackets, offset_of(next_), scope().home_of_stages, {.first = next_ + 1}};
        // A signature's brackets that are still open at a brace are not going to be closed.
        if (word() == "{" && scopes_.size() > 1 && scopes_[1].shape == Shape::Routine &&
            scopes_.back().home_of_stages == 0)
            close_to(2);
        if (word() == "{") {
            const bool is_value = scope().statement.has_value || scope().shape >= Shape::Value;
            const bool is_loop = first_word_of(scope()) == "for" || first_word_of(scope()) == "while";
            inner.shape = is_value ? Shape::Value : Shape::Block;
            if (scope().shape == Shape::Routine || (is_loop && !is_value)) inner.home_of_stages = scopes_.size();
            if (scope().shape == Shape::Routine) end_statement();
        }
        scopes_.push_back(std::move(inner));
    }

    void close_brackets() {
        while (scope().shape == Shape::Brackets) close_to(scopes_.size() - 1);
    }

    void close_brace() {
        const Shape closed = scope().shape;
        close_to(std::max<size_t>(scopes_.size() - 1, 1));
        if (closed != Shape::Value) close_statement();
    }

    void close_statement() {
        end_statement();
        if (scope().shape == Shape::Routine) close_to(1);
        scope().statement.first = next_ + 1;
    }

    /// Ends the scopes that lie deeper, at the token at hand.
    void close_to(size_t depth) {
        for (; scopes_.size() > depth; scopes_.pop_back()) {
            end_statement();
            for (const size_t number : scope().declared) found_.names[number].visible_to = offset_of(next_);
        }
        if (depth == 1) routine_ = {};
    }

    /// Ends it before the token at hand.
    void end_statement() {
        const Statement ended = std::exchange(scope().statement, {.first = next_ + 1});
        for (const size_t number : ended.bound) found_.names[number].visible_to = offset_of(next_);
        for (const size_t number : ended.summarised) {
            Declaration& declaration = found_.names[number];
            declaration.summary = {tokens_[ended.first].text.begin(), word(-1).end()};
            declaration.visible_from = std::min(declaration.visible_from, offset_of(next_) + 1);
        }
    }

    /// The names after `let` and its kin are visible once their statement has ended.
    void declare_targets() {
        const Kind kind = word() == "const" ? Kind::Constant : Kind::Variable;
        const bool is_tuple = word(1) == "(";
        for (ptrdiff_t ahead = is_tuple ? 2 : 1; has_kind(Token::Kind::Name, ahead); ahead += 2) {
            const bool is_family = word(ahead + 1) == "[";
            if (is_family && is_local(word(ahead))) return;
            Scope& home = is_family && scope().home_of_stages != 0 ? scopes_[scope().home_of_stages] : scope();
            scope().statement.summarised.push_back(
                declare(kind, word(ahead), home.declared, routine_.empty() ? 0 : SIZE_MAX));
            if (!is_tuple || word(ahead + 1) != ",") return;
        }
    }

    void read_name() {
        if (scope().shape == Shape::File && word() == "import" && has_kind(Token::Kind::String, 1)) {
            found_.imports.push_back(word(1).substr(1, word(1).size() - 2));
        } else if (word(1) == "in" || (word(1) == "..." && word(2) == "in")) {
            declare_index();
        } else if (scope().home_of_stages == 0) {
            read_name_in_signature();
        } else if (is_in_pipeline_ && !is_local(word())) {
            read_name_in_target();
        }
    }

    /// A range's variable is visible in the whole of the brackets or the statement that it stands in.
    void declare_index() {
        const bool is_bracketed = scope().shape == Shape::Brackets;
        declare(Kind::Index, word(), is_bracketed ? scope().declared : scope().statement.bound,
                is_bracketed ? scope().start : offset_of(scope().statement.first));
    }

    bool stands_alone() const { return at({"[", ","}, -1) && at({"]", ",", "..."}, 1); }

    void read_name_in_signature() {
        if (scope().shape != Shape::Brackets) return;
        if (outer(1).shape == Shape::Routine && word(1) == ":") {
            scope().statement.summarised.push_back(declare(Kind::Parameter, word(), outer(1).declared, outer(1).start));
        } else if (outer(2).shape == Shape::Routine && stands_alone() && word() != "_" && !is_local(word())) {
            declare(Kind::Dimension, word(), outer(2).declared, outer(2).start);
        }
    }

    /// Left of a `=`, a new name is a stage if it has subscripts, and an index variable if it is one.
    void read_name_in_target() {
        size_t levels = 0;
        while (levels < 2 && outer(levels).shape == Shape::Brackets) ++levels;
        Scope& block = outer(levels);
        const size_t first = block.statement.first;
        if (block.shape != Shape::Block || block.statement.has_value || first > next_) return;
        const bool is_tuple = tokens_[first].text == "(";
        if (!is_tuple && tokens_[first].kind != Token::Kind::Name) return;
        const size_t levels_of_stage = is_tuple ? 1 : 0;
        if (levels == levels_of_stage && word(1) == "[") {
            block.statement.summarised.push_back(
                declare(Kind::Stage, word(), scopes_[block.home_of_stages].declared, offset_of(next_)));
        } else if (levels == levels_of_stage + 1 && stands_alone() && (is_tuple || tokens_[first + 1].text == "[")) {
            declare(Kind::Index, word(), block.statement.bound, offset_of(first));
        }
    }

    const Text& text_;
    const std::vector<Token>& tokens_;
    size_t next_ = 0;
    std::vector<Scope> scopes_;  ///< The file's comes first.
    std::string_view routine_;
    bool is_in_pipeline_ = false;
    std::unordered_map<std::string_view, size_t> latest_;  ///< The last local declaration of each name.
    Declarations found_;
};

}  // namespace

Declarations find_declarations(const Text& text) { return Finder(text).run(); }

std::string comment_above(const Text& text, const Declaration& declaration) {
    const auto trimmed = [&](size_t number) {
        const std::string_view line = text.line(number);
        return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
    };
    size_t number = text.range_of(declaration.summary).start.line;
    if (trimmed(number).begin() != declaration.summary.begin()) return "";
    const size_t end = number;
    while (number > 0 && trimmed(number - 1).starts_with("//")) --number;
    std::string comment;
    for (; number < end; ++number) {
        const std::string_view line = trimmed(number);
        comment.append(comment.empty() ? "" : "\n")
            .append(line.substr(std::min(line.find_first_not_of("/ "), line.size())));
    }
    return comment;
}

}  // namespace weft::lsp
