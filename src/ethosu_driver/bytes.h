// Bounds-checked reading of a file's bytes, with no exceptions. Freestanding.
#pragma once

#include "runtime/core/error.h"

namespace weft::ethosu {

struct Bytes {
    const uint8_t* data = nullptr;
    size_t size = 0;

    bool starts_with(const char* text, size_t length) const {
        return size >= length && __builtin_strncmp(reinterpret_cast<const char*>(data), text, length) == 0;
    }
};

/// Keeps the first fault. After one, every slice is empty and every value zero.
class ByteReader {
  public:
    explicit ByteReader(weft_error* error) : error_(error) {}

    weft_status status() const { return status_; }
    bool ok() const { return status_ == WEFT_OK; }

    template <typename... Arguments>
    void require(bool condition, const char* format, Arguments... arguments) {
        if (!condition && ok()) status_ = weft_error_set(error_, WEFT_INVALID_BUNDLE, format, arguments..., kUnused);
    }

    /// `what` is a noun, such as "driver payload".
    Bytes slice(Bytes bytes, uint64_t offset, uint64_t size, const char* what) {
        require(offset <= bytes.size && size <= bytes.size - offset,
                "its %s is cut short: it takes %llu bytes from offset %llu, and there are %zu", what,
                runtime::ULong{size}, runtime::ULong{offset}, bytes.size);
        return ok() ? Bytes{bytes.data + offset, static_cast<size_t>(size)} : Bytes{};
    }

    template <typename T>
    T read(Bytes bytes, uint64_t offset, const char* what) {
        T value = {};
        const Bytes part = slice(bytes, offset, sizeof value, what);
        if (ok()) __builtin_memcpy(&value, part.data, sizeof value);
        return value;
    }

  private:
    static constexpr int kUnused = 0;  // Compilers warn of a format that is no literal and has no arguments.

    weft_error* error_;
    weft_status status_ = WEFT_OK;
};

}  // namespace weft::ethosu
