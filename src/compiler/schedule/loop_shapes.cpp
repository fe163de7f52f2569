#include "compiler/schedule/loop_shapes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/interior.h"
#include "compiler/analysis/planes.h"
#include "compiler/analysis/recurrence.h"
#include "compiler/analysis/running_windows.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/schedule/tiling.h"

namespace weft {
namespace {

constexpr int kWidestLanes = 64;
constexpr int64_t kMostUnrolledPlanes = 4;
constexpr int64_t kMostNodes = 2000;
constexpr int kRunningRows = 8;  // In a block of windows that each follow from the one before.
constexpr int kLargestBlock = 32;
constexpr double kLeastSparseRow = 6;
constexpr int kLargestSquare = 36;  // Of a block that takes short axes whole.

/// Shapes one stage's loops from its expression, expanded or not.
class Shaper {
  public:
    Shaper(Pipeline& pipeline, const Machine& machine, StageId id, const Stage& stage)
        : pipeline_(pipeline),
          machine_(machine),
          stage_(stage),
          box_(pipeline.region(id).box),
          row_(row_axis(pipeline, id)),
          work_(measure_work(pipeline, machine, id, stage.value)),
          reductions_(outer_reductions(pipeline, {stage.value})),
          loops_{id, std::vector<int>(stage.rank, 1)} {}

    Loops shape(const std::vector<int>& draft_block = {}) {
        if (stage_.kind == StageKind::Update) {
            shape_update();
        } else if (wants_team()) {
            shape_team();
        } else if (row_) {
            for (size_t axis = 0; axis < draft_block.size(); ++axis) {
                if (axis != row_ && box_[axis].extent().number() == draft_block[axis])
                    loops_.block[axis] = draft_block[axis];
            }
            if (block_size(loops_) <= kMostUnrolledPlanes) {
                std::fill(loops_.block.begin(), loops_.block.end(), 1);
                unroll_planes();
            }
            machine_.is_gpu ? shape_thread(*row_) : shape_vectors(*row_);
        }
        return loops_;
    }

  private:
    double extent(size_t axis) const { return pipeline_.estimate_points({box_[axis]}); }
    double trips(Expr reduce) const { return estimate_trips(pipeline_, loops_.stage, pipeline_[reduce].ranges()); }

    Expr middle() {
        if (!middle_) middle_ = middle_of(pipeline_, loops_.stage, stage_.value);
        return *middle_;
    }

    bool has_own_ranges(size_t axis) const { return weft::has_own_ranges(pipeline_, stage_, reductions_, axis); }

    /// The nearest axis before `axis` that is free and not unrolled.
    std::optional<size_t> column_axis(size_t axis) const {
        while (axis-- > 0) {
            if (is_free(stage_, axis) && loops_.block[axis] == 1 && extent(axis) > 1 && !has_own_ranges(axis))
                return axis;
        }
        return std::nullopt;
    }

    int natural_lanes() const {
        return std::min(machine_.vector_bytes / std::max(work_.narrowest_bytes, work_.widest_bytes / 2), kWidestLanes);
    }

    /// On a GPU, whether data give each element a range of its own. Neighbouring threads would then read far apart.
    bool is_sparse_row(const graph::Range& range) const {
        return machine_.is_gpu && !pipeline_.algebra.is_exact(range.begin) &&
               !pipeline_.algebra.variables_of(range.begin).empty() && !pipeline_.steps.contains(loops_.stage);
    }

    bool wants_team() const {
        if (reductions_.empty() || !can_team(pipeline_, stage_.value)) return false;
        return std::all_of(reductions_.begin(), reductions_.end(), [&](Expr reduce) {
            const double length = estimate_trips(pipeline_, loops_.stage, {pipeline_[reduce].ranges().back()});
            const bool has_few_results = pipeline_.estimate_points(box_) <= machine_.busy_tiles;
            // No search will follow to see that threads do costly terms better alone, once there are enough results.
            const graph::Range along = pipeline_[reduce].ranges().back();
            const bool is_guess = pipeline_.algebra.is_fixed(along.end) &&
                                  !(pipeline_.sym(along.end) - pipeline_.sym(along.begin)).number();
            if (machine_.is_gpu && is_guess && work_.nodes >= 24 &&
                pipeline_.estimate_points(box_) >= 4 * machine_.busy_tiles * machine_.threads)
                return false;
            const bool is_long = length >= 128 || (length >= kLeastSparseRow && is_sparse_row(along)) ||
                                 (length >= 16 && (!machine_.is_gpu || has_few_results || trips(reduce) >= 1024));
            return is_long && reads_along_reduction(pipeline_, machine_, loops_.stage, reduce);
        });
    }

    /// Whether neighbours along `axis` read one array alike through the first reduction, as rows do a vector.
    bool shares_operand_along(size_t axis, Expr term) const {
        return std::ranges::any_of(accesses_in(pipeline_, {reductions_[0]}), [&](const Access& access) {
            return pipeline_.algebra.depends_on(access.read, term) &&
                   !pipeline_.algebra.depends_on(access.read, stage_.variables[axis]);
        });
    }

    /// Whether an axis is a few results that come from one pass over the same memory.
    bool is_one_pass(size_t axis) const {
        return stage_.kind == StageKind::Pure && !reductions_.empty() && !has_own_ranges(axis) &&
               box_[axis].extent().number().value_or(INT64_MAX) <= kMostUnrolledPlanes &&
               reads_same_memory_along(pipeline_, reductions_, stage_.variables[axis]);
    }

    /// Whether a whole warp would spend longer joining its totals than on its terms, and there is work enough without.
    bool suits_small_teams(double length) const {
        const graph::Range along = pipeline_[reductions_[0]].ranges().back();
        return machine_.subgroup_lanes > 0 && !pipeline_.steps.contains(loops_.stage) && work_.nodes < 24 &&
               (pipeline_.sym(along.end) - pipeline_.sym(along.begin)).number() && trips(reductions_[0]) <= 256 &&
               length >= 4 * loops_.run && length < 64 * loops_.run &&
               pipeline_.estimate_points(box_) >= 4 * machine_.busy_tiles * machine_.threads;
    }

    /// Each thread takes two runs, for results that share an operand: grouped heads, and two neighbours.
    void shape_small_team(double length, bool rows_share) {
        loops_.lanes = std::min(power_at_most(length / loops_.run / 2), 16);
        for (size_t axis = 0; axis < stage_.rank && block_size(loops_) == 1; ++axis)
            loops_.block[axis] = period_of(pipeline_, {stage_.value}, stage_.variables[axis], 4);
        if (rows_share && row_ && loops_.block[*row_] == 1) loops_.block[*row_] = 2;
    }

    void shape_team() {
        const int most_totals = machine_.is_gpu ? 9 : 8;  // Nine are the gradient of a 3 x 3 filter.
        const graph::Range along = pipeline_[reductions_[0]].ranges().back();
        // The few rows of a thin product all take the large operand from one load.
        for (size_t axis = 0; axis < stage_.rank; ++axis) {
            const int64_t count = box_[axis].extent().number().value_or(INT32_MAX);
            const bool is_thin =
                !has_own_ranges(axis) && work_.nodes < 64 && shares_operand_along(axis, along.variable);
            if (count > 0 && block_size(loops_) * count <= most_totals && (is_one_pass(axis) || is_thin))
                loops_.block[axis] = static_cast<int>(count);
        }
        const double length = estimate_trips(pipeline_, loops_.stage, {along});
        const int period = period_of(pipeline_, {stage_.value}, along.variable, machine_.is_gpu ? 8 : 4);
        const bool rows_share =
            row_ && block_size(loops_) == 1 && !has_own_ranges(*row_) && shares_operand_along(*row_, along.variable);
        if (is_sparse_row(along) && block_size(loops_) == 1 && length < 128) {
            loops_.lanes = std::clamp(power_at_most(length / 4), 2, 16);
        } else if (machine_.is_gpu) {
            // A wide load of packed values holds `period` terms in each element.
            const int widest = std::min(machine_.vector_bytes / work_.narrowest_bytes, period > 1 ? 32 / period : 8);
            loops_.run = period * (machine_.wide_accesses ? widest : 1);
            // A team shares only the innermost range, which should then have a run for most of a warp.
            while (trips(reductions_[0]) > length && loops_.run > period && length < 24 * loops_.run) loops_.run /= 2;
            loops_.lanes = std::clamp(power_at_most(length / loops_.run / 4), 32, machine_.threads);
            if (suits_small_teams(length)) return shape_small_team(length, rows_share);
            if (rows_share && work_.nodes * loops_.run < 1000) {
                const double teams = pipeline_.estimate_points(box_) * loops_.lanes / machine_.threads;
                loops_.block[*row_] = power_at_most(std::min({teams / (4 * machine_.busy_tiles), extent(*row_), 4.0}));
            }
        } else {
            loops_.run = period;
            if (rows_share && work_.nodes < 64 && extent(*row_) >= 64 && reductions_.size() == 1)
                loops_.block[*row_] = 4;
            const double registers = std::clamp(machine_.vector_registers / 4 / block_size(loops_), 1, 4);
            const double widest = registers * machine_.vector_bytes / work_.widest_bytes;
            loops_.lanes = std::clamp(power_at_most(std::min(length / period, widest)), 2, kWidestLanes);
        }
    }

    /// A few channels or planes are computed together, since they usually share most of their work.
    void unroll_planes() {
        // The parts of a long reduction share nothing, and each would read only one vector of a row at a time.
        const auto is_of_parts = [&](size_t axis) { return axis < row_ && has_own_ranges(axis); };
        int64_t unrolled = 1;
        for (size_t axis = stage_.rank; axis-- > 0;) {
            const int64_t count = box_[axis].extent().number().value_or(0);
            if (axis == row_ || is_of_parts(axis) || count < 1 || unrolled * count > kMostUnrolledPlanes) continue;
            if (axis < row_ && shares_loads_along(axis)) continue;  // A product has better uses for its registers.
            loops_.block[axis] = static_cast<int>(count);
            unrolled *= count;
        }
        for (size_t axis = stage_.rank; axis-- > 0;) {
            const int64_t count = box_[axis].extent().number().value_or(0);
            if (axis != row_ && !is_of_parts(axis) && loops_.block[axis] == 1 && count > 1 && count <= 16 &&
                !(work_.nodes < 12 && shares_loads_along(axis)))
                try_block(axis, static_cast<int>(count), 0.4);
        }
    }

    /// Gives an axis a longer block, if its elements then share enough of their work.
    bool try_block(size_t axis, int size, double least_saving) {
        std::vector<int> longer = loops_.block;
        longer[axis] = size;
        const int elements = block_size({.block = longer});
        // An element of a small transform may hold the work of all the others, and choose among them.
        const bool is_whole = box_[axis].extent().number() == size && reductions_.empty();
        if (elements > (is_whole ? kLargestSquare : kLargestBlock) ||
            work_.nodes * (is_whole ? size : elements) > 4 * kMostNodes)
            return false;
        const Work before = measure_block(pipeline_, machine_, loops_.stage, middle(), loops_.block);
        const Work after = measure_block(pipeline_, machine_, loops_.stage, middle(), longer);
        const auto each = [&](const Work& work, int count) { return work.cost / count + machine_.load_cost; };
        if (after.nodes > kMostNodes || after.reductions > kLargestBlock) return false;
        // Each reduction holds its totals in registers throughout its loop, beside a few operands.
        const int64_t vectors = std::max(loops_.lanes * work_.widest_bytes / machine_.vector_bytes, 1);
        if (loops_.vector_axis && after.reductions * vectors > machine_.vector_registers - 3) return false;
        if (each(after, elements) > (1 - least_saving) * each(before, block_size(loops_))) return false;
        loops_.block = longer;
        return true;
    }

    /// Whether neighbours along `axis` would load some of the same values in a long reduction.
    bool shares_loads_along(size_t axis) const {
        if (is_one_pass(axis)) return false;
        return std::any_of(reductions_.begin(), reductions_.end(), [&](Expr reduce) {
            const std::vector<Access> accesses = accesses_in(pipeline_, {reduce});
            return trips(reduce) >= 16 && work_.nodes < 24 && !has_own_ranges(axis) &&
                   std::any_of(
                       accesses.begin(), accesses.end(),
                       [&](const Access& access) {
                           return !pipeline_.algebra.depends_on(access.read, stage_.variables[axis]) &&
                                  pipeline_.algebra.depends_on(access.read, stage_.variables[row_.value_or(0)]);
                       });
        });
    }

    /// Streaming needs a whole cache line at a time. Planes that are written side by side gain by it too.
    bool wants_whole_lines(size_t row, std::optional<size_t> column) const {
        if (row + 1 != stage_.rank) return false;
        const bool is_half_line = loops_.block[row] == 1 && 2 * loops_.lanes * bytes_of(stage_.type) == kLineBytes;
        if (machine_.streams_stores && is_half_line && suits_streaming(pipeline_, loops_.stage)) return true;
        return pipeline_.homes.contains(loops_.stage) && reductions_.empty() && column &&
               block_size(loops_) > loops_.block[*column] * loops_.block[row] && work_.nodes < 32;
    }

    /// A block that touches a border is not turned over in registers, so a padded transpose takes the shortest that is.
    void turn_inside_border(size_t row) {
        constexpr double kLeastBlocks = 6;
        Stage inside = stage_;
        inside.value = middle();
        const auto across = transposed_axis(pipeline_, inside, row);
        const int side = 16 / bytes_of(stage_.type);
        if (!across || extent(*across) < kLeastBlocks * side) return;
        std::fill_n(loops_.block.begin(), row, 1);
        loops_.block[*across] = side;
    }

    void shape_vectors(size_t row) {
        loops_.vector_axis = row;
        loops_.lanes = natural_lanes();
        // A step's rows are often short, and each starts and ends with masked vectors.
        if (pipeline_.steps.contains(loops_.stage) && extent(row) < 32 * loops_.lanes)
            loops_.lanes = std::max(machine_.vector_bytes / work_.widest_bytes, 2);
        if (block_size(loops_) * work_.nodes < 1000) {
            // Phases and channels are interleaved by shuffles, which reach only so far.
            const int channels = row + 1 < stage_.rank ? loops_.block.back() : 1;
            loops_.block[row] = period_of(pipeline_, {stage_.value}, stage_.variables[row], channels > 2 ? 2 : 4);
        }
        const auto column = column_axis(row);
        const bool sums_alone =
            !reductions_.empty() && block_size(loops_) == (row > 0 && is_one_pass(0) ? loops_.block[0] : 1);
        // A large body hides latency by itself. With few registers, a second vector still shares its reloaded
        // constants.
        if (sums_alone && work_.nodes >= 12 && work_.nodes < (machine_.vector_registers > 16 ? 100 : 200)) {
            loops_.lanes = std::min(2 * loops_.lanes, kWidestLanes);
        } else if (sums_alone && work_.nodes < 12) {
            // Several registers of sums hide the latency of each.
            const int registers = column && shares_loads_along(*column) ? machine_.vector_registers / 8 : 4;
            loops_.lanes =
                std::clamp(registers * machine_.vector_bytes / work_.widest_bytes, loops_.lanes, kWidestLanes);
            if (column && shares_loads_along(*column))
                loops_.block[*column] = static_cast<int>(std::min(6.0, extent(*column)));
        }
        // A square of elements is read by rows and turned over in registers.
        const int channels = row + 1 < stage_.rank ? loops_.block.back() : 1;
        const bool may_turn =
            loops_.block[row] == 1 && work_.nodes < 32 && (block_size(loops_) == channels || reductions_.empty());
        const size_t across = may_turn ? transposed_axis(pipeline_, stage_, row).value_or(row) : row;
        const bool turned = across != row && (extent(across) >= 16 || block_size(loops_) == channels);
        if (turned && extent(across) >= 16) {
            std::fill_n(loops_.block.begin(), row, 1);  // A few planes gain less.
            loops_.block[across] = std::min(loops_.lanes, channels > 1 ? 16 / bytes_of(stage_.type) : 16);
            loops_.lanes = kLineBytes / bytes_of(stage_.type) / power_at_least(channels);
        }
        if (may_turn && across == row && channels == 1 && reductions_.empty()) turn_inside_border(row);
        if (column && extent(*column) >= 16 && has_running_window(pipeline_, stage_, *column)) {
            loops_.block[*column] = kRunningRows;
            loops_.lanes = natural_lanes();
        }
        // Rows that choose among the same many planes could share those only through the stack.
        const bool has_room = work_.chosen_reads <= machine_.vector_registers;
        if (column && !turned && has_room && loops_.block[*column] == 1 && extent(*column) >= 16) {
            if (try_block(*column, 2, 0.1)) try_block(*column, 4, 0.05);
        }
        if (wants_whole_lines(row, column))
            loops_.lanes = std::max(loops_.lanes, std::min(kLineBytes / bytes_of(stage_.type), 2 * loops_.lanes));
        const double steps = extent(row) / loops_.block[row];
        // One masked vector does a short row in less time than two of half the width.
        const int widest_masked = machine_.masks_operations ? machine_.vector_bytes / work_.widest_bytes : 4;
        if (steps < loops_.lanes)
            loops_.lanes = std::max(power_at_most(steps), std::min(power_at_least(steps), widest_masked));
    }

    /// How many neighbours in a row read one column of a coarser stage, in planes that their data choose.
    int gathering_period(size_t row) const {
        ExprList gathers;
        for (const Access& access : accesses_in(pipeline_, {stage_.value})) {
            if (chosen_plane_axis(pipeline_, access.read)) gathers.push_back(pipeline_[access.read].operands.back());
        }
        return period_of(pipeline_, gathers, stage_.variables[row], 8);
    }

    /// Whether a step of a reduction's loop reads what a neighbour along `axis` reads in the next.
    bool slides_along(size_t axis) const {
        return std::ranges::any_of(accesses_in(pipeline_, reductions_), [&](const Access& access) {
            return !access.ranges.empty() && std::ranges::any_of(pipeline_[access.read].operands, [&](Expr subscript) {
                return pipeline_.algebra.is_exact(subscript) &&
                       pipeline_.algebra.depends_on(subscript, stage_.variables[axis]) &&
                       pipeline_.algebra.depends_on(subscript, access.ranges.back().variable);
            });
        });
    }

    /// A loop keeps in registers its totals and whatever it does not load anew, and a wide window would overflow them.
    bool overflows_registers() {
        constexpr int64_t kMostReads = 216;
        return work_.reads * block_size(loops_) > kMostReads &&
               std::ranges::any_of(outer_reductions(pipeline_, {middle()}), [&](Expr reduce) {
                   const Work work = measure_block(pipeline_, machine_, loops_.stage, reduce, loops_.block);
                   return work.reads + static_cast<int64_t>(reductions_.size()) * block_size(loops_) > kMostReads;
               });
    }

    void shape_thread(size_t row) {
        const int channels = row + 1 < stage_.rank ? loops_.block[row + 1] : 1;
        const int bytes = bytes_of(stage_.type);
        const int longest = work_.gathers > 0 && work_.nodes < 8 ? 16 : 8;  // A bare look-up needs few registers.
        if (machine_.wide_accesses)
            loops_.block[row] =
                std::clamp(power_at_least(static_cast<double>(machine_.vector_bytes) / bytes / channels), 1, longest);
        if (machine_.wide_accesses && channels == 3) loops_.block[row] = 4;
        const auto column = column_axis(row);
        const int planes = block_size(loops_) / loops_.block[row];
        if (planes > kMostUnrolledPlanes) loops_.block[row] = std::max(4 / bytes, 1);
        if (column && planes <= kMostUnrolledPlanes)
            loops_.block[*column] = shares_loads_along(*column) ? 8 : block_size(loops_) > 8 ? 2 : 4;

        // Neighbours with ranges of their own share no loads, and would only spread a warp's further apart.
        if (has_own_ranges(row) && channels * bytes >= 4) loops_.block[row] = 1;
        // Light work waits for memory, which more threads hide better than more rows do.
        if (column && block_size(loops_) > 16 && reductions_.empty() && work_.nodes < 48 && work_.gathers == 0)
            loops_.block[*column] = std::max(loops_.block[*column] / 2, 1);
        // A warp's choices collide least if it covers few columns, or one for each thread.
        if (const int period = gathering_period(row); period > 1 && bytes >= 4)
            loops_.block[row] = period <= 4 ? power_at_most(period) : 1;
        if (work_.nodes < 24 && (slides_along(row) || (column && slides_along(*column)))) loops_.run = 4;

        // Smaller blocks, where there are too few to fill the machine or their code would be huge.
        const double points = pipeline_.estimate_points(box_);
        const auto is_too_big = [&] {
            return points / block_size(loops_) < machine_.busy_tiles * machine_.threads / 2 ||
                   block_size(loops_) * work_.nodes > 16000 * planes ||
                   block_size(loops_) * work_.gathers > 64 * planes;
        };
        bool overflowed = false;
        while (column && loops_.block[*column] > 1 &&
               (is_too_big() || loops_.block[*column] > extent(*column) ||
                (overflowed = !reductions_.empty() && overflows_registers())))
            loops_.block[*column] /= 2;
        // A longer row shares a wide window's work too, and is done with its first columns before it loads its last.
        if (overflowed && loops_.block[*column] == 1 && loops_.block[row] == 4) {
            const double narrow = measure_block(pipeline_, machine_, loops_.stage, middle(), loops_.block).cost;
            loops_.block[row] = 8;
            const double wide = measure_block(pipeline_, machine_, loops_.stage, middle(), loops_.block).cost;
            if (wide > 1.7 * narrow) loops_.block[row] = 4;
        }
        // A thread keeps at least a word, which spares some targets their atomics.
        while (loops_.block[row] > 1 && loops_.block[row] * channels * bytes > 4 &&
               (is_too_big() || loops_.block[row] > extent(row)))
            loops_.block[row] /= 2;

        // Few threads keep memory busy only if each has many loads under way, for which they have the registers.
        const auto is_long = [&](Expr reduce) {
            return estimate_trips(pipeline_, loops_.stage, {pipeline_[reduce].ranges().back()}) >= 32;
        };
        if (loops_.run == 1 && reductions_.size() == 1 && is_long(reductions_[0]) &&
            !pipeline_.steps.contains(loops_.stage) && work_.nodes * block_size(loops_) <= 200 &&
            points / block_size(loops_) <= 2 * machine_.busy_tiles * machine_.threads)
            loops_.run = 8;
    }

    /// Whether an update's free variables alone would leave a GPU idle.
    bool is_mostly_loops() const {
        return estimate_trips(pipeline_, loops_.stage, stage_.loops) >= 256 &&
               estimate_free_points(pipeline_, loops_.stage) < machine_.busy_tiles * machine_.threads;
    }

    /// For a short update that runs along the last axis: the free axis whose rows can go side by side, as lanes.
    std::optional<size_t> rows_of_recurrence() const {
        if (stage_.loops.empty() || stage_.site.empty() || stage_.site.back() != stage_.loops.back().variable)
            return std::nullopt;
        if (machine_.is_gpu || machine_.vector_registers < 16) return std::nullopt;  // No room to turn the rows over.
        const auto across = column_axis(stage_.rank);
        const bool is_worth_it = work_.nodes < 24 && work_.gathers == 0 &&
                                 estimate_trips(pipeline_, loops_.stage, {stage_.loops.back()}) >= 64;
        return across && extent(*across) >= 64 && is_worth_it ? across : std::nullopt;
    }

    bool wants_team_scan() const {
        const auto scan = as_scan(pipeline_, loops_.stage, stage_);
        return scan && can_team_scan(machine_, *scan) && work_.nodes < 64 && reductions_.empty() &&
               (pipeline_.scan_parts.contains(loops_.stage) ||
                estimate_trips(pipeline_, loops_.stage, stage_.loops) >= (machine_.is_gpu ? 128 : 64));
    }

    void shape_scan() {
        if (!machine_.is_gpu) {
            loops_.lanes = std::clamp(machine_.vector_bytes / bytes_of(stage_.type), 2, 16);
            return;
        }
        const int longest = longest_scan_run(bytes_of(stage_.type));
        const bool is_whole = !pipeline_.scan_parts.contains(loops_.stage) && stage_.rank > 1;
        const double length =
            is_whole ? estimate_trips(pipeline_, loops_.stage, stage_.loops) + 1 : machine_.chunk_threads * longest;
        loops_.lanes = std::clamp(power_at_least(length / longest), 32, machine_.chunk_threads);
        const double chunks = std::ceil(length / loops_.lanes / longest);
        loops_.run = static_cast<int>(std::ceil(length / chunks / loops_.lanes)) / 2 * 2 + 1;
    }

    /// Whether a thread for each line would be too few, or would read across the grain.
    bool wants_team_recurrence() const {
        constexpr double kLeastSteps = 128;
        const auto lines = machine_.is_gpu ? as_recurrence(pipeline_, loops_.stage, stage_) : std::nullopt;
        if (!lines || work_.nodes >= 64 || extent(lines->line_axis) < Recurrence::kLines / 2.0) return false;
        const bool is_few = estimate_free_points(pipeline_, loops_.stage) < machine_.busy_tiles * machine_.threads;
        return (is_few || lines->axis > lines->line_axis) &&
               estimate_trips(pipeline_, loops_.stage, stage_.loops) >= kLeastSteps;
    }

    /// Whether working out a scatter's sites and terms costs more than handing them from the lanes to one.
    bool wants_chunks() const {
        constexpr double kLeastSteps = 64;
        if (machine_.is_gpu || machine_.has_one_core || !can_scatter_in_chunks(pipeline_, loops_.stage)) return false;
        double cost =
            work_.cost - cost_of_read(pipeline_, machine_, pipeline_.read(loops_.stage, pipeline_.syms(stage_.site)));
        for (const Expr place : stage_.site) cost += measure_work(pipeline_, machine_, loops_.stage, place).cost;
        bool chooses = false;  // One lane would branch, and often wrongly.
        for_each_node(pipeline_, stage_.site,
                      [&](Expr expr) { chooses = chooses || pipeline_[expr].op == Op::Select; });
        return (chooses || cost > 4 * machine_.local_store_cost) &&
               estimate_trips(pipeline_, loops_.stage, {stage_.loops.back()}) >= kLeastSteps;
    }

    /// For a scatter that skips most steps for all its free points at once: the free axis to take the lanes.
    std::optional<size_t> axis_of_sparse_scatter() const {
        const auto across = machine_.is_gpu ? std::nullopt : column_axis(stage_.rank);
        return across && extent(*across) >= 16 && sparse_test_of(pipeline_, loops_.stage, stage_) ? across
                                                                                                  : std::nullopt;
    }

    /// Whether each lane along `axis` walks a row of its own, of which it can then load 16 bytes at a time.
    bool reads_along_loop(size_t axis) const {
        if (stage_.loops.size() != 1 || work_.nodes >= 32 || estimate_trips(pipeline_, loops_.stage, stage_.loops) < 64)
            return false;
        return std::ranges::any_of(accesses_in(pipeline_, {stage_.value}), [&](const Access& access) {
            const ExprList& at = pipeline_[access.read].operands;
            return at.size() > 1 && at.back() == stage_.loops[0].variable &&
                   pipeline_.algebra.depends_on(access.read, stage_.site[axis]);
        });
    }

    /// Whether the loops only turn over each element along `axis`, and walk through no array of such elements.
    bool stays_in_registers(size_t axis) const {
        const auto moves = [&](Expr expr) {
            return std::ranges::any_of(stage_.loops, [&](const graph::Range& loop) {
                return pipeline_.algebra.depends_on(expr, loop.variable);
            });
        };
        const auto is_walked = [&](const Access& access) {
            return std::ranges::any_of(pipeline_[access.read].operands,
                                       [&](Expr at) { return pipeline_.algebra.is_exact(at) && moves(at); }) &&
                   pipeline_.algebra.depends_on(access.read, stage_.site[axis]);
        };
        return !stage_.loops.empty() && work_.nodes < 32 && reductions_.empty() &&
               std::ranges::none_of(stage_.site, moves) &&
               std::ranges::none_of(accesses_in(pipeline_, {stage_.value}), is_walked);
    }

    void shape_update() {
        const bool is_dense = row_ && is_free(stage_, *row_) && extent(*row_) >= 4;
        if (wants_team_scan()) {
            shape_scan();
        } else if (wants_team_recurrence()) {
            loops_.lanes = machine_.chunk_threads;
            loops_.run = Recurrence::kShortShare * (machine_.chunk_bytes > 16 << 10 ? 2 : 1);
        } else if (!machine_.is_gpu && is_dense) {
            loops_.vector_axis = row_;
            loops_.lanes = std::min(natural_lanes(), power_at_least(extent(*row_)));
            if (reads_along_loop(*row_)) {
                loops_.run = std::max(16 / work_.narrowest_bytes, 4);
            } else if (stays_in_registers(*row_)) {
                // Several registers hide the latency of each step.
                const int widest = std::min(4 * machine_.vector_bytes / work_.widest_bytes, kWidestLanes);
                loops_.lanes = std::max(loops_.lanes, std::min(widest, power_at_most(extent(*row_))));
                loops_.run = 2;
            }
        } else if (const auto across = rows_of_recurrence()) {
            loops_.vector_axis = across;
            // Two vectors hide each other's latency, if they leave registers for the operands.
            const int bytes = std::min(machine_.vector_bytes * (work_.reads <= 2 ? 2 : 1), kLineBytes);
            loops_.lanes = std::clamp(std::max(bytes / work_.widest_bytes, 16 / work_.narrowest_bytes), 4, 16);
            // Rows are turned over 16 bytes at a time.
            loops_.run =
                std::clamp(std::max(machine_.vector_bytes / work_.widest_bytes, 16 / work_.narrowest_bytes), 4, 16);
        } else if (can_scatter_atomically(pipeline_, machine_, loops_.stage) && is_mostly_loops()) {
            Sym bins = pipeline_.number(1);
            for (const Bounds& bounds : box_) bins = bins * bounds.extent();
            // Each group clears and adds up its own bins, so large groups get more loads under way for that price.
            constexpr int64_t kFewBins = 384;
            const bool is_light = bins.number().value_or(INT64_MAX) <= kFewBins && work_.nodes < 32;
            loops_.lanes = is_light ? machine_.most_threads : machine_.threads;
            const ExprList& site = stage_.site;
            int narrowest = work_.narrowest_bytes;
            for (const Expr place : site)
                narrowest = std::min(narrowest, measure_work(pipeline_, machine_, loops_.stage, place).narrowest_bytes);
            loops_.run = machine_.wide_accesses ? machine_.vector_bytes / narrowest : 1;
        } else if (const auto voters = axis_of_sparse_scatter()) {
            loops_.vector_axis = voters;
            loops_.lanes = std::max(machine_.vector_bytes / 4, 4);
        } else if (wants_chunks()) {
            loops_.lanes = std::max(machine_.vector_bytes / 4, 8);
        } else if (!stage_.loops.empty() && work_.nodes < 24) {
            loops_.run = !machine_.is_gpu                                                                   ? 8
                         : estimate_trips(pipeline_, loops_.stage, stage_.loops) >= 1024 && work_.nodes < 8 ? 64
                                                                                                            : 32;
            // Interleaved channels share their lines of the cache, so one task takes them all.
            if (!machine_.is_gpu && row_ && *row_ + 2 == stage_.rank && is_free(stage_, *row_ + 1)) {
                loops_.block.back() = std::max(static_cast<int>(extent(*row_ + 1)), 1);
                return;
            }
            // Independent rows hide the latency of a recurrence.
            const auto column = machine_.is_gpu ? std::nullopt : column_axis(stage_.rank);
            if (column && extent(*column) >= 256) loops_.block[*column] = 4;
        }
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const Stage& stage_;
    const Box& box_;
    std::optional<size_t> row_;
    Work work_;
    ExprList reductions_;
    std::optional<Expr> middle_;
    Loops loops_;
};

}  // namespace

int power_at_least(double value) {
    return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp(std::ceil(value), 1.0, 1e9))));
}
int power_at_most(double value) {
    return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::clamp(value, 1.0, 1e9))));
}

int block_size(const Loops& loops) {
    return std::accumulate(loops.block.begin(), loops.block.end(), 1, std::multiplies());
}

bool has_small_teams(Pipeline& pipeline, const Loops& loops) {
    return loops.is_teamed() && loops.lanes < 32 && pipeline.stage(loops.stage).kind == StageKind::Pure;
}

bool can_team(Pipeline& pipeline, Expr value) {
    const ExprList reductions = outer_reductions(pipeline, {value});
    return std::all_of(reductions.begin(), reductions.end(), [&](Expr reduce) {
        const graph::Node& node = pipeline[reduce];
        return node.reduction() != graph::Reduction::Product && !(pipeline.strict_float && is_float(node.type));
    });
}

int copies_of_bins(const Machine& machine, Sym bins) {
    return bins.number().value_or(INT64_MAX) <= machine.local_bytes / 4 / machine.subgroup_lanes
               ? machine.subgroup_lanes
               : 1;
}

Loops reshape_loops(Pipeline& pipeline, const Machine& machine, const Loops& draft, const Stage& stage) {
    return Shaper(pipeline, machine, draft.stage, stage).shape(draft.block);
}

Loops shape_loops(Pipeline& pipeline, const Machine& machine, StageId id, const Stage& stage) {
    return Shaper(pipeline, machine, id, stage).shape();
}

}  // namespace weft
