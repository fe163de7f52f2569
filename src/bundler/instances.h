// Chooses the instances of a program's generic entries. Every interface comes this way.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/entry.h"

namespace weft {

/// What a call gives for one input.
struct ArgumentType {
    Type type = Type::I32;
    size_t rank = 0;
};

/// The generic entry called `name`. If that is empty: the program's one entry, provided that it is generic.
const graph::Generic* generic_named(const graph::Program& program, std::string_view name);

/// Returns the name of the instance that takes these inputs. Arrays decide a type before scalars do.
Result<std::string> instance_taking(const graph::Generic& generic, const std::map<std::string, ArgumentType>& inputs);

/// Returns the instances that `--types` asks of the entry `name`, or of every entry if that is empty. `types` is as
/// "T=u8,f32,C=1". A pack that it leaves out has no axes, and one. An entry whose types it leaves out has no instance.
Result<std::vector<std::string>> instances_listed(const graph::Program& program, std::string_view name,
                                                  std::string_view types);

/// Returns the program with these instances among its entries.
Result<graph::Program> instantiate(graph::Program program, const std::vector<std::string>& instances);

}  // namespace weft
