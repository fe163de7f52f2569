#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace weft {

/// A place in a source file. Lines and columns count from 1; line 0 means "nowhere".
struct Location {
    uint32_t file = 0;  ///< An index into `Sources`.
    uint32_t line = 0;
    uint32_t column = 0;

    explicit operator bool() const { return line != 0; }
};

/// What went wrong, in the user's terms. `Sources::describe` renders one that has a location.
struct Error {
    std::string message;
    Location location;
    std::string remedy;
};

/// A value, or the error that prevented it.
template <typename T>
class [[nodiscard]] Result {
  public:
    Result(T value) : value_(std::move(value)) {}      // NOLINT(google-explicit-constructor)
    Result(Error error) : error_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

    explicit operator bool() const { return value_.has_value(); }
    T& operator*() { return *value_; }
    const T& operator*() const { return *value_; }
    T* operator->() { return &*value_; }
    const T* operator->() const { return &*value_; }
    const Error& error() const { return error_; }

  private:
    std::optional<T> value_;
    Error error_;
};

struct Ok {};
using Status = Result<Ok>;

}  // namespace weft

/// Yields the value of a `Result`, or returns its error from the enclosing function.
#define WEFT_TRY(...)                                   \
    __extension__({                                     \
        auto weft_result_ = (__VA_ARGS__);              \
        if (!weft_result_) return weft_result_.error(); \
        std::move(*weft_result_);                       \
    })
