// The front end's door: source text in, checked stage graphs out.
#pragma once

#include <string>

#include "compiler/graph/entry.h"
#include "support/function_ref.h"

namespace weft {

/// Returns the bytes of a file that a program imports. The path is already joined to the importing file's folder.
using FileReader = FunctionRef<Result<std::string>(const std::string& path)>;

struct Checked {
    graph::Program program;     ///< Without the entries that have mistakes.
    std::vector<Error> errors;  ///< In the order of the text.
};

/// Parses and checks a file's bytes, and those of its imports, going on after each mistake where it can. `instances`
/// names the generic entries to make, as "flip<u8>".
Checked check_text(const std::string& path, const std::string& bytes, FileReader read_file,
                   const std::vector<std::string>& instances = {});

/// As `check_text`, with any mistakes as one error whose message is ready to show.
Result<graph::Program> check_program(const std::string& path, const std::string& bytes, FileReader read_file,
                                     const std::vector<std::string>& instances = {});

/// Checks a program again from the text that it holds.
Result<graph::Program> check_again(const Sources& sources, const std::vector<std::string>& instances);

}  // namespace weft
