// What TFLite models do not reach on U85: the operations of TOSA alone, faults, and refusals.
#include "ethosu/u85.h"

#include <cmath>
#include <cstring>

#include "ethosu_sim/arithmetic.h"
#include "npu.h"

namespace weft::ethosu_sim {
namespace {

using namespace ethosu::u85;
using ethosu::Rounding;

constexpr int64_t kNoClamp = 0x1000, kChained = 0x8000, kScalarOperand = 8, kSum = 3, kNoPool = 4;
constexpr int64_t kOutput16 = 2, kOutput32 = 4, kOutput64 = 6, kInput16 = 4, kInput64 = 12;

/// Its input is one pixel: the first `depth` bytes of scratch.
Npu u85(int64_t depth) {
    Npu npu;
    npu.config = {0x20000118};
    npu.maps(1, 1, depth, depth).add({{kIfmScale, 1}, {kIfm2Scale, 1}, {Ifm2Precision, kSigned}, {Ifm2Region, 1}});
    return npu;
}

template <typename T>
std::vector<T> outputs(Npu& npu, size_t count) {
    std::vector<T> values(count);
    memcpy(values.data(), npu.output(count * sizeof(T)).data(), count * sizeof(T));
    return values;
}

TEST(U85, RoundsInEachWay) {
    for (int value = -40; value <= 40; ++value) {
        const double exact = value * 3 / 8.0;
        EXPECT_EQ(rescale(value, {3, 3}, Rounding::Symmetric), std::round(exact));
        EXPECT_EQ(rescale(value, {3, 3}, Rounding::TowardsZero), std::trunc(exact));
        EXPECT_EQ(rescale(value, {3, 3}, Rounding::Down), std::floor(exact));
        EXPECT_EQ(rescale(value, {3, 3, 1}, Rounding::DoubleUpwards),
                  std::floor(std::floor(4 * exact + 0.5) / 4 + 0.5));
    }
}

TEST(U85, WorksOnBits) {
    const auto apply = [](int64_t mode, int64_t scalar) {
        Npu npu = u85(2);
        npu.add({{IfmBase0, 0x7F}, {Activation, kNoClamp}, {Ifm2Broadcast, kScalarOperand}, {kScalar, scalar}});
        return npu.add({{Elementwise, mode}}).output(2);
    };
    EXPECT_EQ(apply(9, 1), (Memory{0xFE, 0}));
    EXPECT_EQ(apply(10, 3), (Memory{0x0F, 0x10}));
    EXPECT_EQ(apply(35, 0x81), (Memory{0xFE, 0x01}));
}

TEST(U85, TablesWiden) {
    const auto look_up = [](int64_t function, int64_t input_type, int64_t output_type) {
        Npu npu = u85(1);
        npu.add(
            {{DmaDstRegion, 0x100}, {DmaLen, 2048}, {DmaStart}, {IfmBase0, 3}, {IfmPrecision, kSigned | input_type}});
        npu.add({{OfmPrecision, kSigned | kGlobalScale | output_type}, {ActivationMax, INT16_MAX}});
        return npu.add({{Activation, function}, {Pool, kSum}});
    };
    Npu direct = look_up(5, 0, kOutput16), interpolated = look_up(9, kInput16, kOutput32);
    EXPECT_EQ(outputs<int16_t>(direct, 1)[0], 0x0706);                           // Entry 128 + 3.
    EXPECT_EQ(outputs<int32_t>(interpolated, 1)[0], 0x2120 * 128 + 0x2322 * 3);  // 0x0403 is 3 into segment 256 + 8.
}

TEST(U85, PoolsHaveAScaleForEachChannel) {
    Npu npu = u85(2);
    const uint8_t records[] = {5, 0, 0, 0, 3, 0, 0, 0, 1, 0, 0xFF, 0xFF, 0xFF, 0xFF, 7, 0, 0, 0, 0, 0};
    memcpy(npu.constants.data(), records, sizeof records);
    npu.add({{IfmBase0, 9}, {OfmPrecision, kSigned}, {ScaleLength, 32}, {Pool, kSum}});
    EXPECT_EQ(npu.output(2), (Memory{(9 + 5) * 3 / 2, (10 - 1) * 7}));
}

TEST(U85, SumsOf48BitsPassThroughMemory) {
    Npu npu = u85(1);
    const int64_t start = -(int64_t{1} << 40);
    memcpy(&npu.scratch[64], &start, sizeof start);
    npu.add({{Ifm2Base0, 64}, {Ifm2Precision, kSigned | kInput64}, {AccFormat, 0x61}, {Pool, kNoPool}});
    npu.add({{IfmBase0, 9}, {OfmPrecision, kSigned | kGlobalScale | kOutput64}, {Activation, kNoClamp}});
    npu.add({{AccFormat, 0x11}, {Pool, kSum}});
    EXPECT_EQ(outputs<int64_t>(npu, 1)[0], start + 9);
}

TEST(U85, ResizesTo64Bits) {
    Npu npu = u85(1);
    npu.add({{IfmBase0, 10}, {KernelWidthM1, 1}, {OfmWidthM1, 2}, {OfmStrideX, 8}, {Activation, kNoClamp}});
    npu.add({{OfmPrecision, kSigned | kGlobalScale | kOutput64}, {OfmScale, int64_t{16} << 32 | 1}});
    npu.add({{kResizeXScaleM1, 3}, {kResizeXStep, 3}, {kResizeXOffset, -1}, {kResize, 0}});  // At -1/4, 2/4 and 5/4.
    EXPECT_EQ(outputs<int64_t>(npu, 3), (std::vector<int64_t>{4 * 10, 2 * 10 + 2 * 11, 4 * 11}));
}

/// Counts the first byte of scratch up to 5, and then stores it.
Npu counting(int64_t step) {
    Npu npu;
    npu.config = {0x20000118};
    const auto apply = [&](int64_t mode, int64_t scalar, int64_t to) {
        npu.maps(1, 1, 1, 1).add({{kIfmScale, 1}, {kIfm2Scale, 1}, {Ifm2Precision, kSigned}, {OfmBase0, to}});
        npu.add({{Ifm2Broadcast, kScalarOperand}, {kScalar, scalar}, {Elementwise, mode}});
    };
    apply(1, step, 0);
    apply(17, 5, 1);
    npu.add({{kBranch, int64_t{1} << 32}});
    apply(1, 0, kOutput);
    npu.job.most_turns = 100;
    return npu;
}

TEST(U85, LoopsRunWhetherOrNotTheirStepsAreKept) {
    for (const double spare : {0.0, 1.0}) {
        Npu npu = counting(1);
        expect(npu.run(spare), Ok, "");
        EXPECT_EQ(npu.scratch[kOutput], 5);
        expect(counting(0).run(spare), Stuck, "a loop does not end");
    }
}

TEST(U85, GathersOnlyWithinItsLimit) {
    for (const int32_t last : {2, 3, -1}) {
        Npu npu = u85(1);
        const int32_t indices[] = {1, 99, last};  // Of 64 bits.
        memcpy(&npu.scratch[8192 - sizeof indices], indices, sizeof indices);
        npu.add(
            {{DmaSrcRegion, 0xC00}, {DmaDstRegion, 1}, {DmaDst, kOutput}, {DmaLen, 1}, {DmaSize0, 1}, {DmaSize1, 2}});
        npu.add(
            {{kDmaSrcStride0, 10}, {kDmaDstStride1, 1}, {kDmaIndexRegion, 1}, {kDmaIndexMax, 2}, {kDmaIndexSkip, 4}});
        expect(Npu(npu).add({{kDmaIndex, 8192 - 8}, {DmaStart}}).run(), OutOfBounds, "the indices of a DMA");
        npu.add({{kDmaIndex, 8192 - sizeof indices}, {DmaStart}});
        if (last == 2) {
            EXPECT_EQ(npu.output(2), (Memory{10, 20}));
        } else {
            expect(npu.run(), Stuck, "an index is out of range");
        }
    }
}

TEST(U85, RefusesWhatItCannotKnow) {
    const auto refuses = [](Settings settings, const char* what) {
        expect(u85(4).add(settings).run(), Unsupported, what);
    };
    refuses({{IfmPrecision, kSigned | kChained}, {Elementwise, 6}}, "a chain whose operations differ in size");
    refuses({{AccFormat, 0x10}, {Pool, kSum}}, "sums that no operation of the same size has left");
    refuses({{Pool, kSum}, {kBranch, int64_t{1} << 32}}, "a branch on an output that is not one element");
    refuses({{Ifm2Broadcast, kScalarOperand}, {Elementwise, 11}}, "a division by zero");
    refuses({{kResize, 1}}, "resizing by replication");
    refuses({{Pool, 7}}, "an arg-max that gives more than its index");
}

}  // namespace
}  // namespace weft::ethosu_sim
