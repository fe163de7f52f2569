#include "importer/report.h"

#include <fmt/core.h>

#include <map>

#include "ethosu/decoder.h"
#include "ethosu/u85.h"
#include "ethosu_driver/npu.h"
#include "ethosu_driver/variant.h"

namespace weft::importer {
namespace {

using namespace ethosu;

std::string text_of(const FeatureMap& map) {
    return fmt::format("{}{}[{}, {}, {}]", map.is_signed ? 'i' : 'u', 8 * map.element_size, map.height, map.width,
                       map.depth);
}

/// Neighbouring tiles and streams of one purpose are shown as one.
std::string text_of(const Footprint& footprint) {
    constexpr const char* kRegionNames[] = {"constants", "scratch", "fast", "inputs", "outputs"};
    std::vector<Access> merged;
    for (const Access& access : footprint) {
        if (merged.empty() || std::string_view(merged.back().what) != access.what) merged.push_back(access);
        Extent& extent = merged.back().extent;
        extent = {extent.region, std::min(extent.begin, access.extent.begin), std::max(extent.end, access.extent.end)};
    }
    std::string text;
    for (const auto& [extent, writes, what] : merged) {
        text += writes ? " -> " : " ";
        text += extent.region >= kFirstChain
                    ? fmt::format("chain{}", extent.region - kFirstChain)
                    : fmt::format("{}[{}:{}]", extent.region == kShram ? "npu" : kRegionNames[extent.region],
                                  extent.begin, extent.end);
    }
    return text;
}

std::string text_of(const Operation& op) {
    std::string text = name_of(op.kind);
    if (op.kind == Kind::Jump || op.kind == Kind::JumpIf) return fmt::format("{} 0x{:05x}", text, op.target);
    if (!op.is_layer()) return text;
    if (!op.is_elementwise() && !op.is_resize()) text += fmt::format(" {}x{}", op.y.taps(), op.x.taps());
    if (op.y.stride * op.x.stride != 1) text += fmt::format(" stride {}x{}", op.y.stride, op.x.stride);
    if (op.y.dilation * op.x.dilation != 1) text += fmt::format(" dilation {}x{}", op.y.dilation, op.x.dilation);
    if (op.has_fast_weights) text += " fast";
    if (op.has_sparse_weights) text += " sparse";
    constexpr const char* kFunctions[] = {"", " tanh", " sigmoid", " table"};
    return fmt::format("{}{} {}", text, kFunctions[static_cast<int>(op.activation.function)], text_of(op.stored()));
}

std::vector<std::string> disassemble(const weft_ethosu_model& model, bool every_command) {
    const Config config = {model.npu.config};
    const bool is_u85 = config.product() == Product::U85;
    const auto* commands = static_cast<const uint8_t*>(model.commands);
    std::map<uint32_t, std::string> lines;  // By offset.
    CommandReader reader(commands, model.command_bytes);
    for (Command command; every_command && reader.next(command);) {
        const char* name = is_u85 ? u85::name_of(command.opcode) : name_of(command.opcode);
        lines[command.offset] = fmt::format("  {} {}{}", name != nullptr ? name : "?", command.parameter,
                                            command.has_payload() ? fmt::format(", {}", command.payload) : "");
    }
    Decoder decoder(config, commands, model.command_bytes);
    for (Operation op; decoder.next(op);) lines[op.offset] = text_of(op) + ":" + text_of(footprint_of(op));
    std::vector<std::string> listing;
    for (const auto& [offset, text] : lines) listing.push_back(fmt::format("0x{:05x} {}", offset, text));
    return listing;
}

StreamReport report_of(const Phase& phase, bool every_command) {
    namespace region = bundle::ethosu_region;
    const weft_ethosu_model& model = phase.model;
    StreamReport report = {.npu = npu_name({model.npu.config}),
                           .fast_scratch_bytes = model.region_bytes[region::kFastScratch],
                           .constant_bytes = model.region_bytes[region::kConstants],
                           .command_bytes = model.command_bytes,
                           .listing = disassemble(model, every_command)};
    for (uint32_t i = 0; i < region::kCount; ++i) {
        if (bundle::EthosuRun::in_scratch(i) && model.region_bytes[i] != 0)
            report.scratch_bytes = phase.run->offset_of(i) + model.region_bytes[i];
    }
    std::vector<weft_ethosu_spec> specs(model.spec_count);
    unpack_specs(phase, specs.data());
    for (const weft_ethosu_spec& spec : specs) {
        const std::string_view value(static_cast<const char*>(spec.value), spec.value_bytes);
        if (spec.key == std::string_view(kEstimateKey)) {
            report.estimate = read_estimate(value);
        } else {
            report.specs.emplace_back(spec.key, value);
        }
    }
    return report;
}

}  // namespace

Result<std::vector<StreamReport>> report_streams(const weft_bundle* bundle, uint32_t entry, uint32_t variant,
                                                 bool every_command) {
    weft_variant_info info = {.size = sizeof info};
    weft_bundle_get_variant(bundle, entry, variant, &info);
    std::vector<weft_module_info> modules(info.module_count, {.size = sizeof(weft_module_info)});
    std::vector<weft_function_info> functions(info.function_count, {.size = sizeof(weft_function_info)});
    for (uint32_t i = 0; i < modules.size(); ++i) weft_bundle_get_module(bundle, entry, variant, i, &modules[i]);
    for (uint32_t i = 0; i < functions.size(); ++i) weft_bundle_get_function(bundle, entry, variant, i, &functions[i]);
    const weft_code code = {.size = sizeof code,
                            .module_count = info.module_count,
                            .function_count = info.function_count,
                            .modules = modules.data(),
                            .functions = functions.data()};
    std::vector<StreamReport> reports;
    for (uint32_t i = 0; i < code.function_count; ++i) {
        Phase phase = {};
        if (weft_error error; read_phase(code, i, phase, &error) != WEFT_OK) return Error{error.message};
        if (phase.run != nullptr) reports.push_back(report_of(phase, every_command));
    }
    return reports;
}

}  // namespace weft::importer
