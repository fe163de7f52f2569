#pragma once

#include <string>
#include <vector>

#include "support/function_ref.h"
#include "support/result.h"

namespace weft::tools {

/// How many cores this process may use.
size_t count_cores();

/// Does `count` tasks on all cores, each in a copy of this process, so that one which takes too long can be ended.
/// A task must not touch a device. `go_on` is asked many times a second; once it says no, the rest fail.
std::vector<Result<std::string>> run_in_workers(size_t count, double most_seconds_each,
                                                FunctionRef<Result<std::string>(size_t)> task,
                                                FunctionRef<bool()> go_on);

}  // namespace weft::tools
