#include "explain/rates.h"

#include <algorithm>
#include <cmath>

#include "bundler/bundler.h"
#include "job/timing.h"

namespace weft::tools {
namespace {

constexpr double kSeconds = 0.03;

constexpr const char* kCopy = "pipeline copy(src: f32[N]) -> (dst: f32[N]) { dst[i] = src[i]; }";

/// Chains enough to hide the latency of each.
constexpr const char* kPeak = R"(kernel peak(src: f32[N]) -> (dst: f32[N]) grid(N / 128) group(128) {
    let x = src[global_id.x];
    var a: f32[12];
    const for k in 0..12 { a[k] = x + f32(k); }
    for i in 0..128 {
        const for k in 0..48 { a[k % 12] = a[k % 12] * x + 0.25; }
    }
    const for k in 1..12 { a[0] += a[k]; }
    dst[global_id.x] = a[0];
})";
constexpr double kPeakOperations = 128 * 48 * 2;

}  // namespace

/// The shortest time of an entry that takes one `f32[N]` and gives another.
Result<double> Rates::time(const char* source, int64_t elements) {
    const weft_device_info info = info_of(device_);
    const graph::Program checked = WEFT_TRY(check_source("<probe>", source));
    const CompileOptions options{.targets = {WEFT_TRY(target_for_device(info.target, info.features))},
                                 .profiles = {{{"N", elements, elements}}},
                                 .general = false};
    const BuiltBundle built =
        WEFT_TRY(build_bundle(checked, {checked.entries.data()}, options, DiskCache::from_environment()));
    const Bundle bundle = WEFT_TRY(create_bundle(instance_, built));
    const auto program = WEFT_TRY(create<LoadedProgram>(weft_program_create, device_.get(), bundle.get(), nullptr));
    const auto invocation = WEFT_TRY(create<Invocation>(weft_invocation_create, program.get(), 0U, nullptr));
    const std::vector<float> values(elements, 0.5F);  // Untouched pages would all be the same page.
    for (const uint32_t parameter : {0U, 1U}) {
        const View view =
            WEFT_TRY(create<View>(weft_view_allocate, device_.get(), static_cast<weft_type>(Type::F32), 1U, &elements));
        WEFT_TRY(call(weft_view_write, view.get(), values.data(), values.size() * sizeof(float)));
        WEFT_TRY(call(weft_invocation_set_view, invocation.get(), parameter, view.get()));
    }
    constexpr double kShortestMs = 1e-6;
    return std::max(WEFT_TRY(measure(invocation.get(), kSeconds)).samples_ms.front(), kShortestMs);
}

Result<double> Rates::copy_rate(double bytes) {
    constexpr double kBytesPerElement = 2 * sizeof(float);
    constexpr double kMostElements = 1 << 25;  // Beyond every cache, and within what WebGPU can bind.
    const auto elements = static_cast<int64_t>(
        std::exp2(std::round(std::log2(std::clamp(bytes / kBytesPerElement, 1.0, kMostElements)))));
    if (!copy_rates_.contains(elements))
        copy_rates_[elements] = kBytesPerElement * static_cast<double>(elements) / WEFT_TRY(time(kCopy, elements));
    return copy_rates_[elements];
}

Result<double> Rates::peak_rate() {
    const weft_device_info info = info_of(device_);
    const bool is_cpu = std::string_view(info.target) == "cpu" || (info.flags & WEFT_DEVICE_SOFTWARE) != 0;
    const int64_t threads = is_cpu ? int64_t{8192} * std::max(info.compute_units, 1U) : int64_t{1} << 21U;
    return kPeakOperations * static_cast<double>(threads) / WEFT_TRY(time(kPeak, threads));
}

}  // namespace weft::tools
