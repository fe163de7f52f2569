#include "support/sha256.h"

#include <algorithm>
#include <bit>

namespace weft {
namespace {

constexpr size_t kBlockBytes = 64;
using State = std::array<uint32_t, 8>;

/// The first 32 bits of the fraction of a root of `number`, by bisection.
constexpr uint32_t root_fraction(uint32_t number, uint32_t degree) {
    using Wide = __uint128_t;
    uint64_t root = 0;
    for (uint64_t bit = 1ULL << 36U; bit != 0; bit >>= 1U) {
        Wide power = 1;
        for (uint32_t i = 0; i < degree; ++i) power *= root | bit;
        if (power <= Wide{number} << (32 * degree)) root |= bit;
    }
    return static_cast<uint32_t>(root);
}

template <size_t kCount>
constexpr std::array<uint32_t, kCount> roots_of_primes(uint32_t degree) {
    std::array<uint32_t, kCount> roots = {};
    size_t found = 0;
    for (uint32_t number = 2; found < kCount; ++number) {
        uint32_t divisor = 2;
        while (number % divisor != 0) ++divisor;
        if (divisor == number) roots[found++] = root_fraction(number, degree);
    }
    return roots;
}

constexpr State kInitialState = roots_of_primes<8>(2);
constexpr std::array<uint32_t, 64> kRoundConstants = roots_of_primes<64>(3);

void compress(State& state, const uint8_t* block) {
    using std::rotr;
    std::array<uint32_t, 64> w = {};
    for (size_t i = 0; i < kBlockBytes; ++i) w[i / 4] = w[i / 4] << 8U | block[i];
    for (size_t i = 16; i < w.size(); ++i) {
        w[i] = w[i - 16] + (rotr(w[i - 15], 7) ^ rotr(w[i - 15], 18) ^ w[i - 15] >> 3U) + w[i - 7] +
               (rotr(w[i - 2], 17) ^ rotr(w[i - 2], 19) ^ w[i - 2] >> 10U);
    }
    State next = state;
    for (size_t i = 0; i < w.size(); ++i) {
        const auto [a, b, c, d, e, f, g, h] = next;
        const uint32_t first =
            h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + kRoundConstants[i] + w[i];
        const uint32_t second = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        next = {first + second, a, b, c, d + first, e, f, g};
    }
    for (size_t i = 0; i < state.size(); ++i) state[i] += next[i];
}

}  // namespace

Digest sha256(const void* data, size_t size) {
    const auto* bytes = static_cast<const uint8_t*>(data);
    State state = kInitialState;
    const size_t rest = size % kBlockBytes;
    for (size_t at = 0; at < size - rest; at += kBlockBytes) compress(state, bytes + at);

    std::array<uint8_t, 2 * kBlockBytes> tail = {};
    std::copy(bytes + size - rest, bytes + size, tail.begin());
    tail[rest] = 0x80;
    const size_t end = rest + 9 <= kBlockBytes ? kBlockBytes : tail.size();
    for (size_t i = 0; i < 8; ++i) tail[end - 1 - i] = static_cast<uint8_t>(uint64_t{size} * 8 >> (8 * i));
    for (size_t at = 0; at < end; at += kBlockBytes) compress(state, &tail[at]);

    Digest digest = {};
    for (size_t i = 0; i < digest.size(); ++i) digest[i] = static_cast<uint8_t>(state[i / 4] >> (24 - 8 * (i % 4)));
    return digest;
}

}  // namespace weft
