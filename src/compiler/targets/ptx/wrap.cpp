#include <fmt/core.h>

#include "compiler/targets/ptx/ptx.h"
#include "compiler/targets/words.h"

namespace weft::ptx {
namespace {

using Words = std::vector<std::string_view>;

/// The bits of each parameter in the list that starts at `at`; 0 for a struct or an array.
std::vector<unsigned> parameter_bits(const Words& words, size_t at) {
    std::vector<unsigned> bits;
    if (words[at] != "(") return bits;
    for (; at + 2 < words.size() && words[at] != ")"; ++at) {
        if (words[at - 1] == "." && words[at] == "param") bits.push_back(leading_number(words[at + 2].substr(1)));
    }
    return bits;
}

std::string describe(const std::vector<unsigned>& bits) {
    std::string text;
    for (const unsigned count : bits)
        text += (text.empty() ? "" : ", ") + (count == 0 ? "a struct" : std::to_string(count));
    return "(" + text + ")";
}

/// The driver makes the exact judgement when it loads the code.
bundle::Features needs_of(const Words& words) {
    using namespace bundle::feature;
    const size_t at = find_phrase(words, {".", "target"});
    const unsigned level = at < words.size() && words[at].starts_with("sm_") ? leading_number(words[at].substr(3)) : 0;
    return kSm70 | (level >= 80 ? kSm80 : 0) | (level >= 90 ? kSm90 : 0);
}

}  // namespace

Result<bundle::Code> wrap(const std::string& text, const ForeignCall& call) {
    constexpr unsigned kPointerBits = 64;
    const bundle::Function& function = call.function;
    const Words words = split_words(text);
    const size_t list = find_phrase(words, {".", "entry", function.name});
    if (list >= words.size()) {
        return Error{fmt::format("this PTX has no entry '{}'", function.name),
                     {},
                     "in CUDA C++, declare the kernel 'extern \"C\"'"};
    }
    std::vector<unsigned> passed(function.buffer_written.size(), kPointerBits);
    for (const bundle::ElementType type : function.scalars) passed.push_back(bits_of(static_cast<Type>(type)));
    if (const std::vector<unsigned> taken = parameter_bits(words, list); taken != passed) {
        return Error{fmt::format("the parameters of '{}' have {} bits, but the signature passes {}", function.name,
                                 describe(taken), describe(passed)),
                     {},
                     "it gets a pointer for each array, then each scalar, then each dimension as an i32"};
    }
    return bundle::Code{
        {{bundle::Format::Ptx, {text.c_str(), text.c_str() + text.size() + 1}}}, {function}, {needs_of(words)}};
}

}  // namespace weft::ptx
