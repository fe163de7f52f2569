#include <fmt/core.h>

#include "bundler/options.h"
#include "cli/commands.h"
#include "job/runtime.h"

namespace weft::tools {
namespace {

std::string describe_device(const weft_device_info& info) {
    std::vector<std::string> facts = {info.name};
    if ((info.flags & WEFT_DEVICE_SOFTWARE) != 0) facts.emplace_back("software");
    if (info.compute_units > 1) {
        const bool is_host = (info.flags & WEFT_DEVICE_HOST_MEMORY) != 0;
        facts.push_back(fmt::format("{} {}", info.compute_units, is_host ? "threads" : "compute units"));
    }
    if (info.memory_bytes != 0) facts.push_back(fmt::format("{} MiB", info.memory_bytes >> 20U));
    const std::string features = comma_separated(feature_names(info.features));
    return comma_separated(facts) + (features.empty() ? "" : "; has " + features);
}

void print_row(const std::string& name, const std::string& description) {
    fmt::print("{:<10} {}\n", name, description);
}

}  // namespace

Status devices(const Options& /*options*/) {
    const Instance instance = WEFT_TRY(create_instance());
    for (const std::string& driver : driver_names(instance.get())) {
        uint32_t count = 0;
        const Status counted = call(weft_instance_count_devices, instance.get(), driver.c_str(), &count);
        if (!counted || count == 0)
            print_row(driver, "unavailable: " + (counted ? "no device" : counted.error().message));
        for (uint32_t index = 0; counted && index < count; ++index) {
            const std::string name = count == 1 ? driver : fmt::format("{}:{}", driver, index);
            const Result<Device> device = open_device(instance.get(), name);
            print_row(name, device ? describe_device(info_of(*device)) : "unavailable: " + device.error().message);
        }
    }
    return Ok{};
}

}  // namespace weft::tools
