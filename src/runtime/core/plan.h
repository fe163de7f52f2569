// Evaluating plans, and holding a call against its shape family.
#pragma once

#include "bundle/reader.h"
#include "runtime/core/memory.h"
#include "weft/weft_driver.h"

namespace weft::runtime {

namespace record = bundle::record;
using bundle::Table;

int64_t saturating_add(int64_t a, int64_t b);
int64_t saturating_multiply(int64_t a, int64_t b);

/// One call of one entry, with no data: its arguments, its dimensions, and the values of the plan that ran last.
class Call {
  public:
    enum class Given : uint8_t { Dimensions, Inputs, Everything };

    Call(const bundle::Reader& reader, const record::Entry& entry) : reader_(reader), entry_(entry) {}

    /// Gives each argument its parameter's role, type and rank. False when there is no memory.
    [[nodiscard]] bool allocate(const weft_allocator& allocator);

    /// Whether an array of this type and rank may be passed for `parameter`.
    weft_status check_type(uint32_t parameter, weft_type type, uint32_t rank, const int64_t* extents,
                           weft_error* error) const;

    /// Applies the family's checks, and fills in the extents that were not given.
    weft_status check_family(Given given, weft_error* error);

    void evaluate(record::Range steps, uint32_t compute_units, uint32_t first = 0);
    /// Gives the `Repeat` step number `repeat` its value, and evaluates those after it again.
    void start_turn(record::Range steps, uint32_t compute_units, uint32_t repeat, int64_t turn) {
        registers_[repeat] = turn;
        evaluate(steps, compute_units, repeat + 1);
    }
    const record::Check* first_failed(record::Range checks) const;
    void append_message(const record::Check& check, weft_error* error) const;

    int64_t value(uint32_t index) const { return registers_[index]; }
    const char* name(uint32_t parameter) const { return reader_.string(parameter_record(parameter).name); }

    Array<weft_argument> arguments;
    Array<int64_t> dimensions;

  private:
    const record::Parameter& parameter_record(uint32_t index) const {
        return reader_.parameters[entry_.parameters][index];
    }
    weft_status bind_dimensions(Given given, weft_error* error);
    weft_status apply(record::Range checks, weft_error* error) const;
    weft_status settle_extents(uint32_t parameter, bool is_given, weft_error* error);

    const bundle::Reader& reader_;
    const record::Entry& entry_;
    Array<int64_t> registers_;
};

}  // namespace weft::runtime
