#include <fmt/core.h>
#include <spirv-tools/libspirv.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

#include "bundle/spirv_launch.h"
#include "compiler/targets/spirv/module.h"
#include "compiler/targets/spirv/spirv.h"

namespace weft::spirv {
namespace {

namespace launch = bundle::spirv;

constexpr size_t kHeaderWords = 5;
/// With one scalar of padding the real ones start at a multiple of 16 bytes, so their offsets stay valid.
constexpr uint32_t kFirstScalarWord = launch::kFirstScalarWord + 1;
static_assert(kFirstScalarWord % 4 == 0);

/// A driver may crash on an invalid module, and what follows here trusts its structure.
Result<Words> validated(const std::string& bytes) {
    Words words(bytes.size() / 4);
    if (!words.empty()) std::memcpy(words.data(), bytes.data(), 4 * words.size());
    if (bytes.size() % 4 != 0 || words.empty() || words[0] != spv::MagicNumber)
        return Error{"this is no SPIR-V binary"};
    spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_1);
    spv_diagnostic diagnostic = nullptr;
    const bool valid = spvValidateBinary(context, words.data(), words.size(), &diagnostic) == SPV_SUCCESS;
    const std::string reason = diagnostic != nullptr ? diagnostic->error : "";
    spvDiagnosticDestroy(diagnostic);
    spvContextDestroy(context);
    if (!valid) return Error{"this SPIR-V is not valid for Vulkan 1.1: " + reason.substr(0, reason.find('\n'))};
    return words;
}

class Adapter {
  public:
    Adapter(Words& words, const bundle::Function& function) : function_(function) {
        for (size_t at = kHeaderWords; at < words.size(); at += words[at] >> spv::WordCountShift) {
            const size_t length = words[at] >> spv::WordCountShift;
            instructions_[words[at] & spv::OpCodeMask].emplace_back(&words[at + 1], length - 1);
        }
    }

    Result<bundle::Features> adapt() {
        WEFT_TRY(check_entry_point());
        for (const Operands variable : instructions_[spv::OpVariable]) WEFT_TRY(adapt_variable(variable));
        bundle::Features needs = 0;
        for (const Operands capability : instructions_[spv::OpCapability]) {
            const auto features = features_of(static_cast<spv::Capability>(capability[0]));
            if (!features)
                return Error{fmt::format("Weft's Vulkan devices do not enable capability {}", capability[0])};
            needs |= *features;
        }
        return needs;
    }

  private:
    using Operands = std::span<uint32_t>;

    /// The operands of the first such instruction that starts with `prefix`; or none.
    Operands find(spv::Op op, const Words& prefix) {
        for (const Operands operands : instructions_[op]) {
            if (operands.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), operands.begin()))
                return operands;
        }
        return {};
    }

    Status check_entry_point() {
        for (const Operands entry : instructions_[spv::OpEntryPoint]) {
            if (entry[0] != spv::ExecutionModelGLCompute || function_.name != reinterpret_cast<const char*>(&entry[2]))
                continue;
            const Operands size = find(spv::OpExecutionMode, {entry[1], spv::ExecutionModeLocalSize});
            const auto [x, y, z] = function_.group;
            if (size.empty() || (size[2] == x && size[3] == y && size[4] == z)) return Ok{};
            return Error{fmt::format("'{}' has groups of {} x {} x {}, but 'group' says {} x {} x {}", function_.name,
                                     size[2], size[3], size[4], x, y, z)};
        }
        return Error{fmt::format("this SPIR-V has no compute entry point '{}'", function_.name)};
    }

    Status adapt_variable(Operands variable) {
        const Id type = find(spv::OpTypePointer, {variable[0]})[2];
        if (variable[2] == spv::StorageClassPushConstant) return move_push_constants(type);
        const Operands binding = find(spv::OpDecorate, {variable[1], spv::DecorationBinding});
        if (binding.empty()) return Ok{};
        const Operands set = find(spv::OpDecorate, {variable[1], spv::DecorationDescriptorSet});
        const bool is_storage = variable[2] == spv::StorageClassStorageBuffer ||
                                !find(spv::OpDecorate, {type, spv::DecorationBufferBlock}).empty();
        if (!is_storage || find(spv::OpTypeStruct, {type}).empty() || (!set.empty() && set[2] != 0) ||
            binding[2] >= function_.buffer_written.size()) {
            return Error{fmt::format("nothing in the signature matches binding {}", binding[2]),
                         {},
                         "each array in turn is a storage buffer of set 0, from binding 0 on"};
        }
        binding[2] += launch::kFirstBufferBinding;
        return Ok{};
    }

    Status move_push_constants(Id block) {
        for (const Operands member : instructions_[spv::OpMemberDecorate]) {
            if (member[0] != block || member[2] != spv::DecorationOffset) continue;
            if (member[3] >= 4 * function_.scalars.size()) {
                return Error{fmt::format("nothing in the signature matches the push constant at byte {}", member[3]),
                             {},
                             "each scalar and then each dimension is four bytes, from byte 0 on"};
            }
            member[3] += 4 * kFirstScalarWord;
        }
        return Ok{};
    }

    const bundle::Function& function_;
    std::map<uint32_t, std::vector<Operands>> instructions_;  ///< By opcode.
};

}  // namespace

Result<bundle::Code> wrap(const std::string& bytes, const ForeignCall& call) {
    constexpr uint32_t kMostScalars = launch::kPushWords - kFirstScalarWord;
    bundle::Function function = call.function;
    if (call.element_bytes.size() > launch::kBoundBuffers || function.scalars.size() > kMostScalars) {
        return Error{fmt::format("foreign SPIR-V takes at most {} arrays, and {} scalars and dimensions",
                                 launch::kBoundBuffers, kMostScalars)};
    }
    Words words = WEFT_TRY(validated(bytes));
    const bundle::Features needs = WEFT_TRY(Adapter(words, function).adapt());
    function.scalars.insert(function.scalars.begin(), bundle::ElementType::U32);
    function.driver_data = call.element_bytes;
    const auto* first = reinterpret_cast<const uint8_t*>(words.data());
    return bundle::Code{{{bundle::Format::SpirV, {first, first + bytes.size()}}}, {function}, {needs}};
}

}  // namespace weft::spirv
