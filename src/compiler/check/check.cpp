#include "compiler/check/check.h"

#include <fmt/core.h>

#include <filesystem>

#include <algorithm>
#include <span>
#include "compiler/check/builtins.h"
#include "compiler/check/foreign.h"
#include "compiler/check/instance.h"
#include "compiler/check/kernel/body.h"
#include "compiler/check/limits.h"
#include "compiler/check/standard_library.h"
#include "compiler/syntax/axis_packs.h"
#include "compiler/syntax/encoding.h"
#include "compiler/syntax/fail.h"
#include "compiler/syntax/parser.h"

namespace weft {
namespace check {
namespace {

using Kind = Symbol::Kind;

struct Module {
    ast::File syntax;
    Scope scope;
};

graph::Generic describe_generic(const ast::Routine& routine) {
    graph::Generic generic{.name = routine.name.text, .pack = routine.pack};
    for (const ast::Name& type : routine.types) generic.types.push_back(type.text);
    for (const ast::Parameter& input : routine.inputs) {
        const auto found = std::ranges::find(generic.types, input.type.generic);
        generic.inputs.push_back(
            {input.name.text,
             found == generic.types.end() ? std::nullopt : std::optional<size_t>(found - generic.types.begin()),
             input.type.shape.has_value(), syntax::axes_beside_pack(input.type)});
    }
    return generic;
}

struct InstanceArguments {
    Types types;
    std::optional<size_t> pack_axes;
};

/// Returns what is between the brackets of "blur<u8,1>", if that names an instance of the routine.
std::optional<InstanceArguments> arguments_in(std::string_view name, const ast::Routine& routine) {
    if (graph::generic_name(name) != routine.name.text) return std::nullopt;
    InstanceArguments found;
    for (std::string_view rest = name.substr(routine.name.text.size()); rest.size() > 1;) {
        rest.remove_prefix(1);
        const std::string_view word = rest.substr(0, rest.find_first_of(",>"));
        rest.remove_prefix(word.size());
        if (const auto type = language_type(word)) found.types.push_back(*type);
        if (word.size() == 1 && word[0] >= '0' && word[0] <= '8') found.pack_axes = word[0] - '0';
    }
    const bool is_whole = found.types.size() == routine.types.size() &&
                          found.pack_axes.has_value() != routine.pack.empty() &&
                          graph::instance_name(routine.name.text, found.types, found.pack_axes) == name;
    return is_whole ? std::optional(found) : std::nullopt;
}

/// Loads and checks a file, after those that it imports.
class Loader {
  public:
    Loader(Context& context, FileReader read_file, const std::vector<std::string>& instances, graph::Program& program)
        : context_(context), read_file_(read_file), instances_(instances), program_(program) {}

    void load(const std::string& path, const std::string& bytes) {
        source_bytes_ += bytes.size();
        if (source_bytes_ > kMaxSourceBytes) {
            throw Error{fmt::format("'{}' takes this program past {} MiB of source", path, kMaxSourceBytes >> 20U),
                        {},
                        "pass large tables as input arrays"};
        }
        const std::string key = std::filesystem::path(path).lexically_normal().string();
        Module& module = modules_[key];
        module.scope.is_library = path.starts_with(kBuiltInFolder) && path.find(kDerivedMark) == std::string::npos;
        const auto number = static_cast<uint32_t>(context_.sources.files.size());
        context_.sources.files.push_back({path, syntax::normalise_text(bytes)});
        std::vector<Error> errors;
        module.syntax = syntax::parse(context_.sources.files.back().text, number, errors);
        context_.errors.insert(context_.errors.end(), errors.begin(), errors.end());
        if (!errors.empty()) fail_quietly();
        declare(module);
        loading_.push_back(key);
        for (const ast::Name& import : module.syntax.imports) {
            module.scope.import(imported(std::filesystem::path(path).parent_path(), import).scope, import.location);
        }
        loading_.pop_back();
        check(module);
    }

  private:
    static void declare(Module& module) {
        Scope& scope = module.scope;
        for (const ast::Statement& constant : module.syntax.constants) {
            const ast::Expression& name = constant.targets[0];
            scope.declare(
                name.text,
                {.kind = Kind::Unresolved, .location = name.location, .definition = &constant, .home = &scope});
        }
        for (const ast::Routine& routine : module.syntax.routines) {
            const Kind kind = routine.kind == ast::Routine::Kind::Function ? Kind::Function : Kind::Entry;
            scope.declare(routine.name.text,
                          {.kind = kind, .location = routine.name.location, .routine = &routine, .home = &scope});
        }
    }

    /// Returns the path of an imported file, and its bytes unless it is loaded. Built-in files import only each other.
    std::pair<std::string, Result<std::string>> find(const std::filesystem::path& folder, const std::string& name) {
        const std::filesystem::path path = folder / name;
        if (const std::string whole = path.lexically_normal().generic_string(); whole.starts_with(kBuiltInFolder)) {
            const auto text = standard_source(whole.substr(std::string_view(kBuiltInFolder).size()));
            if (!text) return {whole, Error{"the standard library has no such file"}};
            return {whole, std::string(*text)};
        }
        if (modules_.contains(path.lexically_normal().string())) return {path.string(), std::string()};
        Result<std::string> bytes = read_file_(path.string());
        if (!bytes && standard_source(name)) return find(kBuiltInFolder, name);
        return {path.string(), std::move(bytes)};
    }

    Module& imported(const std::filesystem::path& folder, const ast::Name& import) {
        const auto [path, bytes] = find(folder, import.text);
        const std::string key = std::filesystem::path(path).lexically_normal().string();
        std::string cycle;
        for (const std::string& open : loading_) {
            if (open == key || !cycle.empty()) cycle += open + " -> ";
        }
        if (!cycle.empty()) {
            fail(import.location, "imports form a cycle: " + cycle + key, "move what the files share to a third");
        }
        if (loading_.size() == kMaxImportDepth) {
            fail(import.location, fmt::format("imports nest more than {} files deep", kMaxImportDepth));
        }
        if (!modules_.contains(key)) {
            if (!bytes) {
                fail(import.location, fmt::format("cannot import \"{}\": {}", import.text, bytes.error().message),
                     "the path starts from the folder of the importing file");
            }
            load(path, *bytes);
        }
        return modules_.at(key);
    }

    void check(Module& module) {
        for (const ast::Statement& constant : module.syntax.constants) {
            context_.start_declaration();
            context_.resolve(*module.scope.find_here(constant.targets[0].text), constant.location);
        }
        const bool is_main = loading_.empty();
        for (const ast::Routine& routine : module.syntax.routines) {
            const Symbol& symbol = *module.scope.find_here(routine.name.text);
            // The library is tested apart, and checking all of it would slow every program that uses it.
            const bool is_trusted = module.scope.is_library;
            if (routine.types.empty() && routine.pack.empty() && !is_trusted) {
                check_routine(symbol, {}, is_main);
                continue;
            }
            if (is_main && symbol.kind == Kind::Entry) {
                program_.generics.push_back(describe_generic(routine));
                for (const std::string& name : instances_) {
                    if (const auto arguments = arguments_in(name, routine)) check_instance(symbol, *arguments, name);
                }
            }
            if (instances_.empty() && !is_trusted) check_generic(symbol);
        }
    }

    void check_routine(Symbol symbol, const InstanceArguments& arguments, bool is_kept) {
        context_.start_declaration();
        const size_t mistakes = context_.mistakes;
        context_.attempt([&] {
            if (symbol.kind == Kind::Function) return check_function(context_, symbol, arguments.types);
            if (arguments.pack_axes) symbol = context_.with_pack(symbol, *arguments.pack_axes);
            graph::Entry entry = check_entry(context_, symbol, arguments.types);
            entry.foreign = load_foreign(context_.sources, *symbol.routine, read_file_);
            if (is_kept && context_.mistakes == mistakes) program_.entries.push_back(std::move(entry));
        });
    }

    void check_instance(const Symbol& symbol, const InstanceArguments& arguments, const std::string& name) {
        const size_t first = context_.errors.size();
        check_routine(symbol, arguments, true);
        for (Error& error : std::span(context_.errors).subspan(first))
            error.remedy += fmt::format("{}in '{}'", error.remedy.empty() ? "" : "\n  note: ", name);
    }

    /// Keeps the mistakes that a generic routine has whatever its types: those that are alike for three unlike ones.
    void check_generic(const Symbol& symbol) {
        const std::vector<Error> earlier = context_.errors;
        const size_t mistakes = context_.mistakes;
        std::optional<std::vector<Error>> common;
        for (const Type type : {Type::F32, Type::U8, Type::Bool}) {
            if (common && common->empty()) break;
            context_.errors.clear();
            check_routine(symbol,
                          {Types(symbol.routine->types.size(), type),
                           symbol.routine->pack.empty() ? std::nullopt : std::optional<size_t>(1)},
                          false);
            if (!common) common = context_.errors;
            std::erase_if(*common, [&](const Error& error) {
                return std::ranges::count(context_.errors, error.message, &Error::message) == 0;
            });
        }
        context_.errors = earlier;
        context_.mistakes = mistakes;
        for (const Error& error : common.value_or(std::vector<Error>())) context_.note(error);
    }

    Context& context_;
    FileReader read_file_;
    const std::vector<std::string>& instances_;
    graph::Program& program_;
    std::map<std::string, Module> modules_;
    std::vector<std::string> loading_;
    uint64_t source_bytes_ = 0;
};

Checked check_in(Context& context, const std::string& path, const std::string& bytes, FileReader read_file,
                 const std::vector<std::string>& instances) {
    Checked checked;
    try {
        Loader(context, read_file, instances, checked.program).load(path, bytes);
    } catch (const Error& error) {
        context.note(error);
    }
    checked.program.sources = std::move(context.sources);
    checked.errors = std::move(context.errors);
    std::ranges::stable_sort(checked.errors, {}, [](const Error& error) {
        return std::tuple(~error.location.file, error.location.line, error.location.column);
    });
    return checked;
}

Result<graph::Program> without_mistakes(Checked checked) {
    if (checked.errors.empty()) return std::move(checked.program);
    std::string text;
    for (const Error& error : checked.errors)
        text += (text.empty() ? "" : "\n") + checked.program.sources.describe(error);
    return Error{text};
}

/// Checks a file whose imports are among `held`.
Result<graph::Program> check_among(Context& context, const Sources& held, const SourceFile& file,
                                   const std::vector<std::string>& instances) {
    const auto read_file = [&](const std::string& path) -> Result<std::string> {
        const auto is_it = [&](const SourceFile& one) {
            return std::filesystem::path(one.path).lexically_normal() == std::filesystem::path(path).lexically_normal();
        };
        const auto found = std::ranges::find_if(held.files, is_it);
        if (found == held.files.end()) return Error{"the program does not hold " + path};
        return found->text;
    };
    graph::Program program = WEFT_TRY(without_mistakes(check_in(context, file.path, file.text, read_file, instances)));
    program.sources.weights = held.weights;
    return program;
}

}  // namespace
}  // namespace check

Checked check_text(const std::string& path, const std::string& bytes, FileReader read_file,
                   const std::vector<std::string>& instances) {
    check::Context context;
    return check::check_in(context, path, bytes, read_file, instances);
}

Result<graph::Program> check_program(const std::string& path, const std::string& bytes, FileReader read_file,
                                     const std::vector<std::string>& instances) {
    return check::without_mistakes(check_text(path, bytes, read_file, instances));
}

Result<graph::Program> check_again(const Sources& sources, const std::vector<std::string>& instances) {
    check::Context context;
    graph::Program program = WEFT_TRY(check::check_among(context, sources, sources.files[0], instances));
    for (const SourceFile& file : sources.files) {
        if (const size_t mark = file.path.rfind(kDerivedMark); mark != std::string::npos)
            program =
                WEFT_TRY(check_beside(std::move(program), file.path.substr(mark + kDerivedMark.size()), file.text));
    }
    return program;
}

Result<PlainEntry> check_for_gradient(const Sources& sources, const std::string& entry) {
    check::Context context;
    auto& calls = context.kernel_calls.emplace();
    graph::Program program = WEFT_TRY(check::check_among(context, sources, sources.files[0], {entry}));
    const auto found = std::ranges::find(program.entries, entry, &graph::Entry::name);
    if (found == program.entries.end()) return Error{fmt::format("'{}' is not in the program's source", entry)};
    return PlainEntry{std::move(*found), std::move(calls[entry])};
}

Result<graph::Program> check_beside(graph::Program program, const std::string& entry, const std::string& text) {
    const std::string path = fmt::format("{}{}{}", program.sources.files[0].path, kDerivedMark, entry);
    check::Context context;
    context.sources = program.sources;
    graph::Program added = WEFT_TRY(check::check_among(context, program.sources, {path, text}, {}));
    program.sources = std::move(added.sources);
    program.entries.emplace_back(std::move(added.entries.at(0))).name = entry;
    return program;
}

}  // namespace weft
