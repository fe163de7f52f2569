// The Cortex-M platform, with the simulator behind the calls of Arm's core driver, and a cache in between.
#include <cstring>
#include <map>
#include <optional>
#include <span>

#include "bare_stream.h"
#include "ethosu_driver/core_driver.h"
#include "sample.h"

/// The process's memory is the processor's view. The NPU's is `ram`, and only cache maintenance moves bytes across.
struct ethosu_driver {  // NOLINT(readability-identifier-naming)
    ethosu_hw_info info = {.product_major = 6, .arch_patch_rev = 6, .arch_major_rev = 1, .macs_per_cc = 8};
    bool is_reserved = false;
    bool faults = false;
    int bases = 0;
    std::span<const uint8_t> sram;  ///< Unless it is empty, all that the port of region 2 reaches.
    std::map<uintptr_t, uint8_t> ram;

    std::vector<uint8_t> read(uintptr_t start, size_t size) {
        std::vector<uint8_t> bytes(size);
        for (size_t i = 0; i < size; ++i) bytes[i] = ram.try_emplace(start + i, 0xAA).first->second;
        return bytes;
    }

    void write(uintptr_t start, const uint8_t* bytes, size_t size) {
        for (size_t i = 0; i < size; ++i) ram[start + i] = bytes[i];
    }
};

namespace {

ethosu_driver* npu = nullptr;
/// By product and logarithm of MACs. Set for a driver built with ETHOSU_MULTI_VARIANT.
std::optional<std::map<std::pair<uint32_t, uint32_t>, ethosu_driver*>> variants;

ethosu_driver* reserve(ethosu_driver* driver) {
    EXPECT_FALSE(std::exchange(driver->is_reserved, true));
    return driver;
}

}  // namespace

ethosu_driver* ethosu_reserve_driver() { return variants ? nullptr : reserve(npu); }

ethosu_driver* ethosu_reserve_driver_ex(uint32_t product, uint32_t log2_macs) {
    EXPECT_TRUE(variants) << "version 1.0 has no such call";
    return variants && variants->contains({product, log2_macs}) ? reserve(variants->at({product, log2_macs})) : nullptr;
}

void ethosu_release_driver(ethosu_driver* driver) { EXPECT_TRUE(std::exchange(driver->is_reserved, false)); }
void ethosu_get_hw_info(ethosu_driver* driver, ethosu_hw_info* info) { *info = driver->info; }

int ethosu_invoke_v3(ethosu_driver* driver, const void* payload, int payload_bytes, uint64_t* bases,
                     const size_t* sizes, int count, void* /*user*/) {
    EXPECT_TRUE(driver->is_reserved);
    driver->bases = count;
    const auto* word = static_cast<const uint32_t*>(payload);
    if (driver->faults || std::memcmp(word++, "COP1", 4) != 0) return -1;
    if (!driver->sram.empty() &&
        (bases[2] != reinterpret_cast<uintptr_t>(driver->sram.data()) || sizes[2] > driver->sram.size()))
        return -1;
    uint32_t config = 0;
    for (; (*word & 0xFFU) != 2; word += (*word & 0xFFU) == 1 ? 3 : 1) config = (*word & 0xFFU) == 1 ? word[1] : config;
    const size_t size = 4 * size_t{(*word & 0xFF00U) << 8U | *word >> 16U};
    const auto start = reinterpret_cast<uintptr_t>(word + 1);
    EXPECT_EQ(start + size, reinterpret_cast<uintptr_t>(payload) + payload_bytes);
    EXPECT_EQ(start % 16, 0U);

    std::vector<std::vector<uint8_t>> regions;
    std::vector<uint8_t*> pointers;
    for (int i = 0; i < count; ++i) {
        EXPECT_EQ(bases[i] % 16, 0U);
        pointers.push_back(regions.emplace_back(driver->read(bases[i], sizes[i])).data());
    }
    if (!weft::test::simulate(config, driver->read(start, size).data(), size, pointers.data(), sizes, count)) return -1;
    for (int i = 0; i < count; ++i) driver->write(bases[i], pointers[i], sizes[i]);
    return 0;
}

namespace weft::test {
namespace {

struct CortexM : testing::Test {
    CortexM() {
        npu = &driver;
        variants.reset();
    }
    ~CortexM() override { EXPECT_FALSE(driver.is_reserved); }

    Device open(const char* name = "ethosu") const { return {instance, name, &native}; }

    ethosu_driver driver;
    Ledger ledger;
    Instance instance = ledger.instance(weft_ethosu_cortex_m_driver());
    weft_ethosu_native native = {
        .size = sizeof native,
        .clean_cache =
            [](void*, const void* start, size_t bytes) {
                npu->write(reinterpret_cast<uintptr_t>(start), static_cast<const uint8_t*>(start), bytes);
            },
        .invalidate_cache =
            [](void*, void* start, size_t bytes) {
                std::memcpy(start, npu->read(reinterpret_cast<uintptr_t>(start), bytes).data(), bytes);
            }};
};

TEST_F(CortexM, KeepsAStreamsStateThroughTheCache) { EXPECT_TRUE(keeps_state(weft_ethosu_cortex_m_driver(), &native)); }

TEST_F(CortexM, RunsThroughTheCoreDriver) {
    EXPECT_STREQ(open().info().name, "ethos-u65-256");
    for (const bool separate_regions : {false, true}) {
        Sample sample(instance, open(), sample_entry(separate_regions));
        EXPECT_TRUE(sample.adds(1));
        EXPECT_TRUE(sample.adds(-1000));
        EXPECT_EQ(driver.bases, separate_regions ? 5 : 3);
    }
}

/// So the test above cannot pass without both.
TEST_F(CortexM, GoesWrongWithoutCacheMaintenance) {
    native.invalidate_cache = [](void*, void* start, size_t bytes) { std::memset(start, 0, bytes); };
    EXPECT_FALSE(Sample(instance, open()).adds(1));
    driver.ram.clear();
    native.clean_cache = [](void*, const void*, size_t) {};
    EXPECT_REFUSED(Sample(instance, open()).adds(1), WEFT_DEVICE_ERROR, "NPU failed");
}

TEST_F(CortexM, RefusesAStreamForAnotherNpu) {
    driver.info = {.product_major = 4, .arch_minor_rev = 1, .arch_major_rev = 1, .macs_per_cc = 8};
    EXPECT_REFUSED(Sample(instance, open()).adds(0), WEFT_UNSUPPORTED,
                   "for ethos-u65-256, and this NPU is ethos-u55-256");
    EXPECT_TRUE(Sample(instance, open(), sample_entry(false, {0x3008, kU65.id})).adds(0));
    EXPECT_REFUSED(Sample(instance, open(), sample_entry(false, {0x3008, 0x10200000})).adds(0), WEFT_UNSUPPORTED,
                   "needs architecture 1.2", "has 1.1");
}

TEST_F(CortexM, HasADeviceForEachKindOfNpuInAMultiVariantDriver) {
    ethosu_driver small = {.info = {.product_major = 4, .arch_minor_rev = 1, .arch_major_rev = 1, .macs_per_cc = 7}};
    variants.emplace();
    EXPECT_REFUSED(open(), WEFT_NOT_FOUND, "has no NPU");
    (*variants)[{1, 8}] = &driver;
    EXPECT_TRUE(Sample(instance, open()).adds(1));

    (*variants)[{0, 7}] = &small;
    uint32_t count = 0;
    EXPECT_EQ(weft_instance_count_devices(instance.get(), "ethosu", &count, nullptr), WEFT_OK);
    EXPECT_EQ(count, 2U);
    EXPECT_REFUSED(Sample(instance, open()).adds(0), WEFT_UNSUPPORTED, "this NPU is ethos-u55-128");
    EXPECT_TRUE(Sample(instance, open("ethosu:1")).adds(2));
    EXPECT_EQ(open("ethosu:1").info().flags & WEFT_DEVICE_SOFTWARE, 0U);
    EXPECT_REFUSED(open("ethosu:2"), WEFT_NOT_FOUND, "no NPU 2");
    EXPECT_FALSE(small.is_reserved);
    EXPECT_EQ(small.bases, 0);
}

TEST_F(CortexM, PutsTheCallersFastScratchInRegion2) {
    alignas(16) uint8_t sram[kFastScratchBytes];
    driver.sram = sram;
    EXPECT_REFUSED(Sample(instance, open()).adds(1), WEFT_DEVICE_ERROR, "NPU failed");
    native.fast_scratch = sram;
    native.fast_scratch_bytes = sizeof sram;
    EXPECT_TRUE(Sample(instance, open()).adds(1));
}

TEST_F(CortexM, ReportsAFaultAndRunsAgain) {
    Sample sample(instance, open());
    driver.faults = true;
    EXPECT_REFUSED(sample.adds(0), WEFT_DEVICE_ERROR, "NPU failed");
    driver.faults = false;
    EXPECT_TRUE(sample.adds(0));
}

TEST_F(CortexM, ReadsABundleInPlaceIfItIsAligned) {
    const std::vector<uint8_t> bytes = bytes_of(sample_entry());
    alignas(16) uint8_t flash[4096];
    const auto at = [&](size_t offset) {
        return Bundle(instance, std::memcpy(flash + offset, bytes.data(), bytes.size()), bytes.size(),
                      WEFT_BUNDLE_BORROW);
    };
    EXPECT_TRUE(Sample(open(), at(16)).adds(0));
    EXPECT_REFUSED(Sample(open(), at(8)).adds(0), WEFT_INVALID_ARGUMENT, "align it to 16");
}

}  // namespace
}  // namespace weft::test
