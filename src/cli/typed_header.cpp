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
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

/// Hands out distinct C identifiers, each as close to the name asked for as it can be.
class Names {
  public:
    std::string claim(std::string name) {
        for (char& c : name) c = is_digit(c) || is_lower(c) || is_upper(c) ? c : '_';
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

std::string lower(std::string text) {
    for (char& c : text) c = is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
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

std::string type_constant(Type type) { return "WEFT_" + upper(std::string(name_of(type))); }

/// The member of a `weft_value` that holds it.
char value_member(Type type) { return is_float(type) ? 'f' : is_signed(type) ? 'i' : 'u'; }

/// A parameter, with its name in C.
struct Field {
    const bundle::Parameter& parameter;
    size_t index;
    std::string name;

    Type type() const { return static_cast<Type>(parameter.type); }
    bool is_scalar() const { return parameter.role == bundle::Role::Scalar; }
    bool has_c_elements() const { return type() != Type::Bool && type() != Type::F16 && type() != Type::BF16; }

    std::string element() const {
        return (parameter.role == bundle::Role::Input ? "const " : "") +
               (has_c_elements() ? c_type_of(type()) : fmt::format("uint{}_t", 8 * bytes_of(type())));
    }

    /// As a member of a struct. An array has the type `pointer`.
    std::string member(const std::string& pointer) const {
        constexpr const char* kRoles[] = {"", "in", "out", "inout"};
        if (is_scalar()) return fmt::format("    {} {};\n", c_type_of(type()), name);
        std::vector<std::string> extents;
        for (const bundle::Extent& extent : parameter.shape) extents.push_back(extent.text);
        const char* role = kRoles[static_cast<int>(parameter.role)];
        return fmt::format("    {} {}; {}\n", pointer, name,
                           comment(fmt::format("{}: {}[{}]", role, name_of(type()), comma_separated(extents))));
    }
};

/// An entry, with the names that the header gives it.
struct Binding {
    Binding(const bundle::Entry& entry, size_t entry_index, std::string entry_prefix)
        : index(entry_index), prefix(std::move(entry_prefix)) {
        Names names;
        for (const bundle::Parameter& parameter : entry.family.parameters)
            fields.push_back({parameter, fields.size(), names.claim(parameter.name)});
        fence = Names(names).claim("fence");
        // In lower case, since programs often have macros named like N and W.
        for (const bundle::Dimension& dimension : entry.family.dimensions)
            dimensions.push_back({names.claim(lower(dimension.name)), dimension.name});
    }

    struct Dimension {
        std::string name, spelling;
    };

    size_t index;
    std::string prefix;
    std::vector<Field> fields;
    std::vector<Dimension> dimensions;
    std::string fence;
};

std::string set_field(const Field& field) {
    if (!field.is_scalar()) {
        return fmt::format(
            "    if (status == WEFT_OK) status = weft_invocation_set_view(invocation, {}, arguments->{}, error);\n",
            field.index, field.name);
    }
    return fmt::format(R"(    if (status == WEFT_OK) {{
        weft_value value;
        value.{} = arguments->{};
        status = weft_invocation_set_scalar(invocation, {}, {}, value, error);
    }}
)",
                       value_member(field.type()), field.name, field.index, type_constant(field.type()));
}

std::string declare_on_views(const Binding& entry) {
    std::string members = entry.fields.empty() ? "    char unused;\n" : "";
    std::string settings = entry.fields.empty() ? "    (void)arguments;\n" : "";
    for (const Field& field : entry.fields) {
        members += field.member("weft_view*");
        settings += set_field(field);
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
                       entry.prefix, members, entry.index, settings);
}

/// `bytes` is the arguments that give the bundle to `weft_program_open`.
std::string declare_on_arrays(const Binding& entry, const std::string& bytes) {
    std::string members = entry.fields.empty() ? "    char unused;\n" : "";
    std::string settings = entry.fields.empty() ? "    (void)arrays;\n" : "";
    for (size_t i = 0; i < entry.dimensions.size(); ++i) {
        members += fmt::format("    int64_t {}; {}\n", entry.dimensions[i].name, comment(entry.dimensions[i].spelling));
        settings += fmt::format("    dimensions[{}] = arrays->{};\n", i, entry.dimensions[i].name);
    }
    for (const Field& field : entry.fields) {
        members += field.member(field.element() + "*");
        settings += field.is_scalar()
                        ? fmt::format("    shapes[{0}].type = {1};\n    shapes[{0}].value.{2} = arrays->{3};\n",
                                      field.index, type_constant(field.type()), value_member(field.type()), field.name)
                        : fmt::format("    memory[{}] = arrays->{};\n", field.index, field.name);
    }
    return fmt::format(R"(
/* The dimensions, and packed arrays in host memory. */
typedef struct {0}_arrays {{
{1}}} {0}_arrays;

/* Gives an invocation a device of its own, by a name such as "best". */
static inline weft_status {0}_open(const char* device, weft_invocation** invocation, weft_error* error) {{
    weft_program* program;
    weft_status status = weft_program_open(device, {2}, &program, error);
    *invocation = NULL;
    if (status == WEFT_OK) status = {0}_create(program, invocation, error);
    weft_program_release(program);
    return status;
}}

/* Runs once, and waits. */
static inline weft_status {0}_call(weft_invocation* invocation, const {0}_arrays* arrays, weft_error* error) {{
    int64_t dimensions[{3}] = {{0}};
    const void* memory[{4}] = {{NULL}};
    weft_shape shapes[{4}];
{5}    return weft_invocation_call(invocation, dimensions, shapes, memory, error);
}}
)",
                       entry.prefix, members, bytes, std::max<size_t>(entry.dimensions.size(), 1),
                       std::max<size_t>(entry.fields.size(), 1), settings);
}

std::string declare_class(const Binding& entry) {
    std::vector<std::string> names;
    std::vector<std::string> views;
    std::vector<std::string> arrays;
    for (const Field& field : entry.fields) {
        const std::string array =
            fmt::format("::weft::HostArray<{}, {}{}>", field.element(), field.parameter.shape.size(),
                        field.has_c_elements() ? "" : ", " + type_constant(field.type()));
        names.push_back(field.name);
        views.push_back((field.is_scalar() ? c_type_of(field.type()) : "const ::weft::View&") + " " + field.name);
        arrays.push_back((field.is_scalar() ? c_type_of(field.type()) : array) + " " + field.name);
    }
    const bool has_arrays = views != arrays;
    views.push_back(fmt::format("const ::weft::Fence& {} = {{}}", entry.fence));
    const std::string on_arrays = fmt::format(R"(
    /* Runs once on host arrays, and waits. */
    void operator()({}) {{
        this->call({});
    }}
)",
                                              comma_separated(arrays), comma_separated(names));
    return fmt::format(R"(
struct {0}_entry : ::weft::Invocation {{
    explicit {0}_entry(const ::weft::Program& program) : ::weft::Invocation(program, {1}U, nullptr) {{}}

    /* Queues one run. */
    void operator()({2}) {{
        this->bind({3}).run({4});
    }}
{5}}};
)",
                       entry.prefix, entry.index, comma_separated(views), comma_separated(names), entry.fence,
                       has_arrays ? on_arrays : "");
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

std::string declare_data(const std::vector<uint8_t>& bytes, const std::string& stem, const std::string& symbol) {
    constexpr std::string_view kEmbedded = R"(
/* The bundle's bytes. Each file that uses them holds a copy. */
static inline const void* {0}_data(void) {{
#if defined(__GNUC__) || defined(__clang__)
    __attribute__((aligned(64))) /* For an NPU, and for weights. */
#elif defined(_MSC_VER)
    __declspec(align(64))
#endif
    static const uint64_t words[] = {{{1}
    }};
    return words;
}}
)";
    constexpr std::string_view kLinked = R"(
#ifdef __cplusplus
extern "C" const uint8_t {1}[];
#else
extern const uint8_t {1}[];
#endif

/* The bundle's bytes, in the object file that was written with this header. */
static inline const void* {0}_data(void) {{ return {1}; }}
)";
    return symbol.empty() ? fmt::format(kEmbedded, stem, list_words(bytes)) : fmt::format(kLinked, stem, symbol);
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
    const std::string given = fmt::format("{}_data(), {}, WEFT_BUNDLE_BORROW{}", stem, bytes.size(),
                                          symbol.empty() ? "" : " | WEFT_BUNDLE_LINKED");
    std::string functions;
    std::string classes;
    for (size_t index = 0; index < description.entries.size(); ++index) {
        const bundle::Entry& entry = description.entries[index];
        if (entry.name.ends_with("/region")) continue;
        const std::string name = entry.name.substr(0, entry.name.find('>'));
        const Binding binding(entry, index, name == stem ? stem : names.claim(stem + "_" + name));
        functions += declare_on_views(binding) + declare_on_arrays(binding, given);
        classes += declare_class(binding);
    }
    return fmt::format(R"(/* Written by `weft build --header`. */
#ifndef {0}_WEFT_BUNDLE_H
#define {0}_WEFT_BUNDLE_H

#include <stdbool.h>
#include <weft/weft.h>

static inline const void* {1}_data(void);

/* Reads the bundle in place. */
static inline weft_status {1}_load(weft_instance* instance, weft_bundle** bundle, weft_error* error) {{
    return weft_bundle_create(instance, {2}, bundle, error);
}}
{3}
/* C++17 with exceptions has this form too. */
#if defined(__cpp_if_constexpr) && defined(__cpp_exceptions) && (__cplusplus >= 201703L || defined(_MSC_VER))
extern "C++" {{
#include <weft/weft.hpp>

/* The bundle on a device of its own. */
static inline ::weft::Program {1}_program(const char* device = "best") {{
    return ::weft::Program::open(device, {2});
}}

static inline ::weft::Program {1}_program(const ::weft::Instance& instance, const ::weft::Device& device) {{
    return {{device, ::weft::Bundle(instance, {2})}};
}}
{4}}}
#endif
{5}
#endif
)",
                       upper(stem), stem, given, functions, classes, declare_data(bytes, stem, symbol));
}

}  // namespace weft::tools
