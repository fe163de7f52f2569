#include <fmt/core.h>

#include <sstream>

#include "bundle/writer.h"
#include "bundler/disk_cache.h"
#include "bundler/options.h"
#include "bundler/weights.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "importer/report.h"
#include "job/runtime.h"
#include "support/files.h"

namespace weft::tools {
namespace {

using bundle::PlanOp;

std::string hex_of(const weft_fingerprint& fingerprint) { return to_hex(fingerprint.bytes, sizeof fingerprint.bytes); }

const char* type_name(bundle::ElementType type) { return weft_type_name(static_cast<weft_type>(type)); }

/// Spells a plan's registers as expressions over the signature.
class PlanText {
  public:
    PlanText(const std::vector<bundle::PlanStep>& plan, const bundle::Family& family) : family_(family) {
        constexpr size_t kLongest = 200;  // Shared steps would otherwise double the text again and again.
        for (const bundle::PlanStep& step : plan) {
            const std::string text = spell(step);
            texts_.push_back(text.size() <= kLongest ? text : "...");
        }
    }

    /// A number where it is fixed.
    Json operator()(bundle::Register value) const {
        const std::string& text = texts_[value];
        if (text.find_first_not_of("-0123456789") == std::string::npos) return std::stoll(text);
        return text.starts_with('(') ? text.substr(1, text.size() - 2) : text;
    }

    Json each(const auto& registers) const {
        Json list = Json::array();
        for (const bundle::Register value : registers) list.push_back((*this)(value));
        return list;
    }

    Json conditions(const std::vector<bundle::Check>& checks) const {
        Json list = Json::array();
        for (const bundle::Check& check : checks) list.push_back((*this)(check.condition));
        return list;
    }

  private:
    std::string spell(const bundle::PlanStep& step) const {
        const auto infix = [&](const char* op) {
            return fmt::format("({} {} {})", texts_[step.a], op, texts_[step.b]);
        };
        switch (step.op) {
            case PlanOp::Constant: return std::to_string(step.value);
            case PlanOp::Dimension: return family_.dimensions[step.a].name;
            case PlanOp::Scalar: return family_.parameters[step.a].name;
            case PlanOp::Stride: return fmt::format("stride({}, {})", family_.parameters[step.a].name, step.b);
            case PlanOp::ComputeUnits: return "compute_units";
            case PlanOp::Repeat:
            case PlanOp::RepeatWhile: return "turn";
            case PlanOp::ToFloat: return fmt::format("f32({})", texts_[step.a]);
            case PlanOp::ToInteger: return fmt::format("i32({})", texts_[step.a]);
            case PlanOp::FloatAdd: return infix("+.");
            case PlanOp::FloatMul: return infix("*.");
            case PlanOp::FloatDiv: return infix("/.");
            case PlanOp::Add: return infix("+");
            case PlanOp::Sub: return infix("-");
            case PlanOp::Mul: return infix("*");
            case PlanOp::Div: return infix("/");
            case PlanOp::Rem: return infix("%");
            case PlanOp::Shl: return infix("<<");
            case PlanOp::Shr: return infix(">>");
            case PlanOp::And: return infix("&");
            case PlanOp::Or: return infix("|");
            case PlanOp::Xor: return infix("^");
            case PlanOp::Eq: return infix("==");
            case PlanOp::Lt: return infix("<");
            case PlanOp::Le: return infix("<=");
            case PlanOp::Min: return fmt::format("min({}, {})", texts_[step.a], texts_[step.b]);
            case PlanOp::Max: return fmt::format("max({}, {})", texts_[step.a], texts_[step.b]);
            case PlanOp::Select:
                return fmt::format("select({}, {}, {})", texts_[step.a], texts_[step.b], texts_[step.c]);
        }
        return "?";
    }

    const bundle::Family& family_;
    std::vector<std::string> texts_;
};

Json describe_parameter(const bundle::Parameter& parameter) {
    constexpr const char* kRoles[] = {"scalar", "input", "output", "inout"};
    Json json = {{"name", parameter.name},
                 {"role", kRoles[static_cast<int>(parameter.role)]},
                 {"type", type_name(parameter.type)}};
    if (parameter.role != bundle::Role::Scalar) json["shape"] = Json::array();
    for (const bundle::Extent& extent : parameter.shape) json["shape"].push_back(extent.text);
    if (parameter.scale != 0) json.update({{"scale", parameter.scale}, {"zero_point", parameter.zero_point}});
    return json;
}

Json lines_of(const std::vector<uint8_t>& text) {
    Json lines = Json::array();
    std::istringstream stream({text.begin(), text.end()});
    for (std::string line; std::getline(stream, line);) lines.push_back(line);
    return lines;
}

Json describe_dispatch(const bundle::Dispatch& dispatch, const bundle::Variant& variant, const bundle::Family& family,
                       const PlanText& plan) {
    const bundle::Function& function = variant.code.functions[dispatch.function];
    Json buffers = Json::array();
    for (const bundle::BufferRef& buffer : dispatch.buffers) {
        using Kind = bundle::BufferRef::Kind;
        buffers.push_back({{"name", buffer.kind == Kind::Scratch    ? fmt::format("scratch {}", buffer.index)
                                    : buffer.kind == Kind::Constant ? "constant " + variant.constants[buffer.index].name
                                                                    : family.parameters[buffer.index].name},
                           {"written", function.buffer_written[buffers.size()] != 0}});
    }
    Json scalars = Json::array();
    for (const bundle::Register value : dispatch.scalars) {
        scalars.push_back({{"type", type_name(function.scalars[scalars.size()])}, {"value", plan(value)}});
    }
    Json dynamic_shared = Json::array();
    for (const bundle::DynamicShared& array : function.dynamic_shared) {
        dynamic_shared.push_back(
            {{"elements", plan(dispatch.scalars[array.scalar])}, {"element_bytes", array.element_bytes}});
    }
    Json json = {
        {"entry_point", function.name},     {"label", function.label}, {"module", function.module},
        {"grid", plan.each(dispatch.grid)}, {"group", function.group}, {"shared_bytes", function.static_shared_bytes},
        {"dynamic_shared", dynamic_shared}, {"buffers", buffers},      {"scalars", scalars}};
    if (variant.target == "ethosu" && variant.code.modules[function.module].format != bundle::Format::EthosU)
        json["why_not_on_npu"] = lines_of(function.driver_data);
    return json;
}

Json describe_variant(weft_bundle* handle, uint32_t entry_index, const bundle::Entry& entry, uint32_t index) {
    const bundle::Variant& variant = entry.variants[index];
    const PlanText plan(variant.plan, entry.family);
    const auto info = query<weft_variant_info>(weft_bundle_get_variant, handle, entry_index, index);
    Json json = {{"target", variant.target},
                 {"profile", variant.profile},
                 {"fingerprint", hex_of(info.fingerprint)},
                 {"features", feature_names(info.features)},
                 {"subgroup_size", info.subgroup_size},
                 {"guards", plan.conditions(variant.guards)},
                 {"scratch_bytes", plan.each(variant.scratch)},
                 {"layouts", Json::object()},
                 {"modules", Json::array()},
                 {"dispatches", Json::array()}};
    for (size_t i = 0; i < variant.layouts.size(); ++i) {
        const auto& [dense_axes, alignment, stride_multiple] = variant.layouts[i];
        if (entry.family.parameters[i].role == bundle::Role::Scalar) continue;
        json["layouts"][entry.family.parameters[i].name] = {
            {"dense_axes", dense_axes}, {"alignment", alignment}, {"stride_multiple", stride_multiple}};
    }
    for (uint32_t i = 0; i < info.module_count; ++i) {
        const auto code = query<weft_module_info>(weft_bundle_get_module, handle, entry_index, index, i);
        const char* format = weft_format_name(code.format);
        json["modules"].push_back({{"format", format != nullptr ? format : "unknown"},
                                   {"bytes", code.byte_count},
                                   {"fingerprint", hex_of(code.fingerprint)}});
    }
    for (const bundle::Dispatch& dispatch : variant.dispatches) {
        json["dispatches"].push_back(describe_dispatch(dispatch, variant, entry.family, plan));
    }
    for (const bundle::PlanStep& step : variant.plan) {
        for (uint32_t i = 0; is_loop(step.op) && i < step.c; ++i)
            json["dispatches"][step.b + i]["turns"] = plan(step.a);
    }
    return json;
}

Json describe_entry(weft_bundle* handle, uint32_t index, const bundle::Entry& entry) {
    const PlanText plan(entry.family.plan, entry.family);
    Json json = {
        {"name", entry.name},
        {"version", entry.version},
        {"family_fingerprint", hex_of(query<weft_entry_info>(weft_bundle_get_entry, handle, index).fingerprint)},
        {"parameters", Json::array()},
        {"dimensions", Json::array()},
        {"checks", plan.conditions(entry.family.checks)},
        {"bounds_checks", plan.conditions(entry.family.bounds_checks)},
        {"variants", Json::array()}};
    for (const bundle::Parameter& parameter : entry.family.parameters)
        json["parameters"].push_back(describe_parameter(parameter));
    for (const bundle::Dimension& dimension : entry.family.dimensions) json["dimensions"].push_back(dimension.name);
    for (uint32_t i = 0; i < entry.variants.size(); ++i)
        json["variants"].push_back(describe_variant(handle, index, entry, i));
    return json;
}

/// Adds its command streams to each Ethos-U variant of an entry.
Status describe_streams(weft_bundle* handle, uint32_t entry, bool every_command, Json& variants) {
    for (uint32_t i = 0; i < variants.size(); ++i) {
        if (variants[i]["target"] != "ethosu") continue;
        variants[i]["streams"] = Json::array();
        for (const importer::StreamReport& report :
             WEFT_TRY(importer::report_streams(handle, entry, i, every_command))) {
            Json specs = Json::object();
            for (const auto& [key, value] : report.specs) specs[key] = value;
            variants[i]["streams"].push_back({{"npu", report.npu},
                                              {"scratch_bytes", report.scratch_bytes},
                                              {"fast_scratch_bytes", report.fast_scratch_bytes},
                                              {"constant_bytes", report.constant_bytes},
                                              {"command_bytes", report.command_bytes},
                                              {"compile_specs", specs},
                                              {"disassembly", report.listing}});
        }
    }
    return Ok{};
}

/// A string without its quotes, or a list without its brackets.
std::string plain(const Json& json) {
    if (json.is_string()) return json.get<std::string>();
    if (!json.is_array()) return json.dump();
    std::vector<std::string> items;
    for (const Json& item : json) items.push_back(plain(item));
    return comma_separated(items);
}

std::string brief(const Json& fingerprint) { return plain(fingerprint).substr(0, 16); }

void print_row(int indent, std::string_view heading, const Json& value) {
    if (!value.empty()) fmt::print("{:{}}{:<9} {}\n", "", indent, heading, plain(value));
}

void print_stream(const Json& stream) {
    print_row(4, "stream",
              fmt::format("{}, {} bytes of commands, {} of constants", plain(stream["npu"]),
                          plain(stream["command_bytes"]), plain(stream["constant_bytes"])));
    print_row(6, "scratch", plain(stream["scratch_bytes"]) + " bytes");
    print_row(6, "fast", plain(stream["fast_scratch_bytes"]) + " bytes");
    for (const auto& [key, value] : stream["compile_specs"].items())
        fmt::print("      spec      {} = {}", key, to_text(value, -1));
    for (const Json& line : stream["disassembly"]) fmt::print("      {}\n", plain(line));
}

void print_variant(const Json& variant) {
    fmt::print("  variant {} ({}), {}\n", plain(variant["target"]), plain(variant["profile"]),
               brief(variant["fingerprint"]));
    print_row(4, "needs", variant["features"]);
    if (variant["subgroup_size"] != 0) print_row(4, "subgroup", variant["subgroup_size"]);
    print_row(4, "when", variant["guards"]);
    print_row(4, "scratch", variant["scratch_bytes"]);
    if (variant.contains("streams")) {
        for (const Json& dispatch : variant["dispatches"]) {
            print_row(4, "step", dispatch["label"]);
            for (const Json& reason : dispatch.value("why_not_on_npu", Json::array())) print_row(6, "because", reason);
        }
        for (const Json& stream : variant["streams"]) print_stream(stream);
        return;
    }
    for (const Json& code : variant["modules"]) {
        print_row(
            4, "module",
            fmt::format("{}, {} bytes, {}", plain(code["format"]), plain(code["bytes"]), brief(code["fingerprint"])));
    }
    for (const Json& dispatch : variant["dispatches"]) {
        print_row(4, "dispatch",
                  fmt::format("{}: grid({}) group({}), {} shared bytes{}{}", plain(dispatch["label"]),
                              plain(dispatch["grid"]), plain(dispatch["group"]), plain(dispatch["shared_bytes"]),
                              dispatch["dynamic_shared"].empty() ? "" : " and more by argument",
                              dispatch.contains("turns") ? ", in each of " + plain(dispatch["turns"]) + " turns" : ""));
    }
}

void print_bundle(const std::string& path, const Json& json) {
    fmt::print("{}: format {}, {} bytes, {}\n", path, plain(json["format_version"]), plain(json["bytes"]),
               plain(json["fingerprint"]));
    if (json.contains("weights")) {
        const std::string file = plain(json["weights"]["file"]);
        fmt::print("weights: {} bytes{}\n", plain(json["weights"]["bytes"]), file.empty() ? "" : ", in " + file);
    }
    for (const Json& entry : json["entries"]) {
        fmt::print("\nentry {}, version {}, family {}\n", plain(entry["name"]), plain(entry["version"]),
                   brief(entry["family_fingerprint"]));
        for (const Json& parameter : entry["parameters"]) {
            const std::string shape = parameter.contains("shape") ? "[" + plain(parameter["shape"]) + "]" : "";
            const std::string quantisation =
                !parameter.contains("scale") ? ""
                                             : fmt::format(", scale {}, zero point {}", parameter["scale"].get<float>(),
                                                           plain(parameter["zero_point"]));
            print_row(2, plain(parameter["role"]),
                      plain(parameter["name"]) + ": " + plain(parameter["type"]) + shape + quantisation);
        }
        print_row(2, "where", entry["checks"]);
        print_row(2, "in bounds", entry["bounds_checks"]);
        for (const Json& variant : entry["variants"]) print_variant(variant);
    }
}

}  // namespace

Status inspect(const Options& options) {
    const Result<SharedBytes> mapped = map_file(options.file);
    const BundleParts parts =
        WEFT_TRY(split_bundle(mapped ? *mapped : SharedBytes::of(WEFT_TRY(read_file(options.file))), options.file));
    const std::vector<uint8_t>& bytes = parts.bytes;
    const Instance instance = WEFT_TRY(create_instance());
    const Result<Bundle> handle = create_bundle(instance.get(), parts);
    if (!handle) {
        return Error{fmt::format("cannot load '{}': {}", options.file, handle.error().message),
                     {},
                     extension_of(options.file) == "weft" ? "make a bundle of it with 'weft build'" : ""};
    }
    const bundle::Bundle description = WEFT_TRY(bundle::read(bytes));
    const auto info = query<weft_bundle_info>(weft_bundle_get_info, handle->get());
    Json json = {{"format_version", info.format_version},
                 {"bytes", bytes.size()},
                 {"fingerprint", hex_of(info.fingerprint)},
                 {"entries", Json::array()}};
    if (info.weight_bytes != 0) {
        if (!is_undamaged(parts.weights)) return Error{fmt::format("the weights of '{}' are damaged", options.file)};
        json["weights"] = {{"bytes", info.weight_bytes}, {"file", info.weights_file}};
    }
    for (uint32_t i = 0; i < info.entry_count; ++i) {
        json["entries"].push_back(describe_entry(handle->get(), i, description.entries[i]));
        const Status described = describe_streams(handle->get(), i, options.verbose, json["entries"][i]["variants"]);
        if (!described) return Error{fmt::format("cannot load '{}': {}", options.file, described.error().message)};
    }
    if (options.json) {
        fmt::print("{}", to_text(json, 2));
    } else {
        print_bundle(options.file, json);
    }
    return Ok{};
}

}  // namespace weft::tools
