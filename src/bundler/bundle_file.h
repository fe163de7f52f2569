// A bundle and its weights, as files hold them.
#pragma once

#include <string>
#include <vector>

#include "support/shared_bytes.h"

namespace weft {

struct BundleParts {
    std::vector<uint8_t> bytes;  ///< Without the weights.
    SharedBytes weights;         ///< Empty if there are none.

    /// The pieces of one file that holds both.
    std::vector<SharedBytes> pieces() const;
    std::vector<uint8_t> whole() const;
};

/// Takes a file's contents apart. Weights that have a file of their own are looked for beside `path`. What is not a
/// bundle is passed on as it is, for the runtime to refuse.
Result<BundleParts> split_bundle(const SharedBytes& contents, const std::string& path);

/// Returns the bundle with the name of its weights' own file, or with none.
Result<std::vector<uint8_t>> with_weights_file(const std::vector<uint8_t>& bytes, const std::string& name);

}  // namespace weft
