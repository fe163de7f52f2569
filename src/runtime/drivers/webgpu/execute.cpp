#include "runtime/drivers/webgpu/run.h"

namespace weft::webgpu {
namespace {

constexpr uint32_t kMostTimestamps = 4096;

/// Records steps, in as few passes as their copies and timestamps allow.
class Recorder {
  public:
    explicit Recorder(const Device& device) : api_(device.api), encoder_(device.create_encoder()) {}

    void record(const Step& step) {
        copy_stand_ins(step, false);
        if (pass_ == nullptr) begin_pass(nullptr);
        api_.ComputePassEncoderSetPipeline(pass_, step.pipeline);
        api_.ComputePassEncoderSetBindGroup(pass_, 0, step.bindings, 0, nullptr);
        api_.ComputePassEncoderDispatchWorkgroups(pass_, step.grid[0], step.grid[1], step.grid[2]);
        copy_stand_ins(step, true);
    }

    /// Reads the clock once all that was recorded before has finished.
    void stamp(WGPUQuerySet queries, uint32_t index) {
        const WGPUPassTimestampWrites writes{nullptr, queries, index, WGPU_QUERY_SET_INDEX_UNDEFINED};
        begin_pass(&writes);
    }

    WGPUCommandEncoder outside_pass() {
        if (pass_ != nullptr) api_.ComputePassEncoderEnd(pass_);
        pass_ = {};
        return encoder_;
    }

  private:
    void begin_pass(const WGPUPassTimestampWrites* writes) {
        const WGPUComputePassDescriptor desc{.timestampWrites = writes};
        pass_ = {api_.CommandEncoderBeginComputePass(outside_pass(), &desc), api_.ComputePassEncoderRelease};
    }

    void copy_stand_ins(const Step& step, bool back) {
        for (const StandIn& part : step.stand_ins) {
            if (part.original == nullptr || (back && !part.written)) continue;
            const WGPUBuffer buffers[] = {part.original, part.own != nullptr ? part.own : step.pool};
            const uint64_t offsets[] = {part.offset, part.pool_offset};
            const int from = back ? 1 : 0;
            api_.CommandEncoderCopyBufferToBuffer(outside_pass(), buffers[from], offsets[from], buffers[1 - from],
                                                  offsets[1 - from], part.bytes);
        }
    }

    const Api& api_;
    Owned<WGPUCommandEncoder> encoder_;
    Owned<WGPUComputePassEncoder> pass_;
};

weft_status execute_timed(Device& device, const Run& run, const weft_timing& timing, weft_error* error) {
    const Api& api = device.api;
    const uint32_t count = timing.per_dispatch != 0 ? run.steps.size() + 1 : 2;
    if (count > kMostTimestamps) {
        return weft_error_set(error, WEFT_UNSUPPORTED, "WebGPU can time at most %u dispatches apart",
                              kMostTimestamps - 1);
    }
    const WGPUQuerySetDescriptor desc{.type = WGPUQueryType_Timestamp, .count = count};
    const Owned<WGPUQuerySet> queries(api.DeviceCreateQuerySet(device.device, &desc), api.QuerySetRelease);
    const uint64_t bytes = count * sizeof(uint64_t);
    const Owned<WGPUBuffer> ticks = device.create_buffer(bytes, WGPUBufferUsage_QueryResolve | kCopyUsage);

    Recorder recorder(device);
    uint32_t stamps = 0;
    recorder.stamp(queries, stamps++);
    for (uint32_t turn = 0; turn < timing.repeats; ++turn) {
        for (const Step& step : run.steps) {
            recorder.record(step);
            if (timing.per_dispatch != 0) recorder.stamp(queries, stamps++);
        }
    }
    if (stamps < count) recorder.stamp(queries, stamps);
    api.CommandEncoderResolveQuerySet(recorder.outside_pass(), queries, 0, count, ticks, 0);
    WEFT_RETURN_IF_FAILED(device.submit(recorder.outside_pass(), error));
    WEFT_RETURN_IF_FAILED(device.read(ticks, 0, bytes, timing.nanoseconds, error));

    // wgpu-native gives ticks where WebGPU says nanoseconds.
    const double period = api.QueueGetTimestampPeriod != nullptr ? api.QueueGetTimestampPeriod(device.queue) : 1;
    for (uint32_t i = count; i-- > 0;) {
        const auto elapsed = static_cast<int64_t>(timing.nanoseconds[i] - timing.nanoseconds[0]);
        timing.nanoseconds[i] = elapsed > 0 ? static_cast<uint64_t>(static_cast<double>(elapsed) * period) : 0;
    }
    return WEFT_OK;
}

}  // namespace

weft_status execute(Device& device, const Run& run, const weft_timing* timing, weft_error* error) {
    if (timing != nullptr) return execute_timed(device, run, *timing, error);
    Recorder recorder(device);
    for (const Step& step : run.steps) recorder.record(step);
    return device.submit(recorder.outside_pass(), error);
}

}  // namespace weft::webgpu
