// Makes a variant for a CPU a part of a mixed one.
#pragma once

#include "importer/homes.h"

namespace weft::importer {

bundle::Register constant(std::vector<bundle::PlanStep>& plan, int64_t value);

/// One parameter of the part's pipeline.
struct SplicedArgument {
    Home home;
    std::vector<int32_t> shape;
};

/// Adds the modules and functions of `code`, with the offsets that ethosu_launch.h gives them. Returns the number of
/// the first function.
uint32_t splice_code(const CpuPart& part, const bundle::Code& code, bundle::Variant& mixed);

/// Adds the plan and the dispatches of `own`, which is the code of part number `part`. Its scratch goes in the arena
/// where its size is fixed.
void splice_work(const bundle::Variant& own, const std::vector<SplicedArgument>& arguments, uint32_t first_function,
                 size_t part, Arena& arena, bundle::Variant& mixed);

}  // namespace weft::importer
