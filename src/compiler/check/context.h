#pragma once

#include <deque>
#include <map>
#include <vector>

#include "compiler/check/scope.h"
#include "compiler/ir/kernel.h"
#include "support/function_ref.h"
#include "support/sources.h"

namespace weft::check {

/// A `fn` as a scalar function, from which a pipeline expands it.
struct LoweredFunction {
    struct TableRead {
        const Table* table = nullptr;
        ir::Values subscripts;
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

    void start_declaration() { steps_ = 0; }
    bool is_innermost(const ast::Routine& routine) const { return !active_.empty() && active_.back() == &routine; }

    /// Evaluates a file's `const` if this is its first use.
    Symbol& resolve(Symbol& symbol, Location use);
    /// What a `const` statement declares.
    Symbol constant(const ast::Statement& statement, Scope& scope);
    /// `what` names its purpose in messages.
    int64_t constant_integer(const ast::Expression& expression, Scope& scope, std::string_view what);
    std::vector<int32_t> constant_shape(const std::vector<ast::Quoted>& shape, Scope& scope);
    /// Calls `body` for each value of a `const for`, in a scope that holds its variable.
    void unroll(const ast::Range& range, Scope*& scope, FunctionRef<void()> body);

    Sources sources;
    std::map<const ast::Routine*, LoweredFunction> functions;

  private:
    std::deque<Table> tables_;
    std::vector<const ast::Routine*> active_;
    int depth_ = 0;
    uint32_t steps_ = 0;
};

/// The elements of nested lists in row-major order, provided that they have this shape.
std::vector<const ast::Expression*> list_elements(const ast::Expression& list, std::span<const int32_t> shape);

}  // namespace weft::check
