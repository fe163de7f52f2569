// The one suite that every driver must pass. Choose devices with --gtest_filter='*/cuda:*/vulkan'.
#pragma once

#include "../support.h"
#ifdef WEFT_WITH_INTERPRETER
#include "interpreter/driver.h"
#endif

namespace weft::test {

inline std::string setting(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

/// Any other device that is absent is skipped. CI has all but CUDA.
inline bool is_required(const std::string& device) {
    return setting("WEFT_REQUIRED_DEVICES").find(device) != std::string::npos ||
           (setting("CI") == "true" && device != "cuda");
}

class OnDevice : public testing::TestWithParam<std::string> {
  public:
    static const weft_driver* extra_driver() {
#ifdef WEFT_WITH_INTERPRETER
        return interpreter::driver();
#else
        return nullptr;
#endif
    }

    static std::vector<std::string> driver_names() {
        Ledger ledger;
        const Instance instance = ledger.instance(extra_driver());
        std::vector<std::string> names;
        for (uint32_t i = 0; const char* name = weft_instance_get_driver_name(instance.get(), i); ++i) {
            // An NPU runs no compiled pipeline; tests/ethosu has its tests.
            if (std::string(name) != "recording" && !std::string(name).starts_with("ethosu")) names.emplace_back(name);
        }
        return names;
    }

  protected:
    void SetUp() override {
        try {
            device = open();
        } catch (const Exception& exception) {
            ASSERT_TRUE(exception.status() == WEFT_NOT_FOUND && !is_required(GetParam())) << exception.what();
            GTEST_SKIP() << exception.what();
        }
    }

    void TearDown() override {
        device = {};
        instance = {};
        EXPECT_EQ(ledger.live_bytes, 0);
    }

    Device open() const { return {instance, GetParam().c_str()}; }

    Ledger ledger;
    Instance instance = ledger.instance(extra_driver());
    Device device;
};

#define WEFT_ON_EVERY_DEVICE(suite)                                                       \
    INSTANTIATE_TEST_SUITE_P(Drivers, suite, testing::ValuesIn(OnDevice::driver_names()), \
                             [](const auto& test) { return test.param; })

}  // namespace weft::test
