#include "runtime/core/constants.h"

namespace weft::runtime {
namespace {

/// A microcontroller's vectors are shorter than a desktop's, and it has no memory for a copy.
constexpr uintptr_t kNeededAlignment = kServesGpus ? record::kWeightAlignment : record::kNpuAlignment;

/// Returns null if memory runs out. The caller holds the device's lock on the list.
UploadedWeights* share(weft_device& device, const bundle::Reader& reader) {
    const auto& start = reader.weights[0].start;
    UploadedWeights* found = device.uploaded;
    while (found != nullptr &&
           (found->constants.size() != reader.constants.count || !reader.owns_weights(found->start, found->bytes)))
        found = found->next;
    if (found == nullptr) {
        found = make<UploadedWeights>(device.allocator());
        if (found == nullptr) return nullptr;
        if (!found->constants.resize(device.allocator(), reader.constants.count)) {
            destroy(device.allocator(), found);
            return nullptr;
        }
        memcpy(found->start, start, sizeof start);
        found->bytes = reader.weights[0].bytes;
        found->next = device.uploaded;
        device.uploaded = found;
    }
    ++found->programs;
    return found;
}

weft_status copy_to(weft_device& device, const uint8_t* bytes, uint64_t count, weft_view*& result, weft_error* error) {
    const auto extent = static_cast<int64_t>(count);
    weft_view* view = nullptr;
    WEFT_RETURN_IF_FAILED(weft_view_allocate(&device, WEFT_U8, 1, &extent, &view, error));
    return yield(weft_view_write(view, bytes, count, error), view, &result, weft_view_release);
}

}  // namespace

weft_status Constants::place(weft_device& device, const weft_bundle& bundle, const record::Variant& variant,
                             weft_error* error) {
    const bundle::Reader& reader = bundle.reader;
    if (reader.weights.count == 0 || in_place_.pointer != nullptr) return WEFT_OK;
    if (reader.weight_bytes == nullptr) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the bundle needs its weights, '%s': see %s",
                              reader.string(reader.weights[0].file), "weft_bundle_set_weights");
    }
    if (device.has(WEFT_DEVICE_HOST_MEMORY) &&
        reinterpret_cast<uintptr_t>(reader.weight_bytes) % kNeededAlignment == 0) {
        in_place_ = {reader.weights[0].bytes, 1, const_cast<uint8_t*>(reader.weight_bytes)};
        return WEFT_OK;
    }
    if (kServesGpus) return upload(device, bundle, variant, error);
    return weft_error_set(error, WEFT_INVALID_ARGUMENT, "weights must be aligned to 16 bytes");
}

weft_status Constants::upload(weft_device& device, const weft_bundle& bundle, const record::Variant& variant,
                              weft_error* error) {
    const bundle::Reader& reader = bundle.reader;
    const Locked locked(device.uploaded_lock);
    if (uploaded_ == nullptr) uploaded_ = share(device, reader);
    if (uploaded_ == nullptr) return out_of_memory(error);
    for (const record::Dispatch& dispatch : reader.dispatches[variant.dispatches]) {
        for (const uint32_t word : reader.words[dispatch.buffers]) {
            if ((word & (record::kScratchBit | record::kConstantBit)) != record::kConstantBit) continue;
            const record::Constant& constant = reader.constants[word ^ record::kConstantBit];
            weft_view*& view = uploaded_->constants[word ^ record::kConstantBit];
            if (view == nullptr)
                WEFT_RETURN_IF_FAILED(
                    copy_to(device, reader.weight_bytes + constant.offset, constant.bytes, view, error));
        }
    }
    return WEFT_OK;
}

void Constants::release(weft_device& device) {
    if (!kServesGpus || uploaded_ == nullptr) return;
    {
        const Locked locked(device.uploaded_lock);
        if (--uploaded_->programs != 0) return;
        UploadedWeights** link = &device.uploaded;
        while (*link != uploaded_) link = &(*link)->next;
        *link = uploaded_->next;
    }
    for (weft_view* view : uploaded_->constants) weft_view_release(view);
    destroy(device.allocator(), uploaded_);
}

weft_binding Constants::binding(const weft_bundle& bundle, uint32_t index) const {
    const record::Constant& constant = bundle.reader.constants[index];
    if (!kServesGpus || uploaded_ == nullptr) return {&in_place_, constant.offset, constant.bytes};
    return {&uploaded_->constants[index]->buffer->memory->driver_memory, 0, constant.bytes};
}

}  // namespace weft::runtime
