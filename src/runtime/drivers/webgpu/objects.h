#pragma once

#include "runtime/core/memory.h"

namespace weft::webgpu {

/// A list that is sized once. Unlike `runtime::Array`, it constructs and destroys its items.
template <typename T>
class Objects {
  public:
    Objects() = default;
    Objects(const Objects&) = delete;
    Objects& operator=(const Objects&) = delete;
    ~Objects() {
        for (T& item : *this) item.~T();
    }

    /// False when there is no memory.
    [[nodiscard]] bool create(const weft_allocator& allocator, size_t count) {
        if (!storage_.reserve(allocator, count, sizeof(T), alignof(T))) return false;
        for (; size_ < count; ++size_) new (end()) T;
        return true;
    }

    size_t size() const { return size_; }
    T& operator[](size_t index) const { return begin()[index]; }
    T* begin() const { return static_cast<T*>(storage_.data()); }
    T* end() const { return begin() + size_; }

  private:
    runtime::Storage storage_;
    size_t size_ = 0;
};

}  // namespace weft::webgpu
