// Ctrl-C during a run. Python's own handler only leaves a note for the interpreter, which is not running then.
#pragma once

#include <cstdint>

namespace weft::python {

/// Lets Ctrl-C end the runs within a scope, if it would raise `KeyboardInterrupt` here: on the main thread, and under
/// Python's default handler. Another handler may let the program go on, so the run must finish. Needs the GIL.
class InterruptScope {
  public:
    explicit InterruptScope(bool is_wanted);
    InterruptScope(const InterruptScope&) = delete;
    InterruptScope& operator=(const InterruptScope&) = delete;
    ~InterruptScope();

    /// For `weft_invocation_set_interrupt`. May be null.
    const volatile uint32_t* flag() const { return flag_; }

  private:
    const volatile uint32_t* flag_ = nullptr;
};

/// Sets `KeyboardInterrupt` for a run that was interrupted, so that Python does not raise a second one.
void set_keyboard_interrupt();

}  // namespace weft::python
