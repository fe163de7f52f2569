#include "compiler/lower/products/cpu_contraction.h"

#include <algorithm>

#include "compiler/lower/long_sums.h"
#include "compiler/lower/products/packed_terms.h"
#include "compiler/lower/rows.h"

namespace weft::lower {
namespace {

constexpr int kLineBytes = 64;
constexpr int kPackedTogether = 8;  // Enough to turn a square over in registers, where the source lies the other way.

int64_t count_panel_vectors(KernelWriter& writer, const Contraction& contraction, const CpuContraction::Shape& shape) {
    int64_t bytes = 0;
    for (const Expr operand : contraction.right) bytes += bytes_of(writer.pipeline[operand].type);
    const int64_t fitting = writer.lowering.machine.product_bytes / (bytes * shape.depth * shape.lanes);
    return std::max<int64_t>(std::min(fitting, writer.pipeline.algebra.upper_bound(shape.most_vectors)), 1);
}

/// So many blocks of a float sum may be added with no remainder.
constexpr int64_t kMostPlainBlocks = 32;

bool has_at_most(Pipeline& pipeline, const Contraction& contraction, int64_t most) {
    double terms = 1;
    for (const graph::Range& range : contraction.ranges)
        terms *= static_cast<double>(pipeline.algebra.upper_bound(pipeline.sym(range.end) - pipeline.sym(range.begin)));
    return terms >= 0 && terms <= static_cast<double>(most);
}

bool lies_along_rows(Pipeline& pipeline, const Contraction& contraction, const CpuContraction::Shape& shape) {
    constexpr int64_t kMostRows = 512;
    const int64_t rows = pipeline.algebra.upper_bound(shape.most_rows);
    return contraction.rows.size() == 1 && rows >= 16 && rows <= kMostRows &&
           is_denser_along(pipeline, contraction.left, contraction.rows[0], contraction.ranges.back().variable);
}

}  // namespace

CpuContraction::CpuContraction(KernelWriter& writer, const Contraction& contraction, const Shape& shape)
    : writer_(writer),
      pipeline_(writer.pipeline),
      contraction_(contraction),
      shape_(shape),
      panel_vectors_(count_panel_vectors(writer, contraction, shape)),
      left_pitch_(shape.depth + 16),  // The rows fall in different sets of the cache.
      has_one_step_(has_at_most(pipeline_, contraction, shape.depth)),
      totals_(writer, "totals", pipeline_[contraction.reduce].type, count_totals()) {
    const Sym zero = pipeline_.number(0);
    if (shape.may_turn_left && lies_along_rows(pipeline_, contraction, shape))
        turned_pitch_ = zero + ((pipeline_.algebra.upper_bound(shape.most_rows) + shape.rows) / 32 * 32 + 48);
    for (const Expr operand : contraction.left) {
        left_.emplace_back(writer, "left", pipeline_[operand].type,
                           turned_pitch_ ? *turned_pitch_ * shape.depth : zero + shape.rows * left_pitch_);
    }
    for (const Expr operand : contraction.right)
        right_.emplace_back(writer, "right", pipeline_[operand].type, right_offset(zero + panel_vectors_, zero, zero));
    if (is_float_sum(writer, contraction) && !has_at_most(pipeline_, contraction, most_plain_terms()))
        remainders_.emplace(writer, "remainders", pipeline_[contraction.reduce].type, count_totals());
    if (contraction.left_bias && contraction.left_bias != pipeline_.entry.exprs.integer(Type::I32, 0))
        excess_.emplace(writer, "excess", Type::I32, zero + panel_vectors_ * shape.lanes);
}

Sym CpuContraction::count_totals() const {
    return round_up(has_one_step_ ? pipeline_.number(1) : shape_.most_rows, shape_.rows) *
           (panel_vectors_ * shape_.lanes);
}

int64_t CpuContraction::most_plain_terms() const {
    return kMostPlainBlocks * std::min<int64_t>(shape_.depth, kProductBlockTerms);
}

Sym CpuContraction::left_offset(Sym first_row, int slot, Sym k) const {
    return turned_pitch_ ? k * *turned_pitch_ + first_row + slot : k + slot * left_pitch_;
}

Sym CpuContraction::right_offset(Sym vector, Sym k, Sym lane) const {
    return (vector * (shape_.depth + 1) + k) * shape_.lanes + lane;
}

Sym CpuContraction::total_offset(Sym first_row, Sym slot, Sym vector, Sym lane) const {
    const Sym in_block = (vector * shape_.rows + slot) * shape_.lanes + lane;
    return has_one_step_ ? in_block : first_row * (panel_vectors_ * shape_.lanes) + in_block;
}

void CpuContraction::write(const Area& area, Finish finish, const Weights* weights) {
    area_ = &area;
    weights_ = weights;
    find_operands_in_place();
    const Sym zero = pipeline_.number(0);
    const Sym all_vectors =
        writer_.let("vectors", area.lines.count(pipeline_) * ceil_div(area.line.extent(), shape_.lanes));
    const Sym terms = writer_.let(
        "terms", Joined::outer_ranges(pipeline_, contraction_, area.batch).count(pipeline_) * area.range.extent());
    is_very_long_ = writer_.all_hold({terms - most_plain_terms() - 1});
    // An empty reduction still has results.
    const Sym steps = has_one_step_ ? zero + 1 : max(ceil_div(terms, shape_.depth), zero + 1);

    // A block that lacks rows multiplies whatever its last slots hold.
    const Sym spare_slots = turned_pitch_ ? zero : -area.rows.count(pipeline_) + shape_.rows;
    writer_.when(writer_.all_hold({spare_slots - 1}), [&] {
        lower::for_each_vector(writer_, {zero, zero + (shape_.rows * left_pitch_ - 1)}, shape_.lanes, [&](Sym x) {
            for (size_t i = 0; i < left_.size(); ++i)
                left_[i].store(x, writer_.builder.constant({pipeline_[contraction_.left[i]].type, 0}));
        });
    });
    writer_.loop("panel", zero, all_vectors, panel_vectors_, [&](Sym first) {
        first_vector_ = first;
        vectors_ = writer_.let("vectors", min(all_vectors - first, zero + panel_vectors_));
        if (weights != nullptr) weights->start();
        writer_.loop("step", zero, steps, 1, [&](Sym step) { write_step(step, terms, finish); });
    });
}

Sym CpuContraction::offset_of(Expr read, const Place& place) {
    const graph::Node node = pipeline_[read];
    Syms subscripts;
    for (const Expr subscript : node.operands) subscripts.push_back(pipeline_.sym(at(pipeline_, subscript, place)));
    return writer_.storage_of(node.stage()).offset(subscripts);
}

void CpuContraction::find_operands_in_place() {
    weight_block_ = 0;
    is_left_in_place_ = false;
    if (weights_ != nullptr || !reads_weights_in_place(pipeline_, contraction_)) return;
    const int block = weight_block(pipeline_, contraction_.right);
    const Expr last = contraction_.ranges.back().variable;
    const Sym column = pipeline_.sym(contraction_.columns[0]);
    const ExprList subscripts = pipeline_[contraction_.right[0]].operands;
    if (subscripts.front() != (column / block).expr || subscripts.back() != (column % block).expr ||
        block % shape_.lanes != 0 || (area_->line.low % shape_.lanes).number() != 0)
        return;
    // Each term's weights must follow those of the one before.
    const Joined outer = Joined::outer_ranges(pipeline_, contraction_, area_->batch);
    Sym rest = offset_of(contraction_.right[0], area_->batch) - pipeline_.sym(last) * block;
    Sym stride = area_->range.extent() * block;
    for (size_t i = outer.variables.size(); i-- > 0; stride = stride * outer.extents[i])
        rest = rest - pipeline_.sym(outer.variables[i]) * stride;
    for (const graph::Range& range : contraction_.ranges) {
        if (pipeline_.algebra.depends_on(rest.expr, range.variable)) return;
    }
    weight_block_ = block;
    const Expr left = contraction_.left[0];
    if (pipeline_[left].op != Op::Read || turned_pitch_) return;
    Sym across = offset_of(left, area_->batch) - pipeline_.sym(last);
    is_left_in_place_ = pipeline_.algebra.is_exact(across.expr) && !pipeline_.algebra.depends_on(across.expr, last);
    // A run goes on through each range that continues it in memory, as a row of taps does its channels.
    runs_ = outer;
    run_length_ = area_->range.extent();
    while (!runs_.variables.empty()) {
        across = across - pipeline_.sym(runs_.variables.back()) * run_length_;
        if (pipeline_.algebra.depends_on(across.expr, runs_.variables.back())) break;
        run_length_ = run_length_ * runs_.extents.back();
        runs_.variables.pop_back();
        runs_.firsts.pop_back();
        runs_.extents.pop_back();
    }
}

void CpuContraction::write_step(Sym step, Sym terms, Finish finish) {
    const Sym zero = pipeline_.number(0);
    first_term_ = step * shape_.depth;
    terms_ = writer_.let("terms", max(min(terms - first_term_, zero + shape_.depth), zero));
    if (weights_ != nullptr)
        weights_->start_step({area_->range.low + first_term_, area_->range.low + first_term_ + terms_ - 1});
    if (weight_block_ == 0) for_each_run([&](const Run& run) { pack_right(run); });
    if (excess_) measure_excess(*excess_);

    const Sym rows = writer_.let("rows", area_->rows.count(pipeline_));
    if (turned_pitch_) for_each_run([&](const Run& run) { pack_turned_left(run, rows); });
    const ir::Value is_last =
        has_one_step_ ? writer_.builder.boolean(true) : writer_.all_hold({first_term_ + shape_.depth - terms});
    writer_.loop("block", zero, rows, shape_.rows, [&](Sym first_row) {
        const Sym slots = min(rows - first_row, zero + shape_.rows);
        if (!is_left_in_place_ && !turned_pitch_)
            writer_.loop("slot", zero, slots, 1, [&](Sym slot) { pack_left(first_row + slot, slot); });
        writer_.loop("vector", zero, vectors_, 1, [&](Sym vector) {
            const ir::Value is_first = writer_.all_hold({-step});
            is_float_sum(writer_, contraction_) ? multiply_in_blocks(first_row, vector, is_first)
                                                : multiply(first_row, vector, is_first);
        });
        const auto finish_row = [&](Sym slot) {
            const Place row = area_->rows.place(first_row + slot, area_->batch);
            for_each_vector(row, [&](Sym vector, const Place& line, Sym x, Sym left) {
                const auto finish_lanes = [&](Sym count) {
                    writer_.lanes(shape_.lanes, count, [&](Sym lane) {
                        finish(with(line, contraction_.columns.back(), x + lane), first_row + slot, lane,
                               totals_.load(total_offset(first_row, slot, vector, lane)));
                    });
                };
                writer_.branch(
                    writer_.all_hold({left - shape_.lanes}), [&] { finish_lanes(zero + shape_.lanes); },
                    [&] { finish_lanes(left); });
            });
        };
        writer_.when(is_last, [&] { writer_.loop("slot", zero, slots, 1, finish_row); });
    });
}

void CpuContraction::for_each_run(FunctionRef<void(const Run&)> body) {
    const Bounds& range = area_->range;
    const Joined outer = Joined::outer_ranges(pipeline_, contraction_, area_->batch);
    if (outer.variables.empty()) return body({area_->batch, range.low + first_term_, pipeline_.number(0), terms_});
    const Sym length = max(range.extent(), pipeline_.number(1));
    const Sym end = first_term_ + terms_;
    writer_.loop("run", first_term_ / length, (end + length - 1) / length, 1, [&](Sym number) {
        const Sym start = writer_.let("start", max(number * length, first_term_));
        body({outer.place(number, area_->batch), writer_.let("first", range.low + start - number * length),
              start - first_term_, writer_.let("length", min((number + 1) * length, end) - start)});
    });
}

void CpuContraction::for_each_vector(const Place& place, FunctionRef<void(Sym, const Place&, Sym, Sym)> body) {
    const Area& area = *area_;
    writer_.loop("vector", pipeline_.number(0), vectors_, 1, [&](Sym vector) {
        const Sym number = first_vector_ + vector;
        const Sym in_line = max(ceil_div(area.line.extent(), shape_.lanes), pipeline_.number(1));
        const Sym x = area.line.low + (area.lines.variables.empty() ? number : number % in_line) * shape_.lanes;
        body(vector, area.lines.place(number / in_line, place), x, area.line.high + 1 - x);
    });
}

void CpuContraction::pack_right(const Run& run) {
    const Sym zero = pipeline_.number(0);
    const Sym whole = zero + shape_.lanes;
    const auto pack = [&](Sym vector, const Place& line, Sym x, Sym count, Sym first, int terms) {
        writer_.lanes(shape_.lanes, count, [&](Sym lane) {
            ExprList operands;
            for (int i = 0; i < terms; ++i) {
                const Place place = with(with(line, contraction_.columns.back(), x + lane),
                                         contraction_.ranges.back().variable, run.first + first + i);
                for (const Expr operand : contraction_.right) operands.push_back(at(pipeline_, operand, place));
            }
            const ir::Values values = writer_.values(operands);
            for (size_t i = 0; i < values.size(); ++i) {
                const auto term = static_cast<int64_t>(i / right_.size());
                right_[i % right_.size()].store(right_offset(vector, run.k + first + term, lane), values[i]);
            }
        });
    };
    const auto pack_ragged = [&](Sym vector, const Place& line, Sym x, Sym left, Sym k) {
        writer_.lanes(shape_.lanes, whole, [&](Sym lane) {
            for (size_t i = 0; i < right_.size(); ++i) {
                right_[i].store(right_offset(vector, run.k + k, lane),
                                writer_.builder.constant({pipeline_[contraction_.right[i]].type, 0}));
            }
        });
        pack(vector, line, x, min(left, whole), k, 1);
    };
    const auto pack_some = [&](Sym first, Sym vector, const Place& line, Sym x, Sym left) {
        writer_.branch(
            writer_.all_hold({left - whole, run.length - first - kPackedTogether}),
            [&] { pack(vector, line, x, whole, first, kPackedTogether); },
            [&] {
                writer_.loop("k", first, min(first + kPackedTogether, run.length), 1,
                             [&](Sym k) { pack_ragged(vector, line, x, left, k); });
            });
    };
    // The inner loop follows the source's rows.
    if (is_denser_along(pipeline_, contraction_.right, contraction_.ranges.back().variable,
                        contraction_.columns.back())) {
        return for_each_vector(run.place, [&](Sym vector, const Place& line, Sym x, Sym left) {
            writer_.loop("k", zero, run.length, kPackedTogether, [&](Sym k) { pack_some(k, vector, line, x, left); });
        });
    }
    writer_.loop("k", zero, run.length, kPackedTogether, [&](Sym k) {
        for_each_vector(run.place,
                        [&](Sym vector, const Place& line, Sym x, Sym left) { pack_some(k, vector, line, x, left); });
    });
}

void CpuContraction::measure_excess(const LocalArray& excess) {
    constexpr int32_t kEachByte = 0x01010101;
    const Sym zero = pipeline_.number(0);
    const ir::Values bias = {writer_.builder.op(
        Op::Mul, {writer_.value(contraction_.left_bias.value_or(0)), writer_.builder.i32(kEachByte)})};
    writer_.loop("vector", zero, vectors_, 1, [&](Sym vector) {
        writer_.lanes(shape_.lanes, zero + shape_.lanes, [&](Sym lane) {
            const auto add = [&](Sym k, const ir::Values& total) {
                const ir::Value right = right_[0].load(right_offset(vector, k, lane));
                return ir::Values{add_term(writer_, contraction_, total[0], bias, {right})};
            };
            excess.store(vector * shape_.lanes + lane,
                         writer_.carry(zero, terms_, 1, {writer_.builder.i32(0)}, add)[0]);
        });
    });
}

void CpuContraction::pack_left(Sym row, Sym slot) {
    const ir::Value shift = weights_ != nullptr ? weights_->start_row(row) : 0;
    Place in_row = area_->rows.place(row, {});
    for (auto& [variable, value] : in_row) value = writer_.let("row", pipeline_.sym(value)).expr;
    for_each_run([&](const Run& run) {
        Place place = run.place;
        place.insert(in_row.begin(), in_row.end());
        lower::for_each_vector(writer_, {pipeline_.number(0), run.length - 1}, shape_.lanes, [&](Sym k) {
            place = with(place, contraction_.ranges.back().variable, run.first + k);
            if (weights_ != nullptr) weights_->define(place, row, k, shift);
            for (size_t i = 0; i < left_.size(); ++i)
                left_[i].store(slot * left_pitch_ + run.k + k,
                               writer_.value(at(pipeline_, contraction_.left[i], place)));
        });
    });
}

void CpuContraction::pack_turned_left(const Run& run, Sym rows) {
    const Sym zero = pipeline_.number(0);
    const int lanes = std::min(shape_.lanes, writer_.lowering.machine.vector_bytes / 4);
    writer_.loop("k", zero, run.length, 1, [&](Sym k) {
        const Place term = with(run.place, contraction_.ranges.back().variable, run.first + k);
        lower::for_each_vector(writer_, {zero, rows - 1}, lanes, [&](Sym row) {
            for (size_t i = 0; i < left_.size(); ++i) {
                const Expr operand = at(pipeline_, contraction_.left[i], area_->rows.place(row, term));
                left_[i].store(left_offset(row, 0, run.k + k), writer_.value(operand));
            }
        });
        // The last block may lack rows.
        lower::for_each_vector(writer_, {zero, zero + (shape_.rows - 2)}, lanes, [&](Sym spare) {
            for (size_t i = 0; i < left_.size(); ++i)
                left_[i].store(left_offset(rows + spare, 0, run.k + k),
                               writer_.builder.constant({pipeline_[contraction_.left[i]].type, 0}));
        });
    });
}

ir::Value CpuContraction::load_at(Expr read, Sym offset) {
    return writer_.builder.load(writer_.buffer_of(pipeline_[read].stage()), writer_.offset(offset),
                                writer_.builder.boolean(true));
}

Place CpuContraction::first_place() {
    const Joined outer = Joined::outer_ranges(pipeline_, contraction_, area_->batch);
    return with(outer.place(pipeline_.number(0), area_->batch), contraction_.ranges.back().variable, area_->range.low);
}

Sym CpuContraction::weights_offset(Sym vector) {
    const Place first =
        with(first_place(), contraction_.columns[0], area_->line.low + (first_vector_ + vector) * shape_.lanes);
    return offset_of(contraction_.right[0], first) + first_term_ * weight_block_;
}

ir::Value CpuContraction::load_weights(Sym start, Sym first_row, Sym k, Sym lane) {
    const Expr right = contraction_.right[0];
    // Each block of rows asks for its share, so that memory works all through the step.
    const int64_t blocks = std::max<int64_t>(pipeline_.estimate(shape_.most_rows) / shape_.rows, 1);
    const int64_t share =
        std::clamp<int64_t>((weight_block_ + blocks - 1) / blocks, 1, kLineBytes / bytes_of(pipeline_[right].type));
    const Sym ahead = (first_row / shape_.rows * shape_.depth + k) * share + shape_.depth * weight_block_;
    writer_.prefetch(pipeline_[right].stage(), writer_.offset(start + ahead));
    return load_at(right, start + k * weight_block_ + lane);
}

ir::Values CpuContraction::add_terms_in_place(Sym first_row, Sym vector, Sym lane, Sym begin, Sym end,
                                              const ir::Values& initial) {
    const Area& area = *area_;
    const Sym weights = weights_offset(vector);
    std::vector<Place> rows;
    for (int slot = 0; slot < shape_.rows; ++slot) {
        rows.push_back(area.rows.place(min(first_row + slot, area.rows.count(pipeline_) - 1), {}));
        for (auto& [variable, value] : rows.back()) value = writer_.let("row", pipeline_.sym(value)).expr;
    }
    const Sym length = max(run_length_, pipeline_.number(1));
    const auto add_run = [&](Sym run, const ir::Values& totals) {
        const Sym start = run * length - first_term_;
        Syms offsets;
        for (const Place& row : rows) {
            Place place = runs_.place(run, first_place());
            place.insert(row.begin(), row.end());
            offsets.push_back(offset_of(contraction_.left[0], place) - start);
        }
        return writer_.carry(max(start, begin), min(start + length, end), 1, totals, [&](Sym k, ir::Values carried) {
            const ir::Values right = {load_weights(weights, first_row, k, lane)};
            for (int slot = 0; slot < shape_.rows; ++slot) {
                const ir::Values left = {load_at(contraction_.left[0], offsets[slot] + k)};
                carried[slot] = add_term(writer_, contraction_, carried[slot], left, right);
            }
            return carried;
        });
    };
    if (runs_.variables.empty()) return add_run(pipeline_.number(0), initial);
    return writer_.carry((first_term_ + begin) / length, (first_term_ + end + length - 1) / length, 1, initial,
                         add_run);
}

ir::Values CpuContraction::add_terms(Sym first_row, Sym vector, Sym lane, Sym begin, Sym end,
                                     const ir::Values& initial) {
    if (is_left_in_place_) return add_terms_in_place(first_row, vector, lane, begin, end, initial);
    return writer_.carry(begin, end, 1, initial, [&](Sym k, ir::Values carried) {
        ir::Values right;
        for (const LocalArray& panel : right_) {
            right.push_back(weight_block_ != 0 ? load_weights(weights_offset(vector), first_row, k, lane)
                                               : panel.load(right_offset(vector, k, lane)));
        }
        for (int slot = 0; slot < shape_.rows; ++slot) {
            ir::Values left;
            for (const LocalArray& panel : left_) left.push_back(panel.load(left_offset(first_row, slot, k)));
            carried[slot] = add_term(writer_, contraction_, carried[slot], left, right);
        }
        return carried;
    });
}

void CpuContraction::multiply(Sym first_row, Sym vector, ir::Value is_first_step) {
    const Sym zero = pipeline_.number(0);
    writer_.lanes(shape_.lanes, zero + shape_.lanes, [&](Sym lane) {
        const auto offset = [&](int slot) { return total_offset(first_row, zero + slot, vector, lane); };
        const auto resume = [&] {
            const KernelWriter::Scope scope(writer_);
            ir::Values totals;
            for (int slot = 0; slot < shape_.rows; ++slot) totals.push_back(totals_.load(offset(slot)));
            return totals;
        };
        ir::Values initial = writer_.builder.if_else(
            is_first_step, [&] { return ir::Values(shape_.rows, identity(writer_, contraction_)); }, resume);
        for (ir::Value& total : initial) {
            if (excess_) total = writer_.builder.op(Op::Sub, {total, excess_->load(vector * shape_.lanes + lane)});
        }
        const ir::Values totals = add_terms(first_row, vector, lane, zero, terms_, initial);
        for (int slot = 0; slot < shape_.rows; ++slot) totals_.store(offset(slot), totals[slot]);
    });
}

/// Each block of terms starts from zero in the registers, and is then added to the totals in memory.
void CpuContraction::multiply_in_blocks(Sym first_row, Sym vector, ir::Value is_first_step) {
    ir::Builder& builder = writer_.builder;
    const Sym zero = pipeline_.number(0);
    const ir::Value nothing = identity(writer_, contraction_);
    const int64_t blocks = (shape_.depth - 1) / kProductBlockTerms + 1;
    const int64_t length = (shape_.depth - 1) / blocks + 1;
    writer_.loop("block", zero, max(terms_, zero + 1), length, [&](Sym first) {
        writer_.lanes(shape_.lanes, zero + shape_.lanes, [&](Sym lane) {
            const ir::Values block = add_terms(first_row, vector, lane, first, min(first + length, terms_),
                                               ir::Values(shape_.rows, nothing));
            const auto for_each_row = [&](FunctionRef<void(int slot, Sym offset)> body) {
                for (int slot = 0; slot < shape_.rows; ++slot)
                    body(slot, total_offset(first_row, zero + slot, vector, lane));
            };
            // A running maximum rescales the earlier steps once, with the first block of this one.
            const auto earlier = [&](const LocalArray& array, int slot, Sym offset) {
                if (weights_ == nullptr) return array.load(offset);
                const ir::Value factor = builder.select(writer_.all_hold({-first}), weights_->factor(first_row + slot),
                                                        builder.real(Type::F32, 1));
                return builder.op(Op::Mul, {array.load(offset), factor});
            };
            const auto if_very_long = [&](FunctionRef<void(const LocalArray&)> then, FunctionRef<void()> otherwise) {
                remainders_ ? writer_.branch(is_very_long_, [&] { then(*remainders_); }, otherwise) : otherwise();
            };
            const auto start = [&] {
                for_each_row([&](int slot, Sym offset) { totals_.store(offset, block[slot]); });
                if_very_long(
                    [&](const LocalArray& lost) {
                        for_each_row([&](int, Sym offset) { lost.store(offset, nothing); });
                    },
                    [] {});
            };
            const auto add_with_remainders = [&](const LocalArray& lost) {
                for_each_row([&](int slot, Sym offset) {
                    const ir::Value low = builder.op(Op::Add, {earlier(lost, slot, offset), block[slot]});
                    const SplitSum sum = renormalise(builder, {earlier(totals_, slot, offset), low});
                    totals_.store(offset, sum.high);
                    lost.store(offset, sum.low);
                });
            };
            const auto add_plainly = [&] {
                for_each_row([&](int slot, Sym offset) {
                    totals_.store(offset, builder.op(Op::Add, {earlier(totals_, slot, offset), block[slot]}));
                });
            };
            writer_.branch(builder.op(Op::And, {is_first_step, writer_.all_hold({-first})}), start,
                           [&] { if_very_long(add_with_remainders, add_plainly); });
        });
    });
}

}  // namespace weft::lower
