// The name "best", among drivers that pose as GPUs and NPUs.
#include <map>

#include "sample.h"

namespace weft::test {
namespace {

struct Pose {
    bool is_present = false;
    uint32_t flags = 0;
    weft_features features = 0;
    int openings = 0;
    int open_now = 0;
};

weft_driver posing(const char* name, Pose& pose) {
    const auto refuse = [](auto...) { return weft_status{WEFT_UNSUPPORTED}; };
    const auto open = [](void* context, const weft_host*, void** state, weft_device_info* info, weft_error*) {
        Pose& self = *static_cast<Pose*>(*state = context);
        ++self.openings;
        self.open_now += self.is_present ? 1 : 0;
        info->flags = self.flags | WEFT_DEVICE_HOST_MEMORY;
        info->features = self.features;
        return self.is_present ? WEFT_OK : WEFT_NOT_FOUND;
    };
    return {.size = sizeof(weft_driver),
            .name = name,
            .context = &pose,
            .count_devices = refuse,
            .open = open,
            .close = [](void* state) { --static_cast<Pose*>(state)->open_now; },
            .allocate = refuse,
            .free = [](auto...) {},
            .load = refuse,
            .unload = [](auto...) {},
            .execute = refuse};
}

struct BestDevice : testing::Test {
    BestDevice() {
        std::vector<const weft_driver*> listed;
        for (const char* name : {"cuda", "vulkan", "webgpu", "ethosu", "ethosu-sim"})
            listed.push_back(&(drivers[name] = posing(name, poses[name])));
        instance = Instance::create({sizeof(weft_instance_desc), static_cast<uint32_t>(listed.size()), listed.data()});
    }

    ~BestDevice() override {
        for (const auto& [name, pose] : poses) EXPECT_EQ(pose.open_now, 0) << name;
    }

    std::string best() const { return Device(instance, "best").info().driver; }

    std::string best_for(std::initializer_list<const char*> targets, weft_features needed = 0) const {
        std::vector<bundle::Variant> variants;
        for (const char* target : targets) variants.emplace_back(sample_variant(target)).code.needs.features = needed;
        return Device::best(instance, load(instance, sample_entry(variants))).info().driver;
    }

    std::map<std::string, Pose> poses;
    std::map<std::string, weft_driver> drivers;
    Instance instance;
};

TEST_F(BestDevice, IsTheFirstRealGpuOrTheCpu) {
    poses["ethosu"] = {true};
    poses["vulkan"] = {true, WEFT_DEVICE_SOFTWARE};
    EXPECT_EQ(best(), "cpu");
    poses["webgpu"] = {true};
    EXPECT_EQ(best(), "webgpu");
    poses["vulkan"].flags = 0;
    EXPECT_EQ(best(), "vulkan");
    poses["cuda"] = {true};
    EXPECT_EQ(best(), "cuda");
    EXPECT_EQ(best_for({}), "cuda");
}

TEST_F(BestDevice, HasCodeInTheBundle) {
    poses["cuda"] = poses["vulkan"] = poses["ethosu"] = {true};
    EXPECT_EQ(best_for({"cpu"}), "cpu");
    EXPECT_EQ(best_for({"cpu", "vulkan"}), "vulkan");
    EXPECT_EQ(best_for({"cpu", "vulkan"}, WEFT_FEATURE_FLOAT64), "cpu");
    EXPECT_EQ(best_for({"cpu", "ethosu"}), "ethosu");
    EXPECT_EQ(best_for({"wasm"}), "cpu");
    EXPECT_EQ(poses["cuda"].openings, 0);
}

TEST_F(BestDevice, IsEmulatedAsALastResort) {
    poses["vulkan"] = poses["webgpu"] = poses["ethosu-sim"] = {true, WEFT_DEVICE_SOFTWARE};
    EXPECT_EQ(best_for({"vulkan", "cpu"}), "cpu");
    EXPECT_EQ(best_for({"vulkan", "webgpu"}), "vulkan");
    EXPECT_EQ(best_for({"ethosu"}), "ethosu-sim");
}

TEST_F(BestDevice, ReportsMistakes) {
    poses["vulkan"] = {true, WEFT_DEVICE_SOFTWARE};
    const auto native = sized<weft_cuda_native>();
    EXPECT_REFUSED(Device(instance, "best", &native), WEFT_INVALID_ARGUMENT, "native");
    setenv("WEFT_THREADS", "many", 1);
    EXPECT_REFUSED(best(), WEFT_INVALID_ARGUMENT, "WEFT_THREADS");
    unsetenv("WEFT_THREADS");
}

}  // namespace
}  // namespace weft::test
