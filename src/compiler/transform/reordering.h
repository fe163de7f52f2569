#pragma once

#include "compiler/bounds/pipeline.h"

namespace weft::transforms {

/// Whether a reduction's terms may be joined in another order.
inline bool may_reorder(const Pipeline& pipeline, const graph::Node& reduce) {
    return reduce.reduction() < graph::Reduction::ArgMin && !(pipeline.strict_float && is_float(reduce.type));
}

}  // namespace weft::transforms
