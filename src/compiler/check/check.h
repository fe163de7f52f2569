// The front end's door: source text in, checked stage graphs out.
#pragma once

#include <string>

#include "compiler/graph/entry.h"
#include "support/function_ref.h"

namespace weft {

/// Returns the bytes of a file that a program imports. The path is already joined to the importing file's folder.
using FileReader = FunctionRef<Result<std::string>(const std::string& path)>;

/// Parses and checks a file's bytes, and those of its imports. An error's message is ready to show.
Result<graph::Program> check_program(const std::string& path, const std::string& bytes, FileReader read_file);

}  // namespace weft
