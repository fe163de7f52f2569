#include "compiler/targets/wgsl/wgsl.h"

#include <fmt/core.h>

#include <algorithm>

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
#include "compiler/passes/simplify.h"
#include "compiler/passes/split_wide_integers.h"
#include "compiler/passes/widen_narrow_values.h"
#include "compiler/targets/wgsl/pools.h"
#include "compiler/targets/wgsl/print.h"

namespace weft::wgsl {
namespace {

constexpr uint32_t kStorageBindingsOnEveryDevice = 8;

Status check_support(const ir::Kernel& kernel) {
    std::optional<Location> wide;
    bool computes_floats = false;
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        for (const ir::Value result : instruction.results) {
            computes_floats |=
                is_float(kernel.type_of(result)) && !instruction.operands.empty() && instruction.op != Op::Load;
            if (kernel.type_of(result) == Type::F64 && !wide.value_or(Location{})) wide = instruction.location;
        }
    });
    if (wide)
        return Error{"WebGPU has no f64: its widest float is f32", *wide, "compute in f32, or use another device"};
    if (!kernel.strict_float || !computes_floats) return Ok{};
    return Error{"WebGPU cannot do --strict-float: WGSL may fuse, reorder and approximate any float operation",
                 {},
                 "leave out --strict-float, or use another device"};
}

/// Nothing reads or writes them any more, but they keep their bindings and their words.
void retype_unused_doubles(ir::Kernel& kernel) {
    for (ir::Buffer& buffer : kernel.buffers) buffer.type = buffer.type == Type::F64 ? Type::U64 : buffer.type;
    for (ir::Parameter& scalar : kernel.parameters) scalar.type = scalar.type == Type::F64 ? Type::U64 : scalar.type;
}

/// Leaves only `bool` and 32-bit values, and the operations that WGSL has.
void legalise(ir::Kernel& kernel, const Target& target) {
    retype_unused_doubles(kernel);
    // WGSL bounds the error of its other functions only on part of their domains.
    passes::expand_maths(kernel, [](Op op, Type /*type*/) { return op == Op::Exp; });
    passes::add_view_offsets(kernel);
    passes::merge_accesses(kernel, passes::Merge::PiecesAndNarrowRuns);
    if ((target.features & bundle::feature::kSubgroups) == 0) passes::emulate_subgroups(kernel);
    passes::own_words(kernel);
    passes::float_atomics_to_loops(kernel);
    // WGSL does not say how a conversion to `f16` rounds, even with `shader-f16`.
    passes::widen_narrow_values(kernel, {.to_f32 = true});
    passes::split_wide_integers(kernel);
    passes::convert_unsigned_in_halves(kernel);
    passes::simplify(kernel);
    passes::even_out_trips(kernel);
    passes::expand_integer_ops(kernel);
    passes::classify_floats_by_bits(kernel);
    passes::hide_approximated_constants(kernel);
    passes::remove_dead_code(kernel);
    passes::pin_roundings(kernel);
}

void append(std::vector<uint8_t>& bytes, const std::vector<uint32_t>& words) {
    for (const uint32_t word : words) {
        for (uint32_t shift = 0; shift < 32; shift += 8) bytes.push_back(static_cast<uint8_t>(word >> shift));
    }
}

uint32_t add_module(bundle::Code& code, const std::string& text) {
    code.modules.push_back({bundle::Format::Wgsl, {text.begin(), text.end()}});
    return static_cast<uint32_t>(code.modules.size() - 1);
}

Status add_function(bundle::Code& code, ir::Kernel& kernel, const Target& target) {
    passes::simplify(kernel);
    WEFT_TRY(check_support(kernel));
    // Modules hold one function each, so the name need not be the kernel's, which WGSL might reserve.
    bundle::Function function = describe_function(kernel);
    function.name = kEntryPoint;
    const std::vector<ir::Buffer> declared = kernel.buffers;
    legalise(kernel, target);

    const auto count = static_cast<uint32_t>(function.buffer_written.size());
    Bindings bindings = number_bindings(kernel);
    const std::vector<uint32_t> tables = passes::pool_tables(kernel);
    if (!tables.empty()) bindings.of_buffer.emplace_back(bindings.launch + 1);
    const Shader shader = print(kernel, bindings);
    function.module = add_module(code, shader.text);
    function.static_shared_bytes += shader.broadcasts ? bundle::kSharedAlignment : 0;
    code.needs.features |= shader.uses_subgroups ? bundle::feature::kSubgroups : 0;

    const uint32_t available = kStorageBindingsOnEveryDevice - (tables.empty() ? 0 : 1);
    const uint32_t direct = count > available ? available - 1 : count;
    if (direct < count) pool_buffers(kernel, bindings, direct);
    const uint32_t pooled_module = direct < count ? add_module(code, print(kernel, bindings).text) : function.module;

    append(function.driver_data, {pooled_module, direct, static_cast<uint32_t>(tables.size() * sizeof(uint32_t))});
    for (size_t id = 0; id < declared.size(); ++id) {
        if (declared[id].space != ir::Space::Global) continue;
        append(function.driver_data, {static_cast<uint32_t>(bytes_of(declared[id].type)), shader.granules[id]});
    }
    append(function.driver_data, tables);
    code.functions.push_back(std::move(function));
    return Ok{};
}

}  // namespace

Result<bundle::Code> compile(std::vector<ir::Kernel> kernels, const Target& target) {
    bundle::Code code;
    for (ir::Kernel& kernel : kernels) WEFT_TRY(add_function(code, kernel, target));
    return code;
}

Result<std::string> listing(std::vector<ir::Kernel> kernels, const Target& target) {
    const bundle::Code code = WEFT_TRY(compile(std::move(kernels), target));
    std::string text;
    size_t next = 0;
    for (size_t i = 0; i < code.modules.size(); ++i) {
        // A pooled module follows the function's own.
        const bool pooled = next == code.functions.size() || code.functions[next].module != i;
        if (!pooled) ++next;
        text += fmt::format("{}// Module {}: {}{}\n", i == 0 ? "" : "\n", i, code.functions[next - 1].label,
                            pooled ? ", for devices with few bindings" : "");
        text.append(code.modules[i].bytes.begin(), code.modules[i].bytes.end());
    }
    return text;
}

}  // namespace weft::wgsl
