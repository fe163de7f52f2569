#include <fmt/core.h>

#include <algorithm>

#include "bundle/wgsl_launch.h"
#include "compiler/targets/wgsl/wgsl.h"
#include "compiler/targets/words.h"

namespace weft::wgsl {
namespace {

using Words = std::vector<std::string_view>;

/// Holds the numbers in the last `@workgroup_size` before `function_at` against `group`. Names are taken on trust.
Status check_group(const Words& words, size_t function_at, const bundle::Function& function) {
    const Words attribute = {"@", "workgroup_size", "("};
    size_t at = words.size();
    for (size_t next = 0; (next = find_phrase(words, attribute, next)) < function_at;) at = next;
    if (at == words.size()) return Error{fmt::format("'{}' has no @workgroup_size", function.name)};
    bool ended = false;
    for (size_t axis = 0; axis < 3; ++axis, at += 2) {
        ended = ended || words[at] == ")";
        const unsigned size = ended ? 1 : leading_number(words[at]);
        if (size == 0 || (!ended && words[at + 1] != "," && words[at + 1] != ")")) break;
        if (size != function.group[axis]) {
            return Error{fmt::format("'{}' has {} threads along {}, but 'group' says {}", function.name, size,
                                     "xyz"[axis], function.group[axis])};
        }
        ended = ended || words[at + 1] == ")";
    }
    return Ok{};
}

/// The bindings past the uniform one are the driver's own.
Status check_bindings(const Words& words, size_t arrays) {
    for (size_t at = 0; (at = find_phrase(words, {"@", "binding", "("}, at)) < words.size();) {
        if (leading_number(words[at]) <= arrays) continue;
        return Error{fmt::format("nothing in the signature matches binding {}", words[at]),
                     {},
                     "each array in turn has a binding, from 0 on, and the scalars and dimensions have the next"};
    }
    return Ok{};
}

template <typename Record>
void append(std::vector<uint8_t>& bytes, const Record& record) {
    const auto* first = reinterpret_cast<const uint8_t*>(&record);
    bytes.insert(bytes.end(), first, first + sizeof record);
}

}  // namespace

Result<bundle::Code> wrap(const std::string& text, const ForeignCall& call) {
    bundle::Function function = call.function;
    const Words words = split_words(text);
    const size_t function_at = find_phrase(words, {"fn", function.name, "("});
    if (function_at >= words.size()) return Error{fmt::format("this WGSL has no function '{}'", function.name)};
    WEFT_TRY(check_group(words, function_at, function));
    WEFT_TRY(check_bindings(words, call.element_bytes.size()));

    append(function.driver_data,
           bundle::WgslFunction{.direct_buffers = static_cast<uint32_t>(call.element_bytes.size())});
    for (const uint8_t bytes : call.element_bytes)
        append(function.driver_data, bundle::WgslBuffer{bytes, std::max<uint32_t>(bytes, 4)});
    const auto enables = [&](std::string_view name) { return find_phrase(words, {"enable", name}) < words.size(); };
    const bundle::Features needs =
        (enables("f16") ? bundle::feature::kFloat16 : 0) | (enables("subgroups") ? bundle::feature::kSubgroups : 0);
    return bundle::Code{{{bundle::Format::Wgsl, {text.begin(), text.end()}}}, {function}, {needs}};
}

}  // namespace weft::wgsl
