// The processor's two ceilings: copying, and multiply-adds that touch no memory.

#include <stddef.h>
#include <string.h>

typedef float Line __attribute__((vector_size(64)));
#ifdef __AVX512F__
typedef Line Register;
#else
typedef float Register __attribute__((vector_size(32)));
#endif

enum { kChains = 12, kTurns = 1 << 21 };

// Ordinary stores, which are the fastest while the data stays in cache.
void copy_by_stores(Line* to, const Line* from, size_t lines, int threads) {
#pragma omp parallel for num_threads(threads)
    for (size_t i = 0; i < lines; ++i) {
        to[i] = from[i];
    }
}

// The C library's copy, which can bypass the cache.
void copy_by_library(Line* to, const Line* from, size_t lines, int threads) {
#pragma omp parallel for num_threads(threads)
    for (int part = 0; part < threads; ++part) {
        const size_t first = lines * part / threads;
        memcpy(to + first, from + first, (lines * (part + 1) / threads - first) * sizeof(Line));
    }
}

// Returns the number of operations done.
double multiply_add(float* sink, int threads) {
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; ++thread) {
        const float factor = sink[thread];
        Register chains[kChains];
        for (int i = 0; i < kChains; ++i) {
            chains[i] = (Register){0} + (float)i;
        }
        for (int turn = 0; turn < kTurns; ++turn) {
            for (int i = 0; i < kChains; ++i) {
                chains[i] = chains[i] * factor + factor;
            }
        }
        for (int i = 1; i < kChains; ++i) {
            chains[0] += chains[i];
        }
        memcpy(sink + threads + thread * 16, chains, sizeof(Register));
    }
    return 2.0 * threads * kTurns * kChains * (sizeof(Register) / sizeof(float));
}
