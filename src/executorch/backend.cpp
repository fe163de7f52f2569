// ExecuTorch's Ethos-U back end, over `weft_ethosu_stream`. All of its memory comes from ExecuTorch's allocators.
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/core/event_tracer_hooks.h>
#include <executorch/runtime/core/exec_aten/util/tensor_dimension_limit.h>

#include <algorithm>
#include <atomic>
#include <new>
#include <optional>
#include <utility>

#include "weft/executorch.h"

// Arm's runners and firmware define these for Arm's own back end.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak]] WEFT_API void EthosUBackend_execute_begin() {}
[[gnu::weak]] WEFT_API void EthosUBackend_execute_end() {}
[[gnu::weak]] WEFT_API unsigned char* ethosu_fast_scratch = nullptr;
[[gnu::weak]] WEFT_API size_t ethosu_fast_scratch_size = 0;
}
// NOLINTEND(readability-identifier-naming)

namespace weft {
namespace {

namespace et = executorch::ET_RUNTIME_NAMESPACE;
using executorch::aten::ScalarType;
using executorch::runtime::Error;
using executorch::runtime::EValue;
using executorch::runtime::EventTracer;
using executorch::runtime::FreeableBuffer;
using executorch::runtime::MemoryAllocator;
using executorch::runtime::Span;

const weft_driver* chosen_driver = nullptr;
const weft_ethosu_native* chosen_native = nullptr;

/// How often the option "reset_state" has been set. A delegate that is behind resets itself before its next run.
std::atomic<uint32_t> resets = 0;

struct Delegate {
    static constexpr size_t kMostBlocks = 10;  // One of each name.

    const et::NamedDataMap* named_data;
    uint32_t resets_seen = resets;
    weft_ethosu_stream* stream = nullptr;
    weft_ethosu_stream_info info = {.size = sizeof info};
    size_t block_count = 0;
    std::optional<FreeableBuffer> blocks[kMostBlocks] = {};  ///< The external ones, which are read in place.
};

Error report(weft_status status, const weft_error& error) {
    if (status == WEFT_OK) return Error::Ok;
    ET_LOG(Error, "EthosUBackend: %s", error.message);
    switch (status) {
        case WEFT_INVALID_ARGUMENT: return Error::InvalidArgument;
        case WEFT_INVALID_BUNDLE: return Error::InvalidProgram;
        case WEFT_NOT_FOUND: return Error::NotFound;
        case WEFT_UNSUPPORTED: return Error::DelegateInvalidCompatibility;
        case WEFT_OUT_OF_MEMORY: return Error::MemoryAllocationFailed;
        default: return Error::Internal;
    }
}

weft_allocator allocator_over(MemoryAllocator* memory) {
    const auto allocate = [](void* context, size_t bytes, size_t alignment) {
        return static_cast<MemoryAllocator*>(context)->allocate(bytes, alignment);
    };
    return {memory, allocate, [](void*, void*, size_t) {}};  // It gives everything back at once, with its method.
}

const weft_driver* default_driver([[maybe_unused]] const weft_allocator& allocator) {
#ifdef WEFT_BARE_METAL
    return weft_ethosu_cortex_m_driver();
#else
    const weft_driver* npu = weft_ethosu_linux_driver();
    uint32_t count = 0;
    weft_error reason;
    if (npu->count_devices(npu->context, &allocator, &count, &reason) == WEFT_OK) return npu;
    ET_LOG(Info, "EthosUBackend: running on Weft's simulator, since %s", reason.message);
    return weft_ethosu_sim_driver();
#endif
}

weft_ethosu_native settings() {
    weft_ethosu_native native = {};
    if (chosen_native != nullptr) memcpy(&native, chosen_native, std::min<size_t>(chosen_native->size, sizeof native));
    native.size = sizeof native;
    if (native.fast_scratch == nullptr && ethosu_fast_scratch_size != 0) {
        native.fast_scratch = ethosu_fast_scratch;
        native.fast_scratch_bytes = ethosu_fast_scratch_size;
    }
    return native;
}

const void* find_block(void* context, const char* key, size_t key_bytes, size_t* bytes) {
    Delegate& delegate = *static_cast<Delegate*>(context);
    if (delegate.named_data == nullptr || delegate.block_count == Delegate::kMostBlocks) return nullptr;
    auto found = delegate.named_data->get_data({key, key_bytes});
    if (!found.ok()) return nullptr;
    const FreeableBuffer& block = delegate.blocks[delegate.block_count++].emplace(std::move(found.get()));
    *bytes = block.size();
    return block.size() != 0 ? block.data() : key;  // An empty buffer may have no address.
}

/// WEFT_NONE for a type that the NPU cannot take.
weft_type type_of(ScalarType type) {
    switch (type) {
        case ScalarType::Bool: return WEFT_BOOL;
        case ScalarType::Char: return WEFT_I8;
        case ScalarType::Byte: return WEFT_U8;
        case ScalarType::Short: return WEFT_I16;
        case ScalarType::UInt16: return WEFT_U16;
        case ScalarType::Int: return WEFT_I32;
        case ScalarType::Long: return WEFT_I64;
        default: return WEFT_NONE;
    }
}

/// An event of the tracer, where there is one, for as long as this lives.
class Event {
  public:
    Event(EventTracer* tracer, const char* name)
        : tracer_(tracer), entry_(et::internal::event_tracer_begin_profiling_event(tracer, name)) {}
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;
    ~Event() { et::internal::event_tracer_end_profiling_event(tracer_, entry_); }

  private:
    EventTracer* tracer_;
    executorch::runtime::EventTracerEntry entry_;
};

/// One execution. Its events are named as Arm's back end names them.
struct Execution {
    const Delegate& delegate;
    EventTracer* tracer;
    void* scratch;
    weft_error* error;

    weft_status copy(const EValue& value, bool is_input, uint32_t index) const {
        const Event event(tracer, is_input ? "+EthosUBackend::execute()handles.input.memcpy()"
                                           : "+EthosUBackend::execute()handles.output.memcpy()");
        int32_t extents[executorch::runtime::kTensorDimensionLimit];
        weft_ethosu_tensor array = {.size = sizeof array, .extents = extents};
        if (value.isTensor() && static_cast<size_t>(value.toTensor().dim()) <= std::size(extents)) {
            const executorch::aten::Tensor& tensor = value.toTensor();
            for (const auto axis : tensor.dim_order()) extents[array.rank++] = static_cast<int32_t>(tensor.size(axis));
            array.type = type_of(tensor.scalar_type());
            array.data = tensor.mutable_data_ptr();
        }
        return (is_input ? weft_ethosu_stream_write : weft_ethosu_stream_read)(delegate.stream, scratch, index, &array,
                                                                               error);
    }

    weft_status run_npu() const {
        const Event event(tracer, "+EthosUBackend::execute()NPU");
        return weft_ethosu_stream_run(delegate.stream, scratch, error);
    }

    weft_status run(Span<EValue*> arguments) const {
        const uint32_t inputs = delegate.info.input_count, outputs = delegate.info.output_count;
        if (arguments.size() != size_t{inputs} + outputs) {
            return weft_error_set(error, WEFT_INVALID_BUNDLE,
                                  "it is given %zu tensors, but has %u inputs and %u outputs", arguments.size(),
                                  unsigned{inputs}, unsigned{outputs});
        }
        if (scratch == nullptr && delegate.info.scratch_bytes != 0) {
            return weft_error_set(error, WEFT_OUT_OF_MEMORY, "the temporary allocator lacks %zu bytes for the scratch",
                                  delegate.info.scratch_bytes);
        }
        weft_status status = WEFT_OK;
        for (uint32_t i = 0; i < inputs && status == WEFT_OK; ++i) status = copy(*arguments[i], true, i);
        if (status == WEFT_OK) status = run_npu();
        for (uint32_t i = 0; i < outputs && status == WEFT_OK; ++i) status = copy(*arguments[inputs + i], false, i);
        return status;
    }
};

class Backend final : public et::BackendInterface {
  public:
    /// False only for a driver of the program's choice that has no device.
    bool is_available() const override {
        if (chosen_driver == nullptr) return true;
        MemoryAllocator none(0, nullptr);
        const weft_allocator allocator = allocator_over(&none);
        uint32_t count = 0;
        weft_error error;
        return report(chosen_driver->count_devices(chosen_driver->context, &allocator, &count, &error), error) ==
                   Error::Ok &&
               count != 0;
    }

    executorch::runtime::Result<et::DelegateHandle*> init(
        et::BackendInitContext& context, FreeableBuffer* processed,
        executorch::runtime::ArrayRef<et::CompileSpec> compile_specs) const override {
        const Event event(context.event_tracer(), "EthosUBackend::init()");
        MemoryAllocator* memory = context.get_runtime_allocator();
        auto* place = memory->allocateInstance<Delegate>();
        auto* specs = memory->allocateList<weft_ethosu_spec>(compile_specs.size() + 1);
        if (place == nullptr || specs == nullptr) return Error::MemoryAllocationFailed;
        std::transform(compile_specs.begin(), compile_specs.end(), specs, [](const et::CompileSpec& spec) {
            return weft_ethosu_spec{spec.key, spec.value.buffer, spec.value.nbytes};
        });
        auto* delegate = new (place) Delegate{context.get_named_data_map()};
        const weft_allocator allocator = allocator_over(memory);
        const weft_ethosu_native native = settings();
        const weft_ethosu_stream_desc desc = {
            .size = sizeof desc,
            .driver = chosen_driver != nullptr ? chosen_driver : default_driver(allocator),
            .native = &native,
            .allocator = allocator,
            .bytes = processed->data(),
            .byte_count = processed->size(),
            .spec_count = static_cast<uint32_t>(compile_specs.size()),
            .specs = specs,
            .find = find_block,
            .find_context = delegate};
        weft_error error;
        if (const weft_status status = weft_ethosu_stream_load(&desc, &delegate->stream, &error); status != WEFT_OK) {
            destroy(delegate);
            return report(status, error);
        }
        weft_ethosu_stream_get_info(delegate->stream, &delegate->info);
        return delegate;
    }

    Error execute(et::BackendExecutionContext& context, et::DelegateHandle* handle,
                  Span<EValue*> arguments) const override {
        Delegate& delegate = *static_cast<Delegate*>(handle);
        const Event event(context.event_tracer(), "EthosUBackend::execute()");
        EthosUBackend_execute_begin();
        if (const uint32_t now = resets; std::exchange(delegate.resets_seen, now) != now)
            weft_ethosu_stream_reset(delegate.stream);
        MemoryAllocator* temporary = context.get_temp_allocator();
        const size_t bytes = delegate.info.scratch_bytes;
        void* scratch =
            temporary != nullptr && bytes != 0 ? temporary->allocate(bytes, WEFT_ETHOSU_SCRATCH_ALIGNMENT) : nullptr;
        weft_error error;
        const weft_status status = Execution{delegate, context.event_tracer(), scratch, &error}.run(arguments);
        EthosUBackend_execute_end();
        return report(status, error);
    }

    Error set_option(et::BackendOptionContext& /*context*/,
                     const Span<executorch::runtime::BackendOption>& options) override {
        for (const auto& [key, value] : options) {
            const bool* is_set = std::get_if<bool>(&value);
            if (strcmp(key, "reset_state") != 0 || is_set == nullptr) {
                ET_LOG(Error, "EthosUBackend: its only option is the bool 'reset_state', not '%s'", key);
                return Error::InvalidArgument;
            }
            if (*is_set) ++resets;
        }
        return Error::Ok;
    }

    void destroy(et::DelegateHandle* handle) const override {
        if (handle == nullptr) return;
        auto* delegate = static_cast<Delegate*>(handle);
        weft_ethosu_stream_destroy(delegate->stream);
        delegate->~Delegate();
    }
};

Backend backend;

/// Early programs name it "ArmBackend".
[[maybe_unused]] const Error kRegistered[] = {et::register_backend({"EthosUBackend", &backend}),
                                              et::register_backend({"ArmBackend", &backend})};

}  // namespace
}  // namespace weft

void weft_executorch_use(const weft_driver* driver, const weft_ethosu_native* native) {
    weft::chosen_driver = driver;
    weft::chosen_native = native;
}
