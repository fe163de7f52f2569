// From the command line's `name=value` words to a call that the entry's shape family accepts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "arrays/array_file.h"
#include "job/choose_instance.h"
#include "job/options.h"
#include "job/runtime.h"

namespace weft::tools {

struct Argument {
    std::string name;
    weft_role role = WEFT_SCALAR;
    arrays::Signature signature;
    arrays::Array value;        ///< A scalar has one element. An output has a shape and no bytes.
    bool given = false;         ///< The command line gave its value.
    bool sizes_arrays = false;  ///< A scalar that an extent depends on.
    std::string destination;    ///< Where its result goes, if anywhere.
    std::string source;         ///< The file that it was read from, if any.
    arrays::Metadata metadata;  ///< Of that file.

    bool is_written() const { return role == WEFT_OUTPUT || role == WEFT_INOUT; }
};

struct Call {
    std::vector<Argument> arguments;  ///< One for each parameter.
    bool deep_images = false;         ///< An input was a 16-bit image.
    /// The value of every dimension, and of each scalar that sizes an array or that `--shape` names.
    ShapeProfile exact_profile;
    /// What the code is specialised on. A scalar that only `--shape` names has the range given there, as in `build`.
    ShapeProfile compiled_profile;
    ShapeProfile every_size;  ///< The value of every dimension and integer scalar.
};

enum class Missing : uint8_t {
    Refuse,
    SkipOutputs,
    Invent,  ///< Outputs are skipped, inputs are random, and scalars have a plain value.
};

Result<Call> bind_arguments(weft_bundle* bundle, uint32_t entry, const bundle::Family& family, const Options& options,
                            Missing missing, EarlyFiles files);

/// Puts a parameter's name before a message.
inline Error about(const std::string& name, const Error& error) {
    return {name + ": " + error.message, {}, error.remedy};
}

/// A scalar as the runtime takes it.
weft_value to_value(Scalar scalar);

}  // namespace weft::tools
