// weft.h for C++17: handles that copy and release themselves, and failures as exceptions. The rules are weft.h's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft.h"

namespace weft {
inline namespace v1 {

class Exception : public std::runtime_error {
  public:
    Exception(weft_status status, const char* message) : std::runtime_error(message), status_(status) {}
    weft_status status() const { return status_; }

  private:
    weft_status status_;
};

/// Calls a function of weft.h with all but its last argument, and throws if it fails.
template <typename Function, typename... Arguments>
void checked(Function function, Arguments... arguments) {
    weft_error error;
    if (const weft_status status = function(arguments..., &error); status != WEFT_OK)
        throw Exception(status, error.message);
}

/// A struct of weft.h, zeroed but for its size.
template <typename Struct>
Struct sized() {
    Struct result = {};
    result.size = sizeof result;
    return result;
}

/// The element type that `T` is. `f16` and `bf16` have no C++ type: pass their `weft_type`.
template <typename T>
constexpr weft_type type_of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
    if (std::is_same_v<std::remove_cv_t<T>, bool>) return WEFT_BOOL;
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? WEFT_F32 : WEFT_F64;
    weft_type type = std::is_signed_v<T> ? WEFT_I8 : WEFT_U8;
    for (size_t bytes = 1; bytes < sizeof(T); bytes *= 2) ++type;
    return type;
}

template <typename T>
weft_value value_of(T number) {
    weft_value value = {};
    if constexpr (std::is_floating_point_v<T>) {
        value.f = number;
    } else if constexpr (std::is_signed_v<T>) {
        value.i = int64_t{number};
    } else {
        value.u = number;
    }
    return value;
}

using Extents = std::vector<int64_t>;

/// A packed array in host memory, which it does not own. Arrays of `bool`, `f16` and `bf16` hold the unsigned integer
/// of their size, and name their `kType`.
template <typename T, size_t kRank, weft_type kType = type_of<T>()>
class HostArray {
    template <typename Pointer>
    using IfElements = std::enable_if_t<std::is_convertible_v<std::remove_pointer_t<Pointer> (*)[], T (*)[]>, int>;
    template <typename Range>
    using IfRange = IfElements<decltype(std::data(std::declval<Range&>()))>;

  public:
    /// From a `std::span`, a `std::vector` or any other contiguous range, which must have just that many elements.
    template <typename Range, IfRange<Range> = 0>
    HostArray(Range&& range, const std::array<int64_t, kRank>& shape) : data(std::data(range)), extents(shape) {
        double wanted = 1;  // It cannot wrap around.
        for (const int64_t extent : extents) wanted *= static_cast<double>(extent);
        if (wanted == static_cast<double>(std::size(range))) return;
        std::string message = "a range of " + std::to_string(std::size(range)) + " elements cannot have the shape [";
        for (size_t axis = 0; axis != kRank; ++axis) message += (axis == 0 ? "" : ", ") + std::to_string(extents[axis]);
        throw Exception(WEFT_INVALID_ARGUMENT, (message + "]").c_str());
    }

    /// With one axis or none, the range is enough.
    template <typename Range, IfRange<Range> = 0>
    HostArray(Range&& range) : HostArray(range, line_of(std::size(range))) {}  // NOLINT(bugprone-forwarding-*)

    template <typename Element, IfElements<Element*> = 0>
    HostArray(Element* const& first, const std::array<int64_t, kRank>& shape) : data(first), extents(shape) {}

    T* data;
    std::array<int64_t, kRank> extents;

  private:
    static std::array<int64_t, kRank> line_of(size_t count) {
        static_assert(kRank <= 1, "give this array's shape too, as in {pixels, {height, width}}");
        std::array<int64_t, kRank> shape = {};
        for (int64_t& extent : shape) extent = static_cast<int64_t>(count);
        return shape;
    }
};

/// One reference, or none.
template <typename Raw, void (*kRetain)(Raw*), void (*kRelease)(Raw*)>
class Handle {
  public:
    Handle() = default;
    /// Takes over the caller's reference.
    explicit Handle(Raw* raw) : raw_(raw) {}
    Handle(const Handle& other) : raw_(other.raw_) { kRetain(raw_); }
    Handle(Handle&& other) noexcept : raw_(std::exchange(other.raw_, nullptr)) {}
    ~Handle() { kRelease(raw_); }

    Handle& operator=(Handle other) noexcept {
        std::swap(raw_, other.raw_);
        return *this;
    }

    Raw* get() const { return raw_; }
    explicit operator bool() const { return raw_ != nullptr; }

  protected:
    /// `checked`, for a function that yields a handle.
    template <typename Function, typename... Arguments>
    static Raw* made(Function function, Arguments... arguments) {
        Raw* raw = nullptr;
        checked(function, arguments..., &raw);
        return raw;
    }

    /// A handle with a reference of its own to a borrowed one.
    template <typename Other, typename OtherRaw>
    static Other shared(void (*retain)(OtherRaw*), OtherRaw* borrowed) {
        retain(borrowed);
        return Other(borrowed);
    }

  private:
    Raw* raw_ = nullptr;
};

class Instance : public Handle<weft_instance, weft_instance_retain, weft_instance_release> {
  public:
    using Handle::Handle;

    static Instance create(const weft_instance_desc& desc = {}) { return Instance(made(weft_instance_create, &desc)); }
};

class Bundle : public Handle<weft_bundle, weft_bundle_retain, weft_bundle_release> {
  public:
    using Handle::Handle;
    Bundle(const Instance& instance, const void* bytes, size_t size, uint32_t flags = 0)
        : Handle(made(weft_bundle_create, instance.get(), bytes, size, flags)) {}

    /// They must outlive the bundle.
    void set_weights(const void* bytes, size_t size) const {
        auto desc = sized<weft_buffer_desc>();
        desc.pointer = const_cast<void*>(bytes);
        desc.bytes = size;
        checked(weft_bundle_set_weights, get(), &desc);
    }

    /// A null name means the only entry.
    uint32_t find_entry(const char* name) const {
        uint32_t entry = 0;
        checked(weft_bundle_find_entry, get(), name, &entry);
        return entry;
    }

    uint32_t find_parameter(uint32_t entry, const char* name) const {
        uint32_t parameter = 0;
        checked(weft_bundle_find_parameter, get(), entry, name, &parameter);
        return parameter;
    }
};

class Device : public Handle<weft_device, weft_device_retain, weft_device_release> {
  public:
    using Handle::Handle;
    Device(const Instance& instance, const weft_device_desc& desc)
        : Handle(made(weft_device_open, instance.get(), &desc)) {}
    Device(const Instance& instance, const char* name, const void* native = nullptr)
        : Device(instance, named(name, native)) {}

    /// As the name "best", among the devices that `bundle` has code for.
    static Device best(const Instance& instance, const Bundle& bundle) {
        weft_device_desc desc = named("best", nullptr);
        desc.bundle = bundle.get();
        return {instance, desc};
    }

    weft_device_info info() const {
        auto result = sized<weft_device_info>();
        weft_device_get_info(get(), &result);
        return result;
    }

    void finish() const { checked(weft_device_finish, get()); }
    void destroy() const { weft_device_destroy(get()); }

  private:
    static weft_device_desc named(const char* name, const void* native) {
        auto desc = sized<weft_device_desc>();
        desc.name = name;
        desc.native = native;
        return desc;
    }
};

class Fence : public Handle<weft_fence, weft_fence_retain, weft_fence_release> {
  public:
    using Handle::Handle;
    explicit Fence(const Device& device) : Handle(made(weft_fence_create, device.get())) {}

    void wait() const { checked(weft_fence_wait, get(), WEFT_FOREVER); }

    /// False if the time runs out.
    bool wait_for(uint64_t nanoseconds) const {
        weft_error error;
        const weft_status status = weft_fence_wait(get(), nanoseconds, &error);
        if (status != WEFT_OK && status != WEFT_TIMEOUT) throw Exception(status, error.message);
        return status == WEFT_OK;
    }
};

class Buffer : public Handle<weft_buffer, weft_buffer_retain, weft_buffer_release> {
  public:
    using Handle::Handle;
    Buffer(const Device& device, uint64_t bytes, const char* label = nullptr) : Handle(create(device, bytes, label)) {}

    static Buffer wrap(const Device& device, const weft_buffer_desc& desc) {
        return Buffer(made(weft_buffer_wrap, device.get(), &desc));
    }

    /// Memory at a host or CUDA address, which outlives the work that uses it. It is read-only if `T` is const.
    template <typename T>
    static Buffer wrap(const Device& device, T* pointer, uint64_t bytes) {
        auto desc = sized<weft_buffer_desc>();
        desc.flags = std::is_const_v<T> ? WEFT_BUFFER_READ_ONLY : 0;
        desc.bytes = bytes;
        desc.pointer = const_cast<std::remove_const_t<T>*>(pointer);
        return wrap(device, desc);
    }

    weft_buffer_desc info() const {
        auto result = sized<weft_buffer_desc>();
        checked(weft_buffer_get_info, get(), &result);
        return result;
    }

    void destroy() const { weft_buffer_destroy(get()); }

  private:
    static weft_buffer* create(const Device& device, uint64_t bytes, const char* label) {
        auto desc = sized<weft_buffer_desc>();
        desc.bytes = bytes;
        desc.label = label;
        return made(weft_buffer_create, device.get(), &desc);
    }
};

class View : public Handle<weft_view, weft_view_retain, weft_view_release> {
  public:
    using Handle::Handle;

    /// A packed array in a new buffer.
    View(const Device& device, weft_type type, const Extents& extents)
        : Handle(made(weft_view_allocate, device.get(), type, static_cast<uint32_t>(extents.size()), extents.data())) {}

    /// `strides` counts elements, and is empty for a packed array. `offset` counts bytes.
    View(const Buffer& buffer, weft_type type, const Extents& extents, const Extents& strides = {}, uint64_t offset = 0)
        : Handle(create(buffer, type, extents, strides, offset)) {}

    weft_view_desc info() const {
        auto result = sized<weft_view_desc>();
        weft_view_get_info(get(), &result);
        return result;
    }

    Extents extents() const {
        const weft_view_desc desc = info();
        return {desc.extents, desc.extents + desc.rank};
    }

    Buffer buffer() const { return shared<Buffer>(weft_buffer_retain, weft_view_get_buffer(get())); }

    View crop(uint32_t axis, int64_t start, int64_t extent, int64_t step = 1) const {
        return View(made(weft_view_crop, get(), axis, start, extent, step));
    }

    View slice(uint32_t axis, int64_t index) const { return View(made(weft_view_slice, get(), axis, index)); }

    void write(const void* data, size_t bytes) const { checked(weft_view_write, get(), data, bytes); }
    void read(void* data, size_t bytes) const { checked(weft_view_read, get(), data, bytes); }

    /// `T` is the element type, or for `bool`, `f16` and `bf16` the unsigned integer of its size.
    template <typename T>
    void write(const std::vector<T>& values) const {
        check_element(type_of<T>());
        write(values.data(), values.size() * sizeof(T));
    }

    template <typename T>
    std::vector<T> read() const {
        check_element(type_of<T>());
        size_t count = 1;
        const weft_view_desc desc = info();
        for (uint32_t axis = 0; axis < desc.rank; ++axis) count *= static_cast<size_t>(desc.extents[axis]);
        std::vector<T> values(count);
        read(values.data(), count * sizeof(T));
        return values;
    }

    void copy_from(const View& source, const Fence& fence = {}) const {
        checked(weft_view_copy, get(), source.get(), fence.get());
    }

  private:
    static weft_view* create(const Buffer& buffer, weft_type type, const Extents& extents, const Extents& strides,
                             uint64_t offset) {
        if (!strides.empty() && strides.size() != extents.size()) {
            throw Exception(WEFT_INVALID_ARGUMENT, "a view needs a stride for each axis, or none");
        }
        auto desc = sized<weft_view_desc>();
        desc.type = type;
        desc.rank = static_cast<uint32_t>(extents.size());
        desc.offset = offset;
        desc.extents = extents.data();
        desc.strides = strides.empty() ? nullptr : strides.data();
        return made(weft_view_create, buffer.get(), &desc);
    }

    void check_element(weft_type given) const {
        const weft_type type = info().type;
        const bool is_half = type == WEFT_F16 || type == WEFT_BF16;
        if (given == type || (given == WEFT_U8 && type == WEFT_BOOL) || (given == WEFT_U16 && is_half)) return;
        const std::string message =
            std::string("the view holds ") + weft_type_name(type) + ", not " + weft_type_name(given);
        throw Exception(WEFT_INVALID_ARGUMENT, message.c_str());
    }
};

class Program : public Handle<weft_program, weft_program_retain, weft_program_release> {
  public:
    Program() = default;
    Program(const Device& device, Bundle bundle, const char* label = nullptr)
        : Handle(made(weft_program_create, device.get(), bundle.get(), label)), bundle_(std::move(bundle)) {}

    /// With an instance and a device of its own.
    static Program open(const char* device, const void* bytes, size_t size, uint32_t flags = 0) {
        return Program(made(weft_program_open, device, bytes, size, flags));
    }

    const Bundle& bundle() const { return bundle_; }
    Device device() const { return shared<Device>(weft_device_retain, weft_program_get_device(get())); }

  private:
    explicit Program(weft_program* raw)
        : Handle(raw), bundle_(shared<Bundle>(weft_bundle_retain, weft_program_get_bundle(raw))) {}

    Bundle bundle_;
};

class Invocation : public Handle<weft_invocation, weft_invocation_retain, weft_invocation_release> {
  public:
    Invocation() = default;
    /// A null `entry` means the only one.
    explicit Invocation(const Program& program, const char* entry = nullptr, const char* label = nullptr)
        : Invocation(program, program.bundle().find_entry(entry), label) {}

    /// `value` is a `View` or a number.
    template <typename Value>
    Invocation& set(const char* name, const Value& value) {
        set_at(bundle_.find_parameter(entry_, name), value);
        return *this;
    }

    /// Every argument, in the signature's order.
    template <typename... Values>
    Invocation& bind(const Values&... values) {
        [[maybe_unused]] uint32_t parameter = 0;
        (set_at(parameter++, values), ...);
        return *this;
    }

    Invocation& set_scratch(const Buffer& arena) {
        checked(weft_invocation_set_scratch, get(), arena.get());
        return *this;
    }

    Invocation& reset_state() {
        checked(weft_invocation_reset, get());
        return *this;
    }

    Invocation& set_interrupt(const volatile uint32_t* flag) {
        checked(weft_invocation_set_interrupt, get(), flag);
        return *this;
    }

    weft_invocation_info plan() {
        auto info = sized<weft_invocation_info>();
        checked(weft_invocation_plan, get(), &info);
        return info;
    }

    void run(const Fence& fence = {}) { checked(weft_invocation_run, get(), fence.get()); }

    /// Runs once and waits. It takes every argument in the signature's order, each a `HostArray` or a number.
    template <typename... Values>
    void call(const Values&... values) {
        auto entry = sized<weft_entry_info>();
        if (weft_bundle_get_entry(bundle_.get(), entry_, &entry) == WEFT_OK &&
            entry.parameter_count != sizeof...(values)) {
            throw Exception(WEFT_INVALID_ARGUMENT, "a call needs one argument for each parameter");
        }
        std::array<weft_shape, sizeof...(values)> shapes = {};
        std::array<const void*, sizeof...(values)> arrays = {};
        [[maybe_unused]] uint32_t index = 0;
        ((arrays[index] = describe(index, values, shapes[index]), ++index), ...);
        checked(weft_invocation_call, get(), nullptr, shapes.data(), arrays.data());
    }

    /// In nanoseconds, for all the repeats together.
    uint64_t time(uint32_t repeats = 1) {
        uint64_t nanoseconds = 0;
        checked(weft_invocation_time, get(), repeats, &nanoseconds);
        return nanoseconds;
    }

    std::vector<weft_span> trace() {
        std::vector<weft_span> spans(plan().dispatch_count);
        checked(weft_invocation_trace, get(), spans.data(), static_cast<uint32_t>(spans.size()));
        return spans;
    }

  protected:
    Invocation(const Program& program, uint32_t entry, const char* label)
        : Handle(made(weft_invocation_create, program.get(), entry, label)), bundle_(program.bundle()), entry_(entry) {}

  private:
    /// Throws unless the parameter has one of these roles. The C interface cannot see what is const or a number.
    void require_role(uint32_t parameter, weft_role first, weft_role last, const char* problem) const {
        auto info = sized<weft_parameter_info>();
        if (weft_bundle_get_parameter(bundle_.get(), entry_, parameter, &info) != WEFT_OK) return;
        if (info.role < first || info.role > last)
            throw Exception(WEFT_INVALID_ARGUMENT, (std::string("'") + info.name + "' " + problem).c_str());
    }

    /// Fills in `shape`, and returns the argument's memory.
    template <typename T, size_t kRank, weft_type kType>
    const void* describe(uint32_t parameter, const HostArray<T, kRank, kType>& array, weft_shape& shape) const {
        static_assert(kRank <= WEFT_MAX_RANK);
        require_role(parameter, WEFT_INPUT, WEFT_INOUT, "must be a scalar, but an array was given");
        if (std::is_const_v<T>) require_role(parameter, WEFT_INPUT, WEFT_INPUT, "is written, but its array is const");
        shape.type = kType;
        for (const int64_t extent : array.extents) shape.extents[shape.rank++] = extent;
        return array.data;
    }

    template <typename T>
    const void* describe(uint32_t parameter, T number, weft_shape& shape) const {
        require_role(parameter, WEFT_SCALAR, WEFT_SCALAR, "must be an array, but a scalar was given");
        shape.type = type_of<T>();
        shape.value = value_of(number);
        return nullptr;
    }

    void set_at(uint32_t parameter, const View& view) {
        checked(weft_invocation_set_view, get(), parameter, view.get());
    }

    template <typename T>
    void set_at(uint32_t parameter, T number) {
        checked(weft_invocation_set_scalar, get(), parameter, type_of<T>(), value_of(number));
    }

    Bundle bundle_;
    uint32_t entry_ = 0;
};

}  // namespace v1
}  // namespace weft
