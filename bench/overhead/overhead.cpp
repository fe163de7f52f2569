// What one small run costs the calling thread: on the CPU, and on CUDA beside a bare launch of the same kernel.
#include <algorithm>
#include <array>
#include <cstdio>

#include "runtime/drivers/cuda/api.h"
#include "small.h"
#include "weft/weft.hpp"

namespace {

constexpr int64_t kElements = 64;
constexpr int kCallsPerBatch = 200;  ///< Too few to fill a GPU's queue.
constexpr int kBatches = 501;

/// The median over batches, with the device idle before each.
template <typename Call>
void report(const weft::Device& device, const char* what, Call call) {
    const weft::View probe(device, WEFT_U8, {});
    std::array<uint64_t, kBatches> times = {};
    for (uint64_t& time : times) {
        const uint64_t start = weft_get_nanoseconds();
        for (int i = 0; i < kCallsPerBatch; ++i) call(i);
        time = weft_get_nanoseconds() - start;
        probe.read<uint8_t>();  // Waits for the stream, and so for bare launches too.
    }
    std::nth_element(times.begin(), times.begin() + kBatches / 2, times.end());
    std::printf("| %s | %s | %.3f |\n", device.info().driver, what,
                double(times[kBatches / 2]) / kCallsPerBatch / 1000);
}

/// The same kernel with every parameter 0, which leaves it no elements; the caller's time does not depend on that.
void report_bare_launch(const weft::Device& device, const weft::Bundle& bundle, uint32_t variant) {
    using namespace weft::cuda;
    auto module_info = weft::sized<weft_module_info>();
    auto info = weft::sized<weft_function_info>();
    weft_bundle_get_function(bundle.get(), bundle.find_entry("add"), variant, 0, &info);
    weft_bundle_get_module(bundle.get(), bundle.find_entry("add"), variant, info.module, &module_info);
    const auto& native = *static_cast<const weft_cuda_native*>(device.info().native);
    Api api;
    weft::checked([&](weft_error* error) { return api.open(error); });
    const auto check = [&](Result result) {
        weft::checked([&](weft_error* error) { return api.check(result, "launch bare", error); });
    };
    Module module = nullptr;
    Function function = nullptr;
    check(api.push_context(native.context));
    check(api.load_module(&module, module_info.bytes, 0, nullptr, nullptr));
    check(api.get_function(&function, module, info.name));
    uint64_t zero = 0;
    std::vector<void*> parameters(info.buffer_count + info.scalar_count + 6, &zero);
    report(device, "bare `cuLaunchKernel`", [&](int) {
        api.launch(function, 1, 1, 1, info.group[0], info.group[1], info.group[2], 0, native.stream, parameters.data(),
                   nullptr);
    });
    check(api.finish_stream(native.stream));
    check(api.unload_module(module));
    Context popped = nullptr;
    check(api.pop_context(&popped));
}

void report_device(const weft::Device& device, const weft::Bundle& bundle) {
    const weft::Program program(device, bundle);
    const auto array = [&] {
        weft::View view(device, WEFT_F32, {kElements});
        view.write(std::vector<float>(kElements, 1));
        return view;
    };
    const weft::View outputs[] = {array(), array()};
    weft::Invocation add(program, "add");
    add.bind(array(), array(), outputs[0]);
    report(device, "repeated run", [&](int) { add.run(); });
    report(device, "run with a changed argument", [&](int i) {
        weft::checked(weft_invocation_set_view, add.get(), 2, outputs[i % 2].get());
        add.run();
    });
    if (device.info().native != nullptr) {
        report_bare_launch(device, bundle, add.plan().variant);
        return;
    }
    weft::Invocation touch(program, "touch");
    touch.bind(weft::View(device, WEFT_I32, {device.info().compute_units, 16}));
    report(device, "run with a group for each thread", [&](int) { touch.run(); });
}

}  // namespace

int main() {
    const weft::Instance instance = weft::Instance::create();
    weft_bundle* raw = nullptr;
    weft::checked(small_load, instance.get(), &raw);
    const weft::Bundle bundle(raw);
    std::printf("| Device | Call | Microseconds |\n|---|---|---|\n");
    int status = 0;
    for (const char* name : {"cpu", "cuda"}) {
        try {
            report_device(weft::Device(instance, name), bundle);
        } catch (const weft::Exception& exception) {
            std::fprintf(stderr, "%s: %s\n", name, exception.what());
            if (exception.status() != WEFT_NOT_FOUND) status = 1;
        }
    }
    return status;
}
