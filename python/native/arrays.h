// Other libraries' arrays, seen without a copy. weft/_frameworks.py says what differs between the libraries.
#pragma once

#include <array>

#include "devices.h"
#include "dlpack.h"

namespace weft::python {

namespace nb = nanobind;

/// A `Framework` of weft/_frameworks.py, with what a call asks of it read in advance.
struct Framework {
    nb::object self;
    const dlpack::Exchange* exchange = nullptr;
    bool uses_buffers = false;
    bool has_streams = false;
    bool needs_resolving = false;
    bool is_mutable = true;
    /// These are null unless it has automatic differentiation.
    nb::object is_recording, follows, mark_written;

    /// Whether an array requires a gradient, and the operations on such arrays are being recorded.
    bool is_following(nb::handle array) const;
    void* current_stream(int cuda_index) const;
};

const Framework& framework_of(nb::handle array);

/// Where an array's elements lie. What is beyond its rank is zero.
struct Placement {
    uintptr_t address = 0;
    weft_type type = WEFT_BOOL;
    uint32_t rank = 0;
    std::array<int64_t, WEFT_MAX_RANK> extents = {};
    std::array<int64_t, WEFT_MAX_RANK> strides = {};  ///< In elements.

    bool operator==(const Placement&) const = default;
    View view_on(const OpenDevice& device) const;
};

/// Keeps an array's memory where it is, until `release`.
class Loan {
  public:
    Loan() = default;
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { release(); }

    /// With `in_own_stream` the work will go on the framework's current stream. Otherwise the stream of
    /// `open_home(cuda_index, false)` is made to wait for the array.
    void take(nb::handle array, const Framework& framework, const char* name, bool is_written, bool in_own_stream);
    /// `take` for a caller's array, which may mean more than its memory holds. `is_recorded` is whether the framework
    /// `is_recording`, or `is_following` the array.
    void take_given(nb::handle array, const Framework& framework, const char* name, bool is_written, bool in_own_stream,
                    bool is_recorded);
    /// Completes a write that went to a copy.
    void write_back() const;
    void release();

    Placement placement;
    int cuda_index = kHost;

  private:
    bool take_buffer(nb::handle array);
    void take_capsule(nb::handle array, const Framework& framework, const char* name, bool is_written,
                      bool in_own_stream);
    void read(const dlpack::Tensor& tensor, const char* name);

    Py_buffer buffer_ = {};
    nb::object resolved_;
    nb::object held_;
    nb::object write_back_;
    bool is_read_only_ = false;
};

/// A new packed array in Weft's own memory, as an object with `__dlpack__`.
nb::object allocate_array(const OpenDevice& home, const weft_shape& shape, bool is_zeroed);

nb::tuple tuple_of(const int64_t* extents, uint32_t rank);

}  // namespace weft::python
