#include "formatter/formatter.h"

#include "compiler/syntax/encoding.h"
#include "compiler/syntax/parser.h"
#include "formatter/layout.h"
#include "support/files.h"
#include "support/sources.h"

namespace weft::formatter {
namespace {

struct Parsed {
    std::vector<Word> words;
    std::vector<ast::Schedule> schedules;
};

/// The words point into `sources`, which holds one file.
Result<Parsed> parse(const Sources& sources) {
    const auto& [path, text] = sources.files.front();
    std::vector<Error> errors;
    try {
        const bool is_program = extension_of(path) != "schedule";
        if (is_program) syntax::parse(text, 0, errors);
        if (errors.empty()) {
            auto schedules = is_program ? syntax::schedules_in_source(text, 0) : syntax::parse_schedule_file(text, 0);
            return Parsed{read_words(text, schedules), std::move(schedules)};
        }
    } catch (const Error& error) {
        errors.push_back(error);
    }
    std::string message;
    for (const Error& error : errors) message += (message.empty() ? "" : "\n") + sources.describe(error);
    return Error{message};
}

/// Returns all that formatting must keep. Schedules are there whole, because a space can end one of their names.
std::vector<std::string> contents_of(const Parsed& parsed) {
    std::vector<std::string> contents;
    for (const Word& word : parsed.words) {
        for (const Comment& comment : word.comments_above) contents.emplace_back(comment.text);
        contents.emplace_back(word.text);
        if (!word.comment_after.empty()) contents.emplace_back(word.comment_after);
    }
    for (const ast::Schedule& schedule : parsed.schedules) contents.push_back(syntax::format(schedule));
    return contents;
}

}  // namespace

Result<std::string> format_file(const std::string& path, const std::string& bytes) {
    const Sources original{{{path, syntax::normalise_text(bytes)}}};
    const Parsed before = WEFT_TRY(parse(original));
    const Sources formatted{{{path, lay_out(before.words)}}};
    const Result<Parsed> after = parse(formatted);
    if (!after || contents_of(*after) != contents_of(before))
        return Error{path + ": internal error: formatting would change the program, so it is left as it was"};
    return syntax::encode_like(formatted.files.front().text, bytes);
}

}  // namespace weft::formatter
