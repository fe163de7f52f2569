#include "compiler/lower/products/panel.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/bounds/accesses.h"
#include "compiler/ir/matrix.h"
#include "compiler/lower/products/guarded_loads.h"
#include "compiler/lower/products/thirds.h"

namespace weft::lower {
namespace {

constexpr int kPieceBytes = 16;
constexpr size_t kMostLoads = 4;  // Of one element. Each holds a register while it waits.

ir::Values values_or_zeros(KernelWriter& writer, const ExprList& exprs, ir::Value guard) {
    if (std::all_of(exprs.begin(), exprs.end(), [&](Expr expr) { return is_guarded_load(writer.pipeline, expr); })) {
        ir::Values values;
        for (const Expr expr : exprs) values.push_back(guarded_load(writer, expr, guard));
        return values;
    }
    const auto compute = [&] {
        const KernelWriter::Scope scope(writer);
        return writer.values(exprs);
    };
    const ir::Value zero = writer.builder.constant({writer.pipeline[exprs[0]].type, 0});
    return writer.builder.if_else(guard, compute, [&] { return ir::Values(exprs.size(), zero); });
}

}  // namespace

Window Window::of(Expr variable, Sym first, int length, const Bounds& range) {
    return {{{variable}, {first}, {first.algebra->number(length)}}, {range.high}};
}

Syms Window::conditions(Sym position) const {
    const Place place = axes.place(position, {});
    Syms margins;
    for (size_t i = 0; i < lasts.size(); ++i)
        margins.push_back(lasts[i] - Sym{position.algebra, place.at(axes.variables[i])});
    return margins;
}

Place Window::nearest(Sym position, Place others) const {
    others = axes.place(position, std::move(others));
    for (size_t i = 0; i < lasts.size(); ++i) {
        Expr& value = others[axes.variables[i]];
        value = min({position.algebra, value}, lasts[i]).expr;
    }
    return others;
}

bool Window::keeps_together(int run) const {
    return axes.extents.back().number().value_or(1) % run == 0 &&
           ((lasts.back() + 1 - axes.firsts.back()) % run).number() == 0;
}

Panel::Panel(KernelWriter& writer, Expr operand, Expr across, Expr along, const Shape& shape)
    : writer_(&writer),
      operand_(shape.is_for_units && !shape.in_thirds ? narrow_form(writer.pipeline, operand) : operand),
      loads_(guarded_loads_in(writer.pipeline, operand_)),
      type_(shape.in_thirds ? Type::BF16 : writer.pipeline[operand_].type),
      shape_(shape),
      reads_along_(!is_denser_along(writer.pipeline, {operand}, across, along)),
      // Only bytes cannot be turned over as they are read.
      is_turned_(!shape.is_for_units || (!reads_along_ && bytes_of(type_) > 1)),
      is_swizzled_(shape.is_for_units && writer.lowering.machine.matrix_units >= MatrixUnits::Warps),
      // Without padding, threads that go down a column would all meet in one bank.
      pitch_((is_turned_ ? shape.length : shape.depth) + (is_swizzled_         ? 0
                                                          : shape.is_for_units ? 8
                                                          : reads_along_       ? 4
                                                                               : 0)),
      buffer_(writer.add_shared(
          "panel", type_,
          writer.pipeline.number(int64_t{shape.stages} * (shape.in_thirds ? kThirds : 1) * lines() * pitch_))) {
    if (loads_ && loads_->size() > kMostLoads) loads_.reset();
    if (is_swizzled_) writer.kernel.buffers[buffer_].alignment = ir::kPanelAlignment;
}

ir::Value Panel::offset(Sym stage, Sym position, Sym k) const {
    const Sym start = stage * (int64_t{lines()} * pitch_);
    const auto [line, within] = is_turned_ ? std::pair(k, position) : std::pair(position, k);
    if (!is_swizzled_) return writer_->offset(start + line * pitch_ + within);
    const int piece_length = kPieceBytes / bytes_of(type_);
    // Neighbours in one piece must differ by a constant alone, to become one access.
    int64_t step = piece_length;
    for (const index::Term& term : within.linear().terms) step = std::gcd(step, term.factor);
    const int64_t skip = within.linear().constant % step;
    const Sym first = within - skip;
    const ir::Value piece = writer_->builder.op(
        Op::Xor, {writer_->coordinate(first % line_length() / piece_length), writer_->coordinate(line % 8)});
    return writer_->offset(start + (first / line_length() * lines() + line) * line_length() +
                           writer_->bind("piece", piece, {0, 7}) * piece_length + first % piece_length + skip);
}

ir::Value Panel::load(Sym stage, Sym position, Sym k) const {
    return writer_->builder.load(buffer_, offset(stage, position, k), writer_->builder.boolean(true));
}

void Panel::store(Sym stage, Sym position, Sym k, ir::Value value, uint8_t flags) const {
    writer_->builder.store(buffer_, offset(stage, position, k), writer_->builder.boolean(true), value, flags);
}

std::vector<Panel::Piece> Panel::pieces(const Slice& slice) const {
    Pipeline& pipeline = writer_->pipeline;
    const auto threads = static_cast<int>(writer_->kernel.group[0]);
    int narrowest = bytes_of(pipeline[operand_].type);
    for (const Access& access : accesses_in(pipeline, {operand_}))
        narrowest = std::min(narrowest, bytes_of(pipeline[access.read].type));
    // Bytes that must be turned over come in fours, to be stored as words.
    const int runs = shape_.is_for_units && is_turned_ == reads_along_ ? 4 : 1;
    const int elements = shape_.length * shape_.depth;
    const auto fastest =
        static_cast<int>((reads_along_ ? slice.along : slice.across).axes.extents.back().number().value_or(1));
    const int run =
        std::min({kPieceBytes / narrowest, fastest, std::max({elements / threads / runs, 4 / narrowest, 1})});
    const int in_row = (reads_along_ ? shape_.depth : shape_.length) / run;
    const int count = elements / run / runs;

    std::vector<Piece> found;
    const Sym thread = thread_of(*writer_);
    for (int first = 0; first < count; first += threads) {
        const Sym number = thread + first;
        Piece& piece = found.emplace_back(Piece{.run = run, .exists = writer_->all_hold({-number + (count - 1)})});
        for (int i = 0; i < runs * run; ++i) {
            const Sym fast = number % in_row * run + i % run;
            const Sym slow = number / in_row * runs + i / run;
            piece.elements.push_back(reads_along_ ? Element{slow, fast} : Element{fast, slow});
        }
    }
    return found;
}

Expr Panel::at_element(const Slice& slice, const Element& element, Expr expr) const {
    return at(writer_->pipeline, expr,
              slice.along.axes.place(element.k, slice.across.axes.place(element.position, slice.place)));
}

ir::Value Panel::exists(const Slice& slice, const Element& element) const {
    return writer_->builder.op(Op::And, {writer_->all_hold(slice.across.conditions(element.position)),
                                         writer_->all_hold(slice.along.conditions(element.k))});
}

ir::Values Panel::read(const Slice& slice, const Piece& piece, ir::Value guard,
                       FunctionRef<ir::Values(const ir::Values&)> use) const {
    ir::Builder& builder = writer_->builder;
    const ir::Value is_wanted = builder.op(Op::And, {guard, piece.exists});
    const auto read_by = [&](size_t together) {
        const KernelWriter::Scope scope(*writer_);
        ir::Values all;
        for (size_t first = 0; first < piece.elements.size(); first += together) {
            ExprList operands;
            for (size_t i = first; i < first + together; ++i)
                operands.push_back(at_element(slice, piece.elements[i], operand_));
            const ir::Values values = values_or_zeros(
                *writer_, operands, builder.op(Op::And, {is_wanted, exists(slice, piece.elements[first])}));
            all.insert(all.end(), values.begin(), values.end());
        }
        return use(all);
    };
    const Window& followed = reads_along_ ? slice.along : slice.across;
    if (followed.keeps_together(piece.run)) return read_by(piece.run);
    const Element& last = piece.elements.back();
    return builder.if_else(
        writer_->all_hold(followed.conditions(reads_along_ ? last.k : last.position)),
        [&] { return read_by(piece.run); }, [&] { return read_by(1); });
}

void Panel::write(const Piece& piece, Sym stage, const ir::Value* values, uint8_t flags) const {
    writer_->when(piece.exists, [&] {
        for (int third = 0; third < kThirds && shape_.in_thirds; ++third) {
            for (size_t i = 0; i < piece.elements.size(); ++i) {
                store(stage * kThirds + third, piece.elements[i].position, piece.elements[i].k,
                      cut_in_thirds(writer_->builder, values[i])[third]);
            }
        }
        if (shape_.in_thirds) return;
        // In the order of the panel's memory, so that neighbours become one store.
        const size_t runs = piece.elements.size() / piece.run;
        for (size_t i = 0; i < piece.elements.size(); ++i) {
            const size_t which = i % runs * piece.run + i / runs;
            store(stage, piece.elements[which].position, piece.elements[which].k, values[which], flags);
        }
    });
}

void Panel::start_loads(const Slice& slice, ir::Value guard, Fetched& fetched) const {
    const Piece& piece = fetched.piece;
    ir::Builder& builder = writer_->builder;
    const KernelWriter::Scope scope(*writer_);
    const bool is_whole = (reads_along_ ? slice.along : slice.across).keeps_together(piece.run);
    ExprList parts;
    std::map<Expr, ir::Value> guards;
    for (size_t first = 0; first < piece.elements.size(); first += piece.run) {
        const auto run = std::span(piece.elements).subspan(first, piece.run);
        for (const Expr load : *loads_) {
            ExprList each;
            for (const Element& element : run) each.push_back(at_element(slice, element, load));
            const bool shares_guard = is_whole || is_aligned_piece(*writer_, each);
            for (size_t i = 0; i < run.size(); ++i) {
                const ir::Value is_wanted = builder.op(
                    Op::And, {builder.op(Op::And, {guard, piece.exists}), exists(slice, run[shares_guard ? 0 : i])});
                // In place, a load may turn out to be arithmetic on another, or none.
                for (const Expr part : guarded_loads_in(writer_->pipeline, each[i]).value_or(ExprList())) {
                    const auto [known, is_new] = guards.try_emplace(part, is_wanted);
                    if (is_new) parts.push_back(part);
                    if (known->second == is_wanted) continue;
                    // Elements that share a load need it if any of them exists.
                    known->second = builder.op(Op::Or, {known->second, is_wanted});
                    fetched.needs_zeros = true;
                }
            }
            fetched.needs_zeros = fetched.needs_zeros || (shares_guard && !is_whole);
        }
    }
    for (const Expr part : parts) fetched.loads[part] = guarded_load(*writer_, part, guards.at(part));
}

ir::Values Panel::finish(const Slice& slice, const Fetched& fetched) const {
    ir::Builder& builder = writer_->builder;
    const KernelWriter::Scope scope(*writer_);
    for (const auto& [load, value] : fetched.loads) writer_->define(load, value);
    ir::Values values;
    for (const Element& element : fetched.piece.elements) {
        const ir::Value value = writer_->value(at_element(slice, element, operand_));
        const ir::Value zero = builder.constant({builder.type_of(value), 0});
        values.push_back(fetched.needs_zeros ? builder.select(exists(slice, element), value, zero) : value);
    }
    return values;
}

std::vector<Panel::Fetched> Panel::fetch(const Slice& slice, ir::Value guard) const {
    std::vector<Fetched> all;
    for (const Piece& piece : pieces(slice)) {
        Fetched& fetched =
            all.emplace_back(Fetched{.piece = piece, .needs_zeros = !is_guarded_load(writer_->pipeline, operand_)});
        if (loads_) {
            start_loads(slice, guard, fetched);
        } else {
            fetched.elements = read(slice, piece, guard, [](const ir::Values& read) { return read; });
        }
    }
    return all;
}

void Panel::put(const Slice& slice, Sym stage, const std::vector<Fetched>& fetched) const {
    for (const Fetched& one : fetched) write(one.piece, stage, (loads_ ? finish(slice, one) : one.elements).data(), 0);
}

void Panel::copy(const Slice& slice, ir::Value guard, Sym stage) const {
    // What is computed on the way passes through registers, and then all its loads should start before any store.
    if (!is_guarded_load(writer_->pipeline, operand_) || is_turned_ == reads_along_)
        return put(slice, stage, fetch(slice, guard));
    for (const Piece& piece : pieces(slice)) {
        read(slice, piece, guard, [&](const ir::Values& values) {
            write(piece, stage, values.data(), ir::flag::kDeferred);
            return ir::Values{};
        });
    }
}

}  // namespace weft::lower
