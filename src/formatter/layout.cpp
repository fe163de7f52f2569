#include "formatter/layout.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "formatter/lines.h"

namespace weft::formatter {
namespace {

using Role = Word::Role;

constexpr size_t kIndent = 4;
/// Brackets up to this wide, as those of subscripts are, stay on one line even if it is too long.
constexpr size_t kNarrowBrackets = 16;

class Layout {
  public:
    explicit Layout(std::vector<Word> words) : words_(std::move(words)), indents_(words_.size()) {
        ends_.push_back(0);
        for (const Word& word : words_)
            ends_.push_back(ends_.back() + (word.follows_space ? 1 : 0) + width_of(word.text));
    }

    std::string run() {
        join_strays();
        break_statements();
        for (size_t first = 0; first < words_.size();) {
            const size_t end = end_of_line(first);
            std::fill(indents_.data() + first, indents_.data() + end, indent_of(first));
            if (!fits(indents_[first], first, end) && wrap(first, end)) continue;
            add_line(first, end);
            first = end;
        }
        return join_lines(lines_);
    }

  private:
    using Places = std::vector<size_t>;

    size_t end_of_line(size_t first) const {
        size_t end = first + 1;
        while (end < words_.size() && !words_[end].starts_line) ++end;
        return end;
    }

    size_t width(size_t first, size_t end) const {
        return ends_[end] - ends_[first] - (words_[first].follows_space ? 1 : 0);
    }
    bool fits(size_t indent, size_t first, size_t end) const { return indent + width(first, end) <= kColumns; }

    /// Moves what belongs at the end of a line up to it. A brace may stand alone below a signature of several lines.
    void join_strays() {
        size_t line_start = 0;
        for (size_t at = 1; at < words_.size(); ++at) {
            Word& word = words_[at];
            const bool opens_body = word.is_block && word.role == Role::Opens && word.head != at;
            const bool follows_long_signature = word.parent == kNoWord && line_start > word.head;
            const bool is_stray =
                word.text == ";" || word.text == "," || word.text == "else" || (opens_body && !follows_long_signature);
            if (is_stray && word.comments_above.empty() && words_[at - 1].comment_after.empty())
                word.starts_line = false;
            if (word.starts_line) line_start = at;
        }
    }

    /// Gives each statement a line, unless it stands between braces that are on one line.
    void break_statements() {
        for (size_t at = 0; at < words_.size(); ++at) {
            Word& word = words_[at];
            word.starts_line = word.starts_line || (word.parent == kNoWord && word.head == at);
        }
        size_t next_line = words_.size();
        for (size_t at = words_.size(); at-- > 0;) {
            if (words_[at].text == "{" && words_[at].partner >= next_line) open_up(at);
            if (words_[at].starts_line) next_line = at;
        }
    }

    /// Breaks the line inside both brackets of a pair, and before each statement between them.
    void open_up(size_t opener) {
        const size_t closer = words_[opener].partner;
        words_[opener + 1].starts_line = words_[closer].starts_line = true;
        if (words_[opener].text != "{") return;
        for (size_t at = opener + 1; at < closer; at = after(at)) {
            if (words_[at].head == at) words_[at].starts_line = true;
        }
    }

    /// Returns the next word that is not inside this one's brackets.
    size_t after(size_t at) const { return (words_[at].role == Role::Opens ? words_[at].partner : at) + 1; }

    /// Returns the indentation of a bracket's partner, if that starts a line.
    size_t anchor_of(size_t opener) const { return indents_[words_[opener].is_block ? words_[opener].head : opener]; }

    /// Returns the indentation of a line that starts with this word.
    size_t indent_of(size_t at) const {
        const Word& word = words_[at];
        if (word.role == Role::Closes) return anchor_of(word.partner);
        const size_t base = word.parent == kNoWord ? 0 : anchor_of(word.parent) + kIndent;
        if (word.head == at || word.is_block || word.text == "else") return base;
        if (is_among_statements(words_, word)) return base + kIndent;
        const bool is_range = word.split == Split::Ranges || word.split == Split::Filter;
        return words_[word.head].starts_line && !is_range ? base + kIndent : base;
    }

    /// What a line offers, outside the brackets that open and close on it.
    struct Choices {
        Places blocks;
        size_t widest_brackets = kNoWord;
        size_t brackets_width = kNarrowBrackets;
        std::map<Split, Places> splits;
    };

    Choices choices_in(size_t first, size_t end) const {
        Choices choices;
        for (size_t at = first; at < end;) {
            const Word& word = words_[at];
            if (at > first && word.split != Split::Never) choices.splits[word.split].push_back(at);
            const bool is_pair = word.role == Role::Opens && word.partner < end;
            if (is_pair && word.is_block && word.partner > at + 1) choices.blocks.push_back(at);
            if (is_pair && width(at, after(at)) > choices.brackets_width) {
                choices.widest_brackets = at;
                choices.brackets_width = width(at, after(at));
            }
            at = is_pair ? after(at) : at + 1;
        }
        return choices;
    }

    /// Adds breaks to a line that is too long, and returns whether it could. The parts may still be too long.
    bool wrap(size_t first, size_t end) {
        const Choices choices = choices_in(first, end);
        for (const size_t block : choices.blocks) open_up(block);
        if (!choices.blocks.empty()) return true;

        // Tighter operators wait until the loosest have been used.
        const auto loosest = choices.splits.lower_bound(Split::Operator);
        const bool has_operator = loosest != choices.splits.end();
        for (const auto& [split, places] : choices.splits) {
            const bool is_list = split == Split::Comma && words_[first].head == first &&
                                 !is_among_statements(words_, words_[first]) && !holds_only_numbers(first, end);
            if (split == Split::Clause || is_list) return break_at(places);
            if (split <= Split::Comma || all_fit(first, places, end)) return break_at(fewest_of(first, places, end));
            if (split >= Split::Operator) break;
        }
        const bool overflow_alone = indents_[first] + kIndent + choices.brackets_width > kColumns;
        if (choices.widest_brackets != kNoWord && (overflow_alone || !has_operator)) {
            open_up(choices.widest_brackets);
            return true;
        }
        return has_operator && break_at(fewest_of(first, loosest->second, end));
    }

    bool holds_only_numbers(size_t first, size_t end) const {
        return std::all_of(words_.data() + first, words_.data() + end, [](const Word& word) {
            return std::isdigit(static_cast<unsigned char>(word.text[0])) != 0 || word.text == "," || word.text == "-";
        });
    }

    /// Whether no line would be too long if one started at each of the places.
    bool all_fit(size_t first, const Places& places, size_t end) const {
        for (const size_t place : places) {
            if (!fits(indent_of(first), first, place)) return false;
            first = place;
        }
        return fits(indent_of(first), first, end);
    }

    /// Returns the places at which to break so that each line holds as much as it can.
    Places fewest_of(size_t first, const Places& places, size_t end) const {
        Places chosen;
        for (size_t i = 0; i < places.size(); ++i) {
            if (!fits(indent_of(first), first, i + 1 < places.size() ? places[i + 1] : end))
                chosen.push_back(first = places[i]);
        }
        return chosen;
    }

    bool break_at(const Places& places) {
        for (const size_t place : places) words_[place].starts_line = true;
        return !places.empty();
    }

    void add_line(size_t first, size_t end) {
        const Word& word = words_[first];
        const bool closes = word.role == Role::Closes;
        bool allows_blank = first > 0 && words_[first - 1].role != Role::Opens;
        for (const Comment& comment : word.comments_above) {
            if (comment.follows_blank_line && allows_blank) lines_.emplace_back();
            lines_.push_back({std::string(indents_[first] + (closes ? kIndent : 0), ' ').append(comment.text)});
            allows_blank = true;
        }
        if (word.text.empty()) return;
        if (word.follows_blank_line && allows_blank && !closes) lines_.emplace_back();
        std::string code(indents_[first], ' ');
        for (size_t at = first; at < end; ++at)
            code.append(at > first && words_[at].follows_space ? " " : "").append(words_[at].text);
        lines_.push_back({std::move(code), words_[end - 1].comment_after});
    }

    std::vector<Word> words_;
    std::vector<size_t> indents_;  ///< Of each word's line, up to the line at hand.
    std::vector<size_t> ends_;     ///< The width of the words before each, were they all on one line.
    std::vector<Line> lines_;
};

}  // namespace

std::string lay_out(std::vector<Word> words) { return Layout(std::move(words)).run(); }

}  // namespace weft::formatter
