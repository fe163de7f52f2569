// A GPU group's copy, in shared memory, of one operand over a few steps of a contraction.
#pragma once

#include <map>

#include "compiler/lower/products/terms.h"
#include "compiler/lower/teams.h"
#include "compiler/schedule/product_shapes.h"

namespace weft::lower {

/// The positions of a tile in one direction. Its extents are constants, and may reach beyond `lasts`.
struct Window {
    Joined axes;
    Syms lasts;

    /// `length` values of one variable from `first`, as far as they lie in a range that starts a multiple earlier.
    static Window of(Expr variable, Sym first, int length, const Bounds& range);

    /// Each is at least 0 if the position exists.
    Syms conditions(Sym position) const;
    /// The place of the position, or of the nearest one that exists.
    Place nearest(Sym position, Place others) const;
    /// Whether an aligned run of positions exists wholly or not at all.
    bool keeps_together(int run) const;
};

/// What one step puts in a panel.
struct Slice {
    Place place;
    Window across;  ///< The rows or the columns.
    Window along;   ///< The depth.
};

class Panel {
  public:
    struct Shape {
        int length = 1;
        int depth = 1;
        int stages = 1;
        bool is_for_units = false;
        bool in_thirds = false;  ///< Stage `s` then fills the three from `3 * s`.
    };

    struct Element {
        Sym position;
        Sym k;
    };
    /// What a thread reads together: some runs that follow the source's rows.
    struct Piece {
        std::vector<Element> elements;
        int run = 1;
        ir::Value exists = 0;
    };
    /// What waits in registers for one piece.
    struct Fetched {
        Piece piece;
        std::map<Expr, ir::Value> loads;
        bool needs_zeros = false;  ///< The loads alone do not give zero for what does not exist.
        ir::Values elements;       ///< If the operand's loads cannot be taken apart.
    };

    /// `across` and `along` are the fastest variables of the two directions.
    Panel(KernelWriter& writer, Expr operand, Expr across, Expr along, const Shape& shape);

    /// Starts to read the thread's share of a slice, unless `guard` is false.
    std::vector<Fetched> fetch(const Slice& slice, ir::Value guard) const;
    /// Stores it, with zeros for what does not exist.
    void put(const Slice& slice, Sym stage, const std::vector<Fetched>& fetched) const;
    /// Both at once, with deferred stores.
    void copy(const Slice& slice, ir::Value guard, Sym stage) const;

    ir::Value load(Sym stage, Sym position, Sym k) const;
    void store(Sym stage, Sym position, Sym k, ir::Value value, uint8_t flags = 0) const;
    ir::Value offset(Sym stage, Sym position, Sym k) const;

    ir::BufferId buffer() const { return buffer_; }
    Expr operand() const { return operand_; }
    Type type() const { return type_; }
    int pitch() const { return pitch_; }
    int line_length() const { return kPanelLineBytes / bytes_of(type_); }
    int stage_bytes() const { return lines() * pitch_ * bytes_of(type_); }
    /// Whether neighbours in memory are neighbouring rows or columns, rather than terms.
    bool is_turned() const { return is_turned_; }
    int lines() const { return is_turned_ ? shape_.depth : shape_.length; }

  private:
    std::vector<Piece> pieces(const Slice& slice) const;
    Expr at_element(const Slice& slice, const Element& element, Expr expr) const;
    ir::Value exists(const Slice& slice, const Element& element) const;
    void start_loads(const Slice& slice, ir::Value guard, Fetched& fetched) const;
    ir::Values finish(const Slice& slice, const Fetched& fetched) const;
    ir::Values read(const Slice& slice, const Piece& piece, ir::Value guard,
                    FunctionRef<ir::Values(const ir::Values&)> use) const;
    void write(const Piece& piece, Sym stage, const ir::Value* values, uint8_t flags) const;

    KernelWriter* writer_;
    Expr operand_;
    std::optional<ExprList> loads_;  ///< The operand's, if they can start before its arithmetic.
    Type type_;
    Shape shape_;
    bool reads_along_;
    bool is_turned_;
    bool is_swizzled_;
    int pitch_;  ///< The room that a line takes.
    ir::BufferId buffer_;
};

}  // namespace weft::lower
