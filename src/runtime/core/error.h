// Building messages with no C library. Everything here accepts a null `error`, and cuts what does not fit.
#pragma once

#include "weft/weft_driver.h"

/// Returns a failed status from the enclosing function.
#define WEFT_RETURN_IF_FAILED(...)                                                                        \
    do {                                                                                                  \
        if (const weft_status weft_status_ = (__VA_ARGS__); weft_status_ != WEFT_OK) return weft_status_; \
    } while (false)

namespace weft::runtime {

/// What "%lld" and "%llu" take.
using Long = long long;
using ULong = unsigned long long;

/// Adds to a message that `weft_error_set` began.
void append(weft_error* error, const char* format, ...) WEFT_PRINTF(2, 3);

/// Appends "f32[2, 3]".
void append_shape(weft_error* error, weft_type type, uint32_t rank, const int64_t* extents);

/// Passes `status` on; if it is a failure, says in which labelled object. `label` may be null.
weft_status labelled(weft_status status, const char* kind, const char* label, weft_error* error);

weft_status out_of_memory(weft_error* error);
weft_status interrupted(weft_error* error);
weft_status null_argument(const char* function, weft_error* error);

/// Starts a call that yields a handle: it stays null unless the call succeeds.
template <typename Handle>
bool clear(Handle** result) {
    if (result != nullptr) *result = nullptr;
    return result != nullptr;
}

/// Ends such a call, with a handle that may be half made.
template <typename Handle>
weft_status yield(weft_status status, Handle* handle, Handle** result, void (*release)(Handle*)) {
    if (status == WEFT_OK) {
        *result = handle;
    } else {
        release(handle);
    }
    return status;
}

/// The caller's error or else a spare one, since drivers are promised one.
class SomeError {
  public:
    explicit SomeError(weft_error* given) : error_(given != nullptr ? given : &spare_) { error_->message[0] = 0; }
    SomeError(const SomeError&) = delete;
    SomeError& operator=(const SomeError&) = delete;
    operator weft_error*() const { return error_; }  // NOLINT(google-explicit-constructor)

  private:
    weft_error spare_;
    weft_error* error_;
};

}  // namespace weft::runtime
