#include "runtime/drivers/vulkan/shader.h"

#include <string.h>

#include "bundle/spirv_launch.h"
#include "runtime/drivers/vulkan/matrices.h"

namespace weft::vulkan {
namespace {

using namespace bundle::spirv;

// From SPIR-V's specification, so that the runtime builds without its headers.
constexpr uint32_t kMagic = 0x07230203;
constexpr size_t kHeaderWords = 5;
constexpr uint32_t kOpEntryPoint = 15;
constexpr uint32_t kOpExecutionMode = 16;
constexpr uint32_t kOpCapability = 17;
constexpr uint32_t kOpDecorate = 71;
constexpr uint32_t kModelCompute = 5;
constexpr uint32_t kModeLocalSize = 17;
constexpr uint32_t kModeRoundToEven = 4462;
constexpr uint32_t kModeWords = 4;  ///< Of a mode with one operand.
constexpr uint32_t kDecorationBinding = 33;
constexpr uint32_t kCapabilityFirstOfSubgroups = 61;  ///< GroupNonUniform
constexpr uint32_t kCapabilityLastOfSubgroups = 68;   ///< GroupNonUniformQuad
constexpr uint32_t kCapabilityAddresses = 5347;
constexpr uint32_t kCapabilityMatrices = 6022;

uint32_t opcode_of(uint32_t first_word) { return first_word & 0xFFFFU; }
uint32_t length_of(uint32_t first_word) { return first_word >> 16U; }

}  // namespace

uint32_t Bindings::of(uint32_t buffer) const {
    if (pooled == 0 || buffer < first_pooled) return kFirstBufferBinding + buffer;
    return kFirstBufferBinding + (is_pooled(buffer) ? first_pooled : buffer - pooled + 1);
}

void Shader::note(const uint32_t* instruction, uint32_t length, const char* name) {
    const uint32_t opcode = opcode_of(instruction[0]);
    if (opcode == kOpCapability && length == 2) {
        const uint32_t capability = instruction[1];
        uses_subgroups_ |= capability >= kCapabilityFirstOfSubgroups && capability <= kCapabilityLastOfSubgroups;
        uses_matrices_ |= capability == kCapabilityMatrices;
        uses_addresses_ |= capability == kCapabilityAddresses;
    }
    if (length < kModeWords) return;
    if (opcode == kOpEntryPoint && instruction[1] == kModelCompute &&
        strncmp(reinterpret_cast<const char*>(instruction + 3), name, 4 * size_t{length - 3}) == 0) {
        entry_ = instruction[2];
    }
    if (opcode != kOpExecutionMode || instruction[1] != entry_) return;
    if (instruction[2] == kModeLocalSize) threads_along_x_ = instruction[3];
    if (instruction[2] == kModeRoundToEven && length == kModeWords) {
        rounded_widths_ |= instruction[3];
        rounding_at_ = instruction - words_;
    }
}

bool Shader::read(const weft_function_info& function, const weft_module_info& module, uint32_t device_bindings) {
    words_ = static_cast<const uint32_t*>(module.bytes);
    word_count_ = module.byte_count / 4;
    if (module.format != WEFT_FORMAT_SPIRV || module.byte_count % 4 != 0 || word_count_ == 0 || words_[0] != kMagic)
        return false;
    for (size_t at = kHeaderWords; at < word_count_; at += length_of(words_[at])) {
        const uint32_t length = length_of(words_[at]);
        if (length == 0 || length > word_count_ - at) return false;
        note(words_ + at, length, function.name);
    }

    const uint32_t count = buffers_with_tables(function);
    bindings_.bound = uses_addresses_ ? runtime::min(count, kBoundBuffers) : count;
    if (bindings_.bound > device_bindings) {
        // Tables never change, so they keep a binding and are not copied.
        const uint32_t tables = bindings_.bound > function.buffer_count ? 1 : 0;
        bindings_.first_pooled = device_bindings - tables - 1;
        bindings_.pooled = bindings_.bound - device_bindings + 1;
    }
    return entry_ != 0;
}

bool Shader::fit(const Device& device, runtime::Array<uint32_t>& words) const {
    const uint32_t tied = device.adapter.tied_float_widths;
    const uint32_t missing = (rounded_widths_ & tied) != 0 ? tied & ~rounded_widths_ : 0;
    size_t added = 0;
    for (uint32_t rest = missing; rest != 0; rest &= rest - 1) added += kModeWords;  // A popcount would need libgcc.
    if (!words.resize(device.allocator, word_count_ + added)) return false;
    uint32_t* next = words.data();
    const auto append = [&](size_t at, size_t length) {
        memcpy(next, words_ + at, 4 * length);
        next += length;
    };
    append(0, kHeaderWords);
    for (size_t at = kHeaderWords; at < word_count_; at += length_of(words_[at])) {
        append(at, length_of(words_[at]));
        if (words_[at] == (4U << 16U | kOpDecorate) && next[-2] == kDecorationBinding &&
            next[-1] >= kFirstBufferBinding) {
            next[-1] = bindings_.of(next[-1] - kFirstBufferBinding);
        }
        for (uint32_t rest = at == rounding_at_ ? missing : 0; rest != 0; rest &= rest - 1) {
            append(at, kModeWords);
            next[-1] = rest & (0 - rest);
        }
    }
    return true;
}

void Shader::ask_for_subgroups(const Adapter& adapter, VkPipelineShaderStageCreateInfo& stage,
                               VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT& size) const {
    if ((!uses_subgroups_ && !uses_matrices_) || (adapter.features & WEFT_FEATURE_FULL_SUBGROUPS) == 0) return;
    const uint32_t lanes = uses_matrices_ ? kMatrixLanes : adapter.subgroup_size;
    size = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT, nullptr, lanes};
    if (adapter.takes_subgroup_size) stage.pNext = &size;
    // Vulkan forbids the flag on a group that ends in a partial subgroup.
    if (threads_along_x_ != 0 && threads_along_x_ % lanes == 0)
        stage.flags |= VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
}

}  // namespace weft::vulkan
