// Several groups in one kernel on the CPU. In a band, each task takes its lines through the tiles of one after another.
#include <deque>

#include "compiler/lower/blocks.h"
#include "compiler/lower/groups.h"
#include "compiler/lower/turns.h"

namespace weft::lower {
namespace {

class BandWriter {
  public:
    BandWriter(Lowering& lowering, std::span<const Group> groups, const std::set<StageId>& roots)
        : writer_(lowering, label_of(lowering.pipeline, groups.back())), pipeline_(lowering.pipeline), groups_(groups) {
        for (const Group& group : groups) layouts_.emplace_back(pipeline_, lowering.machine, group, roots);
    }

    void write(const std::map<StageId, size_t>& local) {
        const size_t axis = groups_[0].fused_axis.value_or(0);
        const int64_t lines = groups_[0].tile[axis];
        const Bounds& all = pipeline_.region(groups_[0].head.stage).box[axis];
        const Sym tasks = max(ceil_div(all.extent(), lines), pipeline_.number(0));
        task_ = writer_.bind("task", writer_.builder.leaf(Op::GroupId, 0), {0, tasks.number().value_or(INT32_MAX) - 1});
        for (const auto& [array, along] : local) keep_lines(array, along, all.low + task_ * lines, lines);
        write_groups(tasks);
    }

    void write_as_one_task() { write_groups(pipeline_.number(1)); }

  private:
    void write_groups(Sym tasks) {
        for (size_t i = 0; i < groups_.size();) {
            const auto step = pipeline_.steps.find(groups_[i].head.stage);
            const Stage* stepped = step == pipeline_.steps.end() ? nullptr : &pipeline_.stage(step->second.stepped);
            const size_t end = i + (stepped != nullptr ? stepped->steps.size() : 1);
            const std::vector<graph::Range> loops = stepped != nullptr ? stepped->loops : std::vector<graph::Range>();
            nest_loops(writer_, loops, [&] {
                for (size_t number = i; number < end; ++number) write_group(groups_[number], layouts_[number]);
            });
            i = end;
        }
        writer_.finish({tasks, pipeline_.number(1), pipeline_.number(1)});
    }

    void keep_lines(StageId array, size_t axis, Sym first, int64_t count) {
        Box box = pipeline_.stored_region(array).box;
        box[axis] = {first, first + (count - 1)};
        Kept kept{{array}};
        for (const Bounds& bounds : box) {
            kept.origin.push_back(bounds.low);
            kept.extents.push_back(max(bounds.extent(), pipeline_.number(1)));
        }
        pad_rows(pipeline_, writer_.lowering.machine, kept);
        writer_.keep(array, Storage::packed(pipeline_, kept.origin, kept.extents));
    }

    void write_group(const Group& group, const Layout& layout) {
        writer_.when(writer_.all_hold(pipeline_.region(group.head.stage).conditions), [&] {
            const KernelWriter::Scope scope(writer_);
            write_tiles_from(group, layout, 0);
        });
    }

    /// Loops over the tiles along each axis from `axis` on, of which the task has just one along its lines.
    void write_tiles_from(const Group& group, const Layout& layout, size_t axis) {
        if (axis == layout.tiling.axes.size()) {
            place_group(writer_, group, layout);
            return write_cpu_tile(writer_, group, layout);
        }
        const Tiling::Axis& cut = layout.tiling.axes[axis];
        const auto write_tile = [&](Sym tile) {
            if (cut.index) {
                // Tiles that a plan would even out are numbered by their first step.
                const bool is_evened = !cut.size.number();
                if (is_evened) writer_.define(cut.size.expr, writer_.coordinate(pipeline_.number(group.tile[axis])));
                writer_.define(cut.index->expr,
                               writer_.coordinate(is_evened ? tile * (group.tile[axis] / group.slide_rows) : tile));
            }
            write_tiles_from(group, layout, axis + 1);
        };
        if (!cut.index || (task_.algebra != nullptr && axis == group.fused_axis)) return write_tile(task_);
        const Sym extent = pipeline_.region(group.head.stage).box[axis].extent();
        writer_.loop("tile", pipeline_.number(0), ceil_div(extent, group.tile[axis]), 1, write_tile);
    }

    KernelWriter writer_;
    Pipeline& pipeline_;
    std::span<const Group> groups_;
    std::deque<Layout> layouts_;
    Sym task_;  ///< Only in a band.
};

}  // namespace

void lower_cpu_band(Lowering& lowering, const Schedule& schedule, const Band& band, const std::set<StageId>& roots) {
    BandWriter(lowering, std::span(schedule.groups).subspan(band.first, band.count), roots).write(band.local);
}

void lower_cpu_turns(Lowering& lowering, std::span<const Group> groups, const std::set<StageId>& roots) {
    BandWriter(lowering, groups, roots).write_as_one_task();
}

}  // namespace weft::lower
