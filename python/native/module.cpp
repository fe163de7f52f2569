// weft._native. weft/_native.pyi describes it; only the package itself uses it.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "callable.h"
#include "errors.h"
#include "job/runtime.h"
#include "source.h"

namespace weft::python {
namespace {

/// An argument that its library is following stops the call before any work. An entry then lets that library record it.
nb::object call_or_hand_over(nb::handle self, nb::handle positional, nb::handle keywords) {
    try {
        if (nb::object result = nb::inst_ptr<Callable>(self)->call(positional, keywords)) return result;
    } catch (const nb::python_error& error) {
        if (!error.matches(nb::module_::import_("weft._errors").attr("FollowedError")) ||
            !nb::hasattr(self, "_hand_over"))
            throw;
        return self.attr("_hand_over")(error.value(), positional,
                                       keywords.is_valid() ? nb::borrow(keywords) : nb::dict());
    }
    static const nb::handle record = PyUnicode_InternFromString("_record");
    return nb::steal(PyObject_CallObject(nb::getattr(self, record).ptr(), positional.ptr()));
}

/// Gives a class a `__call__` for tracers to read. Setting the attribute would also take every call through it.
void show_call(nb::handle type, nb::handle function) {
    nb::steal(PyObject_GenericGetDict(type.ptr(), nullptr))["__call__"] = function;
    PyType_Modified(reinterpret_cast<PyTypeObject*>(type.ptr()));
}

/// A slot rather than a bound method, which would cost more than a small run does.
PyObject* call(PyObject* self, PyObject* positional, PyObject* keywords) {
    try {
        if (!nb::inst_ready(self)) raise("TypeError", "this entry has not been initialised");
        return call_or_hand_over(self, positional, keywords).release().ptr();
    } catch (...) {
        set_current_error();
        return nullptr;
    }
}

nb::list describe_parameters(const Signature& signature) {
    constexpr const char* kRoles[] = {"scalar", "input", "output", "inout"};
    nb::list parameters;
    for (const weft_parameter_info& info : signature.parameters) {
        nb::list extents;
        for (uint32_t axis = 0; axis < info.rank; ++axis) extents.append(info.extents[axis].text);
        parameters.append(nb::make_tuple(info.name, kRoles[info.role], weft_type_name(info.type), nb::tuple(extents)));
    }
    return parameters;
}

nb::list describe_dimensions(const Signature& signature) {
    nb::list dimensions;
    for (const weft_dimension_info& info : signature.dimensions)
        dimensions.append(nb::make_tuple(info.name, info.parameter, info.axis));
    return dimensions;
}

nb::list output_shapes(const Signature& signature, nb::handle arguments) {
    const std::vector<weft_shape> shapes = signature.infer(arguments);
    nb::list outputs;
    for (const uint32_t i : signature.outputs) outputs.append(tuple_of(shapes[i].extents, shapes[i].rank));
    return outputs;
}

nb::list describe_boxes(const Cut& cut) {
    nb::list boxes;
    for (size_t i = 0; i < cut.shapes.size(); ++i) {
        const uint32_t rank = cut.shapes[i].rank;
        boxes.append(nb::make_tuple(tuple_of(cut.regions[i].begin, rank), tuple_of(cut.regions[i].extents, rank)));
    }
    return boxes;
}

/// Opening each device is the only way to learn that it works, and what it is called.
nb::dict list_devices() {
    nb::dict found;
    for (const std::string& driver : tools::driver_names(instance().get())) {
        try {
            for (int index = 0;; ++index) {
                const std::string name = index == 0 ? driver : driver + ":" + std::to_string(index);
                found[name.c_str()] = open_device(name).info.name;
            }
        } catch (const Exception&) {         // NOLINT(bugprone-empty-catch): there are no more.
        } catch (const nb::python_error&) {  // NOLINT(bugprone-empty-catch): a forked child's GPUs.
        }
    }
    return found;
}

}  // namespace
}  // namespace weft::python

// NOLINTNEXTLINE(readability-identifier-naming, performance-unnecessary-value-param): nanobind's own.
NB_MODULE(_native, module) {
    using namespace weft::python;
    nb::set_leak_warnings(false);  // Devices, and what is known of each array type, last as long as the process.
    nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*context*/) {
        try {
            std::rethrow_exception(thrown);
        } catch (const weft::Exception&) {
            set_current_error();
        }
    });
    module.attr("version") = WEFT_VERSION;
    module.def("devices", list_devices);
    module.def("show_call", show_call);
    module.def(
        "type_and_rank",
        [](nb::handle array, const char* name) {
            Loan loan;
            loan.take_given(array, framework_of(array), name, false, true, false);
            return nb::make_tuple(weft_type_name(loan.placement.type), loan.placement.rank);
        },
        nb::arg().none(), nb::arg());
    bind_source(module);

    nb::class_<LoadedBundle>(module, "Bundle")
        .def("__init__",
             [](LoadedBundle* self, const nb::bytes& bytes) {
                 new (self) LoadedBundle(unwrap(
                     weft::split_bundle(weft::SharedBytes::of({bytes.c_str(), bytes.size()}), ""), "BundleError"));
             })
        .def_static("from_file",
                    [](const std::string& path) {
                        return new LoadedBundle(unwrap(
                            weft::split_bundle(unwrap(weft::map_file(path), "BundleError"), path), "BundleError"));
                    })
        .def_prop_ro("data", &LoadedBundle::data)
        .def("entries", &LoadedBundle::entry_names)
        .def("shape_plan", &LoadedBundle::shape_plan);
    nb::class_<Cut>(module, "Cut").def("boxes", describe_boxes);
    nb::class_<Signature>(module, "Signature")
        .def(nb::init<const LoadedBundle&, std::string>())
        .def("parameters", describe_parameters)
        .def("dimensions", describe_dimensions)
        .def("output_shapes", output_shapes)
        .def("cut", &Signature::cut);
    static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call)}, {}};
    nb::class_<Callable>(module, "Callable", nb::type_slots(slots))
        .def(nb::init<Signature, nb::object, std::optional<Cut>, const weft::Specialiser*>(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none());
}
