#include "ethosu_sim/lanes.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace weft::ethosu_sim {
namespace {

// Weights are [tap][pair of inputs][lane][2] for a convolution, and [tap][lane] for a depthwise one.

template <typename Weight>
void convolution(const int16_t* input, const Windows& windows, const Weight* weights, int32_t* sums) {
    for (int32_t pixel = 0; pixel < windows.count; ++pixel) {
        int32_t sum[kLanes] = {};
        const Weight* weight = weights;
        for (int32_t row = 0; row < windows.rows; ++row) {
            for (int32_t column = 0; column < windows.columns; ++column) {
                const int16_t* in =
                    input + windows.origins[pixel] + row * windows.row_step + column * windows.column_step;
                for (int32_t pair = 0; pair < windows.pairs; ++pair, in += 2, weight += 2 * kLanes) {
#pragma GCC unroll 1  // Or it is unrolled before the vectoriser sees it.
                    for (int32_t lane = 0; lane < kLanes; ++lane) {
                        sum[lane] += in[0] * weight[2 * lane] + in[1] * weight[2 * lane + 1];
                    }
                }
            }
        }
        memcpy(sums + pixel * kLanes, sum, sizeof sum);
    }
}

void depthwise(const int16_t* input, const Windows& windows, const int16_t* weights, int32_t* sums) {
    for (int32_t pixel = 0; pixel < windows.count; ++pixel) {
        int32_t sum[kLanes] = {};
        const int16_t* weight = weights;
        for (int32_t row = 0; row < windows.rows; ++row) {
            const int16_t* in = input + windows.origins[pixel] + row * windows.row_step;
            for (int32_t column = 0; column < windows.columns; ++column, in += windows.column_step, weight += kLanes) {
#pragma GCC unroll 1
                for (int32_t lane = 0; lane < kLanes; ++lane) sum[lane] += in[lane] * weight[lane];
            }
        }
        memcpy(sums + pixel * kLanes, sum, sizeof sum);
    }
}

void scale(const LaneScales& scales, int32_t* __restrict sums, int32_t count) {
    for (; count > 0; --count, sums += kLanes) {
#pragma GCC unroll 1
        for (int32_t lane = 0; lane < kLanes; ++lane) {
            const int32_t value = (sums[lane] + scales.bias[lane]) << scales.left[lane];
            const int32_t up = scales.nudge[lane], down = scales.negative_nudge[lane];
            const auto product = static_cast<uint64_t>(int64_t{value} * scales.factor[lane] + (value < 0 ? down : up));
            sums[lane] = (static_cast<int32_t>(product >> 31) + scales.half[lane]) >> scales.right[lane];
        }
    }
}

constexpr LaneKernels kPortable{convolution<int16_t>, convolution<int8_t>, depthwise, scale};

#ifdef __x86_64__

/// Eight 32-bit values or sixteen 16-bit ones; bytes are widened to the latter.
template <typename T>
[[gnu::target("avx2")]] __m256i load(const T* at) {
    if constexpr (sizeof(T) == 1) return _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(at)));
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(at));
}

[[gnu::target("avx2")]] void store(int32_t* at, __m256i value) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(at), value);
}

/// `Pixels` windows share each load of the weights.
template <int Pixels, typename Weight>
[[gnu::target("avx2")]] void convolve_block(const int16_t* input, const Windows& windows, int32_t first,
                                            const Weight* weights, int32_t* sums) {
    __m256i low[Pixels] = {}, high[Pixels] = {};
    const int16_t* origins[Pixels];
    for (int i = 0; i < Pixels; ++i) origins[i] = input + windows.origins[first + i];
    for (int64_t row = 0; row < windows.rows; ++row) {
        for (int64_t column = 0; column < windows.columns; ++column) {
            int64_t at = row * windows.row_step + column * windows.column_step;
#pragma GCC unroll 2
            for (int32_t pair = 0; pair < windows.pairs; ++pair, at += 2, weights += 2 * kLanes) {
                const __m256i low_weights = load(weights), high_weights = load(weights + kLanes);
                for (int i = 0; i < Pixels; ++i) {
                    int32_t two = 0;
                    memcpy(&two, origins[i] + at, sizeof two);
                    low[i] = _mm256_add_epi32(low[i], _mm256_madd_epi16(_mm256_set1_epi32(two), low_weights));
                    high[i] = _mm256_add_epi32(high[i], _mm256_madd_epi16(_mm256_set1_epi32(two), high_weights));
                }
            }
        }
    }
    for (int i = 0; i < Pixels; ++i) {
        store(sums + (first + i) * kLanes, low[i]);
        store(sums + (first + i) * kLanes + kLanes / 2, high[i]);
    }
}

template <typename Weight>
void convolution_avx2(const int16_t* input, const Windows& windows, const Weight* weights, int32_t* sums) {
    int32_t pixel = 0;
    for (; pixel + 4 <= windows.count; pixel += 4) convolve_block<4>(input, windows, pixel, weights, sums);
    for (; pixel < windows.count; ++pixel) convolve_block<1>(input, windows, pixel, weights, sums);
}

[[gnu::target("avx2")]] void depthwise_avx2(const int16_t* input, const Windows& windows, const int16_t* weights,
                                            int32_t* sums) {
    for (int32_t pixel = 0; pixel < windows.count; ++pixel, sums += kLanes) {
        __m256i first = {}, second = {};  // Lanes 0-3 and 8-11, and the others: unpacking works within halves.
        const int16_t* weight = weights;
        for (int32_t row = 0; row < windows.rows; ++row) {
            const int16_t* in = input + windows.origins[pixel] + row * windows.row_step;
            for (int32_t column = 0; column < windows.columns; ++column, in += windows.column_step, weight += kLanes) {
                const __m256i low = _mm256_mullo_epi16(load(in), load(weight));
                const __m256i high = _mm256_mulhi_epi16(load(in), load(weight));
                first = _mm256_add_epi32(first, _mm256_unpacklo_epi16(low, high));
                second = _mm256_add_epi32(second, _mm256_unpackhi_epi16(low, high));
            }
        }
        store(sums, _mm256_permute2x128_si256(first, second, 0x20));
        store(sums + kLanes / 2, _mm256_permute2x128_si256(first, second, 0x31));
    }
}

[[gnu::target("avx2")]] void scale_avx2(const LaneScales& scales, int32_t* sums, int32_t count) {
    for (int32_t lane = 0; lane < kLanes; lane += kLanes / 2) {
        const __m256i bias = load(scales.bias + lane), left = load(scales.left + lane);
        const __m256i half = load(scales.half + lane), right = load(scales.right + lane);
        const __m256i up = load(scales.nudge + lane), down = load(scales.negative_nudge + lane);
        const __m256i factor = load(scales.factor + lane), one = _mm256_set1_epi32(1);
        for (int32_t* at = sums + lane; at < sums + count * kLanes; at += kLanes) {
            const __m256i value = _mm256_sllv_epi32(_mm256_add_epi32(load(at), bias), left);
            const __m256i nudge = _mm256_blendv_epi8(up, down, _mm256_srai_epi32(value, 31));
            // 64-bit products come from the even lanes alone. Multiplying by one widens the nudge.
            const __m256i even = _mm256_add_epi64(_mm256_mul_epi32(value, factor), _mm256_mul_epi32(nudge, one));
            const __m256i odd =
                _mm256_add_epi64(_mm256_mul_epi32(_mm256_srli_epi64(value, 32), _mm256_srli_epi64(factor, 32)),
                                 _mm256_mul_epi32(_mm256_srli_epi64(nudge, 32), one));
            const __m256i product = _mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_slli_epi64(odd, 1), 0xAA);
            store(at, _mm256_srav_epi32(_mm256_add_epi32(product, half), right));
        }
    }
}

constexpr LaneKernels kAvx2{convolution_avx2<int16_t>, convolution_avx2<int8_t>, depthwise_avx2, scale_avx2};

#endif

}  // namespace

const LaneKernels& portable_kernels() { return kPortable; }

const LaneKernels& native_kernels() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) return kAvx2;
#endif
    return kPortable;
}

}  // namespace weft::ethosu_sim
