#include "runtime/drivers/cpu/image.h"

#include "runtime/core/error.h"
#include "runtime/drivers/cpu/machine.h"
#include "runtime/platform/system.h"

namespace weft::cpu {
namespace {

constexpr size_t kModuleAlignment = 64;

size_t start_of(const weft_code& code, uint32_t module) {
    size_t offset = 0;
    for (uint32_t i = 0; i < module; ++i) offset += runtime::round_up(code.modules[i].byte_count, kModuleAlignment);
    return offset;
}

void copy_modules(char* pages, const void* context) {
    const auto& code = *static_cast<const weft_code*>(context);
    for (uint32_t i = 0; i < code.module_count; ++i)
        memcpy(pages + start_of(code, i), code.modules[i].bytes, code.modules[i].byte_count);
}

}  // namespace

Image::~Image() {
    if (pages_ != nullptr) runtime::platform::unmap_code(pages_, bytes_);
}

weft_status Image::map(const weft_allocator& allocator, const weft_code& code, weft_error* error) {
    for (uint32_t i = 0; i < code.module_count; ++i) {
        if (code.modules[i].format == kNativeFormat) continue;
        return weft_error_set(error, WEFT_UNSUPPORTED, "its code is %s, and this processor runs %s",
                              weft_format_name(code.modules[i].format), weft_format_name(kNativeFormat));
    }
    if (!functions_.resize(allocator, code.function_count)) return runtime::out_of_memory(error);
    bytes_ = start_of(code, code.module_count) + 1;
    WEFT_RETURN_IF_FAILED(runtime::platform::map_code(bytes_, copy_modules, &code, pages_, error));
    for (uint32_t i = 0; i < code.function_count; ++i) {
        const weft_function_info& function = code.functions[i];
        functions_[i] =
            reinterpret_cast<bundle::CpuFunction>(pages_ + start_of(code, function.module) + function.code_offset);
    }
    return WEFT_OK;
}

}  // namespace weft::cpu
