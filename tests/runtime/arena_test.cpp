// The bare-metal arena, which is portable.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "weft/bare_metal.h"

namespace {

weft_arena_info info_of(const weft_allocator& arena) {
    weft_arena_info info = {.size = sizeof info};
    weft_arena_get_info(&arena, &info);
    return info;
}

struct Block {
    uint8_t* start;
    size_t bytes;
    uint8_t filling;
};

/// Allocates and frees at random, then frees the rest. Returns how many requests were refused.
int churn(const weft_allocator& arena, const uint8_t* first, const uint8_t* end) {
    std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): each arena must see the same requests.
    std::vector<Block> blocks;
    const auto free_one = [&] {
        std::swap(blocks[random() % blocks.size()], blocks.back());
        const Block block = blocks.back();
        blocks.pop_back();
        EXPECT_EQ(static_cast<size_t>(std::count(block.start, block.start + block.bytes, block.filling)), block.bytes);
        arena.free(arena.context, block.start, block.bytes);
    };
    int refusals = 0;
    for (int turn = 0; turn < 3000; ++turn) {
        if (blocks.size() > random() % 100) free_one();
        const size_t bytes = random() % 300;
        const size_t alignment = size_t{1} << random() % 8;
        auto* start = static_cast<uint8_t*>(arena.allocate(arena.context, bytes, alignment));
        if (start == nullptr) {
            ++refusals;
            continue;
        }
        EXPECT_TRUE(start >= first && start + bytes <= end && reinterpret_cast<uintptr_t>(start) % alignment == 0);
        blocks.push_back({start, bytes, static_cast<uint8_t>(turn)});
        std::fill_n(start, bytes, blocks.back().filling);
    }
    while (!blocks.empty()) free_one();
    return refusals;
}

TEST(BareMetalArena, NeedsExactlyWhatItSays) {
    std::vector<uint8_t> memory(1 << 16);
    uint8_t* const first = memory.data() + 3;
    weft_allocator arena;
    const auto refusals_with = [&](size_t bytes) {
        EXPECT_EQ(weft_arena_create(first, bytes, &arena, nullptr), WEFT_OK);
        return churn(arena, first, first + bytes);
    };
    EXPECT_EQ(refusals_with(memory.size() - 3), 0);
    const size_t needed = info_of(arena).needed_bytes;
    EXPECT_GT(refusals_with(needed - 1), 0);
    EXPECT_EQ(refusals_with(needed), 0);

    // All of it has joined up again.
    EXPECT_EQ(info_of(arena).used_bytes, 0U);
    EXPECT_NE(arena.allocate(arena.context, needed - 100, 1), nullptr);
}

TEST(BareMetalArena, RefusesWhatCannotFit) {
    alignas(64) uint8_t memory[256];
    weft_allocator arena;
    EXPECT_EQ(weft_arena_create(nullptr, 256, &arena, nullptr), WEFT_INVALID_ARGUMENT);
    EXPECT_EQ(weft_arena_create(memory, 8, &arena, nullptr), WEFT_OUT_OF_MEMORY);
    ASSERT_EQ(weft_arena_create(memory, sizeof memory, &arena, nullptr), WEFT_OK);
    EXPECT_EQ(arena.allocate(arena.context, SIZE_MAX, 1), nullptr);
    EXPECT_EQ(arena.allocate(arena.context, 1, SIZE_MAX / 2 + 1), nullptr);
    EXPECT_EQ(info_of(arena).used_bytes, 0U);
}

}  // namespace
