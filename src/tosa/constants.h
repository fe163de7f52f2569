// Evaluates what does not depend on a pipeline's arrays: subscripts, weights and tables.
#pragma once

#include <functional>
#include <map>

#include "compiler/bounds/pipeline.h"
#include "compiler/scalar/tensor.h"
#include "support/function_ref.h"

namespace weft::tosa {

/// Returns the array of a stage that is `stored`.
using FindWeights = std::function<weft::Tensor(const Stage&)>;
/// The values of variables, or of any other expressions.
using Bindings = std::map<Expr, Scalar>;

inline Scalar index_of(int64_t number) { return Scalar::of_int(Type::Index, number); }

/// Its methods throw `Refusal` for what cannot be known while compiling.
class Constants {
  public:
    Constants(Pipeline& pipeline, FindWeights find_weights)
        : pipeline_(pipeline), find_weights_(std::move(find_weights)) {}

    /// Whether it reads an input, or a stage that does.
    bool depends_on_data(Expr expr);
    bool is_data(StageId id);

    /// As the interpreter would compute it.
    Scalar evaluate(Expr expr, const Bindings& bindings);
    int64_t number(Expr expr, const Bindings& bindings) { return evaluate(expr, bindings).as_int(); }
    /// Calls `visit` with the variables of `ranges` added, for each of their points.
    void for_each_point(std::span<const graph::Range> ranges, Bindings bindings,
                        FunctionRef<void(const Bindings&)> visit);

  private:
    /// `known` gains what is computed on the way.
    Scalar compute(Expr expr, Bindings& known);
    Scalar read(const graph::Node& node, Bindings& known);
    Scalar reduce(const graph::Node& node, const Bindings& known);

    Pipeline& pipeline_;
    FindWeights find_weights_;
    std::map<Expr, bool> on_data_;
    std::map<StageId, weft::Tensor> weights_;
    int64_t steps_ = 0;
};

}  // namespace weft::tosa
