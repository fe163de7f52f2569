#pragma once

#include <memory>
#include <optional>

#include "compiler/ir/kernel.h"
#include "support/function_ref.h"

namespace weft::ir {

/// Writes a kernel's body. It folds constants and exact identities, and reuses a pure instruction (or a load from
/// a buffer that is not `written`) that is already in scope. So declare a buffer `written` before loading from it.
class Builder {
  public:
    /// Starts an empty body. The kernel keeps its buffers, parameters and value numbers.
    explicit Builder(Kernel& kernel);
    ~Builder();
    Builder(const Builder&) = delete;
    Builder& operator=(const Builder&) = delete;

    Kernel& kernel() const { return kernel_; }
    Type type_of(Value value) const { return kernel_.type_of(value); }
    std::optional<Scalar> constant_of(Value value) const;

    /// Given to the instructions made from now on.
    Location location;

    Value constant(Scalar value);
    Value integer(Type type, int64_t value) { return constant(Scalar::of_int(type, value)); }
    Value real(Type type, double value) { return constant(Scalar::of_float(type, value)); }
    Value i32(int64_t value) { return integer(Type::I32, value); }
    Value boolean(bool value) { return constant(Scalar::of_bool(value)); }
    Value leaf(Op op, uint64_t immediate = 0);

    /// A scalar operation whose type follows from its operands.
    Value op(Op op, Values operands, uint8_t flags = 0);
    Value cast(Type type, Value value, uint8_t flags = 0);
    Value bitcast(Type type, Value value);
    Value select(Value condition, Value a, Value b) { return op(Op::Select, {condition, a, b}); }

    Value load(BufferId buffer, Value offset, Value guard);
    void store(BufferId buffer, Value offset, Value guard, Value value, uint8_t flags = 0);
    void barrier() { emit({.op = Op::Barrier}, {}); }

    /// Any instruction. Its `results` are ignored: the ones returned have the given types.
    Values emit(Instruction instruction, const std::vector<Type>& result_types);

    /// Each callback writes a region, and returns what it yields. A branch that cannot be taken is not called.
    Values if_else(Value condition, FunctionRef<Values()> then, FunctionRef<Values()> otherwise);
    void when(Value condition, FunctionRef<void()> then);
    Values for_loop(Value begin, Value end, Value step, const Values& initial,
                    FunctionRef<Values(Value i, const Values& carried)> body);
    void repeat(Value begin, Value end, Value step, FunctionRef<void(Value i)> body);
    Values while_loop(const Values& initial, FunctionRef<Value(const Values& carried)> test,
                      FunctionRef<Values(const Values& carried)> body);
    Values lanes(uint32_t width, Value count, FunctionRef<Values(Value lane)> body);

    /// For regions that do not fit a callback: `open` returns the arguments, `close` the region to `emit`.
    Values open(const std::vector<Type>& argument_types);
    Region close(Values yields);
    std::vector<Type> types_of(const Values& values) const;

  private:
    struct Scopes;

    std::optional<Value> fold(const Instruction& instruction, Type type);

    Kernel& kernel_;
    std::unique_ptr<Scopes> scopes_;
};

}  // namespace weft::ir
