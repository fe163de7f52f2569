// Eight threads take turns, each asleep until its own. One lost wake-up would stop them all.
#include <cstdio>
#include <thread>
#include <vector>

#include "runtime/platform/system.h"

int main() {
    namespace platform = weft::runtime::platform;
    constexpr uint32_t kThreads = 8;
    std::atomic<uint32_t> turn = 0;
    uint32_t taken = 0;
    const auto take_turns = [&](uint32_t first) {
        for (uint32_t own = first; own < 1000 * kThreads; own += kThreads) {
            for (uint32_t seen = turn; seen != own; seen = turn) platform::sleep_while(turn, seen);
            ++taken;
            ++turn;
            platform::wake_all(turn);
        }
    };
    std::vector<std::thread> threads;
    for (uint32_t first = 0; first < kThreads; ++first) threads.emplace_back(take_turns, first);
    for (std::thread& thread : threads) thread.join();
    std::printf("%u\n", taken);
}
