// Usage: late_worker BUNDLE THREADS STALL < floats > floats
// Scans floats in place. The worker that first touches element STALL stays there until the others have written the
// last element, as if it had lost its core. Exits with 1 if they never do. A negative STALL holds nobody up.
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <iostream>
#include <sstream>
#include <weft/weft.hpp>

namespace {

char* guarded_page = nullptr;
const volatile float* last = nullptr;
float last_before = 0;

void stall(int /*signal*/) {
    static std::atomic<bool> has_stalled = false;
    mprotect(guarded_page, getpagesize(), PROT_READ | PROT_WRITE);
    if (has_stalled.exchange(true)) return;
    for (int milliseconds = 0; *last == last_before; ++milliseconds) {
        if (milliseconds == 30'000) _exit(1);
        usleep(1000);
    }
}

std::string contents_of(const std::istream& stream) { return (std::ostringstream() << stream.rdbuf()).str(); }

}  // namespace

int main(int /*count*/, char** words) {
    const std::string bundle = contents_of(std::ifstream(words[1]));
    const std::string input = contents_of(std::cin);
    auto* data =
        static_cast<char*>(mmap(nullptr, input.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    input.copy(data, input.size());
    const auto length = static_cast<int64_t>(input.size() / sizeof(float));
    last = reinterpret_cast<float*>(data) + length - 1;
    last_before = *last;
    if (const long element = std::stol(words[3]); element >= 0) {
        guarded_page = data + element * sizeof(float) / getpagesize() * getpagesize();
        mprotect(guarded_page, getpagesize(), PROT_NONE);
        signal(SIGSEGV, stall);
    }

    auto desc = weft::sized<weft_device_desc>();
    desc.name = "cpu";
    desc.threads = std::stoi(words[2]);
    const auto instance = weft::Instance::create();
    const weft::Device device(instance, desc);
    weft::Invocation scan(weft::Program(device, weft::Bundle(instance, bundle.data(), bundle.size())));
    scan.bind(weft::View(weft::Buffer::wrap(device, data, input.size()), WEFT_F32, {length})).run();
    std::cout.write(data, static_cast<std::streamsize>(input.size()));
}
