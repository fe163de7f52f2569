// The steps from a checked entry to one variant's schedule.
#pragma once

#include "compiler/analysis/size_classes.h"
#include "compiler/bounds/normalise.h"
#include "compiler/bounds/pipeline.h"
#include "compiler/compile.h"
#include "compiler/machines/machine.h"
#include "compiler/schedule/schedule.h"
#include "compiler/syntax/schedule.h"

namespace weft {

/// The name of the step before the first transform.
constexpr std::string_view kNormalised = "normalise";

/// One variant to make.
struct Order {
    Target target;
    ShapeProfile profile;
    bool aligned_rows = true;
    const ast::Schedule* block = nullptr;
    bool is_region = false;
    ShapeProfile typical;  ///< Replaces the guesses for sizes that the profile does not fix.
    std::vector<SizeProduct> products;
    /// A later variant serves the calls that this one refuses, so it may assume indices of 32 bits, and whole vectors
    /// in a row.
    bool has_fallback = false;
};

struct Scheduled {
    std::unique_ptr<Pipeline> pipeline;
    Machine machine;
    Schedule schedule;
    Multiples multiples;
};

/// Returns all but the schedule.
Scheduled prepare(const graph::Entry& entry, const CompileOptions& options, const Order& order,
                  std::string_view last_pass = {});

Scheduled schedule(const graph::Entry& entry, const CompileOptions& options, const Order& order);

/// Replaces guesses, and all that was worked out from them.
void assume_sizes(Scheduled& made, const ShapeProfile& call);

}  // namespace weft
