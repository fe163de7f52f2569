// The kernel workloads, line for line. N is a compile-time constant, as it is for Weft.

constexpr int kPerThread = 64;
constexpr int kTile = 128;

extern "C" __global__ void __launch_bounds__(256)
    histogram(const unsigned char* __restrict__ src, unsigned* __restrict__ bins) {
    __shared__ unsigned counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int turn = 0; turn < kPerThread; ++turn) {
        const int i = (blockIdx.x * kPerThread + turn) * 256 + threadIdx.x;
        if (i < N) {
            atomicAdd(&counts[src[i]], 1);
        }
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

extern "C" __global__ void __launch_bounds__(kTile) nbody(const float* __restrict__ bodies, float* __restrict__ force) {
    __shared__ float others[kTile][4];
    const int id = blockIdx.x * kTile + threadIdx.x;
    const int me = min(id, N - 1);
    float fx = 0.0f;
    float fy = 0.0f;
    float fz = 0.0f;
    for (int base = 0; base < N; base += kTile) {
        const int other = base + threadIdx.x;
        for (int c = 0; c < 4; ++c) {
            others[threadIdx.x][c] = other < N ? bodies[min(other, N - 1) * 4 + c] : 0.0f;
        }
        __syncthreads();
        for (int j = 0; j < kTile; ++j) {
            const float dx = others[j][0] - bodies[me * 4];
            const float dy = others[j][1] - bodies[me * 4 + 1];
            const float dz = others[j][2] - bodies[me * 4 + 2];
            const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            const float pull = others[j][3] * inverse * inverse * inverse;
            fx += dx * pull;
            fy += dy * pull;
            fz += dz * pull;
        }
        __syncthreads();
    }
    if (id < N) {
        force[me * 3] = fx;
        force[me * 3 + 1] = fy;
        force[me * 3 + 2] = fz;
    }
}

extern "C" __global__ void __launch_bounds__(256) mandelbrot(int height, int width, unsigned char* __restrict__ dst) {
    const int column = blockIdx.x * 16 + threadIdx.x;
    const int row = blockIdx.y * 16 + threadIdx.y;
    if (column >= width || row >= height) {
        return;
    }
    const float cx = float(column) * (3.0f / float(width)) - 2.0f;
    const float cy = float(row) * (2.0f / float(height)) - 1.0f;
    float x = 0.0f;
    float y = 0.0f;
    int steps = 0;
    while (steps < 255 && x * x + y * y <= 4.0f) {
        const float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
        steps += 1;
    }
    dst[row * width + column] = static_cast<unsigned char>(steps);
}
