#include "compiler/check/scope.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

Symbol* find_in(const std::vector<Scope*>& files, std::string_view name) {
    for (Scope* file : files) {
        if (Symbol* symbol = file->find_here(name)) return symbol;
    }
    return nullptr;
}

}  // namespace

std::string_view Symbol::description() const {
    switch (kind) {
        case Kind::Unresolved:
        case Kind::Constant: return "a constant";
        case Kind::Table: return table->stored ? "an array that is loaded from a file" : "a table";
        case Kind::Function: return "a 'fn'";
        case Kind::Entry: return routine->kind == ast::Routine::Kind::Kernel ? "a kernel" : "a pipeline";
        case Kind::Dimension: return "a dimension";
        case Kind::Parameter: return "a scalar parameter";
        case Kind::NamedScalar:
        case Kind::Local: return "a scalar that cannot change";
        case Kind::IndexVariable: return "an index variable";
        case Kind::Input: return "an input";
        case Kind::InOut: return "an 'inout' array";
        case Kind::Output: return "an output";
        case Kind::Stage: return "a stage";
        case Kind::NamedArray: return "an array named by 'let'";
        case Kind::Family: return "a family";
        case Kind::Tile: return "a tile";
        case Kind::ScalarVariable:
        case Kind::Variable: return "a scalar variable";
        case Kind::LoopVariable: return "a loop's variable";
        case Kind::Tuple: return "a tuple";
        case Kind::TypeName: return "a type";
        case Kind::Broken: return "a name with a mistake";
        case Kind::View:
        case Kind::Buffer: break;
    }
    return "an array";
}

Symbol& Scope::bind(const std::string& name, const Symbol& symbol) {
    return symbols_.insert_or_assign(name, symbol).first->second;
}

Symbol& Scope::declare(const std::string& name, const Symbol& symbol) {
    if (const Symbol* other = find_here(name)) {
        const bool is_later = other->location.line <= symbol.location.line;
        const Symbol& first = is_later ? *other : symbol;
        fail(is_later ? symbol.location : other->location,
             fmt::format("'{}' is already {}, from line {}", name, first.description(), first.location.line),
             "rename one of them");
    }
    return bind(name, symbol);
}

void Scope::import(Scope& file, Location location) {
    std::vector<Scope*>& alike = file.is_library ? libraries_ : imports_;
    if (std::ranges::count(alike, &file) != 0) return;
    for (const auto& [name, symbol] : file.symbols_) {
        const bool is_own = find_here(name) != nullptr && is_library == file.is_library;
        if (!is_own && find_in(alike, name) == nullptr) continue;
        fail(location,
             fmt::format("the imported file declares '{}' on its line {}, and so does {}", name, symbol.location.line,
                         is_own ? "this file" : "an earlier import"),
             "rename one of them");
    }
    alike.push_back(&file);
}

Symbol* Scope::find_here(std::string_view name) {
    const auto found = symbols_.find(name);
    return found == symbols_.end() ? nullptr : &found->second;
}

Symbol* Scope::find(std::string_view name) {
    for (Scope* scope = this; scope != nullptr; scope = scope->parent_) {
        if (Symbol* symbol = scope->find_here(name)) return symbol;
        if (Symbol* symbol = find_in(scope->imports_, name)) return symbol;
        if (Symbol* symbol = find_in(scope->libraries_, name)) return symbol;
    }
    return nullptr;
}

std::vector<std::string_view> Scope::visible_names() const {
    std::vector<std::string_view> names;
    const auto add = [&](const Scope& scope) {
        for (const auto& [name, symbol] : scope.symbols_) names.emplace_back(name);
    };
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
        add(*scope);
        for (const Scope* file : scope->imports_) add(*file);
        for (const Scope* file : scope->libraries_) add(*file);
    }
    return names;
}

}  // namespace weft::check
