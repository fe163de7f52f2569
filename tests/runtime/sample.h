// A bundle made by hand, so that the runtime can be tested with no compiler.
#pragma once

#include <stdexcept>

#include "bundle/writer.h"
#include "support.h"

namespace weft::test {

using bundle::PlanOp;

inline bundle::Register add_step(std::vector<bundle::PlanStep>& plan, const bundle::PlanStep& step) {
    plan.push_back(step);
    return static_cast<bundle::Register>(plan.size() - 1);
}

inline bundle::Register add_constant(std::vector<bundle::PlanStep>& plan, int64_t value) {
    return add_step(plan, {.value = value});
}

/// The registers of `sample_variant`.
constexpr bundle::Register kHeight = 0, kWidth = 1, kOne = 2, kKnob = 3, kSourceStride = 4;

/// One dispatch of W by H groups, given `src` and `dst`, then `knob` and the row stride of `src`.
inline bundle::Variant sample_variant(const std::string& target, const std::string& profile = "general") {
    using bundle::ElementType;
    bundle::Variant variant = {.target = target, .profile = profile};
    variant.code.modules = {{bundle::Format::Ptx, {'c', 'o', 'd', 'e'}}};
    variant.code.functions = {
        {.name = "k", .label = "stage", .buffer_written = {0, 1}, .scalars = {ElementType::I64, ElementType::I64}}};
    variant.layouts = {{.dense_axes = 1}, {}, {.dense_axes = 2}};
    variant.plan = {
        {PlanOp::Dimension, 0}, {PlanOp::Dimension, 1}, {.value = 1}, {PlanOp::Scalar, 1}, {PlanOp::Stride, 0, 0}};
    variant.dispatches = {
        {.grid = {kWidth, kHeight, kOne}, .buffers = {{.index = 0}, {.index = 2}}, .scalars = {kKnob, kSourceStride}}};
    return variant;
}

/// `sample(src: i32[H, W], knob: i64) -> (dst: i32[H, W]) where W != 13`
inline bundle::Entry sample_entry(std::vector<bundle::Variant> variants) {
    using bundle::ElementType;
    using bundle::Role;
    bundle::Entry entry = {.name = "sample", .variants = std::move(variants)};
    entry.family.parameters = {{"src", Role::Input, ElementType::I32, {{0, "H"}, {1, "W"}}},
                               {"knob", Role::Scalar, ElementType::I64},
                               {"dst", Role::Output, ElementType::I32, {{0, "H"}, {1, "W"}}}};
    entry.family.dimensions = {{"H", 0, 0}, {"W", 0, 1}};
    entry.family.plan = {{PlanOp::Dimension, 0}, {PlanOp::Dimension, 1}, {.value = 13}, {PlanOp::Xor, 1, 2}};
    entry.family.checks = {{3, "W != 13 fails, since W is {0}", {1}}};
    return entry;
}

inline std::vector<uint8_t> bytes_of(const bundle::Entry& entry) {
    auto bytes = bundle::write({{entry}});
    if (!bytes) throw std::runtime_error(bytes.error().message);
    return *bytes;
}

inline Bundle load(const Instance& instance, const bundle::Entry& entry) {
    const std::vector<uint8_t> bytes = bytes_of(entry);
    return {instance, bytes.data(), bytes.size()};
}

/// A recording device's pose and log. It fails its `fail_at`th call.
struct Recorder {
    weft_device_info pose = {.size = sizeof pose, .target = "gpu", .name = "Poser", .compute_units = 7};
    std::vector<std::string> lines;
    size_t fail_at = SIZE_MAX;
    weft_status failure = WEFT_DEVICE_ERROR;

    Device open(const Instance& instance) {
        const auto record = [](void* context, const char* line) {
            auto& self = *static_cast<Recorder*>(context);
            self.lines.emplace_back(line);
            return self.lines.size() - 1 == self.fail_at ? self.failure : WEFT_OK;
        };
        const weft_recording_native native = {sizeof native, &pose, this, record};
        return {instance, "recording", &native};
    }

    std::vector<std::string> starting(const std::string& start) const {
        std::vector<std::string> found;
        for (const std::string& line : lines) {
            if (line.starts_with(start)) found.push_back(line);
        }
        return found;
    }
};

}  // namespace weft::test
