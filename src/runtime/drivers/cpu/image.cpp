#include "runtime/drivers/cpu/image.h"

#include "bundle/format.h"
#include "runtime/core/error.h"
#include "runtime/drivers/cpu/machine.h"
#include "runtime/platform/system.h"

namespace weft::cpu {
namespace {

constexpr size_t kModuleAlignment = bundle::record::kImageAlignment;

bool runs_in_place(const weft_code& code) {
    for (uint32_t i = 0; i < code.module_count; ++i) {
        if (reinterpret_cast<uintptr_t>(code.modules[i].bytes) % kModuleAlignment != 0) return false;
    }
    return code.is_linked != 0;
}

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
    const bool in_place = runs_in_place(code);
    if (!in_place) {
        bytes_ = start_of(code, code.module_count) + 1;
        const weft_status status = runtime::platform::map_code(bytes_, copy_modules, &code, pages_, error);
        if (status == WEFT_DEVICE_ERROR) runtime::append(error, "; link the bundle in, from `weft build --object`");
        WEFT_RETURN_IF_FAILED(status);
    }
    for (uint32_t i = 0; i < code.function_count; ++i) {
        const weft_function_info& function = code.functions[i];
        const void* module = in_place ? code.modules[function.module].bytes : pages_ + start_of(code, function.module);
        functions_[i] =
            reinterpret_cast<bundle::CpuFunction>(reinterpret_cast<uintptr_t>(module) + function.code_offset);
    }
    return WEFT_OK;
}

}  // namespace weft::cpu
