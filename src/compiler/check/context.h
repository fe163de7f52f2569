#pragma once

#include <deque>
#include <map>
#include <vector>

#include "compiler/check/for_gradient.h"
#include "compiler/check/types.h"
#include "compiler/ir/kernel.h"
#include "support/function_ref.h"
#include "support/sources.h"

namespace weft::check {

/// A `fn` as a scalar function, from which a pipeline expands it.
struct LoweredFunction {
    struct TableRead {
        const Table* table = nullptr;  ///< If null, it reads the array argument with the number `array`.
        ir::Values subscripts;
        size_t array = 0;
    };

    ir::Kernel code;
    std::map<ir::Value, TableRead> table_reads;  ///< By the result of the load.
};

/// What lasts for the whole check of a program: constants, and the account of the work done.
class Context {
  public:
    /// One level of the checker's recursion, and one step of its work.
    class Step {
      public:
        Step(Context& context, Location location);
        ~Step() { --context_.depth_; }
        Step(const Step&) = delete;
        Step& operator=(const Step&) = delete;

      private:
        Context& context_;
    };

    /// Marks a routine as being expanded, and refuses recursion.
    class Activation {
      public:
        Activation(Context& context, const ast::Routine& routine, Location call);
        ~Activation() { context_.active_.pop_back(); }
        Activation(const Activation&) = delete;
        Activation& operator=(const Activation&) = delete;

      private:
        Context& context_;
    };

    /// Counts work that has no expression of its own.
    void spend(size_t steps, Location location);
    void start_declaration() { steps_ = 0; }
    bool is_outermost(const ast::Routine& routine) const { return active_.size() == 1 && active_[0] == &routine; }
    /// Compares names' places, which a routine shares with its copies for each number of axes.
    bool is_innermost(const ast::Routine& routine) const {
        if (active_.empty()) return false;
        const Location a = active_.back()->name.location;
        const Location b = routine.name.location;
        return a.file == b.file && a.line == b.line && a.column == b.column;
    }

    /// Returns a declaration as it is for a pack of `count` axes.
    Symbol with_pack(Symbol declaration, size_t count);

    /// Evaluates a file's `const` if this is its first use.
    Symbol& resolve(Symbol& symbol, Location use);
    /// What a `const` statement declares.
    Symbol constant(const ast::Statement& statement, Scope& scope);
    /// `what` names its purpose in messages.
    int64_t constant_integer(const ast::Expression& expression, Scope& scope, std::string_view what);
    std::vector<int32_t> constant_shape(const std::vector<ast::Quoted>& shape, Scope& scope);
    /// Calls `body` for each value of a `const for`, in a scope that holds its variable.
    void unroll(const ast::Range& range, Scope*& scope, FunctionRef<void()> body);

    /// Calls `visit` on the first operand of `[... for ...]`, in a scope for each point of its ranges.
    void unroll_list(const ast::Expression& list, Scope*& scope, FunctionRef<void()> visit);
    /// The table of 1 to `count`, through which a list's index is held to its length.
    const Table& list_positions(size_t count);

    /// Runs `work`, and returns whether that had no mistake. One that it has joins `errors`, and checking goes on if
    /// it can.
    bool attempt(FunctionRef<void()> work);
    void note(const Error& error);
    /// Whether the declaration has passed a limit, or the program has too many mistakes.
    bool is_exhausted() const;

    Sources sources;
    /// Only in `check_for_gradient`: by entry, and then by launch.
    std::optional<std::map<std::string, std::map<uint32_t, KernelCall>>> kernel_calls;
    bool is_for_gradient() const { return kernel_calls.has_value(); }
    std::vector<Error> errors;
    size_t mistakes = 0;  ///< Those that follow from earlier ones included.
    std::map<std::pair<const ast::Routine*, Types>, LoweredFunction> functions;

  private:
    void fill_table(const ast::Expression& list, std::span<const int32_t> shape, Scope* scope, Table& table);

    std::map<std::pair<const ast::Routine*, size_t>, ast::Routine> spelt_out_;
    std::deque<Table> tables_;
    std::map<size_t, Table> list_positions_;
    std::vector<const ast::Routine*> active_;
    int depth_ = 0;
    uint32_t steps_ = 0;
    uint32_t program_steps_ = 0;
};

/// Gives up on something that uses a broken name, with no message.
[[noreturn]] void fail_quietly();

/// Marks the names that a statement with a mistake would have defined, so that their uses add no errors.
void mark_broken(const ast::Statement& statement, Scope& visible, Scope& home);

/// The elements of nested lists in row-major order, provided that they have this shape.
std::vector<const ast::Expression*> list_elements(const ast::Expression& list, std::span<const int32_t> shape);

}  // namespace weft::check
