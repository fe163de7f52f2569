#include "compiler/analysis/row_alignment.h"

#include <numeric>

namespace weft {
namespace {

/// Returns the bytes in the packed axes.
Sym row_bytes(Pipeline& pipeline, const graph::Parameter& parameter) {
    Sym bytes = pipeline.number(bytes_of(parameter.type));
    for (size_t axis = parameter.shape.size() - dense_axes_of(pipeline, parameter); axis < parameter.shape.size();
         ++axis)
        bytes = bytes * pipeline.sym(parameter.shape[axis].value);
    return bytes;
}

}  // namespace

uint32_t dense_axes_of(Pipeline& pipeline, const graph::Parameter& parameter) {
    const size_t rank = parameter.shape.size();
    uint32_t dense = rank == 0 ? 0 : 1;
    while (dense < rank && pipeline.sym(parameter.shape[rank - dense].value).number()) ++dense;
    return dense;
}

bool asks_for_aligned_rows(Pipeline& pipeline, const Machine& machine, const graph::Parameter& parameter) {
    constexpr double kSmall = 256;
    if (!machine.is_gpu || !machine.wide_accesses) return false;
    if (dense_axes_of(pipeline, parameter) == parameter.shape.size()) return true;
    const Sym bytes = row_bytes(pipeline, parameter);
    if ((bytes % machine.vector_bytes).number() == 0) return true;
    Box whole;
    for (const graph::Extent& extent : parameter.shape)
        whole.push_back({pipeline.number(1), pipeline.sym(extent.value)});
    return bytes.linear().terms.size() == 1 && bytes.linear().constant == 0 && pipeline.estimate_points(whole) > kSmall;
}

Multiples multiples_of_aligned_rows(Pipeline& pipeline, const Machine& machine) {
    Multiples multiples;
    for (const graph::Parameter& parameter : pipeline.entry.parameters) {
        if (dense_axes_of(pipeline, parameter) == parameter.shape.size() ||
            !asks_for_aligned_rows(pipeline, machine, parameter))
            continue;
        const index::Linear bytes = row_bytes(pipeline, parameter).linear();
        if (bytes.terms.size() != 1 || pipeline[bytes.terms[0].atom].op != Op::Cast) continue;
        const graph::Node size = pipeline[pipeline[bytes.terms[0].atom].operands[0]];
        const int64_t multiple = machine.vector_bytes / std::gcd<int64_t>(machine.vector_bytes, bytes.terms[0].factor);
        if (size.op != Op::Dimension || multiple == 1) continue;
        int64_t& known = multiples[pipeline.entry.dimensions[size.immediate].name];
        known = std::max(known, multiple);
    }
    return multiples;
}

}  // namespace weft
