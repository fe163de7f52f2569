// The language server's door.
#pragma once

#include "support/result.h"

namespace weft::lsp {

/// Answers an editor on the standard input and output, until it says "exit" or closes the input. Fails if it had not
/// first asked for a "shutdown", as the protocol wants.
Status serve();

}  // namespace weft::lsp
