#include "arrays.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "errors.h"

namespace weft::python {
namespace {

using dlpack::Code;

constexpr weft_type kNoType = WEFT_NONE;

/// In the order of weft.h's types.
constexpr Code kCodes[] = {Code::Bool, Code::Int,  Code::Int,   Code::Int,    Code::Int,   Code::UInt, Code::UInt,
                           Code::UInt, Code::UInt, Code::Float, Code::Bfloat, Code::Float, Code::Float};

weft_type type_of(Code code, size_t bits) {
    for (weft_type type = 0; type < std::size(kCodes); ++type) {
        if (kCodes[type] == code && size_t{weft_type_size(type)} * 8 == bits) return type;
    }
    return kNoType;
}

weft_type type_of(const Py_buffer& buffer) {
    const char* format = buffer.format != nullptr ? buffer.format : "B";
    if (*format == '@' || *format == '=' || *format == '<') ++format;
    if (format[0] == 0 || format[1] != 0) return kNoType;
    for (const auto& [letters, code] : {std::pair("fde", Code::Float), std::pair("BHILQN", Code::UInt),
                                        std::pair("bhilqn", Code::Int), std::pair("?", Code::Bool)}) {
        if (std::strchr(letters, *format) != nullptr) return type_of(code, buffer.itemsize * 8);
    }
    return kNoType;
}

const dlpack::Exchange* exchange_of(nb::handle type) {
    const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
    const auto* exchange =
        static_cast<const dlpack::Exchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    while (exchange != nullptr && exchange->version.major != dlpack::kMajorVersion) exchange = exchange->older;
    return exchange != nullptr && exchange->describe != nullptr ? exchange : nullptr;
}

int cuda_index_of(int32_t device_type, int32_t device_id, const char* name) {
    if (device_type == dlpack::kCpu || device_type == dlpack::kCudaHost) return kHost;
    if (device_type == dlpack::kCuda || device_type == dlpack::kCudaManaged) return device_id;
    raise("ArgumentError", fmt::format("'{}' is on a device of DLPack's type {}, but must be on the host or on CUDA",
                                       name, device_type));
}

/// Whether a tensor stands for the negative of its memory.
bool is_negated(nb::handle tensor) {
    static const nb::handle is_neg = PyUnicode_InternFromString("is_neg");
    return tensor.attr(is_neg)().ptr() == Py_True;
}

/// Turns a library's refusal to lend an array into an error that names the parameter.
[[noreturn]] void refuse_loan(const nb::python_error& error, const char* name) {
    if (!error.matches(PyExc_BufferError) && !error.matches(PyExc_RuntimeError)) throw nb::python_error(error);
    const std::string reason = nb::str(error.value()).c_str();
    raise("ArgumentError",
          fmt::format("'{}' is not a plain array in memory: {}", name, reason.substr(0, reason.find('\n'))));
}

}  // namespace

bool Framework::is_following(nb::handle array) const {
    static const nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
    return follows.is_valid() && nb::getattr(array, requires_grad).ptr() == Py_True && follows().ptr() == Py_True;
}

void* Framework::current_stream(int cuda_index) const {
    if (exchange == nullptr) return reinterpret_cast<void*>(nb::cast<uintptr_t>(self.attr("stream")(cuda_index)));
    void* stream = nullptr;
    if (exchange->current_stream(dlpack::kCuda, cuda_index, &stream) != 0) throw nb::python_error();
    return stream;
}

const Framework& framework_of(nb::handle array) {
    static auto* const known = new std::unordered_map<PyObject*, Framework>;
    const nb::handle type = array.type();
    if (const auto found = known->find(type.ptr()); found != known->end()) return found->second;
    const nb::object self = nb::module_::import_("weft._frameworks").attr("framework_of")(type);
    const auto flag = [&](const char* name) { return nb::cast<bool>(self.attr(name)); };
    Framework made{self,
                   flag("has_streams") ? exchange_of(type) : nullptr,
                   flag("uses_buffers"),
                   flag("has_streams"),
                   flag("needs_resolving"),
                   flag("is_mutable")};
    if (flag("has_gradients")) {
        made.is_recording = self.attr("is_recording");
        made.follows = self.attr("follows");
        made.mark_written = self.attr("mark_written");
    }
    return known->emplace(type.inc_ref().ptr(), std::move(made)).first->second;
}

View Placement::view_on(const OpenDevice& device) const {
    const bool is_empty = std::find(extents.begin(), extents.begin() + rank, 0) != extents.begin() + rank;
    const weft_view_desc desc = {.size = sizeof desc,
                                 .type = type,
                                 .rank = rank,
                                 .offset = is_empty ? 0 : address - kFirstAddress,
                                 .extents = extents.data(),
                                 .strides = is_empty ? nullptr : strides.data()};
    weft_view* view = nullptr;
    checked(weft_view_create, device.addresses.get(), &desc, &view);
    return View(view);
}

bool Loan::take_buffer(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) {
        buffer_.obj = nullptr;
        PyErr_Clear();
        return false;
    }
    placement = {reinterpret_cast<uintptr_t>(buffer_.buf), type_of(buffer_), static_cast<uint32_t>(buffer_.ndim)};
    is_read_only_ = buffer_.readonly != 0;
    if (placement.type == kNoType || placement.rank > WEFT_MAX_RANK) return false;
    const int shift = __builtin_ctzll(buffer_.itemsize);
    uintptr_t bits = placement.address;
    Py_ssize_t packed = buffer_.itemsize;
    for (uint32_t axis = placement.rank; axis-- > 0; packed *= buffer_.shape[axis]) {
        const Py_ssize_t stride = buffer_.strides != nullptr ? buffer_.strides[axis] : packed;
        placement.extents[axis] = buffer_.shape[axis];
        placement.strides[axis] = stride >> shift;
        if (buffer_.shape[axis] > 1) bits |= stride;
    }
    return (bits & (buffer_.itemsize - 1)) == 0;
}

void Loan::read(const dlpack::Tensor& tensor, const char* name) {
    cuda_index = cuda_index_of(tensor.device.device_type, tensor.device.device_id, name);
    placement = {reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset,
                 tensor.dtype.lanes == 1 ? type_of(Code{tensor.dtype.code}, tensor.dtype.bits) : kNoType,
                 static_cast<uint32_t>(tensor.ndim)};
    if (placement.type == kNoType)
        raise("ArgumentError", fmt::format("'{}' has an element type that Weft lacks", name));
    if (placement.rank > WEFT_MAX_RANK) raise("ArgumentError", fmt::format("'{}' has more than 8 axes", name));
    // CuPy divides its strides in bytes as unsigned numbers, which loses the top bits of a negative one.
    const int shift = __builtin_ctz(weft_type_size(placement.type));
    int64_t packed = 1;
    for (uint32_t axis = placement.rank; axis-- > 0; packed *= tensor.shape[axis]) {
        placement.extents[axis] = tensor.shape[axis];
        placement.strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] << shift >> shift : packed;
    }
    if (placement.address < kFirstAddress && packed != 0)
        raise("ArgumentError", fmt::format("'{}' has no memory behind it", name));
}

void Loan::take_capsule(nb::handle array, const Framework& framework, const char* name, bool is_written,
                        bool in_own_stream) {
    nb::object stream = nb::int_(-1);
    if (!in_own_stream) {
        const nb::object place = array.attr("__dlpack_device__")();
        const int index = cuda_index_of(nb::cast<int32_t>(nb::int_(place[0])), nb::cast<int32_t>(place[1]), name);
        const auto* native =
            index == kHost ? nullptr : static_cast<const weft_cuda_native*>(open_home(index, false).info.native);
        stream = native == nullptr ? nb::none() : nb::cast(reinterpret_cast<uintptr_t>(native->stream));
    }
    // It is not consumed, so it gives the memory back when it is dropped.
    try {
        held_ = framework.self.attr("export")(array, stream, is_written);
    } catch (const nb::python_error& error) {
        refuse_loan(error, name);
    }
    if (PyCapsule_IsValid(held_.ptr(), "dltensor") != 0)
        return read(*static_cast<const dlpack::Tensor*>(PyCapsule_GetPointer(held_.ptr(), "dltensor")), name);
    const auto* versioned =
        static_cast<const dlpack::Versioned*>(PyCapsule_GetPointer(held_.ptr(), "dltensor_versioned"));
    if (versioned == nullptr) throw nb::python_error();
    if (versioned->version.major != dlpack::kMajorVersion)
        raise("ArgumentError", fmt::format("'{}' comes in version {} of DLPack", name, versioned->version.major));
    if (is_written && (versioned->flags & dlpack::kIsCopied) != 0)
        raise("ArgumentError", fmt::format("cannot write '{}': its library lends only a copy of it", name));
    is_read_only_ = (versioned->flags & dlpack::kReadOnly) != 0;
    read(versioned->tensor, name);
}

void Loan::take(nb::handle array, const Framework& framework, const char* name, bool is_written, bool in_own_stream) {
    is_read_only_ = false;
    cuda_index = kHost;
    if (framework.exchange != nullptr && in_own_stream) {
        dlpack::Tensor tensor;
        if (framework.exchange->describe(array.ptr(), &tensor) != 0) refuse_loan(nb::python_error(), name);
        read(tensor, name);
    } else if (!framework.uses_buffers) {
        take_capsule(array, framework, name, is_written, in_own_stream);
    } else if (!take_buffer(array)) {
        release();
        const nb::object tamed = framework.self.attr("tame")(array, name, is_written);
        if (!take_buffer(tamed[0])) raise("ArgumentError", fmt::format("'{}' has more than 8 axes", name));
        if (nb::cast<bool>(tamed[1])) placement.type = WEFT_BF16;
        if (!tamed[2].is_none()) write_back_ = tamed[2];
    }
    if (is_written && (is_read_only_ || !framework.is_mutable))
        raise("ArgumentError", fmt::format("cannot write '{}': it is read-only", name));
}

void Loan::take_given(nb::handle array, const Framework& framework, const char* name, bool is_written,
                      bool in_own_stream, bool is_recorded) {
    if (!framework.needs_resolving && !(framework.is_recording.is_valid() && (is_recorded || is_negated(array))))
        return take(array, framework, name, is_written, in_own_stream);
    const nb::object resolved = framework.self.attr("resolve")(array, name);
    take(resolved, framework, name, is_written, in_own_stream);
    resolved_ = resolved;
    if (is_written && !resolved.is(array)) write_back_ = framework.self.attr("writer")(array, resolved);
}

void Loan::write_back() const {
    if (write_back_.is_valid()) write_back_();
}

void Loan::release() {
    if (buffer_.obj != nullptr) PyBuffer_Release(&buffer_);
    held_.reset();
    resolved_.reset();
    write_back_.reset();
}

nb::object allocate_array(const OpenDevice& home, const weft_shape& shape, bool is_zeroed) {
    const View view(home.device, shape.type, Extents(shape.extents, shape.extents + shape.rank));
    const weft_buffer_desc memory = view.buffer().info();
    if (is_zeroed) {
        const Extents repeating(shape.rank, 0);
        const View zero(home.device, WEFT_U64, {});
        zero.write(std::vector<uint64_t>(1));
        view.copy_from(View(zero.buffer(), shape.type, view.extents(), repeating));
    }
    struct Owner {
        View view;
        const OpenDevice& home;
    };
    const nb::capsule owner(new Owner{view, home}, [](void* held) noexcept {
        if (!static_cast<Owner*>(held)->home.is_inherited()) delete static_cast<Owner*>(held);
    });
    const std::vector<size_t> extents(shape.extents, shape.extents + shape.rank);
    const nb::dlpack::dtype type = {static_cast<uint8_t>(kCodes[shape.type]),
                                    static_cast<uint8_t>(8 * weft_type_size(shape.type)), 1};
    const bool is_host = home.cuda_index == kHost;
    return nb::cast(nb::ndarray<nb::array_api>(memory.pointer, shape.rank, extents.data(), owner, nullptr, type,
                                               is_host ? dlpack::kCpu : dlpack::kCuda, is_host ? 0 : home.cuda_index));
}

nb::tuple tuple_of(const int64_t* extents, uint32_t rank) {
    nb::list items;
    for (uint32_t axis = 0; axis < rank; ++axis) items.append(extents[axis]);
    return nb::tuple(items);
}

}  // namespace weft::python
