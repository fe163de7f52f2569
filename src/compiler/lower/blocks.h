// Writing a few elements of a stage together: the step that the CPU's and the GPU's loops both end in.
#pragma once

#include "compiler/analysis/interior.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/lower/kernel_writer.h"
#include "compiler/schedule/tiling.h"

namespace weft::lower {

/// The points of a block that starts in `box`. Where it sticks out, it repeats the last element.
std::vector<Point> points_within(const Box& box, const Point& first, const std::vector<int>& block);

/// Returns `value` at each point, or the parts of it if it is a tuple.
ExprList elements_at(Pipeline& pipeline, StageId id, Expr value, const std::vector<Point>& points);

/// Runs `body`, which stores riders, if the point of the stage `id` is the first of its row.
void at_row_start(KernelWriter& writer, StageId id, const Point& point, FunctionRef<void(const Point& row)> body);

/// Stores the values of such elements, a tuple's further parts in the writer's siblings.
void store_elements(KernelWriter& writer, StageId id, const std::vector<Point>& points, const ir::Values& values,
                    uint8_t flags = 0);

/// Computes `value` at each point, sharing what the points have in common, and stores it.
void write_elements(KernelWriter& writer, StageId id, Expr value, const std::vector<Point>& points);

/// The part of an interior that holds for every point of `block`, with no variable of the stage left in it.
Box interior_for(Pipeline& pipeline, StageId id, const Interior& interior, const Box& block);

/// Loops over a box, first axis outermost, `steps` at a time. Where a step is 0, the point stays at the
/// box's low end.
void for_each_point(KernelWriter& writer, const Box& box, const std::vector<int>& steps,
                    FunctionRef<void(const Point&)> body);

Box intersection(const Box& a, const Box& b);

/// Tells the writer what a group stores, and gives its members their memory.
void place_group(KernelWriter& writer, const Group& group, const Layout& layout);

/// Whether a run that needs `head` needs `member` too.
ir::Value is_needed(KernelWriter& writer, StageId member, StageId head);

/// The stages of a group, for people.
std::string label_of(Pipeline& pipeline, const Group& group);

}  // namespace weft::lower
