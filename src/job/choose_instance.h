// Picks the instance of a generic entry that takes the command line's arguments.
#pragma once

#include <map>

#include "arrays/array_file.h"
#include "bundle/description.h"
#include "job/options.h"

namespace weft::tools {

/// Files that have been read already, by their parameters' names. A pipe can be read only once.
using EarlyFiles = std::map<std::string, arrays::Loaded>;

/// Returns the instance's name.
Result<std::string> choose_instance(const graph::Generic& generic, const Options& options, EarlyFiles& files);

/// Returns the name of the bundle's entry that `--entry` means: that itself, unless it names a generic.
Result<std::string> choose_instance(const bundle::Bundle& bundle, const Options& options, EarlyFiles& files);

}  // namespace weft::tools
