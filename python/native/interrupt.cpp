#include "interrupt.h"

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <signal.h>

#include <atomic>

namespace nb = nanobind;

namespace weft::python {
namespace {

volatile uint32_t interrupted = 0;
int open_scopes = 0;  // A kernel's `print` runs Python code, which may call an entry.
struct sigaction displaced = {};

void on_interrupt(int number, siginfo_t* info, void* context) {
    // Another library may have put its handler between two installations of this one, and so pass the signal back.
    static std::atomic<bool> is_passing_on = false;
    if (is_passing_on.exchange(true)) {
        PyErr_SetInterruptEx(number);
        return;
    }
    if ((displaced.sa_flags & SA_SIGINFO) != 0) {
        displaced.sa_sigaction(number, info, context);
    } else {
        displaced.sa_handler(number);
    }
    is_passing_on = false;
    __atomic_store_n(&interrupted, 1, __ATOMIC_SEQ_CST);
}

bool is_main_thread() {
    static unsigned long main_thread = 0;
    if (main_thread == 0) {
        main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
        pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
    }
    return PyThread_get_thread_ident() == main_thread;
}

/// Returns whether `on_interrupt` is in place. It stays there between calls, until `signal.signal` replaces it.
bool install_handler() {
    struct sigaction action = {};
    sigaction(SIGINT, nullptr, &action);
    if (action.sa_sigaction == on_interrupt) return true;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return false;
    // The `signal` module wraps these in conversions that cost more than a small run.
    static const nb::handle signals = nb::module_::import_("_signal").release();
    static const nb::handle get_handler = nb::object(signals.attr("getsignal")).release();
    static const nb::handle default_handler = nb::object(signals.attr("default_int_handler")).release();
    if (!get_handler(SIGINT).is(default_handler)) return false;
    displaced = action;
    action.sa_sigaction = on_interrupt;
    action.sa_flags |= SA_SIGINFO;
    return sigaction(SIGINT, &action, nullptr) == 0;
}

}  // namespace

InterruptScope::InterruptScope(bool is_wanted) {
    if (!is_wanted || !is_main_thread() || !install_handler()) return;
    if (open_scopes == 0) interrupted = 0;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();  // One that came earlier in the call, while compiling.
    ++open_scopes;
    flag_ = &interrupted;
}

InterruptScope::~InterruptScope() {
    if (flag_ != nullptr) --open_scopes;
}

void set_keyboard_interrupt() {
    // Printing a kernel's line may have taken Python's note already, and dropped the exception.
    if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
}

}  // namespace weft::python
