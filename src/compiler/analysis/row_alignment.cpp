#include "compiler/analysis/row_alignment.h"

#include <numeric>
#include <utility>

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

uint32_t row_alignment(Pipeline& pipeline, const Machine& machine, const graph::Parameter& parameter) {
    constexpr double kSmall = 256;
    constexpr int64_t kWord = 4;
    const auto element = static_cast<uint32_t>(bytes_of(parameter.type));
    if (!machine.is_gpu || !machine.wide_accesses) return element;
    if (dense_axes_of(pipeline, parameter) == parameter.shape.size()) return machine.vector_bytes;
    const index::Linear bytes = row_bytes(pipeline, parameter).linear();
    int64_t known = std::gcd<int64_t>(machine.vector_bytes, bytes.constant);
    for (const index::Term& term : bytes.terms) known = std::gcd(known, term.factor);
    Box whole;
    for (const graph::Extent& extent : parameter.shape)
        whole.push_back({pipeline.number(1), pipeline.sym(extent.value)});
    const bool is_plain = bytes.terms.size() == 1 && bytes.constant == 0;
    // Where less than a word is known, the variant for any rows does better.
    const bool takes_less =
        pipeline.estimate_points(whole) <= kSmall || (!is_plain && known >= kWord && known > element);
    return static_cast<uint32_t>(takes_less ? known : machine.vector_bytes);
}

Multiples multiples_of_aligned_rows(Pipeline& pipeline, const Machine& machine) {
    Multiples multiples;
    for (const graph::Parameter& parameter : pipeline.entry.parameters) {
        if (dense_axes_of(pipeline, parameter) == parameter.shape.size() || !machine.is_gpu ||
            std::cmp_less(row_alignment(pipeline, machine, parameter), machine.vector_bytes))
            continue;
        const index::Linear bytes = row_bytes(pipeline, parameter).linear();
        if (bytes.terms.size() != 1 || bytes.constant != 0 || pipeline[bytes.terms[0].atom].op != Op::Cast) continue;
        const graph::Node size = pipeline[pipeline[bytes.terms[0].atom].operands[0]];
        const int64_t multiple = machine.vector_bytes / std::gcd<int64_t>(machine.vector_bytes, bytes.terms[0].factor);
        if (size.op != Op::Dimension || multiple == 1) continue;
        int64_t& known = multiples[pipeline.entry.dimensions[size.immediate].name];
        known = std::max(known, multiple);
    }
    return multiples;
}

}  // namespace weft
