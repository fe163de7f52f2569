#include "cli/typed_header.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "bundle/writer.h"
#include "bundler/options.h"
#include "compiler/scalar/type.h"

namespace weft::tools {
namespace {

/// The keywords of C and C++, and the macros and types in lower case that compilers and their headers define.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char8_t char16_t char32_t "
    "class co_await co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue "
    "decltype default delete do double dynamic_cast else enum errno explicit export extern false float for friend goto "
    "i386 if inline int linux long mutable namespace new noexcept not not_eq nullptr offsetof operator or or_eq "
    "private protected public register reinterpret_cast requires restrict return short signed sizeof static "
    "static_assert static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef "
    "typeid typename typeof union unix unsigned using virtual void volatile wchar_t while xor xor_eq "
    "EOF I INFINITY NAN NULL ";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }

/// Hands out distinct C identifiers, each as close to the name asked for as it can be.
class Names {
  public:
    std::string claim(std::string name) {
        for (char& c : name) c = is_digit(c) || is_lower(c) || (c >= 'A' && c <= 'Z') ? c : '_';
        if (name.empty() || is_digit(name[0]) || name[0] == '_' || name.starts_with("weft_") ||
            name.starts_with("WEFT_")) {
            name.insert(0, "n");
        }
        if (kReserved.find(" " + name + " ") != std::string_view::npos || name.ends_with("_t")) name += '_';
        while (!taken_.insert(name).second) name += '_';
        return name;
    }

  private:
    std::set<std::string> taken_;
};

std::string upper(std::string text) {
    for (char& c : text) c = is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c;
    return text;
}

/// Users' text cannot end the comment, or begin another.
std::string comment(std::string text) {
    for (size_t i = 1; i < text.size(); ++i) {
        if ((text[i - 1] == '*' && text[i] == '/') || (text[i - 1] == '/' && text[i] == '*')) text.insert(i, " ");
    }
    return "/* " + text + " */";
}

std::string c_type_of(Type type) {
    if (type == Type::Bool) return "bool";
    if (is_float(type)) return type == Type::F64 ? "double" : "float";
    return fmt::format("{}int{}_t", is_signed(type) ? "" : "u", bits_of(type));
}

std::string declare_field(const bundle::Parameter& parameter, const std::string& field) {
    constexpr const char* kRoles[] = {"", "in", "out", "inout"};
    const auto type = static_cast<Type>(parameter.type);
    if (parameter.role == bundle::Role::Scalar) return fmt::format("    {} {};\n", c_type_of(type), field);
    std::vector<std::string> extents;
    for (const bundle::Extent& extent : parameter.shape) extents.push_back(extent.text);
    const char* role = kRoles[static_cast<int>(parameter.role)];
    return fmt::format("    weft_view* {}; {}\n", field,
                       comment(fmt::format("{}: {}[{}]", role, name_of(type), comma_separated(extents))));
}

std::string set_field(const bundle::Parameter& parameter, size_t index, const std::string& field) {
    const auto type = static_cast<Type>(parameter.type);
    if (parameter.role != bundle::Role::Scalar) {
        return fmt::format(
            "    if (status == WEFT_OK) status = weft_invocation_set_view(invocation, {}, arguments->{}, error);\n",
            index, field);
    }
    return fmt::format(R"(    if (status == WEFT_OK) {{
        weft_value value;
        value.{} = arguments->{};
        status = weft_invocation_set_scalar(invocation, {}, WEFT_{}, value, error);
    }}
)",
                       is_float(type)    ? 'f'
                       : is_signed(type) ? 'i'
                                         : 'u',
                       field, index, upper(std::string(name_of(type))));
}

std::string declare_entry(const bundle::Entry& entry, size_t index, const std::string& prefix) {
    Names fields;
    std::string declarations;
    std::string settings;
    for (size_t i = 0; i < entry.family.parameters.size(); ++i) {
        const bundle::Parameter& parameter = entry.family.parameters[i];
        const std::string field = fields.claim(parameter.name);
        declarations += declare_field(parameter, field);
        settings += set_field(parameter, i, field);
    }
    if (declarations.empty()) {
        declarations = "    char unused;\n";
        settings = "    (void)arguments;\n";
    }
    return fmt::format(R"(
typedef struct {0}_arguments {{
{1}}} {0}_arguments;

static inline weft_status {0}_create(weft_program* program, weft_invocation** invocation, weft_error* error) {{
    return weft_invocation_create(program, {2}, NULL, invocation, error);
}}

/* Sets every argument and queues one run. `fence` may be NULL. */
static inline weft_status {0}_run(weft_invocation* invocation, const {0}_arguments* arguments,
        weft_fence* fence, weft_error* error) {{
    weft_status status = WEFT_OK;
{3}    return status == WEFT_OK ? weft_invocation_run(invocation, fence, error) : status;
}}
)",
                       prefix, declarations, index, settings);
}

/// Words rather than bytes: they are aligned as the runtime needs, and compile several times faster.
std::string list_words(const std::vector<uint8_t>& bytes) {
    constexpr size_t kBytesPerLine = 40;
    std::string text;
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
        uint64_t word = 0;
        std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
        text += fmt::format("{}{:#x}u,", at % kBytesPerLine == 0 ? "\n        " : " ", word);
    }
    return text;
}

std::string declare_loader(const std::vector<uint8_t>& bytes, const std::string& stem, const std::string& symbol) {
    constexpr std::string_view kEmbedded = R"(
/* Reads the bundle in place. Each file that calls this holds a copy of it. */
static inline weft_status {0}_load(weft_instance* instance, weft_bundle** bundle, weft_error* error) {{
#ifdef __GNUC__
    __attribute__((aligned(64))) /* For an NPU, and for weights. */
#endif
    static const uint64_t words[] = {{{1}
    }};
    return weft_bundle_create(instance, words, {2}, WEFT_BUNDLE_BORROW, bundle, error);
}}
)";
    constexpr std::string_view kLinked = R"(
#ifdef __cplusplus
extern "C" const uint8_t {1}[];
#else
extern const uint8_t {1}[];
#endif

/* Reads the bundle in place, from the object file that was written with this header. */
static inline weft_status {0}_load(weft_instance* instance, weft_bundle** bundle, weft_error* error) {{
    return weft_bundle_create(instance, {1}, {2}, WEFT_BUNDLE_BORROW, bundle, error);
}}
)";
    return symbol.empty() ? fmt::format(kEmbedded, stem, list_words(bytes), bytes.size())
                          : fmt::format(kLinked, stem, symbol, bytes.size());
}

}  // namespace

std::string identifier_for(const std::string& path) {
    const std::string file_name = path.substr(path.rfind('/') + 1);
    return Names().claim(file_name.substr(0, file_name.find('.')));
}

Result<std::string> typed_header(const std::vector<uint8_t>& bytes, const std::string& path,
                                 const std::string& symbol) {
    const bundle::Bundle description = WEFT_TRY(bundle::read(bytes));
    Names names;
    const std::string stem = names.claim(identifier_for(path));
    std::string entries;
    for (size_t index = 0; index < description.entries.size(); ++index) {
        const bundle::Entry& entry = description.entries[index];
        if (entry.name.ends_with("/region")) continue;
        const std::string name = entry.name.substr(0, entry.name.find('>'));
        entries += declare_entry(entry, index, name == stem ? stem : names.claim(stem + "_" + name));
    }
    return fmt::format(R"(/* Written by `weft build --header`. */
#ifndef {0}_WEFT_BUNDLE_H
#define {0}_WEFT_BUNDLE_H

#include <stdbool.h>
#include <weft/weft.h>
{1}{2}
#endif
)",
                       upper(stem), entries, declare_loader(bytes, stem, symbol));
}

}  // namespace weft::tools
