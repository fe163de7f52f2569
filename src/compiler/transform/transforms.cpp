#include "compiler/transform/transforms.h"

#include <algorithm>

#include "compiler/bounds/validate.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

struct Pass {
    std::string_view name;
    void (*run)(Pipeline&, const Setting&);
};

template <void (*kRun)(Pipeline&)>
void anywhere(Pipeline& pipeline, const Setting& /*setting*/) {
    kRun(pipeline);
}

template <void (*kRun)(Pipeline&, const Machine&)>
void by_machine(Pipeline& pipeline, const Setting& setting) {
    kRun(pipeline, setting.machine);
}

constexpr Pass kPasses[] = {
    {"apply-ranges", anywhere<apply_ranges>},
    {"narrow-ranges", narrow_masked_ranges},
    {"centre-ranges", anywhere<centre_ranges>},
    // First: the others then see each layer as it will lie.
    {"skip-views", skip_views},
    {"choose-layouts", by_machine<choose_layouts>},
    {"narrow-sums", anywhere<narrow_sums>},
    // Early: those below copy expressions, and put constants in them.
    {"fix-rounding", anywhere<fix_rounding>},

    // Updates become pure stages and reductions where they can, so that what follows sees one spelling.
    {"stride-filters", stride_filtered_loops},
    {"free-whole-loops", by_machine<free_whole_loops>},
    {"fold-accumulations", anywhere<fold_accumulations>},
    {"mask-updates", mask_updates},
    {"purify-updates", by_machine<purify_updates>},
    {"factorise-sums", factorise_sums},
    {"hoist-reductions", hoist_reductions},
    {"follow-keys", follow_keys},
    {"separate-resampling", separate_resampling},
    {"ladder-windows", ladder_windows},
    {"scan-prefixes", scan_prefixes},

    {"part-compactions", part_compactions},
    {"make-scatters-atomic", make_scatters_atomic},
    {"privatise-scatters", by_machine<privatise_scatters>},
    {"turn-scans-forwards", turn_scans_forwards},
    {"part-linear-scans", part_linear_scans},
    {"part-scans", by_machine<part_scans>},
    {"split-axes", split_grouped_axes},
    {"lift-contractions", anywhere<lift_contractions>},
    // After those two, which make products of more convolutions.
    {"arrange-convolutions", arrange_convolutions},
    // Before unrolling, which spares the products that the first finds, and would give each tap its own table.
    {"fuse-running-maxima", fuse_running_maxima},
    {"block-moving-ranges", block_moving_ranges},
    {"tabulate-bytes", by_machine<tabulate_functions_of_bytes>},
    {"align-operands", align_operands},
    {"unroll-reductions", by_machine<unroll_reductions>},
    // After unrolling: only the long ones are left.
    {"split-reductions", split_reductions},
    // After splitting, which would part them again.
    {"join-siblings", by_machine<join_sibling_reductions>},
    {"share-row-statistics", share_row_statistics},

    // Late: those above know nothing of steps.
    {"stream-products", stream_products},
    {"define-by-planes", define_by_planes},
    {"store-old-reads", anywhere<store_old_reads>},
    // After all that change who reads what. Those below shrink regions, which it copies and compares.
    {"assign-homes", assign_homes},
    {"free-partial-loops", by_machine<free_partial_loops>},
    {"make-steps", make_steps},
    {"reduce-ahead", reduce_ahead},
    {"skip-first-passes", anywhere<skip_first_passes>},
};

}  // namespace

std::vector<std::string_view> pass_names() {
    std::vector<std::string_view> names;
    for (const Pass& pass : kPasses) names.push_back(pass.name);
    return names;
}

bool run_pass(Pipeline& pipeline, const Setting& setting, std::string_view name) {
    const Pass* pass = std::ranges::find(kPasses, name, &Pass::name);
    if (pass != std::end(kPasses)) pass->run(pipeline, setting);
    return pass != std::end(kPasses);
}

void run_passes(Pipeline& pipeline, const Setting& setting, std::string_view last) {
    for (const Pass& pass : kPasses) {
        pass.run(pipeline, setting);
        if (pass.name == last) break;
    }
    if (const Status status = validate(pipeline); !status) throw Error{status.error().message};
}

}  // namespace weft::transforms
