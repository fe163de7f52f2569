#include "compiler/lower/compensated_sums.h"

#include "compiler/analysis/scan.h"
#include "compiler/bounds/accesses.h"
#include "compiler/graph/running_total.h"

namespace weft::lower {

SplitSum add_step(KernelWriter& writer, SplitSum sum, Expr value, Expr total) {
    // With the remainder in the total's place, the step adds its term to the remainder.
    const Expr remainder = writer.pipeline.entry.exprs.variable("remainder", writer.pipeline[total].type);
    writer.define(remainder, sum.low);
    const Expr added = replace_in(writer.pipeline, value, {{total, remainder}});
    return renormalise(writer.builder, {sum.high, writer.values({added})[0]});
}

CompensatedSums::CompensatedSums(KernelWriter& writer, StageId id)
    : writer_(writer), id_(id), remainders_(writer.pipeline.remainders.at(id)) {
    Pipeline& pipeline = writer.pipeline;
    const Stage& update = pipeline.stage(id);
    const auto total = graph::find_running_total(pipeline.entry.exprs, update, id);
    axis_ = find_summed_axis(pipeline, id, update);
    if (axis_ && total)
        stride_ = (pipeline.sym(update.site[*axis_]) - pipeline.sym(pipeline[total->read].operands[*axis_]))
                      .number()
                      .value_or(0);
    writer.will_write(remainders_);
}

Expr CompensatedSums::total_of(Point site) const {
    if (axis_) site[*axis_] = site[*axis_] - stride_;
    return writer_.pipeline.read(id_, site);
}

Point CompensatedSums::remainder_of(Point site) const {
    if (axis_) site[*axis_] = writer_.pipeline.number(0);
    return site;
}

ir::Values CompensatedSums::write(const std::vector<std::vector<Assignment>>& lines) {
    ir::Values results;
    ir::Values remainders;
    for (const std::vector<Assignment>& line : lines) {
        SplitSum sum{writer_.value(total_of(line[0].site)),
                     writer_.value(writer_.pipeline.read(remainders_, remainder_of(line[0].site)))};
        for (const Assignment& step : line) {
            sum = add_step(writer_, sum, step.value, total_of(step.site));
            results.push_back(sum.high);
        }
        remainders.push_back(sum.low);
    }
    // All loads come before all stores, as neighbouring accesses need in order to be merged.
    auto result = results.begin();
    for (const std::vector<Assignment>& line : lines) {
        for (const Assignment& step : line) writer_.store(id_, step.site, *result++, own_elements_flag(writer_));
    }
    for (size_t i = 0; i < lines.size(); ++i) writer_.store(remainders_, remainder_of(lines[i][0].site), remainders[i]);
    return results;
}

}  // namespace weft::lower
