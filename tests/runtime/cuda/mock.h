// The controls of a stand-in for libcuda.so.1. Its memory is the host's, and of all kernels it runs only the copy.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct MockCuda {
    struct Launch {
        std::vector<unsigned> grid, group;
        unsigned shared_bytes;
        void* stream;
        std::vector<uint64_t> arguments;  ///< Four, as the sample has.
        std::vector<uint32_t> start_and_size;
    };

    std::vector<Launch> launches;
    int live_objects = 0;
    int primary_references = 0;
    int calls = 0;
    int fail_at = -1;
    int failure = 999;
    bool is_busy = false;         ///< Events stay unfinished.
    std::vector<void*> contexts;  ///< The stack of the one thread that uses it.
    std::string misuse;           ///< Calls that the real library would have refused.
};

__attribute__((visibility("default"))) MockCuda& mock_cuda();
