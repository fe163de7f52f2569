#include "compiler/lower/products/running_pass.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace weft::lower {

RunningPass::RunningPass(KernelWriter& writer, const Contraction& contraction, const RunningMaximum& running,
                         const ProductTile& tile)
    : writer_(writer), pipeline_(writer.pipeline), contraction_(contraction), running_(running), tile_(tile) {
    const auto multiplier_for = [&](const Contraction& of, int columns) {
        if (tile.units == MatrixUnits::Subgroups) return subgroup_multiplier(writer, tile, columns, true);
        return tile.units != MatrixUnits::None
                   ? unit_multiplier(writer, tile, columns, true)
                   : thread_multiplier(writer, of, tile, columns, std::min(tile.columns, tile.depth));
    };
    inner_ = multiplier_for(running.inner ? *running.inner : contraction, tile.depth);
    outer_ = multiplier_for(contraction, tile.columns);
}

Window RunningPass::terms_from(Sym first, int length) const {
    return Window::of(contraction_.ranges[0].variable, first, length, range_);
}

ir::Values RunningPass::flatten(const State& state) const {
    ir::Values values = state.totals;
    values.insert(values.end(), state.peaks.begin(), state.peaks.end());
    for (const ir::Values& sums : state.sums) values.insert(values.end(), sums.begin(), sums.end());
    return values;
}

RunningPass::State RunningPass::unflatten(const ir::Values& values) const {
    auto next = values.begin();
    const auto take = [&](size_t each) {
        const auto first = std::exchange(next, next + static_cast<ptrdiff_t>(outer_->rows.size() * each));
        return ir::Values(first, next);
    };
    State state{take(outer_->columns.size()), take(1)};
    while (next != values.end()) state.sums.push_back(take(1));
    return state;
}

RunningPass::State RunningPass::run(const Place& batch, const Window& rows, const Window& columns) {
    batch_ = batch;
    rows_ = rows;
    range_ = inner_range(pipeline_, contraction_, batch);
    const Sym end = unmasked_end(pipeline_, running_, range_, rows.nearest(pipeline_.number(tile_.rows - 1), batch));
    const Sym steps = writer_.let("steps", ceil_div(end - range_.low, tile_.depth));

    const size_t count = outer_->rows.size();
    const ir::Value zero = writer_.builder.real(Type::F32, 0);
    const State initial{ir::Values(count * outer_->columns.size(), zero),
                        ir::Values(count, writer_.builder.real(Type::F32, -INFINITY)),
                        std::vector(running_.sums.size(), ir::Values(count, zero))};
    State state = unflatten(tile_.units < MatrixUnits::Warps ? run_through_panels(columns, steps, flatten(initial))
                                                             : run_on_units(columns, steps, flatten(initial)));
    for (ir::Values& sums : state.sums) sums = outer_->join_rows(Op::Add, sums);
    return state;
}

ir::Values RunningPass::in_blocks(Sym steps, const ir::Values& initial, RunSteps run) const {
    const size_t rows = outer_->rows.size();
    const size_t columns = outer_->columns.size();
    std::vector<bool> is_sum(initial.size(), true);
    std::fill_n(is_sum.begin() + static_cast<ptrdiff_t>(rows * columns), rows, false);
    const auto rescale = [&](const ir::Values& stored, const ir::Values& current) {
        State state = unflatten(stored);
        const ir::Values peaks = unflatten(current).peaks;
        for (size_t row = 0; row < rows; ++row)
            scale_row(state, row, Rescaling(writer_.builder, state.peaks[row], peaks[row]).factor);
        return flatten(state);
    };
    return run_in_blocks(writer_, steps, block_steps(tile_, tile_.depth), initial, is_sum, run, rescale);
}

void RunningPass::scale_row(State& state, size_t row, ir::Value factor) const {
    const auto scale = [&](ir::Value& value) { value = writer_.builder.op(Op::Mul, {value, factor}); };
    for (size_t i = 0; i < outer_->columns.size(); ++i) scale(state.totals[row * outer_->columns.size() + i]);
    for (ir::Values& sums : state.sums) scale(sums[row]);
}

ir::Values RunningPass::weigh(Sym first, const ir::Values& scores, State& state) {
    ir::Builder& builder = writer_.builder;
    const Window terms = terms_from(first, tile_.depth);
    const size_t width = inner_->columns.size();
    const auto evaluate = [&](Expr expr, size_t i, Expr variable, ir::Value value, double if_absent) {
        const KernelWriter::Scope scope(writer_);
        const Sym column = inner_->columns[i % width];
        writer_.define(variable, value);
        const ir::Value made =
            writer_.value(at(pipeline_, expr, terms.nearest(column, rows_.nearest(inner_->rows[i / width], batch_))));
        return builder.select(writer_.all_hold(terms.conditions(column)), made,
                              builder.real(builder.type_of(made), if_absent));
    };

    ir::Values exponents;
    ir::Values peaks = state.peaks;
    for (size_t i = 0; i < peaks.size() * width; ++i) {
        // With no inner contraction, the exponent does not mention the variable that is defined.
        exponents.push_back(running_.inner ? evaluate(running_.exponent, i, running_.score, scores[i], -INFINITY)
                                           : evaluate(running_.exponent, i, running_.peak, peaks[0], -INFINITY));
        peaks[i / width] = builder.op(Op::Max, {exponents.back(), peaks[i / width]});
    }
    peaks = inner_->join_rows(Op::Max, peaks);

    const Expr left =
        tile_.units == MatrixUnits::None ? contraction_.left[0] : narrow_form(pipeline_, contraction_.left[0]);
    ir::Values operands;
    for (size_t row = 0; row < peaks.size(); ++row) {
        const Rescaling rescaling(builder, state.peaks[row], peaks[row]);
        scale_row(state, row, rescaling.factor);
        for (size_t i = row * width; i < (row + 1) * width; ++i) {
            // A plain `exp` may be less exact where it is far below 1, as only weights that hardly count are.
            const ir::Value weight =
                builder.op(Op::Exp, {builder.op(Op::Sub, {exponents[i], rescaling.shift})}, ir::flag::kPlain);
            operands.push_back(evaluate(left, i, running_.weight, weight, 0));
            for (size_t sum = 0; sum < state.sums.size(); ++sum) {
                ir::Value& total = state.sums[sum][row];
                total = builder.op(Op::Add, {total, evaluate(running_.sums[sum].term, i, running_.weight, weight, 0)});
            }
        }
    }
    state.peaks = peaks;
    return operands;
}

/// The rows' own operands stay in shared memory throughout, and the weights never leave the registers.
ir::Values RunningPass::run_on_units(const Window& columns, Sym steps, const ir::Values& initial) {
    const Sym zero = pipeline_.number(0);
    const Expr variable = contraction_.ranges[0].variable;
    const Panel values(writer_, contraction_.right[0], contraction_.columns.back(), variable,
                       {tile_.columns, tile_.depth, tile_.stages, true});
    std::vector<Panel> scoring;
    Window features;
    if (running_.inner) {
        const Contraction& inner = *running_.inner;
        const Bounds range = inner_range(pipeline_, inner, batch_);
        const Expr along = inner.ranges[0].variable;
        features = Window::of(along, range.low, tile_.inner_depth, range);
        scoring = {
            Panel(writer_, inner.left[0], inner.rows.back(), along, {tile_.rows, tile_.inner_depth, 1, true}),
            Panel(writer_, inner.right[0], variable, along, {tile_.depth, tile_.inner_depth, tile_.stages, true})};
        scoring[0].copy({batch_, rows_, features}, writer_.all_hold({steps - 1}), zero);
    }

    const auto fillings = [&](Sym step) {
        const Window terms = terms_from(range_.low + step * tile_.depth, tile_.depth);
        std::vector<Stream::Filling> all = {{&values, {batch_, columns, terms}}};
        if (!scoring.empty()) all.insert(all.begin(), {&scoring[1], {batch_, terms, features}});
        return all;
    };
    // The scores queue up behind the step before's weighted values, and pass to the work after the state.
    const auto score = [&](Sym, Sym stage, ir::Values held) {
        if (running_.inner) {
            ir::Values scores(inner_->rows.size() * inner_->columns.size(), identity(writer_, *running_.inner));
            scores = inner_->multiply({{&scoring[0], 1}, zero, zero}, {{&scoring[1], 1}, stage, zero},
                                      tile_.inner_depth, zero, scores);
            held.insert(held.end(), scores.begin(), scores.end());
        }
        return inner_->await(held, 0);
    };
    const auto work = [&](Sym step, Sym stage, const ir::Values& scored) {
        const auto scores = scored.begin() + std::ssize(initial);
        State state = unflatten({scored.begin(), scores});
        const ir::Values weights = weigh(range_.low + step * tile_.depth, {scores, scored.end()}, state);
        state.totals = outer_->multiply_held(weights, {{&values, 1}, stage, zero}, state.totals);
        return flatten(state);
    };
    return in_blocks(steps, initial, [&](Sym first, Sym count, const ir::Values& start) {
        const auto fill_block = [&](Sym step) { return fillings(first + step); };
        const auto work_block = [&](Sym step, Sym stage, const ir::Values& scored) {
            return work(first + step, stage, scored);
        };
        const Stream::Others others{first, steps - first - count};
        return Stream{writer_, tile_, count, fill_block, others}.run(start, {work_block, score}, *outer_);
    });
}

/// Both contractions pass through small panels, and the weights through one of their own. Only Vulkan knows how a
/// subgroup holds its totals, so each step's are made from zero, and then arranged.
ir::Values RunningPass::run_through_panels(const Window& columns, Sym steps, const ir::Values& initial) {
    const Sym zero = pipeline_.number(0);
    const Expr variable = contraction_.ranges[0].variable;
    const bool has_units = tile_.units == MatrixUnits::Subgroups;
    const int depth = std::clamp(tile_.inner_depth * 64 / tile_.columns, 1, tile_.depth);
    const Panel values(writer_, contraction_.right[0], contraction_.columns.back(), variable,
                       {tile_.columns, depth, 2, has_units});
    const Panel weights(writer_, contraction_.left[0], contraction_.rows.back(), variable,
                        {tile_.rows, tile_.depth, 1, has_units});
    std::optional<Contractor> scorer;
    if (running_.inner) scorer.emplace(writer_, *running_.inner, tile_, tile_.depth, tile_.inner_depth);

    const auto take_step = [&](Sym step, const ir::Values& carried) {
        const Sym first = range_.low + step * tile_.depth;
        const ir::Values scores =
            scorer ? inner_->arrange(scorer->contract(*inner_, batch_, rows_, terms_from(first, tile_.depth)),
                                     Type::F32, true)
                   : ir::Values{};
        State state = unflatten(carried);
        const ir::Values left = weigh(first, scores, state);
        const size_t width = inner_->columns.size();
        for (size_t column = 0; column < width; ++column) {
            for (size_t row = 0; row < inner_->rows.size(); ++row)
                weights.store(zero, inner_->rows[row], inner_->columns[column], left[row * width + column]);
        }
        const auto fillings = [&](Sym part) {
            return std::vector<Stream::Filling>{{&values, {batch_, columns, terms_from(first + part * depth, depth)}}};
        };
        const Stream stream{writer_, tile_, zero + tile_.depth / depth, fillings};
        const auto work = [&](Sym part, Sym stage, ir::Values totals) {
            return outer_->multiply({{&weights, 1}, zero, part * depth}, {{&values, 1}, stage, zero}, depth,
                                    zero + depth, std::move(totals));
        };
        if (!has_units) {
            state.totals = stream.run(state.totals, {work}, *outer_);
            return flatten(state);
        }
        const ir::Values none(state.totals.size(), writer_.builder.real(Type::F32, 0));
        const ir::Values added = outer_->arrange(stream.run(none, {work}, *outer_), Type::F32, true);
        for (size_t i = 0; i < added.size(); ++i)
            state.totals[i] = writer_.builder.op(Op::Add, {state.totals[i], added[i]});
        return flatten(state);
    };
    return in_blocks(steps, initial, [&](Sym first, Sym count, const ir::Values& start) {
        return writer_.carry(first, first + count, 1, start, take_step);
    });
}

}  // namespace weft::lower
