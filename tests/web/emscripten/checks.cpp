// Runs the check that its argument names, and prints what test_emscripten.py then judges.
#include <emscripten.h>

#include <cstdio>
#include <map>
#include <numeric>
#include <string>

#include "conformance.h"
#include "weft/weft.hpp"

// clang-format off
EM_JS_DEPS(buffers, "$weftAddBuffer,$weftGetBuffer");
EM_JS(uint32_t, page_buffer, (), { return weftAddBuffer(Module.buffer); })
EM_JS(void, give_to_page, (uint32_t handle), { Module.result = weftGetBuffer(handle); })
EM_JS(void, lose_device, (), { Module.preinitializedWebGPUDevice.destroy(); })
EM_JS(void, tell_page, (), { Module.finished(); })
// clang-format on

namespace {

using namespace weft;

template <typename T>
View counting(const Device& device, const Extents& extents) {
    std::vector<T> values(std::accumulate(extents.begin(), extents.end(), 1, std::multiplies()));
    std::iota(values.begin(), values.end(), 0);
    View view(device, type_of<T>(), extents);
    view.write(values);
    return view;
}

template <typename T>
void show(const View& view) {
    for (const T value : view.read<T>()) printf("%.9g ", static_cast<double>(value));
    printf("\n");
}

template <typename Function, typename... Arguments>
void show_failure(Function function, Arguments... arguments) {
    weft_error error = {};
    const weft_status status = function(arguments..., &error);
    printf("%s: %s\n", weft_status_name(status), error.message);
}

void runs(const Device& device, const Program& program) {
    const View frequencies(device, WEFT_U32, {300});
    Invocation(program, "frequency").bind(counting<uint8_t>(device, {300}), frequencies).run();
    show<uint32_t>(frequencies);
    const View scalars(device, WEFT_F32, {5});
    Invocation(program, "scalars").bind(-5, 60000, int64_t{-7} << 32, 0.5F, true, scalars).run();
    show<float>(scalars);
    const View mirrored(device, WEFT_I32, {70});
    const Fence fence(device);
    Invocation(program, "mirror_in_shared").bind(counting<int32_t>(device, {70}), mirrored).run(fence);
    printf("%d\n", fence.wait_for(0));
    fence.wait();
    printf("%d\n", fence.wait_for(0));
    show<int32_t>(mirrored);
}

void views(const Device& device, const Program& program) {
    const View bytes = counting<uint8_t>(device, {5, 7});
    const View inner = bytes.crop(0, 1, 3).crop(1, 1, 5);
    Invocation(program, "invert").bind(inner.crop(1, 4, 5, -1), inner).run();
    show<uint8_t>(bytes);
    bytes.slice(1, 6).write(std::vector<uint8_t>{90, 91, 92, 93, 94});
    show<uint8_t>(bytes.slice(0, 1));
    const View words = counting<int32_t>(device, {1200, 1000});  // It makes the memory grow.
    words.crop(0, 1, 1199).copy_from(words.crop(0, 0, 1199));
    show<int32_t>(words.slice(1, 3).crop(0, 0, 3, 599));
}

void refusals(const Device& device, const Program& program) {
    Invocation call(program, "mirror");
    call.bind(counting<int32_t>(device, {4}), View(device, WEFT_I32, {5}));
    show_failure(weft_invocation_run, call.get(), nullptr);
    auto desc = sized<weft_buffer_desc>();
    desc.bytes = 4;
    desc.handle = 12345;
    weft_buffer* buffer = nullptr;
    show_failure(weft_buffer_wrap, device.get(), &desc, &buffer);
    const View view = counting<int32_t>(device, {1});
    lose_device();
    int32_t value = 0;
    show_failure(weft_view_read, view.get(), &value, sizeof value);
}

void shares(const Device& device, const Program& program) {
    auto desc = sized<weft_buffer_desc>();
    desc.bytes = 16;
    desc.handle = page_buffer();
    static const View result(device, WEFT_I32, {4});  // It outlives `main`.
    Invocation(program, "mirror").bind(View(Buffer::wrap(device, desc), WEFT_I32, {4}), result).run();
    give_to_page(result.buffer().info().handle);
    show_failure(weft_device_finish, device.get());
}

}  // namespace

int main(int /*count*/, char** words) {
    const std::map<std::string, void (*)(const Device&, const Program&)> checks = {
        {"runs", runs}, {"views", views}, {"refusals", refusals}, {"shares", shares}};
    {
        const Instance instance = Instance::create();
        const Device device(instance, "webgpu");
        weft_bundle* bundle = nullptr;
        checked(conformance_load, instance.get(), &bundle);
        checks.at(words[1])(device, Program(device, Bundle(bundle)));
    }
    tell_page();
}
