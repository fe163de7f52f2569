// What keeps checking, and all that follows it, within its stack and within seconds. docs/language.md lists them.
#pragma once

#include <cstdint>

namespace weft::check {

constexpr int kMaxDepth = 640;  ///< Of expressions, blocks and calls together, after inlining.
constexpr int kMaxImportDepth = 64;
constexpr uint64_t kMaxSourceBytes = 2U << 20U;  ///< Of a program, with its imports.
constexpr uint32_t kMaxSteps = 500'000;          ///< Expressions and statements of one declaration, after unrolling.
constexpr uint32_t kMaxProgramSteps = 8'000'000;
constexpr uint32_t kMaxOperationChain = 4096;
constexpr uint32_t kMaxStages = 4096;
/// Of a pipeline's loops and branches. Its updates need two more in the plan.
constexpr uint32_t kMaxLoopNesting = 14;
constexpr size_t kMaxListItems = 256;  ///< Of a list that is an expression, with those of the lists inside.
constexpr size_t kMaxErrors = 20;
constexpr int64_t kMaxUnrolled = 65536;
constexpr int64_t kMaxPrivateElements = 65536;
constexpr int64_t kMaxTileSide = 1024;
constexpr uint32_t kMaxTileSlots = 256;  ///< For each thread.
constexpr int64_t kMaxGroupThreads = 65536;

}  // namespace weft::check
