#pragma once

#include <string>
#include <vector>

#include "job/arguments.h"

namespace weft::tools {

/// The files that a call's results go to: all of them, or none.
class Outputs {
  public:
    /// Before the run, so that a bad name or folder costs no waiting.
    static Result<Outputs> open(const Call& call, bool lossy);

    /// `results` has an item for each parameter.
    Status save(const std::vector<arrays::Array>& results);

  private:
    struct Output {
        size_t parameter = 0;
        std::string name;
        arrays::Destination destination;
    };

    Status add(size_t parameter, const Call& call, bool lossy);

    std::vector<Output> saved_;
    std::vector<PendingFile> files_;  ///< One for each of `saved_`.
    std::vector<Output> printed_;
};

}  // namespace weft::tools
