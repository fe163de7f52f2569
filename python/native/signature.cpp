#include "signature.h"

#include <fmt/core.h>

#include <algorithm>
#include "arrays.h"
#include "bundle/writer.h"
#include "errors.h"
#include "job/runtime.h"

namespace weft::python {
namespace {

using tools::query;

void read_numbers(nb::handle sequence, int64_t* numbers) {
    for (size_t i = 0; i < std::min<size_t>(nb::len(sequence), WEFT_MAX_RANK); ++i)
        numbers[i] = nb::cast<int64_t>(sequence[i]);
}

}  // namespace

LoadedBundle::LoadedBundle(BundleParts given)
    : parts(std::move(given)), bundle(instance(), parts.bytes.data(), parts.bytes.size()) {
    unwrap(tools::share_weights(bundle.get(), parts.weights), "BundleError");
}

nb::bytes LoadedBundle::data() const {
    const std::vector<uint8_t> whole = parts.whole();
    return nb::bytes(whole.data(), whole.size());
}

LoadedBundle::~LoadedBundle() {
    for (const auto& [device, program] : programs_) {
        if (device->is_inherited()) weft_program_retain(program.get());
    }
}

std::vector<std::string> LoadedBundle::entry_names() const {
    std::vector<std::string> names;
    for (uint32_t i = 0; i < query<weft_bundle_info>(weft_bundle_get_info, bundle.get()).entry_count; ++i)
        names.emplace_back(query<weft_entry_info>(weft_bundle_get_entry, bundle.get(), i).name);
    return names;
}

const Program& LoadedBundle::program_on(OpenDevice& device) {
    const weft_fingerprint digest = query<weft_bundle_info>(weft_bundle_get_info, bundle.get()).fingerprint;
    Program& program = device.cuda_index == kHost ? programs_[&device]
                                                  : device.resident[{std::begin(digest.bytes), std::end(digest.bytes)}];
    if (!program) program = Program(device.device, bundle);
    return program;
}

bool LoadedBundle::keeps_outputs(const std::string& entry_name) const {
    const uint32_t entry = bundle.find_entry(entry_name.c_str());
    auto function = sized<weft_function_info>();
    for (uint32_t i = 0; i < query<weft_entry_info>(weft_bundle_get_entry, bundle.get(), entry).variant_count; ++i) {
        if (weft_bundle_get_function(bundle.get(), entry, i, 0, &function) != WEFT_OK || function.label == entry_name)
            return true;
    }
    return false;
}

bool LoadedBundle::has_loops() const {
    const bundle::Bundle described = unwrap(bundle::read(parts.bytes), "BundleError");
    for (const bundle::Entry& entry : described.entries) {
        for (const bundle::Variant& variant : entry.variants) {
            if (std::ranges::any_of(variant.plan, bundle::is_loop, &bundle::PlanStep::op)) return true;
        }
    }
    return false;
}

nb::tuple LoadedBundle::shape_plan(const std::string& entry_name) const {
    const bundle::Bundle described = unwrap(bundle::read(parts.bytes), "BundleError");
    const bundle::Family& family = described.entries[bundle.find_entry(entry_name.c_str())].family;
    nb::list steps;
    for (const bundle::PlanStep& step : family.plan)
        steps.append(nb::make_tuple(static_cast<uint32_t>(step.op), step.a, step.b, step.c, step.value));
    nb::list shapes;
    for (const bundle::Parameter& parameter : family.parameters) {
        nb::list extents;
        for (const bundle::Extent& extent : parameter.shape) extents.append(extent.value);
        shapes.append(extents);
    }
    return nb::make_tuple(steps, shapes);
}

Signature::Signature(const LoadedBundle& loaded, std::string entry_name)
    : name(std::move(entry_name)), bundle(loaded.bundle), entry(bundle.find_entry(name.c_str())) {
    const auto info = query<weft_entry_info>(weft_bundle_get_entry, bundle.get(), entry);
    for (uint32_t i = 0; i < info.parameter_count; ++i) {
        parameters.push_back(query<weft_parameter_info>(weft_bundle_get_parameter, bundle.get(), entry, i));
        (parameters.back().role == WEFT_OUTPUT ? outputs : given).push_back(i);
    }
    for (uint32_t i = 0; i < info.dimension_count; ++i)
        dimensions.push_back(query<weft_dimension_info>(weft_bundle_get_dimension, bundle.get(), entry, i));
}

weft_shape Signature::scalar(size_t parameter, nb::handle value) const {
    const weft_parameter_info& info = parameters[parameter];
    weft_shape shape = {.type = WEFT_I64};
    if (!PyFloat_CheckExact(value.ptr()) && !PyLong_CheckExact(value.ptr())) {
        // An array of one element may stand for a number, but not if it would lose a gradient or a mask.
        const Framework& framework = framework_of(value);
        if (framework.needs_resolving || framework.is_recording.is_valid())
            framework.self.attr("resolve")(value, info.name);
    }
    const bool takes_floats = info.type >= WEFT_F16;
    if (takes_floats && !PyLong_Check(value.ptr())) {
        shape.type = WEFT_F64;
        shape.value.f = PyFloat_AsDouble(value.ptr());
    } else {
        // NumPy's own bool is no index.
        const bool is_flag = info.type == WEFT_BOOL && !PyLong_Check(value.ptr()) && nb::hasattr(value, "dtype");
        const nb::object whole =
            nb::steal(PyNumber_Index(is_flag ? nb::object(value.attr("item")()).ptr() : value.ptr()));
        int overflow = 0;
        if (whole.is_valid()) shape.value.i = PyLong_AsLongLongAndOverflow(whole.ptr(), &overflow);
        if (overflow != 0) {
            shape.type = takes_floats ? WEFT_F64 : WEFT_U64;
            shape.value = takes_floats ? value_of(PyLong_AsDouble(whole.ptr()))
                                       : value_of(PyLong_AsUnsignedLongLong(whole.ptr()));
        }
    }
    if (PyErr_Occurred() == nullptr) return shape;
    PyErr_Clear();
    raise("ArgumentError", fmt::format("'{}' must be {}, but {} was given", info.name, weft_type_name(info.type),
                                       nb::repr(value).c_str()));
}

std::vector<weft_shape> Signature::infer(nb::handle arguments) const {
    std::vector<weft_shape> shapes(parameters.size());
    for (size_t i = 0; i < given.size(); ++i) {
        const weft_parameter_info& parameter = parameters[given[i]];
        weft_shape& shape = shapes[given[i]];
        const nb::object argument = arguments[i];
        if (parameter.role == WEFT_SCALAR) {
            shape = scalar(given[i], argument);
        } else {
            shape = {parameter.type, static_cast<uint32_t>(nb::len(argument))};
            read_numbers(argument, shape.extents);
        }
    }
    checked(weft_bundle_infer_shapes, bundle.get(), entry, nullptr, shapes.data());
    return shapes;
}

Cut Signature::cut(const LoadedBundle& with_regions, nb::handle arguments, nb::handle boxes) const {
    Cut made{infer(arguments), std::vector<weft_region>(parameters.size())};
    for (size_t i = 0; i < outputs.size(); ++i) {
        read_numbers(boxes[i][0], made.regions[outputs[i]].begin);
        read_numbers(boxes[i][1], made.regions[outputs[i]].extents);
    }
    const Bundle& holder = with_regions.bundle;
    checked(weft_bundle_infer_regions, holder.get(), holder.find_entry((name + "/region").c_str()), made.shapes.data(),
            made.regions.data());
    return made;
}

}  // namespace weft::python
