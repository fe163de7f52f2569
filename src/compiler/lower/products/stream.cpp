#include "compiler/lower/products/stream.h"

#include "compiler/ir/matrix.h"
#include "compiler/lower/long_sums.h"
#include "compiler/lower/products/box_copy.h"
#include "compiler/lower/products/thirds.h"

namespace weft::lower {
namespace {

using Fetched = std::vector<std::vector<Panel::Fetched>>;

/// A step that may lie past the end: its fillings are then those of the last one, and not to be read.
struct Ahead {
    ir::Value exists;
    std::vector<Stream::Filling> fillings;

    Ahead(const Stream& stream, Sym step)
        : exists(stream.writer.all_hold({stream.steps - 1 - step})),
          fillings(
              stream.fillings(stream.writer.let("step", max(min(step, stream.steps - 1), step.algebra->number(0))))) {}

    Fetched fetch() const {
        Fetched fetched;
        for (const auto& [panel, slice] : fillings) fetched.push_back(panel->fetch(slice, exists));
        return fetched;
    }

    void put(Sym stage, const Fetched& fetched) const {
        for (size_t i = 0; i < fetched.size(); ++i) fillings[i].panel->put(fillings[i].slice, stage, fetched[i]);
    }
};

/// Two stages: the next one's loads wait in registers during the work.
ir::Values run_through_registers(const Stream& stream, const ir::Values& initial, Stream::Work work) {
    KernelWriter& writer = stream.writer;
    const auto fill_around = [&](Sym step, FunctionRef<void()> meanwhile) {
        const Ahead ahead(stream, step);
        const Fetched fetched = ahead.fetch();
        meanwhile();
        ahead.put(step % 2, fetched);
        writer.builder.barrier();
    };
    const Sym zero = writer.pipeline.number(0);
    fill_around(zero, [] {});
    return writer.carry(zero, stream.steps, 1, initial, [&](Sym step, ir::Values carried) {
        fill_around(step + 1, [&] { carried = work(step, step % 2, carried); });
        return carried;
    });
}

/// Likewise, for operands that take much work to put. Every other warp group meets the barrier before it puts, not
/// after, and so lags by half a step: one group puts its share while the other keeps the units busy.
ir::Values run_in_shifts(const Stream& stream, const ir::Values& initial, Stream::Work work) {
    KernelWriter& writer = stream.writer;
    const Sym lag = warp_group_of(writer, stream.tile.threads) % 2;
    const Sym zero = writer.pipeline.number(0);
    const auto meet_if = [&](const Syms& holds) {
        writer.when(writer.all_hold(holds), [&] { writer.builder.barrier(); });
    };
    const auto multiply_before = [&](Sym next, const ir::Values& carried) {
        const Sym step = next - 1 - lag;
        const auto multiply = [&] {
            const KernelWriter::Scope scope(writer);
            return work(step, step % 2, carried);
        };
        const ir::Values totals = writer.builder.if_else(writer.all_hold({step}), multiply, [&] { return carried; });
        meet_if({lag - 1, next - 1, stream.steps - next});
        return totals;
    };
    // The last steps have a loop of their own: the driver would move loads into any branch around their use.
    const ir::Values totals = writer.carry(zero, stream.steps, 1, initial, [&](Sym next, ir::Values carried) {
        const Ahead ahead(stream, next);
        const Fetched fetched = ahead.fetch();
        carried = multiply_before(next, carried);
        ahead.put(next % 2, fetched);
        writer.builder.emit({.op = Op::AwaitCopies}, {});  // The units read by a path of their own.
        meet_if({-lag});
        return carried;
    });
    return writer.carry(stream.steps, stream.steps + 1 + lag, 1, totals, multiply_before);
}

ir::Values run_with_copies(const Stream& stream, const ir::Values& initial, Stream::Work work, Multiplier& multiplier,
                           bool work_waits) {
    KernelWriter& writer = stream.writer;
    const int stages = stream.tile.stages;
    const bool works_first = !work_waits && stream.tile.units == MatrixUnits::WarpGroups;
    // An unfinished multiplication holds a stage, which leaves enough for the copies only if there are four.
    const int pending = works_first && stages >= 4 ? 1 : 0;
    const int lead = stages - 1 - pending;
    const auto fill = [&](Sym step) {
        const Ahead ahead(stream, step);
        for (const auto& [panel, slice] : ahead.fillings) panel->copy(slice, ahead.exists, step % stages);
        writer.builder.emit({.op = Op::CloseCopies}, {});
    };
    const Sym zero = writer.pipeline.number(0);
    writer.loop("step", zero, zero + lead, 1, fill);
    const ir::Values results = writer.carry(zero, stream.steps, 1, initial, [&](Sym step, ir::Values carried) {
        writer.builder.emit({.op = Op::AwaitCopies, .immediate = static_cast<uint64_t>(lead - 1)}, {});
        writer.builder.barrier();
        if (!works_first) fill(step + lead);
        carried = work(step, step % stages, carried);
        if (works_first) fill(step + lead);
        return multiplier.await(std::move(carried), pending);
    });
    writer.builder.emit({.op = Op::AwaitCopies}, {});
    return pending > 0 ? multiplier.await(results, 0) : results;
}

/// Empty unless the copy engine can fill every panel.
std::vector<BoxCopy> plan_boxes(KernelWriter& writer, const ProductTile& tile,
                                const std::vector<Stream::Filling>& fillings) {
    std::vector<BoxCopy> copies;
    if (tile.units != MatrixUnits::WarpGroups || tile.in_thirds) return copies;
    for (const auto& [panel, slice] : fillings) {
        const auto copy = BoxCopy::plan(writer, *panel, slice);
        if (!copy) return {};
        copies.push_back(*copy);
    }
    return copies;
}

/// Each stage has a signal that says when it is full, and one that says when every warp is done with it. Only the
/// thread that refills it waits for that, so the warp groups drift apart, and one fills the other's pauses.
ir::Values run_with_boxes(const Stream& stream, const std::vector<BoxCopy>& copies, const ir::Values& initial,
                          const Stream::Turn& turn, Multiplier& multiplier) {
    KernelWriter& writer = stream.writer;
    const Sym zero = writer.pipeline.number(0);
    const Sym thread = thread_of(writer);
    const int stages = stream.tile.stages;
    const int pending = stages > 2 ? 1 : 0;
    const auto [before, after] = stream.others.value_or(Stream::Others{zero, zero});
    const ir::BufferId signals = writer.add_shared("signals", Type::U64, zero + int64_t{2} * stages);
    const auto stage_of = [&](Sym step) { return (before + step) % stages; };
    const auto full = [&](Sym step) { return writer.offset(stage_of(step)); };
    const auto spent = [&](Sym step) { return writer.offset(stage_of(step) + stages); };
    const auto parity = [&](Sym step) { return writer.coordinate((before + step) / stages % 2); };
    const auto on_signal = [&](Op op, ir::Values operands, int count = 0, uint8_t traits = 0) {
        const ir::MatrixForm form{
            .traits = traits, .left = static_cast<uint8_t>(signals), .left_lines = static_cast<uint16_t>(count)};
        writer.builder.emit({.op = op, .immediate = form.immediate(), .operands = std::move(operands)}, {});
    };
    const auto fill = [&](Sym step) {
        const std::vector<Stream::Filling> fillings = stream.fillings(step);
        int bytes = 0;
        for (const Stream::Filling& filling : fillings) bytes += filling.panel->stage_bytes();
        on_signal(Op::ExpectBytes, {full(step)}, bytes / 16);
        for (size_t i = 0; i < copies.size(); ++i) copies[i].start(fillings[i].slice, stage_of(step), signals);
    };
    const auto release = [&](Sym done) {
        writer.when(writer.all_hold({-(thread % 32), done}), [&] { on_signal(Op::ExpectBytes, {spent(done)}); });
    };
    const auto refill = [&](Sym done) {
        writer.when(writer.all_hold({-thread, done, stream.steps + after - 1 - done - stages}), [&] {
            on_signal(Op::AwaitSignal, {spent(done), parity(done)});
            fill(done + stages);
        });
    };
    writer.when(writer.all_hold({-before}), [&] {
        writer.when(writer.all_hold({-thread}), [&] {
            for (int stage = 0; stage < stages; ++stage) {
                on_signal(Op::InitSignal, {writer.offset(zero + stage)}, 1);
                on_signal(Op::InitSignal, {writer.offset(zero + stage + stages)}, stream.tile.threads / 32,
                          stage + 1 == stages ? ir::MatrixForm::kCloses : 0);
            }
            writer.loop("step", zero, min(stream.steps + after, zero + stages), 1, fill);
        });
        writer.builder.emit({.op = Op::CloseCopies}, {});  // Of any panel that stays throughout.
        writer.builder.emit({.op = Op::AwaitCopies}, {});
        writer.builder.barrier();
    });
    ir::Values results = writer.carry(zero, stream.steps, 1, initial, [&](Sym step, ir::Values carried) {
        const bool releases_early = turn.opening && pending > 0;
        on_signal(Op::AwaitSignal, {full(step), parity(step)});
        if (turn.opening) carried = (*turn.opening)(step, stage_of(step), carried);
        if (releases_early) release(step - pending);
        carried = multiplier.await(turn.work(step, stage_of(step), carried), pending);
        if (!releases_early) release(step - pending);
        refill(step - pending);
        return carried;
    });
    results = multiplier.await(results, 0);
    if (pending > 0 && after.number() != 0) {
        release(stream.steps - 1);
        refill(stream.steps - 1);
    }
    return results;
}

/// Makes the fillings those of the tile where the tiling's variables have these values.
void move_to_tile(Pipeline& pipeline, const Place& tile, std::vector<Stream::Filling>& fillings) {
    for (auto& [panel, slice] : fillings) {
        for (auto& [variable, value] : slice.place) value = at(pipeline, value, tile);
        for (Window* window : {&slice.across, &slice.along}) {
            for (Sym& first : window->axes.firsts) first = pipeline.sym(at(pipeline, first.expr, tile));
        }
    }
}

}  // namespace

ir::Values Stream::run(const ir::Values& initial, const Turn& turn, Multiplier& multiplier) const {
    const auto work = [&](Sym step, Sym stage, const ir::Values& carried) {
        return turn.work(step, stage, turn.opening ? (*turn.opening)(step, stage, carried) : carried);
    };
    if (tile.units < MatrixUnits::Warps) return run_through_registers(*this, initial, work);
    if (auto copies = plan_boxes(writer, tile, fillings(writer.pipeline.number(0))); !copies.empty()) {
        for (BoxCopy& copy : copies) copy.declare();
        return run_with_boxes(*this, copies, initial, turn, multiplier);
    }
    // The stream before this one may still be using the panels.
    if (others) writer.when(writer.all_hold({others->before - 1}), [&] { writer.builder.barrier(); });
    return tile.in_thirds ? run_in_shifts(*this, initial, work)
                          : run_with_copies(*this, initial, work, multiplier, turn.opening.has_value());
}

Contractor::Contractor(KernelWriter& writer, const Contraction& contraction, const ProductTile& tile, int columns,
                       int depth)
    : writer_(writer), contraction_(contraction), tile_(tile), depth_(depth) {
    const Expr along = contraction.ranges.back().variable;
    const bool is_for_units = tile.units != MatrixUnits::None;
    for (const Expr operand : contraction.left)
        left_.emplace_back(writer, operand, contraction.rows.back(), along,
                           Panel::Shape{tile.rows, depth, tile.stages, is_for_units, tile.in_thirds});
    for (const Expr operand : contraction.right)
        right_.emplace_back(writer, operand, contraction.columns.back(), along,
                            Panel::Shape{columns, depth, tile.stages, is_for_units, tile.in_thirds});
}

Sym Contractor::count_steps(const Place& batch) const {
    Pipeline& pipeline = writer_.pipeline;
    return Joined::outer_ranges(pipeline, contraction_, batch).count(pipeline) *
           ceil_div(inner_range(pipeline, contraction_, batch).extent(), depth_);
}

/// Returns the steps that the last range takes, or 1 if it is empty.
Sym Contractor::period(const Place& batch) const {
    return max(ceil_div(inner_range(writer_.pipeline, contraction_, batch).extent(), depth_),
               writer_.pipeline.number(1));
}

Sym Contractor::first_term(const Place& batch, Sym step) const {
    return inner_range(writer_.pipeline, contraction_, batch).low +
           (contraction_.ranges.size() == 1 ? step : step % period(batch)) * depth_;
}

std::vector<Stream::Filling> Contractor::fillings(const Place& batch, const Window& rows, const Window& columns,
                                                  Sym step) const {
    Pipeline& pipeline = writer_.pipeline;
    const Place place = Joined::outer_ranges(pipeline, contraction_, batch).place(step / period(batch), batch);
    const Window along = Window::of(contraction_.ranges.back().variable, first_term(batch, step), depth_,
                                    inner_range(pipeline, contraction_, batch));
    std::vector<Stream::Filling> all;
    for (const Panel& panel : left_) all.push_back({&panel, {place, rows, along}});
    for (const Panel& panel : right_) all.push_back({&panel, {place, columns, along}});
    return all;
}

bool Contractor::is_copied_in_boxes(const Place& batch, const Window& rows, const Window& columns) const {
    return !plan_boxes(writer_, tile_, fillings(batch, rows, columns, writer_.pipeline.number(0))).empty();
}

ir::Values Contractor::contract(Multiplier& multiplier, const Place& batch, const Window& rows, const Window& columns,
                                const std::optional<TileTurn>& turn) const {
    Pipeline& pipeline = writer_.pipeline;
    const Sym zero = pipeline.number(0);
    const Sym all_steps = count_steps(batch);
    const Sym end = inner_range(pipeline, contraction_, batch).high + 1;
    const auto fillings_at = [&](Sym step) {
        if (!turn) return fillings(batch, rows, columns, step);
        const auto either = [&](Sym own, Sym next) {
            return writer_.let("ahead", select(at_most(all_steps, step), next, own));
        };
        Place tile;
        for (const auto& [variable, next] : turn->next)
            tile[variable] = either(pipeline.sym(variable), pipeline.sym(next)).expr;
        std::vector<Stream::Filling> all = fillings(batch, rows, columns, either(step, max(step - all_steps, zero)));
        move_to_tile(pipeline, tile, all);
        return all;
    };

    const auto run = [&](Sym first, Sym steps, const ir::Values& start) {
        const auto fill = [&](Sym step) { return fillings_at(first + step); };
        const auto work = [&](Sym step, Sym stage, ir::Values totals) {
            const Sym count = min(end - first_term(batch, first + step), zero + depth_);
            const Operands left = {left_, stage, zero};
            const Operands right = {right_, stage, zero};
            return tile_.in_thirds ? multiply_thirds(writer_, multiplier, left, right, depth_, std::move(totals))
                                   : multiplier.multiply(left, right, depth_, count, std::move(totals));
        };
        Stream::Others others{first, all_steps - first - steps};
        if (turn) others = {others.before + turn->number * all_steps, others.after + turn->has_next * all_steps};
        return Stream{writer_, tile_, steps, fill, others}.run(start, {work}, multiplier);
    };
    const ir::Values initial(multiplier.rows.size() * multiplier.columns.size(), identity(writer_, contraction_));
    return run_in_blocks(writer_, all_steps, block_steps(tile_, depth_), initial,
                         std::vector(initial.size(), is_float_sum(writer_, contraction_)), run);
}

int64_t block_steps(const ProductTile& tile, int depth) {
    if (tile.in_thirds) return kBlockTerms;  // Each step is added as one term.
    const int64_t on_units = tile.rounds_to_halves ? kUnitBlockTermsOfHalves : kUnitBlockTerms;
    return std::max<int64_t>((tile.units == MatrixUnits::None ? kProductBlockTerms : on_units) / depth, 1);
}

}  // namespace weft::lower
