// The GPU's f32 ceiling: CHAINS x TURNS multiply-adds a thread that touch no memory.

extern "C" __global__ void multiply_add(float factor, float* sink) {
    float chains[CHAINS];
    for (int i = 0; i < CHAINS; ++i) {
        chains[i] = float(threadIdx.x + i);
    }
#pragma unroll 32
    for (int turn = 0; turn < TURNS; ++turn) {
        for (float& chain : chains) {
            chain = chain * factor + 0.25f;
        }
    }
    float total = 0.0f;
    for (const float chain : chains) {
        total += chain;
    }
    sink[threadIdx.x] = total;
}
