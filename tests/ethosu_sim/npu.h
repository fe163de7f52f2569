// Writes a command stream by hand, and runs it.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <numeric>
#include <vector>

#include "ethosu/commands.h"
#include "ethosu_sim/simulator.h"

namespace weft::ethosu_sim {

using ethosu::Opcode;
using enum ethosu::Opcode;
using enum Outcome::Status;
using Memory = std::vector<uint8_t>;

constexpr ethosu::Config kU55{0x1807}, kU65{0x10003008};
constexpr int64_t kSigned = 1, kGlobalScale = 0x100, kAverage = 1, kOutput = 4096, kWeights = 1024;

struct Setting {
    Opcode opcode;
    int64_t value = 0;
};
using Settings = std::initializer_list<Setting>;

/// An NPU with constants in region 0 and scratch in region 1, both counting up from zero.
struct Npu {
    ethosu::Config config = kU55;
    std::vector<uint32_t> words;
    Memory constants = Memory(16384), scratch = Memory(8192);
    Job job;

    Npu() {
        std::iota(constants.begin(), constants.end(), 0);
        std::iota(scratch.begin(), scratch.end(), 0);
    }

    Npu& add(Settings settings) {
        for (const auto [opcode, value] : settings) {
            const bool is_long = ethosu::Command{.opcode = opcode}.has_payload();
            words.push_back(static_cast<uint32_t>(opcode) | static_cast<uint32_t>(is_long ? value >> 32 : value) << 16);
            if (is_long) words.push_back(static_cast<uint32_t>(value));
        }
        return *this;
    }

    /// Dense int8 maps: the input at the start of scratch, and the output at `kOutput`.
    Npu& maps(int64_t height, int64_t width, int64_t inputs, int64_t outputs) {
        add({{IfmRegion, 1}, {IfmPrecision, kSigned}, {IfmWidth0M1, 99}, {IfmHeight0M1, 99}, {IfmDepthM1, inputs - 1}});
        add({{IfmStrideX, inputs}, {IfmStrideY, width * inputs}, {OfmStrideX, outputs}, {OfmStrideY, width * outputs}});
        add({{OfmRegion, 1}, {OfmBase0, kOutput}, {OfmWidth0M1, 99}, {OfmHeight0M1, 99}, {OfmScale, 1}});
        add({{OfmHeightM1, height - 1}, {OfmWidthM1, width - 1}, {OfmDepthM1, outputs - 1}, {OfmBlockDepthM1, 7}});
        return add({{OfmPrecision, kSigned | kGlobalScale}, {ActivationMin, -128}, {ActivationMax, 127}});
    }

    /// Scales go at the start of the constants, and weights at `kWeights` as one uncompressed slice.
    template <typename Weight, typename Record>
    Npu& filter(Weight weight, Record record) {
        size_t at = 0;
        const auto put = [&](uint64_t value, int bits) {
            for (int i = 0; i < bits; ++i, ++at) constants[at / 8] |= (value >> i & 1) << at % 8;
        };
        constants.assign(constants.size(), 0);
        for (int channel = 0; channel < 64; ++channel) {
            const auto [bias, scale] = record();
            put(bias, 40), put(scale.factor, 32), put(scale.shift, 8);
        }
        constexpr int kCount = 13000;
        at = 8 * kWeights;
        put(6, 3), put(kCount - 1, 15), put(7, 3), put(0, 1), put(1, 1), put(0, 10), put(9 - 2, 3);
        for (int i = 0; i < kCount; ++i) {
            const int value = weight();
            put(2 * std::abs(value) + (value < 0), 9);
        }
        return add({{OfmPrecision, kSigned}, {ScaleLength, 640}, {WeightBase, kWeights}, {WeightLength, 15000}});
    }

    Npu& filter_of(int weight) {
        return filter([=] { return weight; }, [] { return std::pair{0, ethosu::Scale{}}; });
    }

    /// Runs the commands so far `times` times, with `spare` of the memory that is good for speed alone.
    Outcome run(double spare = 1, int times = 1) {
        words.push_back(0);
        const Stream stream{config, reinterpret_cast<const uint8_t*>(words.data()), 4 * words.size()};
        Needs needs;
        Outcome outcome = check(stream, needs);
        Memory memory(needs.least + static_cast<int64_t>(spare * (needs.fastest - needs.least)) + 1, 0xA5);
        Simulator simulator(stream, needs, memory.data() + 1, memory.size() - 1);
        job.regions[0] = {constants.data(), constants.size(), true};
        job.regions[1] = {scratch.data(), scratch.size()};
        for (; times > 0 && outcome.ok(); --times) outcome = simulator.run(job);
        words.pop_back();
        return outcome;
    }

    Memory output(size_t size) {
        EXPECT_STREQ(run().message, "");
        return {scratch.begin() + kOutput, scratch.begin() + kOutput + size};
    }
};

inline void expect(const Outcome& outcome, Outcome::Status status, const char* message) {
    EXPECT_EQ(outcome.status, status) << message;
    EXPECT_STREQ(outcome.message, message);
}

}  // namespace weft::ethosu_sim
