// What GCC and Clang have built in and MSVC lacks. Only this header and ../platform/ may use their extensions.
#pragma once

#include <stdint.h>
#include <string.h>

#include <atomic>
#include <limits>

namespace weft::runtime {

/// In standard C++. Each returns whether the true result is out of range, and gives it wrapped.
namespace standard {

inline bool add_overflows(int64_t a, int64_t b, int64_t& result) {
    result = static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    return (result < a) != (b < 0);
}

inline bool subtract_overflows(int64_t a, int64_t b, int64_t& result) {
    result = static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
    return (result > a) != (b < 0);
}

template <typename T>
bool multiply_overflows(T a, T b, T& result) {
    result = static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    if constexpr (std::numeric_limits<T>::is_signed) {
        if (a == -1) return b == std::numeric_limits<T>::min();  // The division below would trap.
    }
    return a != 0 && result / a != b;
}

/// Transposes four rows of four 32-bit words. The strides count bytes.
inline void transpose_words(char* to, int64_t to_stride, const char* from, int64_t from_stride) {
    for (int row = 0; row < 4; ++row) {
        for (int column = 0; column < 4; ++column)
            memcpy(to + row * to_stride + 4 * column, from + column * from_stride + 4 * row, 4);
    }
}

}  // namespace standard

#if defined(__GNUC__) || defined(__clang__)

inline bool add_overflows(int64_t a, int64_t b, int64_t& result) { return __builtin_add_overflow(a, b, &result); }
inline bool subtract_overflows(int64_t a, int64_t b, int64_t& result) { return __builtin_sub_overflow(a, b, &result); }

template <typename T>
bool multiply_overflows(T a, T b, T& result) {
    return __builtin_mul_overflow(a, b, &result);
}

inline void transpose_words(char* to, int64_t to_stride, const char* from, int64_t from_stride) {
    using Words = uint32_t __attribute__((vector_size(16)));
    Words rows[4];
    for (int i = 0; i < 4; ++i) memcpy(&rows[i], from + i * from_stride, sizeof(Words));
    for (int round = 0; round < 2; ++round) {
        const Words was[] = {rows[0], rows[1], rows[2], rows[3]};
        for (size_t i = 0; i < 2; ++i) {
            rows[2 * i] = __builtin_shufflevector(was[i], was[i + 2], 0, 4, 1, 5);
            rows[2 * i + 1] = __builtin_shufflevector(was[i], was[i + 2], 2, 6, 3, 7);
        }
    }
    for (int i = 0; i < 4; ++i) memcpy(to + i * to_stride, &rows[i], sizeof(Words));
}

[[noreturn, gnu::always_inline]] inline void unreachable() { __builtin_unreachable(); }

#else

using namespace standard;
[[noreturn]] inline void unreachable() { __assume(false); }

#endif

/// A word of the caller's or a device's, as an atomic. The C++ libraries of Apple and Android gained `atomic_ref` late.
inline volatile std::atomic<uint32_t>& atomic_at(const volatile void* word) {
    static_assert(sizeof(std::atomic<uint32_t>) == sizeof(uint32_t));
    return *static_cast<volatile std::atomic<uint32_t>*>(const_cast<volatile void*>(word));
}

}  // namespace weft::runtime
