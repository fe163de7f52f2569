// A bundle whose length and checksum are made right. Its entries are planned and run on the recording driver, which
// executes none of their code.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "bundle/format.h"
#include "bundle/writer.h"
#include "fuzz.h"
#include "importer/report.h"
#include "weft/weft.hpp"
#include "weft/weft_driver.h"

namespace weft::fuzz {
namespace {

constexpr size_t kLargestAllocation = 1 << 22;

std::vector<uint8_t> sealed(std::string_view bytes) {
    using namespace bundle::record;
    std::vector<uint8_t> file(bytes.begin(), bytes.end());
    if (file.size() < sizeof(Header)) return file;
    auto& header = *reinterpret_cast<Header*>(file.data());
    header.file_bytes = file.size();
    header.checksum = checksum(file.data() + kChecksumStart, file.size() - kChecksumStart);
    return file;
}

Instance thrifty_instance() {
    auto desc = sized<weft_instance_desc>();
    desc.allocator.allocate = [](void*, size_t bytes, size_t alignment) {
        void* memory = nullptr;
        const bool is_made =
            bytes <= kLargestAllocation && posix_memalign(&memory, std::max(alignment, sizeof memory), bytes) == 0;
        return is_made ? memory : nullptr;
    };
    desc.allocator.free = [](void*, void* memory, size_t) { std::free(memory); };
    return Instance::create(desc);
}

/// The shapes of a call in which every dimension is `size` and every scalar 1.
std::vector<weft_shape> shapes_of(const Bundle& bundle, uint32_t entry, const weft_entry_info& info, int64_t size) {
    std::vector<weft_shape> shapes(info.parameter_count + 1, {.type = WEFT_I32, .value = {.i = 1}});
    const std::vector<int64_t> dimensions(info.dimension_count + 1, size);
    checked(weft_bundle_infer_shapes, bundle.get(), entry, dimensions.data(), shapes.data());
    shapes.pop_back();
    return shapes;
}

void run(const Instance& instance, const Bundle& bundle, uint32_t entry, const char* target,
         const std::vector<weft_shape>& shapes) {
    auto pose = sized<weft_device_info>();
    pose.target = target;
    pose.features = ~weft_features{0};
    pose.compute_units = 4;
    auto native = sized<weft_recording_native>();
    native.pose = &pose;
    const Device device(instance, "recording", &native);
    const Program program(device, bundle);
    weft_invocation* raw = nullptr;
    checked(weft_invocation_create, program.get(), entry, nullptr, &raw);
    const Handle<weft_invocation, weft_invocation_retain, weft_invocation_release> invocation(raw);
    for (uint32_t i = 0; i < shapes.size(); ++i) {
        auto parameter = sized<weft_parameter_info>();
        WEFT_CHECK(weft_bundle_get_parameter(bundle.get(), entry, i, &parameter) == WEFT_OK);
        if (parameter.role == WEFT_SCALAR) {
            checked(weft_invocation_set_scalar, raw, i, WEFT_I32, weft_value{.i = 1});
            continue;
        }
        const View view(device, shapes[i].type, {shapes[i].extents, shapes[i].extents + shapes[i].rank});
        checked(weft_invocation_set_view, raw, i, view.get());
    }
    checked(weft_invocation_run, raw, nullptr);
}

void try_entry(const Instance& instance, const Bundle& bundle, uint32_t entry, const weft_entry_info& info) {
    auto variant = sized<weft_variant_info>();
    for (uint32_t i = 0; i < 4 && weft_bundle_get_variant(bundle.get(), entry, i, &variant) == WEFT_OK; ++i) {
        if (std::strcmp(variant.target, "ethosu") == 0) (void)importer::report_streams(bundle.get(), entry, i, true);
        try {
            const std::vector<weft_shape> shapes = shapes_of(bundle, entry, info, i % 2 == 0 ? 32 : 5);
            std::vector<weft_region> regions(shapes.size(), {.extents = {1, 1, 1, 1, 1, 1, 1, 1}});
            weft_bundle_infer_regions(bundle.get(), entry, shapes.data(), regions.data(), nullptr);
            run(instance, bundle, entry, variant.target, shapes);
        } catch (const Exception& refusal) {
            WEFT_CHECK(*refusal.what() != 0);
        }
    }
}

}  // namespace

void try_input(std::string_view bytes) {
    const std::vector<uint8_t> file = sealed(bytes);
    const Instance instance = thrifty_instance();
    weft_bundle* raw = nullptr;
    if (weft_bundle_create(instance.get(), file.data(), file.size(), 0, &raw, nullptr) != WEFT_OK) return;
    const Bundle bundle(raw);
    WEFT_CHECK(bundle::read(file));
    auto info = sized<weft_entry_info>();
    for (uint32_t entry = 0; entry < 4 && weft_bundle_get_entry(raw, entry, &info) == WEFT_OK; ++entry)
        try_entry(instance, bundle, entry, info);
}

}  // namespace weft::fuzz
