#include "runtime/drivers/webgpu/run.h"

namespace weft::webgpu {
namespace {

using bundle::kWgslBindingAlignment;
using bundle::kWgslPieceBytes;

constexpr uint64_t kMostFoldedGroups = kMostGroups * kMostGroups;

/// Room for the uniform words of one dispatch, however its scalars and buffers turn out.
uint64_t uniform_bytes(const weft_function_info& info) {
    return round_up((2 * (uint64_t{info.scalar_count} + info.buffer_count) + 4) * kWordBytes, kWgslBindingAlignment);
}

class StepBuilder {
  public:
    /// `words` has room for `uniform_bytes`.
    StepBuilder(Device& device, Function& function, const weft_dispatch& dispatch, Step& step, uint32_t* words)
        : device_(device),
          function_(function),
          info_(*function.info),
          dispatch_(dispatch),
          step_(step),
          words_(words) {}

    weft_status build(WGPUBuffer uniforms, uint64_t uniform_offset, weft_error* error) {
        const uint32_t count = info_.buffer_count;
        WEFT_RETURN_IF_FAILED(specialise(device_, function_, dispatch_.scalars, error));
        runtime::Array<WGPUBindGroupEntry> entries;
        if (!entries.resize(device_.host.allocator, count + 4) ||
            !step_.stand_ins.create(device_.host.allocator, count)) {
            return runtime::out_of_memory(error);
        }
        write_scalars();
        for (uint32_t i = 0; i < count; ++i) {
            entries[i] = place(i);
            WEFT_RETURN_IF_FAILED(check_binding(entries[i].size, "an array", error));
        }
        uint32_t used = function_.direct_buffers;
        for (uint32_t i = used; i < count; ++i) *words_++ = step_.stand_ins[i].pool_offset / kWordBytes;
        WEFT_RETURN_IF_FAILED(write_grid(error));

        entries[used++] = {nullptr, count, uniforms, uniform_offset, uniform_bytes(info_)};
        if (function_.tables != nullptr) entries[used++] = {nullptr, count + 1, function_.tables, 0, WGPU_WHOLE_SIZE};
        if (pool_bytes_ != 0) {
            const char* what = "the pool of the arrays for which it has no bindings left";
            WEFT_RETURN_IF_FAILED(check_binding(pool_bytes_, what, error));
            step_.pool = device_.create_buffer(pool_bytes_, WGPUBufferUsage_Storage | kCopyUsage);
            entries[used++] = {nullptr, count + 2, step_.pool, 0, pool_bytes_};
        }
        if (device_.loop_status != nullptr)
            entries[used++] = {nullptr, count + 3, device_.loop_status, 0, WGPU_WHOLE_SIZE};
        step_.bindings = device_.bind(function_.shader, entries.data(), used);
        step_.pipeline = {function_.shader.pipeline, device_.api.ComputePipelineRelease};
        device_.api.ComputePipelineAddRef(step_.pipeline);
        return WEFT_OK;
    }

  private:
    void write_scalars() {
        for (uint32_t i = 0; i < info_.scalar_count; ++i) {
            const auto bits = static_cast<uint64_t>(dispatch_.scalars[i]);
            *words_++ = bits;
            if (weft_type_size(info_.scalar_types[i]) > kWordBytes) *words_++ = bits >> 32U;
        }
    }

    /// Finds what to bind for buffer `i`, and writes the word that says where its view starts in that.
    WGPUBindGroupEntry place(uint32_t i) {
        const weft_binding& view = dispatch_.bindings[i];
        WGPUBuffer buffer = view.bytes != 0 ? buffer_of(view.memory) : nullptr;
        const uint64_t lead = view.bytes != 0 ? view.offset % kWgslBindingAlignment : 0;
        const uint64_t start = view.offset - lead;
        const uint64_t size =
            view.bytes != 0 ? round_up(lead + view.bytes, function_.buffers[i].granule) : kWgslPieceBytes;
        *words_++ = lead / function_.buffers[i].element_bytes;
        const bool pooled = i >= function_.direct_buffers;
        if (!pooled && buffer != nullptr && start + size <= device_.api.BufferGetSize(buffer)) {
            return {nullptr, i, buffer, start, size};
        }
        StandIn& stand_in = step_.stand_ins[i];
        stand_in.original = buffer;
        stand_in.offset = start;
        stand_in.bytes = round_up(lead + view.bytes, kWordBytes);
        stand_in.written = info_.buffer_written[i] != 0;
        if (pooled) {
            stand_in.pool_offset = pool_bytes_;
            pool_bytes_ += round_up(size, kWgslPieceBytes);
        } else {
            stand_in.own = device_.create_buffer(size, WGPUBufferUsage_Storage | kCopyUsage);
        }
        return {nullptr, i, stand_in.own, 0, size};
    }

    weft_status check_binding(uint64_t bytes, const char* what, weft_error* error) const {
        const uint64_t limit = device_.limits.maxStorageBufferBindingSize;
        if (bytes <= limit) return WEFT_OK;
        return weft_error_set(error, WEFT_UNSUPPORTED,
                              "'%s' needs a binding of %llu bytes for %s; this device's limit is %llu", info_.label,
                              runtime::ULong{bytes}, what, runtime::ULong{limit});
    }

    weft_status write_grid(weft_error* error) {
        const uint32_t* grid = dispatch_.grid;
        bool fits = true;
        for (uint32_t axis = 0; axis < 3; ++axis) {
            *words_++ = step_.grid[axis] = grid[axis];
            fits &= grid[axis] <= kMostGroups;
        }
        if (fits) return WEFT_OK;
        const uint64_t plane = uint64_t{grid[0]} * grid[1];
        if (plane > kMostFoldedGroups / grid[2]) {
            return weft_error_set(error, WEFT_UNSUPPORTED,
                                  "'%s' has %u x %u x %u groups; WebGPU's limit is %llu in all", info_.label, grid[0],
                                  grid[1], grid[2], runtime::ULong{kMostFoldedGroups});
        }
        const uint64_t groups = plane * grid[2];
        const uint64_t rows = round_up(groups, kMostGroups) / kMostGroups;
        *words_ = step_.grid[0] = round_up(groups, rows) / rows;
        step_.grid[1] = rows;
        step_.grid[2] = 1;
        return WEFT_OK;
    }

    Device& device_;
    Function& function_;
    const weft_function_info& info_;
    const weft_dispatch& dispatch_;
    Step& step_;
    uint32_t* words_;
    uint64_t pool_bytes_ = 0;
};

}  // namespace

weft_status prepare(Device& device, const weft_work& work, Run& run, weft_error* error) {
    Code& code = *static_cast<Code*>(work.loaded);
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < work.dispatch_count; ++i)
        bytes += uniform_bytes(*code.functions[work.dispatches[i].function].info);
    if (bytes == 0) return WEFT_OK;
    runtime::Array<uint32_t> words;
    if (!words.resize(device.host.allocator, bytes / kWordBytes) ||
        !run.steps.create(device.host.allocator, work.dispatch_count)) {
        return runtime::out_of_memory(error);
    }
    run.uniforms = device.create_buffer(bytes, WGPUBufferUsage_Uniform | kCopyUsage);
    uint64_t offset = 0;
    for (uint32_t i = 0; i < work.dispatch_count; ++i) {
        Function& function = code.functions[work.dispatches[i].function];
        StepBuilder builder(device, function, work.dispatches[i], run.steps[i], &words[offset / kWordBytes]);
        WEFT_RETURN_IF_FAILED(builder.build(run.uniforms, offset, error));
        offset += uniform_bytes(*function.info);
    }
    device.api.QueueWriteBuffer(device.queue, run.uniforms, 0, words.data(), bytes);
    return WEFT_OK;
}

}  // namespace weft::webgpu
