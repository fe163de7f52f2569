#include "formatter/words.h"

#include <algorithm>

#include "compiler/syntax/lexer.h"

namespace weft::formatter {
namespace {

using syntax::Token;
using Role = Word::Role;

bool is_any(std::string_view text, std::initializer_list<std::string_view> choices) {
    return std::ranges::find(choices, text) != choices.end();
}

class WordReader {
  public:
    explicit WordReader(std::string_view text)
        : text_(text), tokens_(syntax::tokenise(text, 0)), words_(tokens_.size()), notes_(tokens_.size()) {}

    std::vector<Word> read(const std::vector<ast::Schedule>& schedules) {
        for (const ast::Schedule& schedule : schedules) {
            for (const ast::Name& target : schedule.targets) mark_name(target);
            mark_lines(schedule.lines);
        }
        for (size_t at = 0; at < words_.size(); ++at) {
            words_[at].text = tokens_[at].text;
            read_gap(at);
            place(at);
            notes_[at].ends_operand = ends_operand(at);
            if (at == 0) continue;
            words_[at].follows_space = needs_space(at);
            words_[at].split = split_before(at);
        }
        return std::move(words_);
    }

  private:
    struct Note {
        bool ends_operand = false;
        bool continues_name = false;  ///< In a schedule, as all but the first token of `cpu:x86-64-v3` do.
        bool starts_schedule_line = false;
    };

    /// Returns the number of the name's first token.
    size_t mark_name(const ast::Name& name) {
        const auto place_of = [](const auto& item) { return std::pair(item.location.line, item.location.column); };
        const size_t first = std::ranges::lower_bound(tokens_, place_of(name), {}, place_of) - tokens_.begin();
        for (size_t at = first + 1, length = tokens_[first].text.size(); length < name.text.size(); ++at) {
            notes_[at].continues_name = true;
            length += tokens_[at].text.size();
        }
        return first;
    }

    void mark_lines(const std::vector<ast::ScheduleLine>& lines) {
        for (const ast::ScheduleLine& line : lines) {
            notes_[mark_name(line.stage) - 1].starts_schedule_line = true;
            mark_lines(line.inner);
        }
    }

    std::string_view gap_before(size_t at) const {
        return {at == 0 ? text_.begin() : tokens_[at - 1].text.end(), tokens_[at].text.begin()};
    }

    void read_gap(size_t at) {
        Word& word = words_[at];
        std::string_view gap = gap_before(at);
        word.starts_line = gap.find('\n') != std::string_view::npos;
        while (true) {
            const size_t start = gap.find("//");
            const auto line_ends = std::ranges::count(gap.substr(0, start), '\n');
            word.follows_blank_line = line_ends > 1;
            if (start == std::string_view::npos) return;
            std::string_view comment = gap.substr(start, gap.find('\n', start) - start);
            gap.remove_prefix(start + comment.size());
            comment = comment.substr(0, comment.find_last_not_of(" \t\f\v") + 1);
            if (at > 0 && line_ends == 0) {
                words_[at - 1].comment_after = comment;
            } else {
                word.comments_above.push_back({comment, line_ends > 1});
            }
        }
    }

    /// Finds the word's role, its bracket and its head.
    void place(size_t at) {
        Word& word = words_[at];
        word.parent = open_;
        if (notes_[at].continues_name) {
            word.head = words_[at - 1].head;
        } else if (is_any(word.text, {")", "]", "}"}) ||
                   (word.text == ">" && open_ != kNoWord && words_[open_].text == "<")) {
            Word& opener = words_[open_];
            opener.partner = at;
            word.role = Role::Closes;
            word.is_block = opener.is_block;
            word.partner = open_;
            word.head = opener.head;
            open_ = word.parent = opener.parent;
        } else {
            word.head = is_head(at) ? at : words_[at - 1].head;
            const bool opens_types =
                word.text == "<" && at >= 2 && is_any(words_[at - 2].text, {"fn", "pipeline", "kernel"});
            if (!opens_types && !is_any(word.text, {"(", "[", "{"})) return;
            word.role = Role::Opens;
            word.is_block = word.text == "{" && (open_ == kNoWord || words_[open_].is_block) &&
                            (word.head == at || notes_[at - 1].ends_operand ||
                             is_any(words_[at - 1].text, {"else", ",", "schedule"}));
            open_ = at;
        }
    }

    bool is_head(size_t at) const {
        if (at == 0 || notes_[at].starts_schedule_line || tokens_[at].kind == Token::Kind::End) return true;
        const Word& before = words_[at - 1];
        if (before.role == Role::Opens) return true;
        if (!is_among_statements(words_, words_[at])) return before.text == ",";
        return (before.text == ";" || before.is_block) && !is_any(words_[at].text, {"else", ";"});
    }

    bool ends_operand(size_t at) const {
        const Word& word = words_[at];
        if (notes_[at].continues_name || (at > 0 && notes_[at - 1].starts_schedule_line)) return true;
        switch (tokens_[at].kind) {
            case Token::Kind::Name: return word.text != "step" || word.head == at || !notes_[at - 1].ends_operand;
            case Token::Kind::Keyword: return is_any(word.text, {"true", "false"});
            case Token::Kind::Symbol: return word.text == "..." || (word.role == Role::Closes && !word.is_block);
            default: return true;
        }
    }

    bool is_unary(size_t at) const {
        return ast::unary_operator(words_[at].text) && !notes_[at].continues_name && !notes_[at - 1].ends_operand;
    }

    bool needs_space(size_t at) const {
        const Word& before = words_[at - 1];
        const Word& word = words_[at];
        // A dot beside a literal could join it, or part from it.
        const auto is_literal = [&](size_t index) {
            return tokens_[index].kind != Token::Kind::Name && tokens_[index].kind != Token::Kind::Symbol;
        };
        if (notes_[at].continues_name || (word.text == "." && is_literal(at - 1)) ||
            (before.text == "." && is_literal(at)))
            return !gap_before(at).empty();
        if (is_any(word.text, {",", ";"})) return false;
        if (before.text == "{") return word.text != "}";
        if (word.text == "}" || notes_[at - 1].continues_name ||
            (before.text.ends_with('.') && word.text.starts_with('.')))
            return true;
        if (before.role == Role::Opens || word.role == Role::Closes || is_unary(at - 1)) return false;
        if (is_any(word.text, {":", ".", "..."}) || is_any(before.text, {".", ".."})) return false;
        if (word.text == "..") return before.text == ",";
        return word.role != Role::Opens || word.text == "{" || !(notes_[at - 1].ends_operand || word.text == "<");
    }

    Split split_before(size_t at) const {
        const Word& before = words_[at - 1];
        const Word& word = words_[at];
        if (notes_[at].continues_name || word.role == Role::Closes || word.is_block || word.text == ";")
            return Split::Never;
        const bool follows_operand = notes_[at - 1].ends_operand;
        if (word.parent == kNoWord && follows_operand && is_any(word.text, {"where", "version", "grid", "extern"}))
            return Split::Clause;
        if (before.text == ",") return Split::Comma;
        if (word.text == "->") return Split::Arrow;
        if (before.text.ends_with('=') && !ast::binary_operator(before.text)) return Split::Value;
        if (!follows_operand || word.role == Role::Opens) return Split::Never;
        if (word.text == "for") return Split::Ranges;
        if (word.text == "if") return Split::Filter;
        const auto which = ast::binary_operator(word.text);
        return which ? static_cast<Split>(static_cast<int>(Split::Operator) + info_of(*which).precedence)
                     : Split::Never;
    }

    std::string_view text_;
    std::vector<Token> tokens_;
    std::vector<Word> words_;
    std::vector<Note> notes_;
    size_t open_ = kNoWord;  ///< The innermost bracket that is not yet closed.
};

}  // namespace

std::vector<Word> read_words(std::string_view text, const std::vector<ast::Schedule>& schedules) {
    return WordReader(text).read(schedules);
}

}  // namespace weft::formatter
