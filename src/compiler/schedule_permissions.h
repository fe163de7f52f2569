#pragma once

#include "compiler/syntax/schedule.h"
#include "compiler/transform/permissions.h"

namespace weft {

/// Returns what a block, which may be null, leaves the transforms free to do. None has run on `pipeline` yet.
transforms::Permissions permissions_of(Pipeline& pipeline, const graph::Entry& written, const ast::Schedule* block);

}  // namespace weft
