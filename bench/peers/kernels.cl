// The kernel workloads, line for line. N is a compile-time constant, as it is for Weft.

enum { kPerThread = 64, kTile = 128 };

kernel void histogram(global const uchar* restrict src, global uint* restrict bins) {
    local uint counts[256];
    counts[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int turn = 0; turn < kPerThread; ++turn) {
        const int i = (get_group_id(0) * kPerThread + turn) * 256 + get_local_id(0);
        if (i < N) {
            atomic_add(&counts[src[i]], 1);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[get_local_id(0)], counts[get_local_id(0)]);
}

kernel void nbody(global const float* restrict bodies, global float* restrict force) {
    local float others[kTile][4];
    const int id = get_global_id(0);
    const int me = min(id, N - 1);
    float fx = 0.0f;
    float fy = 0.0f;
    float fz = 0.0f;
    for (int base = 0; base < N; base += kTile) {
        const int other = base + get_local_id(0);
        for (int c = 0; c < 4; ++c) {
            others[get_local_id(0)][c] = other < N ? bodies[min(other, N - 1) * 4 + c] : 0.0f;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < kTile; ++j) {
            const float dx = others[j][0] - bodies[me * 4];
            const float dy = others[j][1] - bodies[me * 4 + 1];
            const float dz = others[j][2] - bodies[me * 4 + 2];
            const float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
            const float pull = others[j][3] * inverse * inverse * inverse;
            fx += dx * pull;
            fy += dy * pull;
            fz += dz * pull;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (id < N) {
        force[me * 3] = fx;
        force[me * 3 + 1] = fy;
        force[me * 3 + 2] = fz;
    }
}

kernel void mandelbrot(int height, int width, global uchar* restrict dst) {
    const int column = get_global_id(0);
    const int row = get_global_id(1);
    if (column >= width || row >= height) {
        return;
    }
    const float cx = (float)column * (3.0f / (float)width) - 2.0f;
    const float cy = (float)row * (2.0f / (float)height) - 1.0f;
    float x = 0.0f;
    float y = 0.0f;
    int steps = 0;
    while (steps < 255 && x * x + y * y <= 4.0f) {
        const float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
        steps += 1;
    }
    dst[row * width + column] = (uchar)steps;
}
