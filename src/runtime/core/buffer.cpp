#include "runtime/core/buffer.h"

using namespace weft::runtime;

namespace {

constexpr uint64_t kGranule = 64;

constexpr Resource::Kind kMemory = {
    .hand_back =
        [](Resource& self) {
            self.device->driver->free(self.device->state, &static_cast<Memory&>(self).driver_memory);
        },
    .notify =
        [](Resource& self) {
            const auto& memory = static_cast<Memory&>(self);
            if (memory.release != nullptr) memory.release(memory.release_context);
        },
    .destroy = [](Resource& self) { destroy(static_cast<Memory&>(self).allocator, static_cast<Memory*>(&self)); },
};

weft_status ask_driver(weft_device& device, const weft_memory& request, Memory& memory, weft_error* error) {
    Access access(device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    memory.driver_memory = request;
    weft_status status = device.driver->allocate(device.state, &memory.driver_memory, error);
    if (status == WEFT_OUT_OF_MEMORY && access.has_retired()) {
        // Work in flight is all that holds some memory.
        WEFT_RETURN_IF_FAILED(access.finish(error));
        memory.driver_memory = request;
        status = device.driver->allocate(device.state, &memory.driver_memory, error);
    }
    // Nobody needs to know when work on a bare address ends, and asking would spoil the capture of a CUDA graph.
    memory.awaits_work =
        request.pointer == nullptr || memory.driver_memory.state != nullptr || memory.release != nullptr;
    if (status == WEFT_OK) access.adopt(memory, kMemory);
    return status;
}

/// Of `owner`, only the callback is used.
weft_status make_memory(weft_device& device, const weft_memory& request, const weft_buffer_desc& owner, Memory*& result,
                        weft_error* error) {
    auto* memory = make<Memory>(device.allocator());
    if (memory == nullptr) return out_of_memory(error);
    memory->allocator = device.allocator();
    memory->release = owner.release;
    memory->release_context = owner.release_context;
    const weft_status status = ask_driver(device, request, *memory, error);
    if (status == WEFT_OK) {
        result = memory;
    } else {
        destroy(device.allocator(), memory);
    }
    return status;
}

weft_status wrap_memory(weft_device& device, const weft_buffer_desc& desc, Memory*& memory, weft_error* error) {
    if (desc.bytes >= kMaxBytes || (desc.bytes != 0 && desc.pointer == nullptr && desc.handle == 0)) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "there are not %llu bytes to wrap", ULong{desc.bytes});
    }
    // Even an empty array is bound to something, and frameworks give theirs no address.
    if (desc.bytes == 0) return make_memory(device, {.bytes = kGranule}, desc, memory, error);
    return make_memory(device, {desc.bytes, 1, desc.pointer, desc.handle}, desc, memory, error);
}

weft_status make_buffer(weft_device& device, const weft_buffer_desc& desc, bool wraps, weft_buffer** result,
                        weft_error* error) {
    auto* buffer = make<weft_buffer>(device.allocator());
    if (buffer == nullptr) return out_of_memory(error);
    buffer->device = retain(&device);
    buffer->bytes = desc.bytes;
    buffer->flags = desc.flags;
    const SomeError some(error);
    weft_status status = buffer->label.assign(device.allocator(), desc.label) ? WEFT_OK : out_of_memory(some);
    if (status == WEFT_OK) {
        status = wraps ? wrap_memory(device, desc, buffer->memory, some)
                       : allocate_memory(device, desc.bytes, buffer->memory, some);
    }
    return yield(labelled(status, "buffer", desc.label, some), buffer, result, weft_buffer_release);
}

}  // namespace

namespace weft::runtime {

weft_status allocate_memory(weft_device& device, uint64_t bytes, Memory*& memory, weft_error* error) {
    if (bytes >= min<uint64_t>(kMaxBytes, SIZE_MAX / 2)) {
        return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory: %llu bytes or more are needed", ULong{bytes});
    }
    const uint64_t rounded = round_up(max<uint64_t>(bytes, 1), kGranule);
    const uint64_t limit = device.info.max_buffer_bytes;
    if (kServesGpus && limit != 0 && rounded > limit) {
        return weft_error_set(error, WEFT_UNSUPPORTED,
                              "a buffer of %llu bytes is beyond the limit of %s, which is %llu", ULong{bytes},
                              device.info.name, ULong{limit});
    }
    return make_memory(device, {.bytes = rounded}, {}, memory, error);
}

bool may_overlap(const Memory& a, Span a_span, const Memory& b, Span b_span) {
    if (a_span.begin == a_span.end || b_span.begin == b_span.end) return false;
    if (kServesGpus && a.address() == 0 && &a != &b) {
        if (a.driver_memory.handle == 0 || a.driver_memory.handle != b.driver_memory.handle) return false;
    }
    return a.address() + a_span.begin < b.address() + b_span.end &&
           b.address() + b_span.begin < a.address() + a_span.end;
}

weft_status buffer_destroyed(const weft_buffer& buffer, weft_error* error) {
    return labelled(weft_error_set(error, WEFT_DESTROYED, "the buffer has been destroyed"), "buffer",
                    buffer.label.get(), error);
}

weft_status Pin::take(const weft_buffer& buffer, weft_error* error) {
    if (!buffer.memory->pin()) return buffer_destroyed(buffer, error);
    memory_ = buffer.memory;
    return WEFT_OK;
}

Pin::~Pin() {
    if (memory_ != nullptr) memory_->unpin();
}

}  // namespace weft::runtime

weft_status weft_buffer_create(weft_device* device, const weft_buffer_desc* desc, weft_buffer** result,
                               weft_error* error) {
    if (!clear(result) || device == nullptr || desc == nullptr) return null_argument(__func__, error);
    return make_buffer(*device, read_sized(desc), false, result, error);
}

weft_status weft_buffer_wrap(weft_device* device, const weft_buffer_desc* desc, weft_buffer** result,
                             weft_error* error) {
    if (!clear(result) || device == nullptr || desc == nullptr) return null_argument(__func__, error);
    return make_buffer(*device, read_sized(desc), true, result, error);
}

void weft_buffer_retain(weft_buffer* buffer) { retain(buffer); }

void weft_buffer_release(weft_buffer* buffer) {
    if (!drop(buffer)) return;
    weft_device* device = buffer->device;
    let_go(buffer->memory);
    destroy(device->allocator(), buffer);
    weft_device_release(device);
}

void weft_buffer_destroy(weft_buffer* buffer) {
    if (buffer != nullptr) buffer->memory->abandon();
}

weft_status weft_buffer_get_info(weft_buffer* buffer, weft_buffer_desc* info, weft_error* error) {
    if (buffer == nullptr) return null_argument(__func__, error);
    Pin pin;
    WEFT_RETURN_IF_FAILED(pin.take(*buffer, error));
    const Access access(*buffer->device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    write_sized(info, {.flags = buffer->flags,
                       .bytes = buffer->bytes,
                       .label = buffer->label.get(),
                       .pointer = buffer->memory->driver_memory.pointer,
                       .handle = buffer->memory->driver_memory.handle});
    return WEFT_OK;
}
