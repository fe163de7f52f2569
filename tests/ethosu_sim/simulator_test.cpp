// What Vela's streams do not reach: faults, refusals, rare addressing, and the shortcuts against the plain way.
#include "ethosu_sim/simulator.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "ethosu_sim/arithmetic.h"
#include "npu.h"

namespace weft::ethosu_sim {
namespace {

TEST(Arithmetic, RescalingRoundsOnceOrTwice) {
    std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    for (int i = 0; i < 100000; ++i) {
        const int64_t value = static_cast<int64_t>(random()) >> (1 + random() % 63);
        const ethosu::Scale scale{static_cast<uint32_t>(random()) >> random() % 32,
                                  static_cast<uint8_t>(random() % 64)};
        const auto halve = [](__int128 x, int times) { return times == 0 ? x : ((x >> (times - 1)) + 1) >> 1; };
        const auto limit = [](__int128 x) {
            return static_cast<int32_t>(std::clamp<__int128>(x, INT32_MIN, INT32_MAX));
        };
        const __int128 product = __int128{value} * scale.factor, high = halve(product, 31);
        const __int128 once = halve(product, scale.shift);
        const int rest = scale.shift - 31;
        const __int128 twice = rest <= 0 ? once : high < 0 ? -halve(-high, rest) : halve(high, rest);
        ASSERT_EQ(rescale(value, scale, ethosu::Rounding::Natural), limit(once));
        ASSERT_EQ(rescale(value, scale, ethosu::Rounding::Double), limit(twice));
    }
}

TEST(Addressing, FourTiles) {
    Npu npu;
    npu.maps(3, 3, 1, 1).add({{IfmWidth0M1, 1}, {IfmHeight0M1, 0}, {IfmHeight1M1, 1}});
    npu.add({{IfmBase1, 20}, {IfmBase2, 40}, {IfmBase3, 60}, {Pool, kAverage}});
    EXPECT_EQ(npu.output(9), (Memory{0, 1, 20, 40, 41, 23, 43, 44, 60}));
}

TEST(Addressing, NegativeStridesReverse) {
    for (const ethosu::Config config : {kU55, kU65}) {
        Npu npu;
        npu.config = config;
        npu.maps(2, 2, 2, 2).add({{OfmBase0, kOutput + 6}, {OfmStrideX, -2}, {OfmStrideY, -4}, {Pool, kAverage}});
        EXPECT_EQ(npu.output(8), (Memory{6, 7, 4, 5, 2, 3, 0, 1}));
    }
}

TEST(Addressing, DmaScattersRows) {
    Npu npu;
    npu.config = kU65;
    npu.add({{DmaSrc, 50},
             {DmaDstRegion, 0x201},
             {DmaDst, kOutput},
             {DmaLen, 2},
             {DmaSize0, 3},
             {DmaSkip0, 1},
             {DmaStart}});
    EXPECT_EQ(npu.output(9), (Memory{50, 51, 2, 52, 53, 5, 54, 55, 8}));
}

TEST(Addressing, DelayedCopiesLeaveWhatPromptOnesWould) {
    std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    Npu npu;
    npu.maps(1, 1, 1, 1);
    Memory expected = npu.scratch;
    for (int i = 0; i < 3000; ++i) {
        const int64_t size = 1 + random() % (i % 50 == 0 ? 900 : 60), from = random() % 3000, to = random() % 3000;
        const int way = static_cast<int>(random() % 4);
        if (way == 0) {
            npu.add({{IfmBase0, from}, {OfmBase0, to}, {OfmDepthM1, size - 1}, {Pool, kAverage}});
        } else {
            npu.add({{DmaSrcRegion, way == 1},
                     {DmaSrc, from},
                     {DmaDstRegion, 1},
                     {DmaDst, to},
                     {DmaLen, size},
                     {DmaStart}});
        }
        memmove(&expected[to], way < 2 ? &expected[from] : &npu.constants[from], size);
    }
    EXPECT_TRUE(npu.run().ok());
    EXPECT_EQ(npu.scratch, expected);
}

TEST(Bounds, EachAccessFitsExactlyOrIsRefusedBeforeAnyWrite) {
    struct Case {
        const char* what;
        Opcode address;
        int64_t last_good;
        Setting start;
    };
    constexpr int64_t kMap = 8192 - 2 * 3 * 4;
    for (const auto& [what, address, last_good, start] :
         {Case{"the input", IfmBase0, kMap, {Conv}}, Case{"the output", OfmBase0, kMap, {Conv}},
          Case{"the second input", Ifm2Base0, kMap, {Elementwise, 1}},
          Case{"the weights", WeightBase, kWeights, {Conv}}, Case{"the scales", ScaleBase, 16384 - 640, {Conv}},
          Case{"the source of a DMA", DmaSrc, 16384 - 9, {DmaStart}},
          Case{"the destination of a DMA", DmaDst, 8192 - 9, {DmaStart}}}) {
        for (const int beyond : {0, 1}) {
            Npu npu;
            npu.maps(2, 3, 4, 4).filter_of(1).add({{WeightLength, 16384 - kWeights}, {DmaDstRegion, 1}, {DmaLen, 9}});
            npu.add({{Ifm2Region, 1}, {Ifm2Width0M1, 9}, {Ifm2Height0M1, 9}, {Ifm2StrideX, 4}, {Ifm2StrideY, 12}});
            const Outcome outcome = npu.add({{address, last_good + beyond}, start}).run();
            expect(outcome, beyond ? OutOfBounds : Ok, beyond ? what : "");
            EXPECT_EQ(npu.scratch == Npu().scratch, beyond == 1) << what;
        }
    }
}

/// The outcome of a 1x1 convolution, or of whatever `changes` start in its place.
Outcome changed(Settings changes, ethosu::Config config = kU55) {
    Npu npu;
    npu.config = config;
    return npu.maps(2, 3, 4, 4).filter_of(255).add(changes).add({{Conv}}).run();
}

TEST(Bounds, OtherFaults) {
    expect(changed({}), Ok, "");
    expect(changed({{IfmStrideY, -1}}), OutOfBounds, "the input");
    expect(changed({{IfmRegion, 5}}), OutOfBounds, "the input");
    expect(changed({{OfmRegion, 0}}), ReadOnly, "the output");
    const char* shram = "an access lies outside the NPU's shared RAM";
    expect(changed({{DmaDstRegion, 0x100}, {DmaDst, 24 * 1024 - 15}, {DmaLen, 16}, {DmaStart}}), Malformed, shram);
    expect(changed({{OfmPrecision, kSigned | 2}, {Activation, 17}}), Malformed, shram);
    expect(changed({{ScaleLength, 39}}), Malformed, "there are fewer scales than channels");
    expect(changed({{WeightLength, 16}}), Malformed, "a weight stream ends before its last weight");
    expect(changed({{WeightBase, 0}}), Malformed, "a slice of weights lacks a palette");
    expect(changed({{static_cast<Opcode>(0x106)}}), Malformed, "the opcode is unknown");
    expect(changed({{static_cast<Opcode>(0x4100)}}), Malformed, "the opcode is unknown");
    expect(changed({{ParallelMode, 1}}), Malformed, "the stream uses a second core, which this NPU lacks");
    expect(changed({{IfmPadTop, 2}}), Malformed, "the padding leaves no input");
    expect(Npu().maps(2, 3, 4, 4).filter_of(1).add({{Conv}}).run(-0.01), TooLittleMemory,
           "the simulator has too little working memory");
}

TEST(Refusals, NameWhatCannotBeDoneExactly) {
    constexpr int64_t kInt16 = kSigned | 4, kInt32 = kSigned | 8;
    expect(changed({}, {0x1804}), Unsupported, "an unknown Ethos-U configuration");
    expect(changed({{Activation, 3}}), Unsupported, "a built-in tanh or sigmoid that is not int16");
    expect(changed({{OfmPrecision, kSigned | 0x4000}}), Unsupported, "rounding by truncation");
    expect(changed({{KernelStride, 0x20}}), Unsupported, "4x4 kernel decomposition");
    expect(changed({{AccFormat, 2}}), Unsupported, "the 16-bit floating-point accumulator");
    expect(changed({{IfmPrecision, kInt32}}), Unsupported, "a convolution of 32-bit values");
    expect(changed({{OfmWidthM1, 65535}, {OfmDepthM1, 65535}, {Elementwise, 6}}), Unsupported,
           "an operation that needs over 1 GiB of working memory");
    expect(changed({{IfmPrecision, kInt32}, {Ifm2Broadcast, 0x80}, {Ifm2Scalar, 8}, {Elementwise, 9}, {Stop}}),
           Unsupported, "a left shift that overflows");

    for (const int accumulator : {0, 1}) {
        const Outcome outcome =
            changed({{IfmPrecision, kInt16}, {IfmZeroPoint, -32768}, {IfmDepthM1, 511}, {AccFormat, accumulator}});
        expect(outcome, accumulator ? Ok : Unsupported, accumulator ? "" : "a sum that overflows its accumulator");
    }
}

TEST(Convolution, EveryKernelAndAmountOfMemoryGivesTheSameBytes) {
    std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
    for (int trial = 0; trial < 150; ++trial) {
        const bool is_depthwise = trial % 3 == 0, is_dense = trial % 3 == 1, is_extreme = trial % 5 == 0;
        const int outputs = between(1, 40), most = trial % 2 == 0 ? 127 : 255;
        Npu npu;
        npu.maps(is_dense ? 1 : between(1, 4), is_dense ? 1 : between(1, 5), is_depthwise ? outputs : between(1, 30),
                 outputs);
        npu.filter([&] { return between(-most, most); },
                   [&] {
                       const int smaller = between(0, 22);  // Small factors make ties, and shifts below 32.
                       const ethosu::Scale scale{
                           static_cast<uint32_t>(random()) >> (is_extreme ? 0 : 1) >> smaller,
                           static_cast<uint8_t>(is_extreme ? between(0, 63) : between(34, 42) - smaller)};
                       return std::pair{int64_t{between(-9999, 9999)} << (is_extreme ? between(0, 24) : 0), scale};
                   });
        npu.add({{OfmPrecision, kSigned | 4 | between(0, 1) << 15}, {OfmStrideX, 160}, {OfmStrideY, 800}});
        npu.add({{ActivationMin, INT16_MIN}, {ActivationMax, INT16_MAX}});
        npu.add({{IfmZeroPoint, between(-128, 127)}, {KernelWidthM1, 2}, {KernelHeightM1, between(0, 2)}});
        npu.add({{IfmPadLeft, between(0, 2)}, {KernelStride, between(0, 31)}, {is_depthwise ? Depthwise : Conv}});

        Npu plain = npu;
        plain.job.kernels = Kernels::Plain;
        ASSERT_STREQ(plain.run(0).message, "");
        for (const auto& [kernels, spare] :
             {std::pair{Kernels::Native, 1.0}, {Kernels::Portable, 0.99}, {Kernels::Native, 0}}) {
            Npu other = npu;
            other.job.kernels = kernels;
            ASSERT_TRUE(other.run(spare, 2).ok());
            ASSERT_EQ(other.scratch, plain.scratch) << "trial " << trial;
        }
    }
}

TEST(Convolution, StagedWeightsThatAreOverwrittenAreReadAgain) {
    constexpr int64_t kStaged = 2048, kFirstWeight = 5;  // Bytes in. That one holds its bits from the eights up.
    Npu npu;
    npu.maps(1, 1, 1, 1)
        .filter_of(1)
        .add({{IfmBase0, 1}, {WeightRegion, 1}, {WeightBase, kStaged}, {WeightLength, 512}});
    npu.add({{DmaSrc, kWeights}, {DmaDstRegion, 1}, {DmaDst, kStaged}, {DmaLen, 512}, {DmaStart}, {Conv}});
    npu.add({{DmaSrcRegion, 1}, {DmaSrc, 3}, {DmaDst, kStaged + kFirstWeight}, {DmaLen, 1}, {DmaStart}});
    npu.add({{OfmBase0, kOutput + 1}, {Conv}});
    EXPECT_EQ(npu.output(2), (Memory{1, 1 + 3 * 8}));
}

TEST(Layers, AreReportedDenseAndInOrder) {
    Npu npu;
    npu.maps(1, 2, 18, 18).add({{OfmPrecision, kSigned | kGlobalScale | 0x40}, {OfmStrideC, 64}, {Pool, kAverage}});
    npu.add({{OfmZeroPoint, 5}, {Elementwise, 6}});
    std::vector<Memory> layers;
    npu.job.user = &layers;
    npu.job.on_layer = [](void* user, const Layer& layer) {
        auto& seen = *static_cast<std::vector<Memory>*>(user);
        EXPECT_EQ(layer.index, seen.size());
        layer.copy_to(seen.emplace_back(layer.size()).data());
    };
    ASSERT_TRUE(npu.run().ok());
    const auto counting = [&](int from) { return Memory(npu.scratch.begin() + from, npu.scratch.begin() + from + 36); };
    EXPECT_EQ(layers, (std::vector{counting(0), counting(5)}));
}

}  // namespace
}  // namespace weft::ethosu_sim
