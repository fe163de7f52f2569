#pragma once

#include <optional>

#include "arrays.h"
#include "call_key.h"
#include "signature.h"

namespace weft::python {

/// One parameter's part in a call.
struct Argument {
    nb::object value;
    const Framework* framework = nullptr;
    Loan loan;
    bool is_new = false;  ///< An output that the call has made.
};

/// Raises what the signature has against the given arguments, which are on loan.
void check_call(const Signature& signature, const std::vector<Argument>& arguments);

/// An invocation, with what it was last given, so that a call like the last one redoes nothing. It serves one call
/// at a time, and holds no array between calls.
class Lane {
  public:
    /// The arrays lie on `home`. If `device` cannot reach them, they are copied there and back.
    Lane(const Signature& signature, const std::optional<Cut>& cut, LoadedBundle& code, OpenDevice& home,
         OpenDevice& device);

    /// The given arrays are on loan. Leaves a new array in each output that had none.
    void run(std::vector<Argument>& arguments, const Framework& framework, bool in_own_stream);

    const OpenDevice& home;
    const OpenDevice& device;
    const LoadedBundle& code;
    CallKey key;               ///< Of the last call, by which `code` was chosen.
    bool reads_views = false;  ///< `code` is for just the key's views.

  private:
    void settle_shapes(const std::vector<Argument>& arguments);
    void make_output(uint32_t index, Argument& argument, const Framework& framework, bool in_own_stream);
    nb::object borrow_scratch(const Framework& framework);
    void run_in_place(const std::vector<Argument>& arguments, const Framework& framework);
    void run_on_copies(const std::vector<Argument>& arguments);
    void mark_written(const std::vector<Argument>& arguments) const;

    const Signature& signature_;
    const std::optional<Cut>& cut_;
    Invocation invocation_;
    bool zeroes_outputs_;
    bool has_loops_;

    bool has_shapes_ = false;
    std::vector<weft_shape> shapes_;
    const Framework* maker_framework_ = nullptr;
    std::vector<nb::object> makers_;  ///< For each output, what allocates it; None if Weft does.
    std::vector<std::optional<Placement>> placements_;
    Placement scratch_;
};

}  // namespace weft::python
