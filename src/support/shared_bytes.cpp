#include "support/shared_bytes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace weft {

SharedBytes SharedBytes::of(std::string bytes) {
    const auto owner = std::make_shared<const std::string>(std::move(bytes));
    return {owner, {reinterpret_cast<const uint8_t*>(owner->data()), owner->size()}};
}

Result<SharedBytes> map_file(const std::string& path) {
    const auto failure = [&](const char* why) { return Error{fmt::format("cannot read '{}': {}", path, why)}; };
    struct stat status{};
    // Opening a pipe would take its writer from whoever reads it next.
    if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) return failure("it is not an ordinary file");
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return failure(std::strerror(errno));
    const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor, [](const int* file) { close(*file); });
    if (fstat(descriptor, &status) != 0) return failure(std::strerror(errno));
    const auto size = static_cast<size_t>(status.st_size);
    if (size == 0) return SharedBytes{};
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED) return failure(std::strerror(errno));
    return SharedBytes{std::shared_ptr<void>(start, [size](void* pages) { munmap(pages, size); }),
                       {static_cast<const uint8_t*>(start), size}};
}

}  // namespace weft
