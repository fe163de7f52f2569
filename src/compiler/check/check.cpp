#include "compiler/check/check.h"

#include <fmt/core.h>

#include <filesystem>

#include "compiler/check/foreign.h"
#include "compiler/check/instance.h"
#include "compiler/check/kernel/body.h"
#include "compiler/check/limits.h"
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

/// Loads and checks a file, after those that it imports.
class Loader {
  public:
    Loader(Context& context, FileReader read_file) : context_(context), read_file_(read_file) {}

    std::vector<graph::Entry> load(const std::string& path, const std::string& bytes) {
        source_bytes_ += bytes.size();
        if (source_bytes_ > kMaxSourceBytes) {
            throw Error{fmt::format("'{}' takes this program past {} MiB of source", path, kMaxSourceBytes >> 20U),
                        {},
                        "pass large tables as input arrays"};
        }
        const std::string key = std::filesystem::path(path).lexically_normal().string();
        Module& module = modules_[key];
        const auto number = static_cast<uint32_t>(context_.sources.files.size());
        context_.sources.files.push_back({path, syntax::normalise_text(bytes)});
        module.syntax = syntax::parse(context_.sources.files.back().text, number);
        declare(module);
        loading_.push_back(key);
        for (const ast::Name& import : module.syntax.imports) {
            module.scope.import(imported(std::filesystem::path(path).parent_path(), import).scope, import.location);
        }
        loading_.pop_back();
        return check(module);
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

    Module& imported(const std::filesystem::path& folder, const ast::Name& import) {
        const std::string path = (folder / import.text).string();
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
            const Result<std::string> bytes = read_file_(path);
            if (!bytes) {
                fail(import.location, fmt::format("cannot import \"{}\": {}", import.text, bytes.error().message),
                     "the path starts from the folder of the importing file");
            }
            load(path, *bytes);
        }
        return modules_.at(key);
    }

    std::vector<graph::Entry> check(Module& module) {
        for (const ast::Statement& constant : module.syntax.constants) {
            context_.start_declaration();
            context_.resolve(*module.scope.find_here(constant.targets[0].text), constant.location);
        }
        std::vector<graph::Entry> entries;
        for (const ast::Routine& routine : module.syntax.routines) {
            context_.start_declaration();
            const Symbol& symbol = *module.scope.find_here(routine.name.text);
            if (symbol.kind == Kind::Function) {
                check_function(context_, symbol);
            } else {
                entries.push_back(check_entry(context_, symbol));
                entries.back().foreign = load_foreign(context_.sources, routine, read_file_);
            }
        }
        return entries;
    }

    Context& context_;
    FileReader read_file_;
    std::map<std::string, Module> modules_;
    std::vector<std::string> loading_;
    uint64_t source_bytes_ = 0;
};

}  // namespace
}  // namespace check

Result<graph::Program> check_program(const std::string& path, const std::string& bytes, FileReader read_file) {
    check::Context context;
    try {
        std::vector<graph::Entry> entries = check::Loader(context, read_file).load(path, bytes);
        return graph::Program{std::move(context.sources), std::move(entries)};
    } catch (const Error& error) {
        return Error{context.sources.describe(error)};
    }
}

}  // namespace weft
