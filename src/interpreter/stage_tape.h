#pragma once

#include "interpreter/signature.h"
#include "interpreter/tape.h"

namespace weft::interpreter {

/// What a stage's tape pauses for.
struct StageRequest {
    enum class Kind : uint8_t {
        Read,   ///< `value` = stage `target` at `operands`, each an `i64`. The stage is never an `Extend`.
        Write,  ///< The running stage at `operands` = `value`.
        Call,   ///< `value` = function `target` of `operands`.
        End,    ///< `operands` are the results, if any.
    };

    Kind kind = Kind::End;
    uint32_t target = 0;
    Register value = 0;
    Registers operands;
    Location location;
};

/// Graph expressions as a tape, for one call: the signature's values are constants in it.
struct StageTape {
    /// Writes a `Pure` or `Extend` stage at one point, or runs an `Update` for one value of its free variables.
    static StageTape of_stage(const graph::Entry& entry, Signature& signature, const graph::Stage& stage);
    /// Computes expressions that have no free variable.
    static StageTape of_values(const graph::Entry& entry, Signature& signature, const graph::ExprList& values);

    Tape tape;
    Registers variables;  ///< Set by whoever runs the tape.
    std::vector<StageRequest> requests;
};

}  // namespace weft::interpreter
