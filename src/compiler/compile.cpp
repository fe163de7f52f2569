#include "compiler/compile.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/analysis/product.h"
#include "compiler/back_ends.h"
#include "compiler/bounds/normalise.h"
#include "compiler/bounds/text.h"
#include "compiler/draw_outline.h"
#include "compiler/foreign.h"
#include "compiler/general_code.h"
#include "compiler/ir/text.h"
#include "compiler/ir/validate.h"
#include "compiler/lower/arrays.h"
#include "compiler/lower/family.h"
#include "compiler/lower_variants.h"
#include "compiler/outline.h"
#include "compiler/region/loop_reach.h"
#include "compiler/region/region_entry.h"
#include "compiler/schedule/accurate_sums.h"
#include "compiler/schedule/text.h"
#include "compiler/schedule_book.h"
#include "compiler/transform/transforms.h"
#include "compiler/variant_order.h"
#include "interpreter/variant.h"
#include "support/parallel.h"

namespace weft {
namespace {

Result<lower::Lowered> lower_entry(const graph::Entry& entry, const CompileOptions& options, const Order& order) {
    // Sums are ordered by the age of their terms. Lowering starts afresh, so that the code depends on the schedule
    // and not on the expressions that were tried on the way to it.
    Scheduled scheduled = prepare(entry, options, order);
    scheduled.schedule = schedule(entry, options, order).schedule;
    keep_sums_accurate(*scheduled.pipeline, scheduled.machine, scheduled.schedule);
    lower::Lowered lowered = lower::lower(*scheduled.pipeline, scheduled.machine, scheduled.schedule, order.target,
                                          order.profile, options.unchecked, order.has_fallback);
    for (const ir::Kernel& kernel : lowered.kernels) WEFT_TRY(ir::validate(kernel));
    return lowered;
}

bool has_narrow_stage(const graph::Entry& entry) {
    return std::ranges::any_of(entry.stages, [](const graph::Stage& stage) { return bytes_of(stage.type) < 4; });
}

/// That level is better at products, sums over a warp, and `bf16`.
bool may_use_sm80(const graph::Entry& entry) {
    bool may_use = !entry.launches.empty() || !entry.functions.empty() || !entry.foreign.empty() ||
                   std::ranges::any_of(entry.stages, [](const graph::Stage& stage) { return !stage.loops.empty(); });
    const int64_t least_long = has_narrow_stage(entry) ? 16 : 64;
    for (Expr expr = 0; expr < entry.exprs.size() && !may_use; ++expr) {
        const graph::Node& node = entry.exprs[expr];
        may_use = node.type == Type::BF16;
        int64_t terms = 1;
        for (const graph::Range& range : node.op == Op::Reduce ? node.ranges() : std::vector<graph::Range>()) {
            const auto [begin, end] =
                std::pair(entry.exprs.constant_of(range.begin), entry.exprs.constant_of(range.end));
            terms = begin && end ? std::clamp<int64_t>(terms * (end->as_int() - begin->as_int()), 0, least_long)
                                 : least_long;
            may_use = may_use || terms == least_long;
        }
    }
    return may_use;
}

/// Whether one of the options' targets differs from the next only in what the entry does not use, such as products of
/// narrow matrices.
bool adds_nothing(const graph::Entry& entry, const CompileOptions& options, const Target& target,
                  const ShapeProfile& profile) {
    using namespace bundle::feature;
    const bool has_fall_back = &target != &options.targets.back() && (&target)[1].kind == target.kind;
    if (has_fall_back && (target.features & (kSm80 | kSm90a)) == kSm80) return !may_use_sm80(entry);
    if (!has_fall_back || (target.features & (kSm90a | kCooperativeMatrices | kX86Vnni)) == 0) return false;
    if (target.kind == TargetKind::Cuda ? !may_use_sm80(entry) : !has_narrow_stage(entry)) return true;
    const auto pipeline = prepare(entry, options, {target, profile}).pipeline;
    return std::none_of(pipeline->order.begin(), pipeline->order.end(), [&](StageId id) {
        const auto product = find_large_product(*pipeline, id, pipeline->stage(id));
        return product && (target.kind == TargetKind::Cpu ? is_integer(pipeline->stage(id).type)
                                                          : product->contraction.is_sum_of_products);
    });
}

/// Best first: the profiles before the general variant, and on a GPU aligned rows before any.
std::vector<Order> list_orders(const graph::Entry& entry, const CompileOptions& options, const ScheduleBook& book) {
    std::vector<ShapeProfile> profiles;
    graph::Entry sizes = entry;
    for (ShapeProfile profile : options.profiles) {
        std::erase_if(profile, [&](const ShapeLimit& limit) { return !find_size(sizes, limit.name); });
        if (!profile.empty()) profiles.push_back(std::move(profile));
    }
    if (options.general || profiles.empty()) profiles.emplace_back();

    std::vector<Order> orders;
    for (const Target& target : options.targets) {
        for (const ShapeProfile& profile : profiles) {
            if (adds_nothing(entry, options, target, profile)) continue;
            orders.push_back({target, profile});
            if (target.kind == TargetKind::Interp) break;
            const bool is_last = &profile == &profiles.back();
            if (target.kind == TargetKind::Cpu || !is_last || lower::has_fixed_strides(*normalise(entry, profile)))
                continue;
            orders.back().has_fallback = true;
            // Only CUDA has indices of 64 bits. Its lowest level serves the few calls that need them, in a variant of
            // its own unless that would be much code.
            constexpr size_t kMostStages = 24;
            const bool is_small = entry.stages.size() <= kMostStages && !options.compact;
            const bool is_lowest = &target == &options.targets.back() || (&target)[1].kind != target.kind;
            orders.push_back(
                {.target = target, .profile = profile, .aligned_rows = false, .has_fallback = is_small || !is_lowest});
            if (target.kind == TargetKind::Cuda && is_lowest && is_small) orders.push_back({target, profile, false});
        }
    }
    for (Order& order : orders) order.block = book.find(entry, order.target, order.profile);
    return orders;
}

/// The variant that listings and outlines show.
Result<Order> first_order(const graph::Entry& entry, const CompileOptions& options, const ScheduleBook& book) {
    lower::make_family(book.sources(), entry);
    const std::vector<Order> orders = list_orders(entry, options, book);
    if (orders.empty() || orders[0].target.kind == TargetKind::Interp)
        return Error{"the interpreter runs the source as it is, so there is nothing to show"};
    if (is_foreign_on(entry, orders[0].target))
        return Error{"this entry is foreign code on that target, or has none, so there is nothing to show"};
    return orders[0];
}

Outline make_outline(const graph::Entry& entry, const CompileOptions& options, const Order& order,
                     const ShapeProfile& call = {}) {
    Scheduled made = schedule(entry, options, order);
    auto& [pipeline, machine, chosen, multiples] = made;
    keep_sums_accurate(*pipeline, machine, chosen);
    if (!call.empty()) assume_sizes(made, call);
    const StageNames names(*pipeline, entry);
    Outline outline = draw_outline(*pipeline, machine, names, chosen);
    outline.schedule = block_for(entry, order.target, order.profile);
    outline.schedule.lines = spell_schedule(*pipeline, machine, names, chosen);
    return outline;
}

std::string describe(const Order& order) {
    std::string text(order.target.level);
    for (const ShapeLimit& limit : order.profile) {
        text += fmt::format(", {}={}", limit.name, limit.low) +
                (limit.low == limit.high ? "" : fmt::format("..{}", limit.high));
    }
    for (const SizeProduct& product : order.products) text += ", " + product.describe();
    if (order.aligned_rows)
        return order.has_fallback && order.target.kind == TargetKind::Cpu ? text + ", 32-bit" : text;
    return text + (order.has_fallback || order.target.kind != TargetKind::Cuda ? ", unaligned" : ", unaligned, 64-bit");
}

struct Built {
    bundle::Variant variant;
    std::optional<Error> refusal;  ///< The target's.
    bool lacks_features = false;
};

Result<Built> build_variant(const graph::Entry& entry, const CompileOptions& options, const Order& order) {
    lower::Lowered lowered = WEFT_TRY(lower_entry(entry, options, order));
    Built built{std::move(lowered.variant)};
    built.variant.target = order.target.name;
    built.variant.profile = describe(order);
    if (lowered.kernels.empty()) return built;
    built.lacks_features = lacks_features(lowered.kernels, order.target);
    Result<bundle::Code> code = compile_kernels(std::move(lowered.kernels), order.target);
    if (!code) return Built{.refusal = code.error(), .lacks_features = built.lacks_features};
    built.variant.code = std::move(*code);
    built.variant.code.needs.features |= lowered.needs;
    return built;
}

Result<bundle::Entry> add_variants(bundle::Entry made, const graph::Program& program, const graph::Entry& entry,
                                   const CompileOptions& options, const std::vector<Order>& orders) {
    std::vector<std::optional<Result<Built>>> results(orders.size());
    for_each_in_parallel(orders.size(), options.progress, [&](size_t i) {
        if (!is_foreign_on(entry, orders[i].target) && orders[i].target.kind != TargetKind::Interp)
            results[i] = build_variant(entry, options, orders[i]);
    });
    for (size_t i = 0; i < orders.size(); ++i) {
        const Order& order = orders[i];
        if (is_foreign_on(entry, order.target)) {
            // One variant serves every level and profile.
            const auto same = [&](const bundle::Variant& variant) { return variant.target == order.target.name; };
            if (std::none_of(made.variants.begin(), made.variants.end(), same))
                made.variants.push_back(WEFT_TRY(wrap_foreign(entry, order.target)));
            continue;
        }
        if (order.target.kind == TargetKind::Interp) {
            made.variants.push_back(interpreter::make_variant(program, entry, options.strict_float));
            continue;
        }
        Built built = WEFT_TRY(std::move(results[i].value()));
        // If a higher level has what the entry needs, only this level's devices are refused.
        const bool has_higher_level = !made.variants.empty() && made.variants.back().target == order.target.name;
        if (has_higher_level && built.lacks_features) continue;
        if (built.refusal) return *built.refusal;
        made.variants.push_back(std::move(built.variant));
    }
    return made;
}

Result<std::string> make_listing(const graph::Entry& entry, const CompileOptions& options, const Order& order,
                                 Listing listing) {
    if (listing == Listing::Schedule) return syntax::format(make_outline(entry, options, order).schedule);
    lower::Lowered lowered = WEFT_TRY(lower_entry(entry, options, order));
    if (listing == Listing::Code) return list_kernels(std::move(lowered.kernels), order.target);
    std::string text;
    for (const ir::Kernel& kernel : lowered.kernels) text += ir::print(kernel);
    return text;
}

/// Bounds inference and lowering throw their errors from deep in recursions; the targets return theirs.
template <typename Value, typename Make>
Result<Value> with_schedules(const graph::Program& program, const CompileOptions& options, Make make) {
    const ScheduleBook book = WEFT_TRY(ScheduleBook::open(program, options));
    try {
        Result<Value> result = make(book);
        if (!result) return Error{book.sources().describe(result.error())};
        return result;
    } catch (const Error& error) {
        return Error{book.sources().describe(error)};
    }
}

}  // namespace

Result<bundle::Entry> compile_entry(const graph::Program& program, const graph::Entry& entry,
                                    const CompileOptions& options) {
    return with_schedules<bundle::Entry>(program, options, [&](const ScheduleBook& book) {
        bundle::Entry made{entry.name, entry.version, lower::make_family(program.sources, entry)};
        return add_variants(std::move(made), program, entry, options,
                            add_size_classes(entry, options, list_orders(entry, options, book)));
    });
}

Result<bundle::Entry> compile_region_entry(const graph::Program& program, const graph::Entry& entry,
                                           const CompileOptions& options) {
    // Shapes and schedules describe the whole call, and the interpreter knows only the source.
    CompileOptions plain{.targets = options.targets, .strict_float = options.strict_float};
    std::erase_if(plain.targets, [](const Target& target) { return target.kind == TargetKind::Interp; });
    return with_schedules<bundle::Entry>(program, plain, [&](const ScheduleBook& book) -> Result<bundle::Entry> {
        std::vector<Order> orders = list_orders(entry, plain, book);
        for (Order& order : orders) order.block = nullptr, order.is_region = true;
        bundle::Entry made =
            WEFT_TRY(add_variants(region::make_entry(program.sources, entry), program, entry, plain, orders));
        for (bundle::Variant& variant : made.variants) region::take_dimensions_from_scalars(variant.plan, entry);
        return made;
    });
}

bool has_regions(const graph::Entry& entry) {
    const auto has_role = [&](graph::Role role) {
        return std::ranges::any_of(entry.parameters, [&](const graph::Parameter& item) { return item.role == role; });
    };
    return entry.launches.empty() && has_role(graph::Role::Output) && !has_role(graph::Role::InOut) &&
           (entry.loops.empty() || region::reaches_of_loops(entry));
}

Status check_schedules(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options) {
    return with_schedules<Ok>(program, options, [&](const ScheduleBook& book) -> Status {
        for (const ast::Schedule& block : book.blocks()) {
            if (!is_for(block, entry)) continue;
            for (const ast::Name& name : block.targets.empty() ? std::vector<ast::Name>{{"cpu"}} : block.targets)
                schedule(entry, options,
                         {WEFT_TRY(targets_named(name.text)).front(), profile_of(block, entry), true, &block});
        }
        return Ok{};
    });
}

bool uses_schedule_file(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options) {
    const Result<bool> used = with_schedules<bool>(program, options, [&](const ScheduleBook& book) {
        const std::vector<Order> orders = list_orders(entry, options, book);
        return std::any_of(orders.begin(), orders.end(), [](const Order& order) {
            return order.block != nullptr && ScheduleBook::is_from_file(*order.block);
        });
    });
    return used && *used;
}

Result<std::vector<lower::Lowered>> lower_variants(const graph::Program& program, const graph::Entry& entry,
                                                   const CompileOptions& options) {
    using Variants = std::vector<lower::Lowered>;
    return with_schedules<Variants>(program, options, [&](const ScheduleBook& book) -> Result<Variants> {
        Variants variants;
        for (const Order& order : add_size_classes(entry, options, list_orders(entry, options, book)))
            variants.push_back(WEFT_TRY(lower_entry(entry, options, order)));
        return variants;
    });
}

Result<std::string> list_entry(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options,
                               Listing listing) {
    return with_schedules<std::string>(program, options, [&](const ScheduleBook& book) -> Result<std::string> {
        return make_listing(entry, options, WEFT_TRY(first_order(entry, options, book)), listing);
    });
}

std::vector<std::string_view> graph_pass_names() {
    std::vector<std::string_view> names = transforms::pass_names();
    names.insert(names.begin(), kNormalised);
    return names;
}

Result<std::string> list_graph(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options,
                               std::string_view last_pass) {
    return with_schedules<std::string>(program, options, [&](const ScheduleBook& book) -> Result<std::string> {
        return print(*prepare(entry, options, WEFT_TRY(first_order(entry, options, book)), last_pass).pipeline);
    });
}

Result<Outline> outline_entry(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options,
                              const ShapeProfile& call) {
    return with_schedules<Outline>(program, options, [&](const ScheduleBook& book) -> Result<Outline> {
        return make_outline(entry, options, WEFT_TRY(first_order(entry, options, book)), call);
    });
}

}  // namespace weft
