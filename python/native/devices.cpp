#include "devices.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <vector>

#include "errors.h"
#include "job/runtime.h"

namespace nb = nanobind;

namespace weft::python {
namespace {

constexpr uint64_t kAddressBytes = (uint64_t{1} << 56U) - 2 * kFirstAddress;

struct Registry {
    std::map<std::string, OpenDevice> by_name;
    std::vector<OpenDevice*> homes;
};

unsigned generation = 0;
bool has_opened_gpu = false;
bool ancestor_opened_gpu = false;
Registry* current_registry = nullptr;
thread_local void* current_stream = nullptr;

/// A child starts afresh: a thread that did not come through the fork may hold a lock of the parent's devices.
void after_fork() {
    ++generation;
    ancestor_opened_gpu = has_opened_gpu;
    current_registry = nullptr;
}

Registry& registry() {
    [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, after_fork);
    if (current_registry == nullptr) current_registry = new Registry;
    return *current_registry;
}

/// To `sys.stdout`, which is what a notebook shows.
void print_line(void* /*context*/, const char* line) {
    const nb::gil_scoped_acquire gil;
    PySys_FormatStdout("%s\n", line);
}

OpenDevice& open(std::string name, bool borrows_streams) {
    const std::string driver = name.substr(0, name.find(':'));
    if (name == driver + ":0") name = driver;
    const std::string key = borrows_streams ? name + " on borrowed streams" : name;
    if (const auto found = registry().by_name.find(key); found != registry().by_name.end()) return found->second;

    const bool is_gpu = driver == "cuda" || driver == "vulkan" || driver == "webgpu";
    if (is_gpu && ancestor_opened_gpu) {
        raise("DeviceError",
              "a forked child cannot use '" + name +
                  "' once its parent has used a GPU; start it with 'spawn' or 'forkserver', or use the CPU");
    }
    if (driver == "webgpu") nb::module_::import_("weft._webgpu").attr("offer_library")();
    auto native = sized<weft_cuda_native>();
    native.current_stream = [](void*) { return current_stream; };
    auto desc = sized<weft_device_desc>();
    desc.name = name.c_str();
    desc.native = borrows_streams ? &native : nullptr;
    desc.hooks.print = print_line;
    OpenDevice made{.device = Device(instance(), desc), .borrows_streams = borrows_streams, .generation = generation};
    has_opened_gpu |= is_gpu;
    made.info = made.device.info();
    if (driver == "cuda") made.cuda_index = name == driver ? 0 : std::stoi(name.substr(driver.size() + 1));
    if (driver == "cuda" || (made.info.flags & WEFT_DEVICE_HOST_MEMORY) != 0)
        made.addresses = Buffer::wrap(made.device, reinterpret_cast<char*>(kFirstAddress), kAddressBytes);
    return registry().by_name.emplace(key, std::move(made)).first->second;
}

}  // namespace

bool OpenDevice::is_inherited() const { return generation != python::generation; }

const Instance& instance() {
    static const Instance* const only = new Instance(unwrap(tools::create_instance(), "Error").release());
    return *only;
}

OpenDevice& open_device(const std::string& name) { return open(name, false); }

OpenDevice& open_best(const Bundle& bundle) {
    if (ancestor_opened_gpu) return open_device("cpu");
    nb::module_::import_("weft._webgpu").attr("offer_library")();
    const Device chosen = Device::best(instance(), bundle);
    return open_device(chosen.info().driver);
}

OpenDevice& open_home(int cuda_index, bool borrows_streams) {
    for (OpenDevice* device : registry().homes) {
        if (device->cuda_index == cuda_index && device->borrows_streams == borrows_streams) return *device;
    }
    OpenDevice& opened = open(cuda_index == kHost ? "cpu" : "cuda:" + std::to_string(cuda_index), borrows_streams);
    return *registry().homes.emplace_back(&opened);
}

StreamScope::StreamScope(void* stream) : outer_(std::exchange(current_stream, stream)) {}
StreamScope::~StreamScope() { current_stream = outer_; }

}  // namespace weft::python
