// Operators that the user supplies as pipelines.
#pragma once

#include "nn/network.h"

namespace weft::nn {

struct OwnOperators {
    struct Parameter {
        std::string name;
        bool is_array = false;
    };

    std::string path;                                         ///< Of their source, as an import spells it.
    std::string folder;                                       ///< Where that path starts.
    std::map<std::string, std::vector<Parameter>> pipelines;  ///< With their inputs.

    /// Whether there is a pipeline of the operator's name, with `_` for all that is not a letter or a digit.
    bool has(std::string_view op) const;

    /// Returns the text of a scalar argument, if the operator has a value of that name.
    using Scalars = FunctionRef<std::optional<std::string>(const std::string& name)>;
    /// Passes `operands` for the pipeline's arrays. `results` have the types and shapes that the model declares.
    Values call(Network& network, std::string_view op, const Values& operands, Scalars scalars, Values results) const;
    /// The place among the arrays of the one called `name`.
    std::optional<size_t> array_named(std::string_view op, std::string_view name) const;
};

/// The refusal of a model that has operators which neither Weft nor the user has.
Error lacking(const std::set<std::string>& operators);

}  // namespace weft::nn
