#pragma once

#include <map>

#include "compiler/gradient/statements.h"

namespace weft::gradient {

struct Backward {
    struct Parameter {
        StageId stage = 0;           ///< It has the name and the type.
        ExprList shape;              ///< As it was written.
        std::optional<Expr> scalar;  ///< The leaf that stands for it, if it is no array.
    };

    std::vector<Parameter> inputs;
    std::vector<Parameter> outputs;
    Block body;
    std::vector<uint32_t> imports;      ///< The files that declare the kernels that it calls.
    std::map<uint64_t, size_t> slopes;  ///< The `fn`s that stand for their derivatives, and by which argument.
};

/// Returns a file that holds the pipeline `name`. Its paths start from the folder of the program's main file.
std::string write_source(Pipeline& pipeline, const Sources& sources, const Backward& backward, const std::string& name);

}  // namespace weft::gradient
