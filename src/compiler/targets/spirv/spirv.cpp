#include "compiler/targets/spirv/spirv.h"

#include <spirv-tools/libspirv.h>

#include <array>
#include <bit>
#include <cstring>

#include "bundle/spirv_launch.h"
#include "compiler/passes/add_view_offsets.h"
#include "compiler/passes/classify_floats_by_bits.h"
#include "compiler/passes/convert_unsigned_in_halves.h"
#include "compiler/passes/emulate_subgroups.h"
#include "compiler/passes/even_trips.h"
#include "compiler/passes/expand_integer_ops.h"
#include "compiler/passes/expand_maths.h"
#include "compiler/passes/float_atomics_to_loops.h"
#include "compiler/passes/merge_accesses.h"
#include "compiler/passes/own_words.h"
#include "compiler/passes/pin_floats.h"
#include "compiler/passes/pool_tables.h"
#include "compiler/passes/remove_dead_code.h"
#include "compiler/passes/round_doubles_by_floor.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/split_wide_integers.h"
#include "compiler/passes/strict_floats_in_f64.h"
#include "compiler/passes/widen_narrow_values.h"
#include "compiler/targets/spirv/function.h"
#include "support/check.h"

namespace weft::spirv {
namespace {

using namespace bundle::feature;

bool has_all(bundle::Features features, bundle::Features wanted) { return (features & wanted) == wanted; }

/// Returns how many arrays get bindings. Without addresses all do, and the driver pools those that it cannot bind.
uint32_t bound_buffers(bundle::Features features) {
    return has_all(features, kBufferAddresses) ? bundle::spirv::kBoundBuffers : UINT32_MAX;
}

void legalise(ir::Kernel& kernel, bundle::Features features) {
    // An address cannot be cast to an array of narrow elements without native narrow arithmetic.
    const bool native_narrow =
        has_all(features, kNarrowStorage) && describe_function(kernel).buffer_written.size() <= bound_buffers(features);
    passes::merge_accesses(kernel, native_narrow ? passes::Merge::AlignedPieces : passes::Merge::PiecesAndNarrowRuns);
    passes::add_view_offsets(kernel);
    if (!has_all(features, kSubgroups)) passes::emulate_subgroups(kernel);
    passes::own_words(kernel, native_narrow);
    passes::float_atomics_to_loops(kernel, has_all(features, kFloatAtomicAdd) && !kernel.strict_float);
    // A device's own conversions may flush subnormals.
    const bool native_f16 = has_all(features, kFloat16) && !kernel.strict_float;
    passes::widen_narrow_values(kernel, {native_f16, native_f16});
    if (kernel.strict_float && has_all(features, kStrictFloat)) passes::strict_floats_in_f64(kernel);
    passes::round_doubles_by_floor(kernel);
    // Vulkan lets the other functions be wrong from the eleventh bit, or near their zeros.
    passes::expand_maths(kernel, [&](Op op, Type type) {
        return op == Op::Div || op == Op::Sqrt ? kernel.strict_float : op == Op::Exp && type == Type::F32;
    });
    if (!has_all(features, kInt64)) {
        passes::split_wide_integers(kernel);
        passes::convert_unsigned_in_halves(kernel);
    }
    passes::simplify(kernel);
    passes::even_out_trips(kernel);
    passes::expand_integer_ops(kernel);
    passes::classify_floats_by_bits(kernel);
    passes::hide_approximated_constants(kernel);
    passes::remove_dead_code(kernel);
}

Result<std::string> disassemble(const std::vector<uint8_t>& bytes) {
    Words words(bytes.size() / 4);
    std::memcpy(words.data(), bytes.data(), bytes.size());
    spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_1);
    spv_text text = nullptr;
    constexpr uint32_t kOptions = SPV_BINARY_TO_TEXT_OPTION_INDENT | SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES;
    const spv_result_t result = spvBinaryToText(context, words.data(), words.size(), kOptions, &text, nullptr);
    spvContextDestroy(context);
    if (result != SPV_SUCCESS)
        return Error{"Weft was built with a SPIRV-Tools that is too old to show cooperative matrices",
                     {},
                     "use --target vulkan:full"};
    std::string copy(text->str, text->length);
    spvTextDestroy(text);
    return copy;
}

}  // namespace

Status check_support(const ir::Kernel& kernel, bundle::Features features) {
    WEFT_CHECK(kernel.small_indices);
    std::optional<Location> uses_f64;
    std::optional<Location> computes_f64;
    bool uses_floats = false;
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        if (is_scalar(instruction.op) && instruction.op != Op::Select && instruction.op != Op::Bitcast) {
            const Type operand = kernel.type_of(instruction.operands[0]);
            uses_floats = uses_floats || is_float(operand);
            if (operand == Type::F64 && !computes_f64) computes_f64 = instruction.location;
        }
        for (const ir::Value result : instruction.results) {
            if (kernel.type_of(result) == Type::F64 && !uses_f64.value_or(Location{})) uses_f64 = instruction.location;
        }
    });
    if (uses_f64 && !has_all(features, kFloat64 | kInt64)) {
        return Error{"f64 needs a Vulkan device with shaderFloat64 and shaderInt64, and this target lacks them",
                     *uses_f64, "use f32, or another device"};
    }
    if (kernel.strict_float && computes_f64) {
        return Error{"Vulkan does not promise IEEE results for f64, so it cannot do strict floats here", *computes_f64,
                     "leave out --strict-float, or use another device"};
    }
    if (kernel.strict_float && uses_floats && !has_all(features, kStrictFloat | kFloat64 | kInt64)) {
        return Error{"strict floats need a Vulkan device with f64 and rounding controls, and this target lacks them",
                     {},
                     "leave out --strict-float, or use another device"};
    }
    return Ok{};
}

Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target) {
    bundle::Code code;
    for (ir::Kernel& kernel : kernels) {
        WEFT_TRY(check_support(kernel, target.features));
        bundle::Function function = describe_function(kernel);
        function.module = static_cast<uint32_t>(code.modules.size());
        for (const ir::Buffer& buffer : kernel.buffers) {
            if (buffer.space == ir::Space::Global) function.driver_data.push_back(bytes_of(buffer.type));
        }
        passes::simplify(kernel);
        for (const uint32_t word : passes::pool_tables(kernel)) {
            const auto bytes = std::bit_cast<std::array<uint8_t, 4>>(word);
            function.driver_data.insert(function.driver_data.end(), bytes.begin(), bytes.end());
        }
        legalise(kernel, target.features);

        Module module;
        write_function(kernel, module, bound_buffers(target.features));
        code.needs.features |= module.features();
        code.modules.push_back({bundle::Format::SpirV, module.bytes()});
        code.functions.push_back(std::move(function));
    }
    return code;
}

Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target) {
    const bundle::Code code = WEFT_TRY(compile(std::move(kernels), target));
    std::string text;
    for (const bundle::Module& module : code.modules)
        text += (text.empty() ? "" : "\n") + WEFT_TRY(disassemble(module.bytes));
    return text;
}

}  // namespace weft::spirv
