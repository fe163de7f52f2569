#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/result.h"

namespace weft {

struct SourceFile {
    std::string path;
    std::string text;  ///< UTF-8, without a byte-order mark, lines ending in '\n'; or foreign code, as it is.
};

class WeightStore;

/// The files of one program, the main one first.
struct Sources {
    std::vector<SourceFile> files;
    std::shared_ptr<WeightStore> weights;  ///< What its `load`s find. Copies of a program share it.

    /// "FILE:LINE:COLUMN".
    std::string where(Location location) const;

    /// "FILE:LINE:COLUMN: error: message", the source line, a caret and the remedy; or just the message and remedy.
    std::string describe(const Error& error) const;
};

}  // namespace weft
