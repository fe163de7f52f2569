// Host memory, all of it from the instance's allocator. Freestanding; the built-in drivers use it too.
#pragma once

#include <stddef.h>
#include <string.h>

#include <new>
#include <type_traits>

#include "weft/weft.h"

namespace weft::runtime {

/// Null when there is no memory.
template <typename T, typename... Arguments>
T* make(const weft_allocator& allocator, Arguments&&... arguments) {
    void* memory = allocator.allocate(allocator.context, sizeof(T), alignof(T));
    return memory == nullptr ? nullptr : new (memory) T{static_cast<Arguments&&>(arguments)...};
}

/// Takes the allocator by value, because it often lives in `object`.
template <typename T>
void destroy(weft_allocator allocator, T* object) {
    if (object == nullptr) return;
    object->~T();
    allocator.free(allocator.context, object, sizeof(T));
}

/// The part of `Array` that is the same for every element type.
class Storage {
  public:
    Storage() = default;
    Storage(const Storage&) = delete;
    Storage& operator=(const Storage&) = delete;
    ~Storage();

    /// Keeps the contents, and zeroes what is new. On failure nothing changes.
    bool reserve(const weft_allocator& allocator, size_t count, size_t item_bytes, size_t alignment);
    void* data() const { return data_; }

  private:
    weft_allocator allocator_ = {};
    void* data_ = nullptr;
    size_t bytes_ = 0;
};

/// Plain values that start as zero bytes. It never gives memory back before its end.
template <typename T>
class Array {
    static_assert(std::is_trivially_destructible_v<T>);

  public:
    /// False, with nothing changed, when there is no memory. May move the items.
    [[nodiscard]] bool resize(const weft_allocator& allocator, size_t count) {
        // NOLINTNEXTLINE(bugprone-sizeof-expression): the items may be pointers.
        if (!storage_.reserve(allocator, count, sizeof(T), alignof(T))) return false;
        size_ = count;
        return true;
    }

    size_t size() const { return size_; }
    T* data() const { return static_cast<T*>(storage_.data()); }
    T& operator[](size_t index) const { return data()[index]; }
    T* begin() const { return data(); }
    T* end() const { return data() + size_; }

  private:
    Storage storage_;
    size_t size_ = 0;
};

/// A copy of a string, or none.
class Text {
  public:
    /// False when there is no memory. `text` may be null.
    [[nodiscard]] bool assign(const weft_allocator& allocator, const char* text);
    const char* get() const { return characters_.data(); }

  private:
    Array<char> characters_;
};

template <typename T>
constexpr T min(T a, T b) {
    return b < a ? b : a;
}

template <typename T>
constexpr T max(T a, T b) {
    return a < b ? b : a;
}

template <typename T>
constexpr T round_up(T value, T multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

inline bool same_text(const char* a, const char* b) { return strcmp(a, b) == 0; }

/// Copies a struct that starts with its size, from or to a caller who was built with a longer or shorter one.
void copy_sized(void* to, uint32_t to_size, const void* from, uint32_t from_size);

/// The fields that the caller's struct lacks are zero. `given` may be null.
template <typename T>
T read_sized(const T* given) {
    T result = {};
    if (given != nullptr) copy_sized(&result, sizeof result, given, given->size);
    result.size = sizeof result;
    return result;
}

template <typename T>
void write_sized(T* wanted, const T& value) {
    if (wanted != nullptr) copy_sized(wanted, wanted->size, &value, sizeof value);
}

}  // namespace weft::runtime
