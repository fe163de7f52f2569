#include "ethosu_driver/cpu_steps.h"

#include "ethosu_driver/variant.h"
#include "runtime/core/error.h"

namespace weft::ethosu {

using namespace runtime;

weft_status Cpu::open(const weft_host& host, weft_device_info& info, weft_error* error) {
    host_ = read_sized(&host);
    host_.index = 0;
    host_.native = nullptr;
    const weft_driver* driver = host_.cpu;
    // A step must be done when its call returns, for the NPU starts next.
    if (driver == nullptr || driver->signal != nullptr || driver->prepare != nullptr) return WEFT_OK;
    weft_device_info own = {.size = sizeof own};
    const weft_status status = driver->open(driver->context, &host_, &state_, &own, error);
    if (status != WEFT_OK) return status == WEFT_NOT_FOUND ? WEFT_OK : status;
    driver_ = driver;
    info.features = own.features;
    info.compute_units = own.compute_units;
    return WEFT_OK;
}

void Cpu::close() const {
    if (driver_ != nullptr) driver_->close(state_);
}

weft_status CpuSteps::load(const Cpu& cpu, const weft_code& code, weft_error* error) {
    code_ = cpu_code_of(code);
    if (code_.function_count == 0) return WEFT_OK;
    if (cpu.driver_ == nullptr)
        return weft_error_set(error, WEFT_UNSUPPORTED, "it has steps for the CPU, and there is no device 'cpu'");
    uint32_t buffers = 0;
    for (uint32_t i = 0; i < code_.function_count; ++i) buffers = max(buffers, item(code_.functions, i).buffer_count);
    if (!bindings_.resize(cpu.host_.allocator, buffers) || !pointers_.resize(cpu.host_.allocator, buffers))
        return weft_error_set(error, WEFT_OUT_OF_MEMORY, "out of memory");
    WEFT_RETURN_IF_FAILED(cpu.driver_->load(cpu.state_, &code_, &loaded_, error));
    is_loaded_ = true;
    return WEFT_OK;
}

void CpuSteps::unload(const Cpu& cpu) const {
    if (is_loaded_) cpu.driver_->unload(cpu.state_, loaded_);
}

const int64_t* CpuSteps::offsets_of(const weft_dispatch& dispatch) const {
    const weft_function_info& function = item(code_.functions, dispatch.function);
    return dispatch.scalars + (function.scalar_count - function.buffer_count);
}

bool CpuSteps::suits(const weft_dispatch& dispatch) const {
    const int64_t* offsets = offsets_of(dispatch);
    for (uint32_t i = 0; i < item(code_.functions, dispatch.function).buffer_count; ++i) {
        if (static_cast<uint64_t>(offsets[i]) > dispatch.bindings[i].bytes) return false;
    }
    return true;
}

weft_status CpuSteps::execute(const Cpu& cpu, const weft_work& work, weft_dispatch dispatch, weft_error* error) const {
    const int64_t* offsets = offsets_of(dispatch);
    for (uint32_t i = 0; i < item(code_.functions, dispatch.function).buffer_count; ++i) {
        const weft_binding& whole = dispatch.bindings[i];
        const auto offset = static_cast<size_t>(offsets[i]);
        bindings_[i] = {whole.memory, whole.offset + offset, whole.bytes - offset};
        pointers_[i] = static_cast<char*>(dispatch.pointers[i]) + offset;
    }
    dispatch.bindings = bindings_.data();
    dispatch.pointers = pointers_.data();
    weft_work step = read_sized(&work);
    step.dispatch_count = 1;
    step.dispatches = &dispatch;
    step.code = &code_;
    step.loaded = loaded_;
    return cpu.driver_->execute(cpu.state_, &step, nullptr, nullptr, error);
}

}  // namespace weft::ethosu
