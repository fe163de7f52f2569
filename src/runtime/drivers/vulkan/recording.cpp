#include "runtime/drivers/vulkan/recording.h"

#include <string.h>

namespace weft::vulkan {
namespace {

using namespace bundle::spirv;

constexpr VkPipelineStageFlags kCompute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
constexpr VkPipelineStageFlags kComputeOrCopy = kCompute | VK_PIPELINE_STAGE_TRANSFER_BIT;

uint32_t words_of_scalar(const weft_function_info& function, uint32_t scalar) {
    return weft_type_size(function.scalar_types[scalar]) == 8 ? 2 : 1;
}

/// Writes launch words in order: into the push constants, and then into a uniform buffer.
struct LaunchWords {
    uint32_t* pushed;
    uint32_t* spilled;
    uint32_t count;

    void add(uint64_t value, uint32_t words) {
        for (uint32_t i = 0; i < words; ++i, ++count) {
            (count < kPushWords ? pushed[count] : spilled[count - kPushWords]) =
                static_cast<uint32_t>(value >> (32 * i));
        }
    }
};

/// The aligned range around a binding. An empty one takes the buffer's start, since it may lie at the very end.
VkDescriptorBufferInfo range_around(const weft_binding& binding, const VkPhysicalDeviceLimits& limits) {
    if (binding.bytes == 0) return {buffer_of(*binding.memory), 0, kPieceBytes};
    const uint64_t alignment = runtime::max<uint64_t>(limits.minStorageBufferOffsetAlignment, kPieceBytes);
    const uint64_t begin = binding.offset / alignment * alignment;
    return {buffer_of(*binding.memory), begin,
            runtime::round_up<uint64_t>(binding.offset + binding.bytes, kPieceBytes) - begin};
}

Code& code_of(const weft_work& work) { return *static_cast<Code*>(work.loaded); }

}  // namespace

Recording::~Recording() {
    if (commands_ != VK_NULL_HANDLE) device_.vk.FreeCommandBuffers(device_.handle, device_.command_pool, 1, &commands_);
    device_.vk.DestroyDescriptorPool(device_.handle, descriptors_, nullptr);
    device_.release(spilled_);
    device_.release(pool_);
}

uint64_t Recording::spilled_bytes(const weft_function_info& function, const Bindings& bindings) const {
    const uint32_t buffers = buffers_with_tables(function);
    uint64_t words = kFirstScalarWord + buffers + 2 * (buffers - bindings.bound);
    for (uint32_t i = 0; i < function.scalar_count; ++i) words += words_of_scalar(function, i);
    const uint64_t alignment = runtime::max<uint64_t>(device_.limits().minUniformBufferOffsetAlignment, kPieceBytes);
    return words <= kPushWords ? 0 : runtime::round_up(4 * (words - kPushWords), alignment);
}

weft_status Recording::reserve(const weft_work& work, weft_error* error) {
    const uint32_t count = work.dispatch_count;
    if (count == 0) return WEFT_OK;
    if (!steps_.resize(device_.allocator, count)) return check(VK_ERROR_OUT_OF_HOST_MEMORY, "record commands", error);
    uint64_t spilled = 0;
    for (uint32_t i = 0; i < count; ++i) {
        const uint32_t number = work.dispatches[i].function;
        const weft_function_info& function = work.code->functions[number];
        const uint64_t bytes = spilled_bytes(function, code_of(work).bindings_of(number));
        if (bytes > device_.limits().maxUniformBufferRange) {
            return weft_error_set(error, WEFT_UNSUPPORTED,
                                  "'%s' has %llu bytes of scalars, and this Vulkan device takes %u", function.label,
                                  static_cast<unsigned long long>(bytes), device_.limits().maxUniformBufferRange);
        }
        spilled += bytes;
    }
    if (spilled != 0) WEFT_RETURN_IF_FAILED(device_.allocate(spilled, Placement::Host, spilled_, error));
    const VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count * (device_.bound_buffers + 1)},
                                          {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count}};
    const VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = count,
                                             .poolSizeCount = 2,
                                             .pPoolSizes = sizes};
    return check(device_.vk.CreateDescriptorPool(device_.handle, &info, nullptr, &descriptors_), "make descriptors",
                 error);
}

weft_status Recording::plan_pool(const weft_work& work, weft_error* error) {
    // The code counts the elements before an array in 31 bits.
    const uint32_t limit = runtime::min<uint32_t>(device_.limits().maxStorageBufferRange, INT32_MAX);
    uint64_t most_bytes = 0;
    for (uint32_t i = 0; i < work.dispatch_count; ++i) {
        const weft_dispatch& dispatch = work.dispatches[i];
        const weft_function_info& function = work.code->functions[dispatch.function];
        const Bindings& bindings = code_of(work).bindings_of(dispatch.function);
        if (bindings.pooled == 0) continue;
        Step& step = steps_[i];
        step.first_pooled = static_cast<uint32_t>(pooled_.size());
        step.pooled_count = bindings.pooled;
        if (!pooled_.resize(device_.allocator, pooled_.size() + bindings.pooled))
            return check(VK_ERROR_OUT_OF_HOST_MEMORY, "record commands", error);
        uint64_t bytes = kPieceBytes;  // A load whose guard fails reads the first piece, so no array may change that.
        for (uint32_t k = 0; k < bindings.pooled; ++k) {
            const weft_binding& view = dispatch.bindings[bindings.first_pooled + k];
            // Its place within a piece stays the same, since the code may rely on that.
            const uint64_t start = bytes + (view.bytes != 0 ? view.offset % kPieceBytes : 0);
            pooled_[step.first_pooled + k] = {buffer_of(*view.memory),
                                              {view.offset, start, view.bytes},
                                              function.buffer_written[bindings.first_pooled + k] != 0};
            bytes = runtime::round_up<uint64_t>(start + runtime::max<uint64_t>(view.bytes, 1), kPieceBytes);
        }
        if (bytes > limit) {
            return weft_error_set(error, WEFT_UNSUPPORTED,
                                  "'%s' needs %llu bytes for the pool of the arrays for which it has no bindings left, "
                                  "and this Vulkan device binds at most %u",
                                  function.label, static_cast<unsigned long long>(bytes), limit);
        }
        most_bytes = runtime::max(most_bytes, bytes);
    }
    return most_bytes != 0 ? device_.allocate(most_bytes, Placement::Device, pool_, error) : WEFT_OK;
}

void Recording::describe(VkDescriptorSet set, uint32_t binding, const VkDescriptorBufferInfo& range) const {
    const VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                        .dstSet = set,
                                        .dstBinding = binding,
                                        .descriptorCount = 1,
                                        .descriptorType = binding == kLaunchBinding ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                                                                    : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                        .pBufferInfo = &range};
    device_.vk.UpdateDescriptorSets(device_.handle, 1, &write, 0, nullptr);
}

weft_status Recording::bind(const weft_function_info& function, const weft_dispatch& dispatch, const Code& code,
                            Step& step, weft_error* error) {
    const Bindings& bindings = code.bindings_of(dispatch.function);
    const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, descriptors_, 1,
                                              &device_.set_layout};
    WEFT_RETURN_IF_FAILED(
        check(device_.vk.AllocateDescriptorSets(device_.handle, &info, &step.set), "make descriptors", error));
    describe(step.set, kStatusBinding, {device_.status.handle, 0, kPieceBytes});
    LaunchWords words = {step.pushed, static_cast<uint32_t*>(spilled_.mapped) + spilled_used_ / 4, kGridSizeWord};
    if (const uint64_t bytes = spilled_bytes(function, bindings); bytes != 0) {
        describe(step.set, kLaunchBinding, {spilled_.handle, spilled_used_, bytes});
        spilled_used_ += bytes;
    }

    for (const uint32_t groups : dispatch.grid) words.add(groups, 1);
    words.add(device_.adapter.limits_loops ? 2 : 0, 1);
    for (uint32_t i = 0; i < function.scalar_count; ++i)
        words.add(static_cast<uint64_t>(dispatch.scalars[i]), words_of_scalar(function, i));
    const weft_memory table_memory = memory_of(code.tables_of(dispatch.function));
    const weft_binding table_binding = {&table_memory, 0, table_bytes(function)};
    const auto binding_of = [&](uint32_t i) {
        return i < function.buffer_count ? dispatch.bindings[i] : table_binding;
    };
    const uint32_t buffers = buffers_with_tables(function);
    const auto* element_bytes = static_cast<const uint8_t*>(function.driver_data);
    if (bindings.pooled != 0) describe(step.set, bindings.of(bindings.first_pooled), {pool_.handle, 0, VK_WHOLE_SIZE});
    for (uint32_t i = 0; i < buffers; ++i) {
        if (bindings.is_pooled(i)) {
            words.add(pooled_[step.first_pooled + i - bindings.first_pooled].into_pool.dstOffset / element_bytes[i], 1);
            continue;
        }
        const weft_binding binding = binding_of(i);
        const VkDescriptorBufferInfo range = range_around(binding, device_.limits());
        if (range.range > device_.limits().maxStorageBufferRange) {
            return weft_error_set(error, WEFT_UNSUPPORTED,
                                  "an array of '%s' spans %llu aligned bytes, and this Vulkan device binds at most %u",
                                  function.label, static_cast<unsigned long long>(range.range),
                                  device_.limits().maxStorageBufferRange);
        }
        if (i < bindings.bound) describe(step.set, bindings.of(i), range);
        const uint64_t skipped = binding.bytes == 0 ? 0 : binding.offset - range.offset;
        words.add(skipped == 0 ? 0 : skipped / element_bytes[i], 1);
    }
    for (uint32_t i = bindings.bound; i < buffers; ++i) {
        const VkDescriptorBufferInfo range = range_around(binding_of(i), device_.limits());
        const VkBufferDeviceAddressInfo buffer = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, range.buffer};
        words.add(device_.vk.GetBufferDeviceAddress(device_.handle, &buffer) + range.offset, 2);
    }
    return WEFT_OK;
}

void Recording::copy_pooled(VkCommandBuffer commands, const Step& step, bool back) const {
    if (step.pooled_count == 0) return;
    device_.barrier(commands, kComputeOrCopy, kComputeOrCopy);
    for (uint32_t k = 0; k < step.pooled_count; ++k) {
        const auto& [buffer, in, written] = pooled_[step.first_pooled + k];
        const VkBufferCopy out = {in.dstOffset, in.srcOffset, in.size};
        if (in.size == 0) continue;
        if (!back) device_.vk.CmdCopyBuffer(commands, buffer, pool_.handle, 1, &in);
        if (back && written) device_.vk.CmdCopyBuffer(commands, pool_.handle, buffer, 1, &out);
    }
    device_.barrier(commands, kComputeOrCopy, kComputeOrCopy);
}

void Recording::record(VkCommandBuffer commands, const Step& step) const {
    const DeviceCalls& vk = device_.vk;
    copy_pooled(commands, step, false);
    vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, step.pipeline);
    vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, device_.pipeline_layout, 0, 1, &step.set, 0,
                             nullptr);
    uint32_t words[kPushWords];
    memcpy(words, step.pushed, sizeof words);
    uint32_t* first = words + kFirstGroupWord;
    const uint32_t* grid = words + kGridSizeWord;
    const uint32_t* most = device_.limits().maxComputeWorkGroupCount;
    const auto part = [&](int axis) { return runtime::min(grid[axis] - first[axis], most[axis]); };
    for (first[2] = 0; first[2] < grid[2]; first[2] += part(2)) {
        for (first[1] = 0; first[1] < grid[1]; first[1] += part(1)) {
            for (first[0] = 0; first[0] < grid[0]; first[0] += part(0)) {
                vk.CmdPushConstants(commands, device_.pipeline_layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof words,
                                    words);
                vk.CmdDispatch(commands, part(0), part(1), part(2));
            }
        }
    }
    copy_pooled(commands, step, true);
}

weft_status Recording::prepare(const weft_work& work, weft_error* error) {
    WEFT_RETURN_IF_FAILED(reserve(work, error));
    WEFT_RETURN_IF_FAILED(plan_pool(work, error));
    for (uint32_t i = 0; i < work.dispatch_count; ++i) {
        const weft_dispatch& dispatch = work.dispatches[i];
        Code& code = code_of(work);
        WEFT_RETURN_IF_FAILED(bind(work.code->functions[dispatch.function], dispatch, code, steps_[i], error));
        WEFT_RETURN_IF_FAILED(code.pipeline_for(dispatch, steps_[i].pipeline, error));
    }
    WEFT_RETURN_IF_FAILED(device_.begin(commands_, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, error));
    for (const Step& step : steps_) {
        if (&step != steps_.begin()) device_.barrier(commands_, kCompute, kCompute);
        record(commands_, step);
    }
    return device_.end(commands_, error);
}

weft_status Recording::run_between_timestamps(const weft_timing& timing, VkQueryPool pool, uint32_t count,
                                              weft_error* error) {
    const DeviceCalls& vk = device_.vk;
    VkCommandBuffer commands = VK_NULL_HANDLE;
    WEFT_RETURN_IF_FAILED(device_.begin_once(commands, error));
    vk.CmdResetQueryPool(commands, pool, 0, count);
    uint32_t written = 0;
    const auto stamp = [&] { vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, written++); };
    stamp();
    for (uint32_t repeat = 0; repeat < timing.repeats; ++repeat) {
        for (const Step& step : steps_) {
            if (repeat != 0 || &step != steps_.begin()) device_.barrier(commands, kCompute, kCompute);
            record(commands, step);
            if (timing.per_dispatch != 0) stamp();
        }
    }
    if (timing.per_dispatch == 0) stamp();
    WEFT_RETURN_IF_FAILED(device_.end(commands, error));
    WEFT_RETURN_IF_FAILED(device_.submit(commands, error));
    WEFT_RETURN_IF_FAILED(device_.wait(device_.ticket(), WEFT_FOREVER, error));
    return check(vk.GetQueryPoolResults(device_.handle, pool, 0, count, 8 * size_t{count}, timing.nanoseconds, 8,
                                        VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                 "read its clock", error);
}

weft_status Recording::execute_timed(const weft_timing& timing, weft_error* error) {
    const uint32_t count = 1 + (timing.per_dispatch != 0 ? static_cast<uint32_t>(steps_.size()) : 1);
    const VkQueryPoolCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = count};
    VkQueryPool pool = VK_NULL_HANDLE;
    WEFT_RETURN_IF_FAILED(
        check(device_.vk.CreateQueryPool(device_.handle, &info, nullptr, &pool), "read its clock", error));
    const weft_status status = run_between_timestamps(timing, pool, count, error);
    device_.vk.DestroyQueryPool(device_.handle, pool, nullptr);
    WEFT_RETURN_IF_FAILED(status);

    const uint64_t valid = UINT64_MAX >> (64 - device_.adapter.timestamp_bits);
    for (uint32_t i = count; i-- > 0;) {
        const uint64_t ticks = (timing.nanoseconds[i] - timing.nanoseconds[0]) & valid;
        timing.nanoseconds[i] = static_cast<uint64_t>(static_cast<double>(ticks) * device_.limits().timestampPeriod);
    }
    return device_.check_loops(error);
}

}  // namespace weft::vulkan
