#include "lane.h"

#include <algorithm>

#include "interrupt.h"

namespace weft::python {
namespace {

weft_shape shape_of(const Signature& signature, uint32_t parameter, const Argument& argument) {
    if (signature.parameters[parameter].role == WEFT_SCALAR) return signature.scalar(parameter, argument.value);
    const Placement& placement = argument.loan.placement;
    weft_shape shape = {placement.type, placement.rank};
    std::copy_n(placement.extents.data(), WEFT_MAX_RANK, shape.extents);
    return shape;
}

/// Returns the same memory, with each axis of a negative stride turned round.
Placement forwards(Placement placement) {
    for (uint32_t axis = 0; axis < placement.rank; ++axis) {
        if (placement.strides[axis] >= 0 || placement.extents[axis] == 0) continue;
        placement.address += (placement.extents[axis] - 1) * placement.strides[axis] * weft_type_size(placement.type);
        placement.strides[axis] = -placement.strides[axis];
    }
    return placement;
}

bool same(const weft_shape& a, const weft_shape& b) {
    return a.type == b.type && a.rank == b.rank && a.value.u == b.value.u &&
           std::equal(a.extents, a.extents + a.rank, b.extents);
}

}  // namespace

void check_call(const Signature& signature, const std::vector<Argument>& arguments) {
    std::vector<weft_shape> shapes(arguments.size());
    for (const uint32_t i : signature.given) shapes[i] = shape_of(signature, i, arguments[i]);
    checked(weft_bundle_infer_shapes, signature.bundle.get(), signature.entry, nullptr, shapes.data());
}

Lane::Lane(const Signature& signature, const std::optional<Cut>& cut, LoadedBundle& code, OpenDevice& home,
           OpenDevice& device)
    : home(home),
      device(device),
      code(code),
      signature_(signature),
      cut_(cut),
      invocation_(code.program_on(device), (cut ? signature.name + "/region" : signature.name).c_str()),
      zeroes_outputs_(!cut && code.keeps_outputs(signature.name)),
      has_loops_(code.has_loops()),
      shapes_(signature.parameters.size()),
      makers_(shapes_.size()),
      placements_(shapes_.size()) {
    if (!cut) return;
    checked(weft_invocation_set_regions, invocation_.get(), cut->shapes.data(), cut->regions.data());
    shapes_ = cut->shapes;
    for (size_t i = 0; i < shapes_.size(); ++i) std::copy_n(cut->regions[i].extents, WEFT_MAX_RANK, shapes_[i].extents);
}

void Lane::settle_shapes(const std::vector<Argument>& arguments) {
    for (const uint32_t i : signature_.given) {
        const bool is_scalar = signature_.parameters[i].role == WEFT_SCALAR;
        const weft_shape shape = shape_of(signature_, i, arguments[i]);
        if (is_scalar) checked(weft_invocation_set_scalar, invocation_.get(), i, shape.type, shape.value);
        if (same(shape, shapes_[i])) continue;
        shapes_[i] = shape;
        has_shapes_ = false;
    }
    const auto is_missing = [&](uint32_t i) { return !arguments[i].value.is_valid(); };
    if (has_shapes_ || cut_ || std::ranges::none_of(signature_.outputs, is_missing)) return;
    std::vector<weft_shape> inferred = shapes_;
    checked(weft_bundle_infer_shapes, signature_.bundle.get(), signature_.entry, nullptr, inferred.data());
    for (const uint32_t i : signature_.outputs) {
        if (!same(inferred[i], shapes_[i])) makers_[i].reset();
    }
    shapes_ = std::move(inferred);
    has_shapes_ = true;
}

void Lane::make_output(uint32_t index, Argument& argument, const Framework& framework, bool in_own_stream) {
    if (std::exchange(maker_framework_, &framework) != &framework) std::ranges::fill(makers_, nb::object());
    const weft_shape& shape = shapes_[index];
    nb::object& maker = makers_[index];
    if (!maker.is_valid()) {
        maker = framework.self.attr("maker")(tuple_of(shape.extents, shape.rank), weft_type_name(shape.type),
                                             home.cuda_index, zeroes_outputs_);
    }
    argument.value = maker.is_none() ? allocate_array(home, shape, zeroes_outputs_) : maker();
    argument.is_new = true;
    argument.framework = maker.is_none() ? nullptr : &framework;
    // Under a framework's modes, what it makes may be a stand-in.
    const Framework& made_by = framework_of(argument.value);
    const char* name = signature_.parameters[index].name;
    if (made_by.needs_resolving) made_by.self.attr("resolve")(argument.value, name);
    argument.loan.take(argument.value, made_by, name, true, in_own_stream);
}

/// A framework's allocator knows its streams and graphs: the memory may be dropped as soon as the work is queued.
nb::object Lane::borrow_scratch(const Framework& framework) {
    const uint64_t bytes = invocation_.plan().scratch_bytes;
    if (bytes == 0) return {};
    const nb::object memory = framework.self.attr("scratch")(bytes, home.cuda_index);
    Loan loan;
    loan.take(memory, framework_of(memory), "scratch", true, true);
    if (loan.placement != scratch_) {
        invocation_.set_scratch(Buffer::wrap(device.device, reinterpret_cast<char*>(loan.placement.address), bytes));
        scratch_ = loan.placement;
    }
    return memory;
}

void Lane::run_in_place(const std::vector<Argument>& arguments, const Framework& framework) {
    for (uint32_t i = 0; i < arguments.size(); ++i) {
        const Placement& placement = arguments[i].loan.placement;
        if (signature_.parameters[i].role == WEFT_SCALAR || placement == placements_[i]) continue;
        const bool is_turned = reads_views && signature_.parameters[i].role == WEFT_INPUT;
        checked(weft_invocation_set_view, invocation_.get(), i,
                (is_turned ? forwards(placement) : placement).view_on(device).get());
        placements_[i] = placement;
    }
    const nb::object scratch = device.borrows_streams ? borrow_scratch(framework) : nb::object();
    const nb::gil_scoped_release unlocked;
    invocation_.run();
    if (device.cuda_index != kHost && !device.borrows_streams) device.device.finish();
}

void Lane::run_on_copies(const std::vector<Argument>& arguments) {
    const nb::gil_scoped_release unlocked;
    std::vector<std::pair<View, View>> written;
    std::vector<std::pair<View, View>> read;
    for (uint32_t i = 0; i < arguments.size(); ++i) {
        const weft_role role = signature_.parameters[i].role;
        if (role == WEFT_SCALAR) continue;
        const View original = arguments[i].loan.placement.view_on(home);
        const View copy(device.device, arguments[i].loan.placement.type, original.extents());
        checked(weft_invocation_set_view, invocation_.get(), i, copy.get());
        if (role != WEFT_OUTPUT || zeroes_outputs_) read.emplace_back(original, copy);
        if (role != WEFT_INPUT) written.emplace_back(original, copy);
    }
    invocation_.plan();  // A call that is refused costs no transfer.
    for (const auto& [original, copy] : read) copy.copy_from(original);
    invocation_.run();
    for (const auto& [original, copy] : written) original.copy_from(copy);
    for (uint32_t i = 0; i < arguments.size(); ++i) {
        if (signature_.parameters[i].role != WEFT_SCALAR)
            checked(weft_invocation_set_view, invocation_.get(), i, nullptr);
    }
    if (!home.borrows_streams) home.device.finish();
}

/// Lets automatic differentiation refuse a gradient that needs the old values.
void Lane::mark_written(const std::vector<Argument>& arguments) const {
    for (size_t i = 0; i < arguments.size(); ++i) {
        const Argument& argument = arguments[i];
        if (argument.framework == nullptr || argument.is_new || signature_.parameters[i].role == WEFT_INPUT) continue;
        if (argument.framework->mark_written.is_valid())
            argument.framework->mark_written(nb::make_tuple(argument.value));
    }
}

void Lane::run(std::vector<Argument>& arguments, const Framework& framework, bool in_own_stream) {
    settle_shapes(arguments);
    for (const uint32_t i : signature_.outputs) {
        if (!arguments[i].value.is_valid()) make_output(i, arguments[i], framework, in_own_stream);
    }
    const StreamScope stream(home.borrows_streams ? framework.current_stream(home.cuda_index) : nullptr);
    // CUDA cannot stop a kernel, but a loop can stop between its turns.
    const InterruptScope interrupt(device.cuda_index == kHost || has_loops_);
    invocation_.set_interrupt(interrupt.flag());
    try {
        device.reaches(home.cuda_index) ? run_in_place(arguments, framework) : run_on_copies(arguments);
    } catch (const Exception& error) {
        if (error.status() == WEFT_INTERRUPTED || error.status() == WEFT_DEVICE_ERROR) mark_written(arguments);
        throw;
    }
    mark_written(arguments);
    for (const Argument& argument : arguments) argument.loan.write_back();
    for (const uint32_t i : signature_.outputs) {
        if (arguments[i].framework == nullptr) arguments[i].value = framework.self.attr("adopt")(arguments[i].value);
    }
}

}  // namespace weft::python
