#include "compiler/targets/wgsl/print.h"

#include <fmt/core.h>

#include <algorithm>

#include "bundle/wgsl_launch.h"
#include "compiler/ir/rewriter.h"
#include "compiler/targets/wgsl/body.h"
#include "compiler/targets/wgsl/expressions.h"

namespace weft::wgsl {
namespace {

constexpr uint32_t kWordBytes = 4;
constexpr uint32_t kGroupsOnEveryDevice = 65535;

bool uses_subgroups(const ir::Kernel& kernel) {
    return ir::any_instruction(kernel, [](const ir::Instruction& found) {
        const Op op = found.op;
        return op == Op::SubgroupLane || op == Op::SubgroupSize || info_of(op).op_class == OpClass::Subgroup;
    });
}

bool has_loops(const ir::Kernel& kernel) {
    return ir::any_instruction(
        kernel, [](const ir::Instruction& found) { return found.op == Op::For || found.op == Op::While; });
}

std::string launch_block(const ir::Kernel& kernel, uint32_t binding) {
    std::string text = "struct Launch {\n";
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
        text += fmt::format("    p{}: {},\n", i, type_name(kernel.parameters[i].type));
    }
    return text + fmt::format(
                      "    x: u32, y: u32, z: u32, fold: u32,\n}}\n"
                      "@group(0) @binding({}) var<uniform> launch_words: Launch;\n",
                      binding);
}

std::string element_type(const ir::Buffer& buffer, const Array& array) {
    const std::string_view scalar = type_name(buffer.type);
    if (array.atomic) return fmt::format("atomic<{}>", scalar);
    return array.width == 1 ? std::string(scalar) : fmt::format("vec{}<{}>", array.width, scalar);
}

std::string sized_type(const ir::Buffer& buffer, const Array& array) {
    return fmt::format("array<{}, {}>", element_type(buffer, array),
                       std::max((buffer.size + array.width - 1) / array.width, 1U));
}

std::string module_arrays(const ir::Kernel& kernel, const std::vector<Array>& arrays, const Bindings& bindings) {
    std::string text;
    uint32_t dynamic_arrays = 0;
    for (size_t id = 0; id < arrays.size(); ++id) {
        const ir::Buffer& buffer = kernel.buffers[id];
        const Array& array = arrays[id];
        if (const auto binding = bindings.of_buffer[id]) {
            text += fmt::format("@group(0) @binding({}) var<storage, {}> {}: array<{}>;\n", *binding,
                                buffer.written ? "read_write" : "read", array.name, element_type(buffer, array));
        } else if (buffer.size_parameter) {
            // The length has a name, because wgpu aborts at a second one that is an expression.
            text += fmt::format(
                "@id({0}) override pieces{0}: u32 = 1u;\noverride length{0} = pieces{0} * {3}u;\n"
                "var<workgroup> {1}: array<{2}, length{0}>;\n",
                dynamic_arrays++, array.name, element_type(buffer, array),
                bundle::kWgslPieceBytes / (kWordBytes * array.width));
        } else if (buffer.space == ir::Space::Shared && array.used) {
            text += fmt::format("var<workgroup> {}: {};\n", array.name, sized_type(buffer, array));
        }
    }
    return text;
}

std::string function_arrays(const ir::Kernel& kernel, const std::vector<Array>& arrays) {
    std::string text;
    for (size_t id = 0; id < arrays.size(); ++id) {
        const ir::Buffer& buffer = kernel.buffers[id];
        if (!arrays[id].used || buffer.space == ir::Space::Global || buffer.space == ir::Space::Shared) continue;
        std::string elements;
        for (const uint64_t bits : buffer.data)
            elements += (elements.empty() ? "" : ", ") + literal({buffer.type, bits});
        text += fmt::format("    var {} = {}({});\n", arrays[id].name, sized_type(buffer, arrays[id]), elements);
    }
    return text;
}

/// Finds the group's place in the grid. The `return` is uniform, so barriers may follow it.
const char* group_prologue(const std::array<uint32_t, 3>& limit) {
    if (*std::max_element(limit.begin(), limit.end()) <= kGroupsOnEveryDevice) return "    let group = dispatched;\n";
    if (limit[1] == 1 && limit[2] == 1) {
        return "    let group = vec3(dispatched.y * launch.fold + dispatched.x, 0u, 0u);\n"
               "    if group.x >= launch.x { return; }\n";
    }
    return "    var group = dispatched;\n"
           "    if launch.fold != 0u {\n"
           "        let number = dispatched.y * launch.fold + dispatched.x;\n"
           "        let row = number / launch.x;\n"
           "        group = vec3(number % launch.x, row % launch.y, row / launch.y);\n"
           "        if group.z >= launch.z { return; }\n"
           "    }\n";
}

/// The group is flat: WGSL limits its third axis to 64, and wgpu gives subgroup lanes only in groups of one axis.
/// The uniform is read once, at the top: lavapipe 26.2 crashes on some shaders that read it in branches and loops.
std::string entry_head(const ir::Kernel& kernel, bool subgroups) {
    return fmt::format(
        "\n@compute @workgroup_size({})\n"
        "fn {}(@builtin(workgroup_id) dispatched: vec3<u32>, @builtin(local_invocation_index) thread: u32{}) {{\n"
        "    let launch = launch_words;\n{}{}",
        kernel.group[0] * kernel.group[1] * kernel.group[2], kEntryPoint,
        subgroups ? ",\n        @builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_size) lanes: u32" : "",
        subgroups ? "    let subgroup_lane = i32(lane);\n    let subgroup_size = i32(lanes);\n" : "",
        group_prologue(kernel.grid_limit));
}

}  // namespace

Shader print(const ir::Kernel& kernel, const Bindings& bindings) {
    const std::vector<ir::Facts> facts = ir::analyse(kernel);
    const std::vector<Array> arrays = choose_arrays(kernel, facts);
    const Synchronisation synchronisation(kernel);
    const std::string body = function_arrays(kernel, arrays) + print_body(kernel, facts, arrays, synchronisation);

    Shader shader{.uses_subgroups = uses_subgroups(kernel), .broadcasts = !synchronisation.need_broadcast.empty()};
    for (const Array& array : arrays) shader.granules.push_back(kWordBytes * array.width);
    // The checker has shown them to be uniform, in more cases than WGSL can see.
    if (shader.uses_subgroups)
        shader.text = fmt::format("{}\ndiagnostic(off, subgroup_uniformity);\n", bundle::kEnableSubgroups);
    shader.text += launch_block(kernel, bindings.launch) + module_arrays(kernel, arrays, bindings);
    if (shader.broadcasts) shader.text += "var<workgroup> broadcast: i32;\n";
    if (body.find("float_of(") != std::string::npos) shader.text += kFloatOfBits;
    shader.text += entry_head(kernel, shader.uses_subgroups) + body;
    shader.text += has_loops(kernel) ? fmt::format("    {}\n}}\n", bundle::kAfterLoops) : "}\n";
    return shader;
}

}  // namespace weft::wgsl
