// Code for any shape is a few variants, each for the class of calls that the others would serve badly.
#pragma once

#include "compiler/variant_order.h"

namespace weft {

/// Puts, before each order for any shape, those for the classes of sizes that repay a schedule of their own.
std::vector<Order> add_size_classes(const graph::Entry& entry, const CompileOptions& options,
                                    const std::vector<Order>& orders);

}  // namespace weft
