// A bundle and its entries' signatures, with no device.
#pragma once

#include <nanobind/nanobind.h>

#include <map>
#include <string>
#include <vector>

#include "devices.h"

#include "bundler/bundle_file.h"

namespace weft::python {

namespace nb = nanobind;

class LoadedBundle {
  public:
    explicit LoadedBundle(BundleParts given);
    LoadedBundle(const LoadedBundle&) = delete;
    LoadedBundle& operator=(const LoadedBundle&) = delete;
    ~LoadedBundle();

    std::vector<std::string> entry_names() const;
    const Program& program_on(OpenDevice& device);
    /// Whether a run leaves what it does not store, as a kernel does. A pipeline writes all of its outputs.
    bool keeps_outputs(const std::string& entry_name) const;
    /// Whether any plan in it repeats dispatches.
    bool has_loops() const;
    /// The plan of the entry's family as (operation, a, b, c, value), and each parameter's extents as steps of it.
    nb::tuple shape_plan(const std::string& entry_name) const;

    /// One file's worth, with the weights.
    nb::bytes data() const;

    BundleParts parts;
    Bundle bundle;

  private:
    std::map<const OpenDevice*, Program> programs_;
};

/// The arguments of a whole call, and the piece of each array that takes part in computing a region.
struct Cut {
    std::vector<weft_shape> shapes;
    std::vector<weft_region> regions;
};

class Signature {
  public:
    Signature(const LoadedBundle& loaded, std::string entry_name);

    /// Converts a Python number for a scalar parameter.
    weft_shape scalar(size_t parameter, nb::handle value) const;
    /// Completes a call whose arguments before the outputs are given: each array as its shape, each scalar as itself.
    std::vector<weft_shape> infer(nb::handle arguments) const;
    /// `boxes` has (begin, extents) for each output. `with_regions` holds the entry for them.
    Cut cut(const LoadedBundle& with_regions, nb::handle arguments, nb::handle boxes) const;

    std::string name;
    Bundle bundle;
    uint32_t entry;
    std::vector<weft_parameter_info> parameters;
    std::vector<weft_dimension_info> dimensions;
    std::vector<uint32_t> given;    ///< The parameters that a caller must give, in order.
    std::vector<uint32_t> outputs;  ///< The others.
};

}  // namespace weft::python
