#include "interpreter/variant.h"

#include <algorithm>

namespace weft::interpreter {
namespace {

// A module is each file's path and then its text, each after its length in four bytes, lowest first.
constexpr size_t kLengthBytes = 4;

void pack(const std::string& text, std::vector<uint8_t>& bytes) {
    for (size_t i = 0; i < kLengthBytes; ++i) bytes.push_back(static_cast<uint8_t>(text.size() >> (8 * i)));
    bytes.insert(bytes.end(), text.begin(), text.end());
}

Result<std::string> unpack(std::span<const uint8_t>& bytes) {
    size_t length = 0;
    for (size_t i = 0; i < std::min(kLengthBytes, bytes.size()); ++i) length |= size_t{bytes[i]} << (8 * i);
    if (bytes.size() < kLengthBytes + length) return Error{"the bundle's source files are cut short"};
    const auto text = bytes.subspan(kLengthBytes, length);
    bytes = bytes.subspan(kLengthBytes + length);
    return std::string(text.begin(), text.end());
}

}  // namespace

bundle::Variant make_variant(const graph::Program& program, const graph::Entry& entry, bool strict_float) {
    bundle::Variant variant{.target = "interp", .plan = {{.op = bundle::PlanOp::Constant, .value = 1}}};
    bundle::Module& module = variant.code.modules.emplace_back();
    for (const SourceFile& file : program.sources.files) {
        pack(file.path, module.bytes);
        pack(file.text, module.bytes);
    }
    bundle::Function& function = variant.code.functions.emplace_back();
    function.name = function.label = entry.name;
    if (strict_float) function.driver_data = {1};
    bundle::Dispatch& dispatch = variant.dispatches.emplace_back();
    for (uint32_t i = 0; i < entry.parameters.size(); ++i) {
        const graph::Parameter& parameter = entry.parameters[i];
        variant.layouts.push_back({.dense_axes = static_cast<uint32_t>(parameter.shape.size())});
        if (parameter.role == graph::Role::Scalar) continue;
        function.buffer_written.push_back(parameter.role == graph::Role::Input ? 0 : 1);
        dispatch.buffers.push_back({bundle::BufferRef::Kind::Parameter, i});
    }
    for (const graph::Stage& stage : entry.stages) {
        if (!stage.stored) continue;
        function.buffer_written.push_back(0);
        dispatch.buffers.push_back(
            {bundle::BufferRef::Kind::Constant, static_cast<uint32_t>(variant.constants.size())});
        variant.constants.push_back(graph::constant_of(stage));
    }
    return variant;
}

Result<Sources> unpack_sources(std::span<const uint8_t> module) {
    Sources sources;
    do {
        std::string path = WEFT_TRY(unpack(module));
        sources.files.push_back({std::move(path), WEFT_TRY(unpack(module))});
    } while (!module.empty());
    return sources;
}

}  // namespace weft::interpreter
