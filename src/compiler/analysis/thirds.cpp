#include "compiler/analysis/thirds.h"

#include <cmath>

#include "compiler/analysis/accumulation.h"

namespace weft {

bool suits_thirds(const Pipeline& pipeline, const Machine& machine, const Product& product) {
    const Contraction& contraction = product.contraction;
    return machine.matrix_units == MatrixUnits::WarpGroups && !product.running && contraction.is_sum_of_products &&
           pipeline[contraction.reduce].type == Type::F32 && !pipeline.strict_float &&
           !matrix_type(pipeline, contraction);
}

bool gains_by_thirds(Pipeline& pipeline, const Machine& machine, StageId id, const Product& product) {
    constexpr double kLeastSide = 64;
    constexpr double kLeastFilled = 0.45;
    if (!suits_thirds(pipeline, machine, product)) return false;
    const ProductSize size = size_of(pipeline, id, product.contraction);
    const double inner = estimate_trips(pipeline, id, {product.contraction.ranges.back()});
    return share_filled(size.rows, kLeastSide) * share_filled(size.columns, kLeastSide) *
               share_filled(inner, kThirdsDepth) >=
           kLeastFilled;
}

double share_filled(double length, double unit) { return length / (std::ceil(length / unit) * unit); }

double ThirdsTile::microseconds(const Machine& machine, double tiles, double steps) const {
    constexpr double kStepsAtEnds = 1.2;  // The first loads and the last stores overlap nothing.
    const double turns = std::ceil(tiles / machine.compute_units);
    const double waves = std::floor(turns / resident);
    return (waves * shared + (turns - waves * resident) * alone) * (steps + kStepsAtEnds);
}

}  // namespace weft
