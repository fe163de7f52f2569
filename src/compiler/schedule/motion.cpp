#include "compiler/schedule/motion.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"

namespace weft {

Motion motion_of(Pipeline& pipeline, Expr access, std::optional<Expr> variable) {
    const graph::Node& read = pipeline[access];
    const Box& box = pipeline.stored_region(read.stage()).box;
    Motion motion{.moving_part = read.stage()};
    double pitch = 1;
    for (size_t axis = read.operands.size(); axis-- > 0;) {
        const double extent = pipeline.estimate_points({box[axis]});
        const index::Linear form = pipeline.algebra.linear(read.operands[axis]);
        motion.constant += pitch * static_cast<double>(form.constant);
        for (const index::Term& term : form.terms) {
            motion.moving_part = (motion.moving_part * 31 + term.atom) * 1000003 + term.factor * 8ULL + axis;
            motion.alignment =
                std::gcd(motion.alignment, term.factor % 64 * static_cast<int64_t>(std::fmod(pitch, 64)));
            if (!variable || !pipeline.algebra.depends_on(term.atom, *variable)) continue;
            const ExprList parts = pipeline[term.atom].operands;
            const bool follows_data = std::ranges::any_of(accesses_in(pipeline, parts), [&](const Access& inner) {
                return pipeline.algebra.depends_on(inner.read, *variable);
            });
            const double slope = static_cast<double>(slope_of(pipeline, term.atom, *variable));
            if (follows_data || (slope == 0 && !pipeline.algebra.is_exact(term.atom))) {
                motion.chosen_bytes = pitch * extent * bytes_of(read.type);
                motion.leaves_row = axis < row_axis(box);
            }
            const Op op = pipeline[term.atom].op;
            motion.is_clamped = motion.is_clamped || op == Op::Min || op == Op::Max || op == Op::Select;
            motion.is_bent = motion.is_bent || term.atom != *variable;
            motion.stride += pitch * static_cast<double>(term.factor) * (slope == 0 ? 1 : slope);
        }
        pitch *= extent;
    }
    return motion;
}

}  // namespace weft
