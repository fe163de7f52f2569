#include "compiler/syntax/lexer.h"

#include <fmt/core.h>

#include <algorithm>

#include <bit>
#include "compiler/syntax/encoding.h"
#include "compiler/syntax/fail.h"

namespace weft::syntax {
namespace {

constexpr std::string_view kKeywords[] = {"const", "fn",       "pipeline", "kernel", "let",  "var", "shared",
                                          "inout", "where",    "if",       "else",   "for",  "in",  "while",
                                          "break", "continue", "return",   "true",   "false"};

/// Longest first.
constexpr std::string_view kLongSymbols[] = {"<<=", ">>=", "...", "..", "->", "<<", ">>", "<=", ">=", "==", "!=",
                                             "&&",  "||",  "+=",  "-=", "*=", "/=", "%=", "&=", "|=", "^="};
constexpr std::string_view kShortSymbols = "()[]{},;:.=+-*/%&|^!~<>";

/// What other languages have.
struct Habit {
    std::string_view text;
    std::string_view remedy;
};
constexpr Habit kHabits[] = {
    {"/*", "a comment starts with '//' and ends with its line"},
    {"#", "a comment starts with '//', and 'const' names a constant"},
    {"..=", "a range leaves out its end: write 'a..b + 1'"},
    {"**", "write 'pow(a, b)'"},
    {"++", "write '+= 1'"},
    {"?", "write 'select(condition, then, else)'"},
};

bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }

/// Beyond ASCII, all but the blocks of spaces, punctuation and signs, which look like other tokens or like nothing.
bool is_letter(char32_t code) {
    const auto within = [&](char32_t low, char32_t high) { return code >= low && code <= high; };
    if (code < 0xC0) return within('a', 'z') || within('A', 'Z') || code == '_' || code == 0xB5;
    return code != 0xD7 && code != 0xF7 && !within(0x2000, 0x2BFF) && !within(0x3000, 0x303F) &&
           !within(0xFE00, 0xFFFF);
}

struct Character {
    char32_t code = 0;
    size_t bytes = 0;
};

class Lexer {
  public:
    Lexer(std::string_view text, uint32_t file) : rest_(text), here_{file, 1, 1} {}

    std::vector<Token> run() {
        std::vector<Token> tokens;
        Location after_last = here_;
        for (skip_blanks(); !rest_.empty(); skip_blanks()) {
            const std::string_view start = rest_;
            Token token{.location = here_};
            const bool touches = !tokens.empty() && tokens.back().text.end() == rest_.begin();
            const bool is_mark = touches && (accept_version_mark() || accept_item_mark(tokens.back()));
            token.kind = is_mark ? Token::Kind::Symbol : touches && tokens.back().text == "." ? scan_field() : scan();
            token.text = start.substr(0, start.size() - rest_.size());
            if (token.kind == Token::Kind::Name && std::ranges::count(kKeywords, token.text) != 0) {
                token.kind = Token::Kind::Keyword;
            }
            tokens.push_back(token);
            after_last = here_;
        }
        tokens.push_back({Token::Kind::End, rest_, after_last});
        return tokens;
    }

  private:
    Character current() const {
        if (rest_.empty()) return {};
        if (rest_[0] == kInvalidMark) {
            fail(here_, fmt::format("the byte 0x{:02X} is not valid UTF-8", static_cast<unsigned>(byte_at(1))),
                 "save the file as UTF-8");
        }
        const auto ones = static_cast<size_t>(std::countl_one(static_cast<unsigned char>(rest_[0])));
        Character character{byte_at(0) & (0x7FU >> ones), std::max<size_t>(ones, 1)};
        for (size_t i = 1; i < ones; ++i) character.code = character.code << 6U | (byte_at(i) & 0x3FU);
        return character;
    }

    char32_t byte_at(size_t ahead) const { return ahead < rest_.size() ? static_cast<unsigned char>(rest_[ahead]) : 0; }

    void advance(size_t count = 1) {
        for (; count > 0; --count) {
            const Character character = current();
            rest_.remove_prefix(character.bytes);
            here_.line += character.code == '\n' ? 1 : 0;
            here_.column = character.code == '\n' ? 1 : here_.column + 1;
        }
    }

    void skip_blanks() {
        while (!rest_.empty()) {
            if (rest_.starts_with("//")) {
                while (!rest_.empty() && rest_[0] != '\n') advance();
            } else if (std::string_view(" \t\n\f\v").find(rest_[0]) != std::string_view::npos) {
                advance();
            } else {
                return;
            }
        }
    }

    /// The '#' of `counts#2`, by which a schedule names a stage's second definition.
    bool accept_version_mark() {
        if (byte_at(0) != '#' || !is_digit(byte_at(1))) return false;
        advance();
        return true;
    }

    /// The '.' of `t.0`, which starts no number.
    bool accept_item_mark(const Token& before) {
        const bool has_items = before.kind == Token::Kind::Name || before.text == ")" || before.text == "]" ||
                               (before.kind == Token::Kind::Number && !before.text.starts_with('.'));
        if (!has_items || byte_at(0) != '.' || !is_digit(byte_at(1))) return false;
        advance();
        return true;
    }

    Token::Kind scan_field() {
        if (!is_digit(byte_at(0))) return scan();
        while (is_digit(byte_at(0))) advance();
        return Token::Kind::Number;
    }

    Token::Kind scan() {
        const char32_t code = current().code;
        if (is_letter(code)) {
            while (is_letter(current().code) || is_digit(current().code)) advance();
            return Token::Kind::Name;
        }
        if (is_digit(code) || (code == '.' && is_digit(byte_at(1)))) return scan_number();
        return code == '"' ? scan_string() : scan_symbol();
    }

    /// Takes all that could belong to a number, so that `1.0f` is refused whole.
    Token::Kind scan_number() {
        const bool hexadecimal = rest_.starts_with("0x") || rest_.starts_with("0X");
        while (true) {
            const char32_t code = current().code;
            if (!is_digit(code) && !is_letter(code) && (code != '.' || byte_at(1) == '.')) return Token::Kind::Number;
            const bool exponent = !hexadecimal && (code == 'e' || code == 'E');
            advance(exponent && (byte_at(1) == '+' || byte_at(1) == '-') ? 2 : 1);
        }
    }

    Token::Kind scan_string() {
        const Location start = here_;
        advance();
        while (!rest_.starts_with('"')) {
            if (rest_.empty() || rest_[0] == '\n') fail(start, "this string does not end", "close it with '\"'");
            advance(rest_[0] == '\\' ? 2 : 1);
        }
        advance();
        return Token::Kind::String;
    }

    Token::Kind scan_symbol() {
        for (const Habit& habit : kHabits) {
            if (!rest_.starts_with(habit.text)) continue;
            fail(here_, fmt::format("Weft has no '{}'", habit.text), std::string(habit.remedy));
        }
        for (const std::string_view symbol : kLongSymbols) {
            if (!rest_.starts_with(symbol)) continue;
            advance(symbol.size());
            return Token::Kind::Symbol;
        }
        if (kShortSymbols.find(rest_[0]) == std::string_view::npos) refuse_character();
        advance();
        return Token::Kind::Symbol;
    }

    [[noreturn]] void refuse_character() const {
        const auto [code, bytes] = current();
        const std::string number = fmt::format("U+{:04X}", static_cast<uint32_t>(code));
        if (code < ' ' || code == 0x7F) {
            fail(here_, "unexpected control character " + number,
                 code == 0 ? "is this a text file? Save it as UTF-8; UTF-16 needs a byte-order mark"
                           : "is this a text file?");
        }
        fail(here_, fmt::format("unexpected character '{}' ({})", rest_.substr(0, bytes), number),
             bytes > 1 ? "retype it: spaces, quotes and operators are plain ASCII" : "");
    }

    std::string_view rest_;
    Location here_;
};

}  // namespace

std::vector<Token> tokenise(std::string_view text, uint32_t file) { return Lexer(text, file).run(); }

std::span<const std::string_view> keywords() { return kKeywords; }

}  // namespace weft::syntax
