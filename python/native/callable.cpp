#include "callable.h"

#include <fmt/core.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "errors.h"

namespace weft::python {
namespace {

std::string place_name(int cuda_index) { return cuda_index == kHost ? "the host" : fmt::format("cuda:{}", cuda_index); }

}  // namespace

Callable::Callable(Signature signature, nb::object variants, std::optional<Cut> cut, const Specialiser* specialiser)
    : signature_(std::move(signature)), variants_(std::move(variants)), cut_(std::move(cut)) {
    if (specialiser != nullptr) sources_ = specialiser->sources;
    can_record_ = !cut_ && !signature_.outputs.empty() &&
                  std::ranges::count(signature_.parameters, WEFT_INOUT, &weft_parameter_info::role) == 0;
}

Callable::~Callable() {
    for (std::unique_ptr<Lane>& lane : idle_) {
        if (lane->device.is_inherited()) std::ignore = lane.release();
    }
}

/// As in PyTorch, a bare "cuda" does not move arrays that are on some GPU already. Nor does "best".
OpenDevice& Callable::choose_device(OpenDevice& home, nb::handle wanted) {
    if (!wanted.is_valid() || wanted.is_none()) return home;
    std::string name = nb::str(wanted).c_str();
    if (name == "best") {
        if (best_ == nullptr || best_->is_inherited()) best_ = &open_best(signature_.bundle);
        name = best_->info.driver;
    }
    const bool is_home = home.cuda_index != kHost && (name == "cuda" || name == place_name(home.cuda_index));
    return is_home ? home : open_device(name);
}

void Callable::give(uint32_t index, nb::handle value, std::vector<Argument>& arguments) const {
    const weft_parameter_info& parameter = signature_.parameters[index];
    if (parameter.role == WEFT_OUTPUT && value.is_none()) return;
    if (arguments[index].value.is_valid())
        raise("TypeError", fmt::format("{}() got multiple values for '{}'", signature_.name, parameter.name));
    arguments[index].value = nb::borrow(value);
}

void Callable::give_outputs(nb::handle outputs, std::vector<Argument>& arguments) const {
    if (outputs.is_none()) return;
    const bool is_several = PyTuple_Check(outputs.ptr()) || PyList_Check(outputs.ptr());
    const size_t count = is_several ? nb::len(outputs) : 1;
    if (count != signature_.outputs.size()) {
        raise("TypeError", fmt::format("{}() has {} outputs, but 'out' holds {}", signature_.name,
                                       signature_.outputs.size(), count));
    }
    for (size_t i = 0; i < count; ++i)
        give(signature_.outputs[i], is_several ? nb::object(outputs[i]) : outputs, arguments);
}

nb::object Callable::match(nb::handle positional, nb::handle keywords, std::vector<Argument>& arguments) const {
    const auto count = static_cast<size_t>(PyTuple_Size(positional.ptr()));
    if (count > signature_.given.size()) {
        raise("TypeError", fmt::format("{}() takes {} arguments, but {} were given; pass outputs as 'out'",
                                       signature_.name, signature_.given.size(), count));
    }
    for (size_t i = 0; i < count; ++i) give(signature_.given[i], PyTuple_GetItem(positional.ptr(), i), arguments);

    nb::object device;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; keywords.is_valid() && PyDict_Next(keywords.ptr(), &at, &key, &value) != 0;) {
        const std::string_view name = nb::borrow<nb::str>(key).c_str();
        uint32_t index = 0;
        while (index < arguments.size() && signature_.parameters[index].name != name) ++index;
        if (index < arguments.size()) {
            give(index, value, arguments);
        } else if (name == "out") {
            give_outputs(value, arguments);
        } else if (name == "device") {
            device = nb::borrow(value);
        } else {
            raise("TypeError", fmt::format("{}() has no parameter '{}'", signature_.name, name));
        }
    }
    for (const uint32_t i : signature_.given) {
        if (!arguments[i].value.is_valid())
            raise("TypeError", fmt::format("{}() is missing '{}'", signature_.name, signature_.parameters[i].name));
    }
    return device;
}

std::optional<int> Callable::borrow(std::vector<Argument>& arguments, bool in_own_stream, bool may_record) const {
    std::optional<size_t> first;
    std::optional<bool> is_recorded;
    for (size_t i = 0; i < arguments.size(); ++i) {
        Argument& argument = arguments[i];
        if (argument.framework == nullptr) continue;
        const weft_parameter_info& parameter = signature_.parameters[i];
        const Framework& framework = *argument.framework;
        if (!is_recorded && framework.is_recording.is_valid()) is_recorded = framework.is_recording().ptr() == Py_True;
        const bool is_followed = !framework.needs_resolving && framework.is_following(argument.value);
        if (is_followed && may_record && is_recorded == false) return std::nullopt;
        argument.loan.take_given(argument.value, framework, parameter.name, parameter.role != WEFT_INPUT, in_own_stream,
                                 is_followed || is_recorded.value_or(false));
        if (!first) first = i;
        const int place = arguments[*first].loan.cuda_index;
        if (argument.loan.cuda_index == place) continue;
        raise("ArgumentError", fmt::format("'{}' is on {}, but '{}' is on {}", signature_.parameters[*first].name,
                                           place_name(place), parameter.name, place_name(argument.loan.cuda_index)));
    }
    return first ? arguments[*first].loan.cuda_index : kHost;
}

std::unique_ptr<Lane> Callable::take_lane(OpenDevice& home, OpenDevice& device,
                                          const std::vector<Argument>& arguments) {
    CallKey key = key_of(signature_, sources_, arguments, home, device);
    const auto take = [&](auto fits) -> std::unique_ptr<Lane> {
        const auto found = std::ranges::find_if(
            idle_, [&](const auto& lane) { return &lane->home == &home && &lane->device == &device && fits(*lane); });
        if (found == idle_.end()) return nullptr;
        std::swap(*found, idle_.back());
        std::unique_ptr<Lane> taken = std::move(idle_.back());
        idle_.pop_back();
        return taken;
    };
    if (auto lane = take([&](const Lane& one) { return one.key == key; })) return lane;

    if (!key.sizes.empty()) check_call(signature_, arguments);  // A call that is refused costs no compiling.
    const auto& [target, features] = std::pair(device.info.target, device.info.features);
    nb::object object =
        key.views.empty() ? nb::none() : variants_.attr("for_views")(target, features, key.sizes, key.views);
    const bool reads_views = !object.is_none();
    if (!reads_views)
        object = variants_.attr("for_sizes")(target, features, key.has_gaps ? std::vector<int64_t>() : key.sizes);
    auto& code = nb::cast<LoadedBundle&>(object);
    std::unique_ptr<Lane> lane = take([&](const Lane& one) { return &one.code == &code; });
    if (!lane) lane = std::make_unique<Lane>(signature_, cut_, code, home, device);
    lane->key = std::move(key);
    lane->reads_views = reads_views;
    return lane;
}

nb::object Callable::call(nb::handle positional, nb::handle keywords) {
    std::vector<Argument> arguments(signature_.parameters.size());
    const nb::object wanted_device = match(positional, keywords, arguments);

    // The first array's framework makes the outputs. Its stream serves only if no other framework takes part.
    const Framework* leader = nullptr;
    bool in_own_stream = true;
    for (size_t i = 0; i < arguments.size(); ++i) {
        if (signature_.parameters[i].role == WEFT_SCALAR || !arguments[i].value.is_valid()) continue;
        const Framework* framework = arguments[i].framework = &framework_of(arguments[i].value);
        if (leader == nullptr) leader = framework;
        in_own_stream = in_own_stream && framework->has_streams && framework->self.is(leader->self);
    }
    if (leader == nullptr) leader = &framework_of(nb::none());

    const bool is_by_position =
        nb::len(positional) == signature_.given.size() && (!keywords.is_valid() || nb::len(keywords) == 0);
    const std::optional<int> place = borrow(arguments, in_own_stream, can_record_ && in_own_stream && is_by_position);
    if (!place) return {};
    OpenDevice& home = open_home(*place, in_own_stream && place != kHost);
    std::unique_ptr<Lane> lane = take_lane(home, choose_device(home, wanted_device), arguments);
    lane->run(arguments, *leader, in_own_stream);
    idle_.push_back(std::move(lane));  // One that has failed is not kept.

    if (signature_.outputs.size() == 1) return arguments[signature_.outputs[0]].value;
    nb::list results;
    for (const uint32_t i : signature_.outputs) results.append(arguments[i].value);
    return signature_.outputs.empty() ? nb::none() : nb::object(nb::tuple(results));
}

}  // namespace weft::python
