// Flat register code, which both kernels and stages are translated to. It does arithmetic and jumps by itself and
// pauses for anything else, so a thread or a stage can wait without holding any of the host's stack.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "compiler/scalar/scalar.h"
#include "support/function_ref.h"

namespace weft::interpreter {

using Register = uint32_t;
using Registers = std::vector<Register>;

struct Step {
    enum class Kind : uint8_t { Compute, Jump, JumpUnless, Pause };
    using Compute = uint64_t (*)(const Step& step, uint64_t a, uint64_t b, uint64_t c);

    Kind kind = Kind::Compute;
    Op op = Op::Const;
    Type type = Type::I32;
    Type operand_type = Type::I32;
    uint32_t target = 0;  ///< The result's register, a jump's destination or a pause's request.
    Register a = 0, b = 0, c = 0;
    Compute compute = nullptr;
};

/// Where one execution of a tape stands.
struct Cursor {
    uint32_t next = 0;
    std::vector<uint64_t> registers;
};

class Tape {
  public:
    /// A new register. One that no step writes is a constant.
    Register fresh(uint64_t initial = 0);
    void preset(Register constant, uint64_t bits) { initial_[constant] = bits; }

    void compute_into(Register result, Op op, Type type, Type operand_type, const Registers& operands);
    /// An operation on operands of `type`, into a new register.
    Register compute(Op op, Type type, const Registers& operands);
    Register cast(Type to, Type from, Register value);
    void move(Register to, Register from);
    /// Hands `request` to whoever runs the tape.
    void pause(size_t request);

    void branch(Register condition, FunctionRef<void()> then, FunctionRef<void()> otherwise);
    void when(Register condition, FunctionRef<void()> then);
    void loop(FunctionRef<Register()> test, FunctionRef<void()> body);

    Cursor start() const { return {0, initial_}; }

    /// Runs up to and past the next pause, and returns its request. Throws a `Fault` once `*interrupt` is set.
    uint32_t advance(Cursor& cursor, const volatile uint32_t* interrupt) const;

  private:
    size_t jump(Step::Kind kind, Register condition = 0);
    void land(size_t jump) { steps_[jump].target = static_cast<uint32_t>(steps_.size()); }

    std::vector<Step> steps_;
    std::vector<uint64_t> initial_;
};

}  // namespace weft::interpreter
