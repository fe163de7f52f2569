#include "compiler/syntax/parser.h"

#include <fmt/core.h>

#include <algorithm>
#include "compiler/syntax/axis_packs.h"
#include "compiler/syntax/fail.h"
#include "compiler/syntax/schedule_parser.h"

namespace weft::syntax {
namespace {

using ast::Routine;
using ast::Statement;
using Kind = Statement::Kind;

class Parser : ScheduleParser {
  public:
    explicit Parser(std::vector<Token> tokens) : ScheduleParser(std::move(tokens)) {}

    ast::File file(std::vector<ast::Schedule>& schedules) {
        ast::File result;
        while (peek().kind != Token::Kind::End) {
            const size_t start = position();
            try {
                declaration_of_file(result, schedules);
            } catch (const Error& error) {
                note(error);
                rewind(start + 1);
                while (peek().kind != Token::Kind::End && !at("pipeline") && !at("kernel") && !at("fn")) take();
            }
        }
        return result;
    }

    std::vector<Error> errors;

  private:
    /// After so many mistakes the text is not Weft, and the rest of it is skipped.
    static constexpr size_t kMostErrors = 20;

    void note(const Error& error) {
        const auto is_same = [&](const Error& other) {
            return other.location.line == error.location.line ||
                   (other.message == error.message && !error.remedy.empty());
        };
        if (std::ranges::none_of(errors, is_same)) errors.push_back(error);
        if (++mistakes_ >= kMostErrors) is_hopeless_ = true;
        while (is_hopeless_ && peek().kind != Token::Kind::End) take();
    }

    void declaration_of_file(ast::File& result, std::vector<ast::Schedule>& schedules) {
        types_.clear();
        if (is_hopeless_) {
            while (peek().kind != Token::Kind::End) take();
        } else if (accept("import")) {
            result.imports.push_back(quoted_text("a path", R"(write 'import "file.weft";')"));
            expect(";");
        } else if (at("const") && !at("for", 1)) {
            result.constants.push_back(statement());
        } else if (accept("fn")) {
            result.routines.push_back(function());
        } else if (at("pipeline") || at("kernel")) {
            result.routines.push_back(entry());
        } else if (at_schedule()) {
            schedules.push_back(schedule());
        } else {
            expected("'pipeline', 'kernel', 'fn', 'const', 'import' or 'schedule'");
        }
    }

    /// Goes from a statement's start to the next one's.
    void skip_statement() {
        const bool has_body = at("if") || at("while") || at("for") || at("{") || at("for", 1);
        for (int depth = 0; peek().kind != Token::Kind::End && (depth > 0 || !at("}"));) {
            const std::string_view text = take().text;
            depth += text == "{" ? 1 : text == "}" ? -1 : 0;
            if (depth == 0 && (text == ";" || (has_body && text == "}" && !at("else")))) return;
        }
    }

    Statement naming() override {
        if (at("for", 1)) expected("an expression");
        return statement();
    }

    ast::Name quoted_text(std::string_view what, std::string remedy) {
        if (peek().kind != Token::Kind::String) expected(fmt::format("{} in quotes", what), std::move(remedy));
        const ast::Expression text = postfix();
        if (text.kind != ast::Expression::Kind::String)
            fail(text.location, fmt::format("expected only {} in quotes", what));
        return {text.text, text.location};
    }

    ast::TypeName element_type() {
        ast::TypeName result{.location = peek().location};
        const auto type = type_named(peek().text);
        if (std::ranges::count(types_, peek().text, &ast::Name::text) > 0) {
            result.generic = peek().text;
        } else if (!type || type == Type::Index) {
            expected("a type",
                     peek().text.size() == 1 && peek().kind == Token::Kind::Name
                         ? fmt::format("a type parameter is declared after the name: 'f<{}>(...)'", peek().text)
                         : "the types are bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32 and f64");
        }
        result.element = type.value_or(Type::I32);
        take();
        return result;
    }

    std::vector<ast::Name> type_parameters() {
        if (accept("<")) list(">", [&] { types_.push_back(name()); });
        return types_;
    }

    std::vector<ast::Quoted> quoted_list(std::string_view closer) {
        std::vector<ast::Quoted> items;
        list(closer, [&] { items.push_back(quoted()); });
        return items;
    }

    ast::TypeName type_name() {
        if (at("(")) {
            ast::TypeName tuple{.location = take().location};
            list(")", [&] { tuple.items.push_back(element_type()); });
            if (tuple.items.size() < 2) fail(tuple.location, "a tuple has at least two items");
            return tuple;
        }
        ast::TypeName result = element_type();
        if (accept("[")) result.shape = quoted_list("]");
        if (result.shape && result.shape->size() > ast::kMaxAxes) {
            fail(result.location,
                 fmt::format("an array has at most {} axes, not {}", ast::kMaxAxes, result.shape->size()));
        }
        return result;
    }

    std::vector<ast::Parameter> parameters() {
        std::vector<ast::Parameter> result;
        expect("(");
        list(")", [&] {
            if (at("inout")) expected("a name", "'inout' goes before the type: 'data: inout f32[N]'");
            ast::Parameter& parameter = result.emplace_back();
            parameter.name = name();
            expect(":");
            parameter.inout = accept("inout");
            parameter.whole = at("whole") && peek(1).kind == Token::Kind::Name && accept("whole");
            parameter.type = type_name();
        });
        return result;
    }

    Routine function() {
        Routine result{.kind = Routine::Kind::Function, .name = name()};
        result.types = type_parameters();
        result.inputs = parameters();
        if (accept("->")) result.result = type_name();
        if (result.result && result.result->shape)
            fail(result.result->location, "a 'fn' returns a scalar, or a tuple of them",
                 "a 'pipeline' can return an array");
        result.body = block();
        return result;
    }

    Routine entry() {
        Routine result{.kind = take().text == "kernel" ? Routine::Kind::Kernel : Routine::Kind::Pipeline};
        result.name = name();
        result.types = type_parameters();
        result.inputs = parameters();
        result.pack = pack_of(result.inputs);
        if (accept("->")) {
            if (!at("(")) expected("'('", "outputs have names: '-> (dst: f32[N])'");
            result.outputs = parameters();
        }
        while (!at("{") && (result.externs.empty() || !at(";"))) clause(result);
        if (result.kind == Routine::Kind::Kernel && (result.grid.empty() || result.group.empty())) {
            expected(result.grid.empty() ? "'grid(...)'" : "'group(...)'",
                     "a kernel says how it is launched: 'grid(ceil_div(N, 256)) group(256)'");
        }
        result.has_body = !accept(";");
        if (result.has_body) result.body = block();
        return result;
    }

    bool at_version() const { return at("version") && peek(1).kind == Token::Kind::Number; }
    bool at_geometry() const { return (at("grid") || at("group")) && at("(", 1); }

    bool at_extern() const { return at("extern") && at("(", 1); }

    ast::Extern extern_clause() {
        const Location location = take().location;
        expect("(");
        std::vector<ast::Name> strings;
        list(")", [&] { strings.push_back(quoted_text("text", R"--(write 'extern("file.ptx", "symbol")')--")); });
        if (strings.size() != 2) fail(location, "'extern' takes a file, and the name of the entry point in it");
        return {strings[0], strings[1]};
    }

    void clause(Routine& entry) {
        const bool is_kernel = entry.kind == Routine::Kind::Kernel;
        if (accept("where")) {
            do {
                entry.conditions.push_back(quoted());
            } while (accept(",") && !at("{") && !at_version() && !(is_kernel && (at_geometry() || at_extern())));
        } else if (at_version() && !entry.version) {
            take();
            entry.version = postfix();
        } else if (is_kernel && at_geometry()) {
            geometry(at("grid") ? entry.grid : entry.group);
        } else if (at_extern()) {
            if (!is_kernel) fail(peek().location, "only a 'kernel' can wrap foreign code");
            entry.externs.push_back(extern_clause());
        } else {
            expected("'{'", at_geometry() ? "only a 'kernel' has a grid and a group" : "");
        }
    }

    void geometry(std::vector<ast::Quoted>& axes) {
        const Token& word = take();
        if (!axes.empty()) fail(word.location, fmt::format("'{}' is given twice", word.text));
        expect("(");
        axes = quoted_list(")");
        if (axes.empty() || axes.size() > 3) {
            fail(word.location, fmt::format("'{}' takes one, two or three axes", word.text));
        }
    }

    ast::Block block() {
        const Nesting nesting(*this);
        const Location opening = peek().location;
        expect("{");
        ast::Block result;
        while (!accept("}")) {
            if (peek().kind == Token::Kind::End) fail(opening, "this '{' is never closed");
            const size_t start = position();
            try {
                if (!accept(";")) result.push_back(statement());
            } catch (const Error& error) {
                // What follows an open block's mistake is no statement.
                if (is_hopeless_ || peek().kind == Token::Kind::End || at("pipeline") || at("kernel") || at("fn"))
                    throw;
                note(error);
                if (is_hopeless_) throw;
                rewind(start);
                skip_statement();
                if (peek().kind == Token::Kind::End) throw;
            }
        }
        return result;
    }

    Statement statement() {
        Statement result{.location = peek().location};
        if (!compound_statement(result)) {
            simple_statement(result);
            expect(";");
        }
        return result;
    }

    bool compound_statement(Statement& result) {
        if (at("if") || at("while")) {
            result.kind = take().text == "if" ? Kind::If : Kind::While;
            result.value = expression();
        } else if (at("for") || (at("const") && at("for", 1))) {
            result.kind = accept("const") ? Kind::ConstFor : Kind::For;
            take();
            result.ranges.push_back(range());
        } else if (!at("{")) {
            return false;
        }
        result.body = block();
        if (result.kind != Kind::If || !accept("else")) return true;
        if (at("if")) {
            const Nesting nesting(*this);
            result.otherwise.push_back(statement());
        } else {
            result.otherwise = block();
        }
        return true;
    }

    void simple_statement(Statement& result) {
        if (accept("const")) {
            declaration(result, Kind::Const);
        } else if (accept("let")) {
            declaration(result, Kind::Let);
        } else if (accept("var")) {
            declaration(result, Kind::Var);
        } else if (accept("shared")) {
            declaration(result, Kind::Shared);
        } else if (accept("break")) {
            result.kind = Kind::Break;
        } else if (accept("continue")) {
            result.kind = Kind::Continue;
        } else if (accept("return")) {
            result.kind = Kind::Return;
            if (!at(";")) result.value = expression();
        } else {
            assignment_or_call(result);
        }
    }

    /// A name, perhaps with subscripts; or a list of them in parentheses.
    std::vector<ast::Expression> targets() {
        std::vector<ast::Expression> result;
        const auto target = [&] {
            if (peek().kind != Token::Kind::Name) name();
            result.push_back(postfix());
        };
        if (!accept("(")) {
            target();
            return result;
        }
        if (at(")")) expected("a name");
        list(")", target);
        return result;
    }

    void declaration(Statement& result, Kind kind) {
        result.kind = kind;
        if (kind == Kind::Let || (kind == Kind::Var && at("("))) {
            if (at("mut") && peek(1).kind == Token::Kind::Name) expected("a name", "write 'var' for 'let mut'");
            result.targets = targets();
        } else {
            const ast::Name declared = name();
            result.targets.push_back({ast::Expression::Kind::Name, declared.location, declared.text});
        }
        if (accept(":")) result.type = type_name();
        if (kind == Kind::Shared) {
            if (!result.type) expected("':'", "write 'shared tile: f32[16, 17];'");
            if (at("=")) expected("';'", "shared memory starts undefined: store to it, then call 'barrier()'");
        } else if (accept("=")) {
            result.value = expression();
        } else if (kind != Kind::Var || !result.type) {
            expected("'='");
        }
    }

    void assignment_or_call(Statement& result) {
        if (peek().kind != Token::Kind::Name && !at("(")) expected("a statement");
        result.targets = targets();
        if (result.targets.size() == 1 && result.targets[0].kind == ast::Expression::Kind::Call) {
            result.kind = Kind::Call;
            result.value = std::move(result.targets[0]);
            result.targets.clear();
            return;
        }
        result.kind = Kind::Assign;
        if (!accept("=")) result.compound = compound_operator();
        result.value = expression();
        if (accept("for")) result.ranges = ranges();
    }

    ast::OperatorUse compound_operator() {
        const std::string_view text = peek().text;
        const auto which = text.ends_with('=') ? ast::binary_operator(text.substr(0, text.size() - 1)) : std::nullopt;
        if (!which || is_comparison(info_of(*which).op)) expected("'=', or an operator such as '+='");
        return {*which, take().location};
    }

    std::vector<ast::Name> types_;  ///< The type parameters of the present routine.
    size_t mistakes_ = 0;
    bool is_hopeless_ = false;
};

}  // namespace

ast::File parse(std::string_view text, uint32_t file, std::vector<Error>& errors) {
    std::vector<ast::Schedule> schedules;
    Parser parser(tokenise(text, file));
    ast::File parsed = parser.file(schedules);
    errors.insert(errors.end(), parser.errors.begin(), parser.errors.end());
    return parsed;
}

std::vector<ast::Schedule> schedules_in_source(std::string_view text, uint32_t file) {
    std::vector<ast::Schedule> schedules;
    if (text.find("schedule") != std::string_view::npos) Parser(tokenise(text, file)).file(schedules);
    return schedules;
}

}  // namespace weft::syntax
