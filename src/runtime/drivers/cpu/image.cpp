#include "runtime/drivers/cpu/image.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/core/error.h"
#include "runtime/drivers/cpu/machine.h"

namespace weft::cpu {
namespace {

constexpr size_t kModuleAlignment = 64;

size_t start_of(const weft_code& code, uint32_t module) {
    size_t offset = 0;
    for (uint32_t i = 0; i < module; ++i) offset += runtime::round_up(code.modules[i].byte_count, kModuleAlignment);
    return offset;
}

/// Replaces the pages with an executable mapping of a file in memory that holds the same bytes. That is allowed where
/// a mapping may never gain the right to execute. Returns false with `errno` set.
bool remap_from_file(char* pages, size_t bytes) {
    const int file = memfd_create("weft", MFD_CLOEXEC);
    if (file < 0) return false;
    size_t written = 0;
    for (ssize_t count = 0; written < bytes && (count = write(file, pages + written, bytes - written)) > 0;)
        written += static_cast<size_t>(count);
    const bool is_mapped =
        written == bytes && mmap(pages, bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED;
    const int reason = errno;
    close(file);
    errno = reason;
    return is_mapped;
}

}  // namespace

Image::~Image() {
    if (pages_ != nullptr) munmap(pages_, bytes_);
}

weft_status Image::map(const weft_allocator& allocator, const weft_code& code, weft_error* error) {
    for (uint32_t i = 0; i < code.module_count; ++i) {
        if (code.modules[i].format == kNativeFormat) continue;
        return weft_error_set(error, WEFT_UNSUPPORTED, "its code is %s, and this processor runs %s",
                              weft_format_name(code.modules[i].format), weft_format_name(kNativeFormat));
    }
    if (!functions_.resize(allocator, code.function_count)) return runtime::out_of_memory(error);
    bytes_ = start_of(code, code.module_count) + 1;
    void* pages = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return runtime::out_of_memory(error);
    pages_ = static_cast<char*>(pages);

    for (uint32_t i = 0; i < code.module_count; ++i) {
        memcpy(pages_ + start_of(code, i), code.modules[i].bytes, code.modules[i].byte_count);
    }
    if (mprotect(pages_, bytes_, PROT_READ | PROT_EXEC) != 0 && !remap_from_file(pages_, bytes_)) {
        return weft_error_set(error, WEFT_DEVICE_ERROR,
                              "the system will neither make memory executable nor map code from a memfd (errno %d)",
                              errno);
    }
    __builtin___clear_cache(pages_, pages_ + bytes_);
    for (uint32_t i = 0; i < code.function_count; ++i) {
        const weft_function_info& function = code.functions[i];
        functions_[i] =
            reinterpret_cast<bundle::CpuFunction>(pages_ + start_of(code, function.module) + function.code_offset);
    }
    return WEFT_OK;
}

}  // namespace weft::cpu
