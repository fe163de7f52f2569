// A variant's functions on a device. bundle/wgsl_launch.h says how they are called.
#pragma once

#include "bundle/wgsl_launch.h"
#include "runtime/drivers/webgpu/device.h"
#include "runtime/drivers/webgpu/objects.h"

namespace weft::webgpu {

struct DynamicSize {
    uint32_t pieces = 0;
    char id[12] = {};
};

struct Function {
    const weft_function_info* info = nullptr;
    const bundle::WgslBuffer* buffers = nullptr;
    uint32_t direct_buffers = 0;  ///< The others are pooled.
    uint32_t table_bytes = 0;
    Owned<WGPUBuffer> tables;
    Shader shader;
    runtime::Array<DynamicSize> sizes;  ///< Those that the shader's pipeline was made for.
};

struct Code {
    Objects<Function> functions;
};

weft_status load(Device& device, const weft_code& source, Code& code, weft_error* error);

/// Makes the function's pipeline fit the sizes that `scalars` give to its shared arrays.
weft_status specialise(Device& device, Function& function, const int64_t* scalars, weft_error* error);

}  // namespace weft::webgpu
