#pragma once

#include "compiler/lower/products/terms.h"
#include "compiler/schedule/schedule.h"

namespace weft::lower {

/// An array in the tile's own memory.
class LocalArray {
  public:
    LocalArray(KernelWriter& writer, std::string name, Type type, Sym elements)
        : writer_(&writer), buffer_(writer.add_shared(std::move(name), type, elements)) {}

    ir::Value load(Sym offset) const {
        return writer_->builder.load(buffer_, writer_->offset(offset), writer_->builder.boolean(true));
    }
    void store(Sym offset, ir::Value value) const {
        writer_->builder.store(buffer_, writer_->offset(offset), writer_->builder.boolean(true), value);
    }

  private:
    KernelWriter* writer_;
    ir::BufferId buffer_;
};

/// A contraction on the CPU. A step's right operands are packed into a panel that stays in the second-level cache.
/// A block of rows at a time has its left operands packed, and passes along that panel with its totals in registers.
/// Weights that lie as a panel would are read in place, and with them left operands that lie along the terms.
class CpuContraction {
  public:
    struct Shape {
        int rows = 1;  ///< In a block.
        int lanes = 1;
        int depth = 1;
        Sym most_rows;
        Sym most_vectors;           ///< Of columns.
        bool may_turn_left = true;  ///< Not under a running maximum, which goes row by row.
    };

    struct Area {
        Place batch;
        Joined rows;
        Joined lines;  ///< The columns' variables but the last.
        Bounds line;   ///< The last.
        Bounds range;  ///< Of the last range's variable.
    };

    /// Lets a running maximum take part. Rows are numbered within the area.
    struct Weights {
        FunctionRef<void()> start;
        FunctionRef<void(Bounds step)> start_step;
        /// Before a row is packed. Returns what `define` is to be given.
        FunctionRef<ir::Value(Sym row)> start_row;
        /// Defines the weight at a place, in a lane. `k` counts from the start of the step.
        FunctionRef<void(const Place&, Sym row, Sym k, ir::Value)> define;
        FunctionRef<ir::Value(Sym row)> factor;
    };

    /// Receives a finished total, in a lane.
    using Finish = FunctionRef<void(const Place&, Sym row, Sym lane, ir::Value total)>;

    CpuContraction(KernelWriter& writer, const Contraction& contraction, const Shape& shape);

    void write(const Area& area, Finish finish, const Weights* weights = nullptr);

  private:
    /// Terms that follow each other in the last range. The first is at `k` in the panels.
    struct Run {
        Place place;
        Sym first;
        Sym k;
        Sym length;
    };

    void find_operands_in_place();
    void write_step(Sym step, Sym terms, Finish finish);
    void for_each_run(FunctionRef<void(const Run&)> body);
    /// With the place of its line, its first column, and how many columns are left from there.
    void for_each_vector(const Place& place, FunctionRef<void(Sym vector, const Place&, Sym x, Sym left)> body);
    void pack_right(const Run& run);
    void measure_excess(const LocalArray& excess);
    void pack_left(Sym row, Sym slot);
    void pack_turned_left(const Run& run, Sym rows);
    void multiply(Sym first_row, Sym vector, ir::Value is_first_step);
    void multiply_in_blocks(Sym first_row, Sym vector, ir::Value is_first_step);
    /// Returns the totals of a block of rows, after the terms from `begin` to `end` of the step.
    ir::Values add_terms(Sym first_row, Sym vector, Sym lane, Sym begin, Sym end, const ir::Values& initial);
    ir::Values add_terms_in_place(Sym first_row, Sym vector, Sym lane, Sym begin, Sym end, const ir::Values& initial);
    /// Of the first term.
    Place first_place();
    /// Where the weights of a vector's first lane begin in this step.
    Sym weights_offset(Sym vector);
    /// Loads the weights of term `k`, and asks for some of the next step's.
    ir::Value load_weights(Sym start, Sym first_row, Sym k, Sym lane);
    ir::Value load_at(Expr read, Sym offset);
    Sym offset_of(Expr read, const Place& place);
    Sym count_totals() const;
    int64_t most_plain_terms() const;
    Sym left_offset(Sym first_row, int slot, Sym k) const;
    Sym right_offset(Sym vector, Sym k, Sym lane) const;
    Sym total_offset(Sym first_row, Sym slot, Sym vector, Sym lane) const;

    KernelWriter& writer_;
    Pipeline& pipeline_;
    const Contraction& contraction_;
    Shape shape_;
    int64_t panel_vectors_ = 1;
    int64_t left_pitch_ = 1;
    /// Set if the left operands lie along the rows. All the rows are then packed at once, this far apart for each term.
    std::optional<Sym> turned_pitch_;
    bool has_one_step_ = false;
    std::vector<LocalArray> left_;
    std::vector<LocalArray> right_;
    LocalArray totals_;
    std::optional<LocalArray> remainders_;  ///< What the totals of a very long float sum have lost to rounding.
    std::optional<LocalArray> excess_;      ///< What the left bytes' bias adds to each column in one step.

    const Area* area_ = nullptr;
    const Weights* weights_ = nullptr;
    int weight_block_ = 0;  ///< Unless the right operand is packed.
    bool is_left_in_place_ = false;
    Joined runs_;  ///< Of a left operand in place: the ranges from whose every step its terms follow each other.
    Sym run_length_;
    Sym first_vector_;  ///< Of those in the panel.
    Sym vectors_;
    Sym first_term_;  ///< Of those in the step, counting through all the ranges.
    Sym terms_;
    ir::Value is_very_long_ = 0;
};

}  // namespace weft::lower
