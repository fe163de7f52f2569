#include "errors.h"

#include <nanobind/nanobind.h>

#include "interrupt.h"
#include "weft/weft.hpp"

namespace nb = nanobind;

namespace weft::python {
namespace {

/// A message may quote a source line that is not UTF-8, or be cut in the middle of a character.
void set_error(const char* name, std::string_view message) {
    while (message.ends_with('\n')) message.remove_suffix(1);
    const nb::module_ ours = nb::module_::import_("weft._errors");
    const nb::object type = nb::hasattr(ours, name) ? ours.attr(name) : nb::module_::import_("builtins").attr(name);
    const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message.data(), message.size(), "replace"));
    if (text.is_valid()) PyErr_SetObject(type.ptr(), text.ptr());
}

const char* exception_for(weft_status status) {
    switch (status) {
        case WEFT_INVALID_ARGUMENT: return "ArgumentError";
        case WEFT_INVALID_BUNDLE: return "BundleError";
        case WEFT_OUT_OF_MEMORY: return "MemoryError";
        default: return "DeviceError";
    }
}

}  // namespace

void raise(const char* name, const std::string& message) {
    set_error(name, message);
    throw nb::python_error();
}

void set_current_error() {
    try {
        throw;
    } catch (nb::python_error& error) {
        error.restore();
    } catch (const Exception& error) {
        if (error.status() == WEFT_INTERRUPTED) return set_keyboard_interrupt();
        set_error(exception_for(error.status()), error.what());
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const std::exception& error) {
        set_error("Error", error.what());
    }
}

}  // namespace weft::python
