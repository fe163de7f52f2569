#include "compiler/general_code.h"

#include <algorithm>
#include <map>

#include "compiler/analysis/size_classes.h"
#include "compiler/schedule/scheduler.h"

namespace weft {
namespace {

constexpr double kVastGain = 6;  // Such a class serves rows that are not aligned too.
constexpr double kMostLoss = 8;  // On calls of the class that are larger than its typical one.
constexpr size_t kMostClasses = 5;

struct Chosen {
    SizeClass sizes;
    double gain = 1;
};

/// A schedule that can be priced for other sizes than it was made for.
class Trial {
  public:
    Trial(const graph::Entry& entry, const CompileOptions& options, const Order& order)
        : made_(prepare(entry, options, order)), guesses_(made_.pipeline->guesses) {
        Machine hasty = made_.machine;
        hasty.search_margin = 1;
        made_.schedule = choose_schedule(*made_.pipeline, hasty);
    }

    double price(const ShapeProfile& call) {
        made_.pipeline->guesses = guesses_;
        assume_sizes(made_, call);
        return price_schedule(*made_.pipeline, made_.machine, made_.schedule);
    }

    /// Whether a limit leaves out every multiple that a size must be, but zero.
    bool is_empty_within(const ShapeProfile& limits) const {
        return std::ranges::any_of(limits, [&](const ShapeLimit& limit) {
            return made_.multiples.contains(limit.name) && limit.high < made_.multiples.at(limit.name);
        });
    }

  private:
    Scheduled made_;
    index::Substitution guesses_;
};

Order order_for(Order order, const SizeClass& sizes) {
    order.profile = sizes.limits;
    order.typical = sizes.typical;
    order.products = sizes.products;

    return order;
}

/// Returns a call with several times the typical sizes, as far as each one's own limit allows.
ShapeProfile larger_call(const SizeClass& sizes) {
    ShapeProfile call = sizes.typical;
    for (ShapeLimit& size : call) {
        const auto limit = std::ranges::find(sizes.limits, size.name, &ShapeLimit::name);
        size.low = size.high = std::min(4 * size.low, limit == sizes.limits.end() ? int64_t{INT32_MAX} : limit->high);
    }
    return call;
}

std::vector<Chosen> choose_classes(const graph::Entry& entry, const CompileOptions& options, Order general) {
    general.has_fallback = false;  // The typical sizes need not be multiples of anything.
    const std::vector<SizeClass> proposed = propose_size_classes(
        *prepare(entry, options, general, kNormalised).pipeline, machine_for(general.target, true));
    std::vector<Chosen> chosen;
    std::vector<Trial> trials;  // Of each chosen class, and last of the general order.
    if (!proposed.empty()) trials.emplace_back(entry, options, general);
    for (const SizeClass& sizes : proposed) {
        if (trials.back().is_empty_within(sizes.limits)) continue;
        const auto serves = [&](const Chosen& earlier) { return earlier.sizes.holds(sizes.typical); };
        Trial& other = trials[std::ranges::find_if(chosen, serves) - chosen.begin()];
        const double before = other.price(sizes.typical);
        try {
            Trial own(entry, options, order_for(general, sizes));
            const double gain = before / own.price(sizes.typical);
            if (!(gain >= sizes.least_gain)) continue;
            const ShapeProfile larger = larger_call(sizes);
            if (own.price(larger) > kMostLoss * other.price(larger)) continue;
            chosen.push_back({sizes, gain});
            trials.insert(trials.end() - 1, std::move(own));
        } catch (const Error&) {
            continue;  // No valid call has such sizes.
        }
    }
    while (chosen.size() > kMostClasses) chosen.erase(std::ranges::min_element(chosen, {}, &Chosen::gain));
    return chosen;
}

}  // namespace

std::vector<Order> add_size_classes(const graph::Entry& entry, const CompileOptions& options,
                                    const std::vector<Order>& orders) {
    if (options.compact || !entry.foreign.empty()) return orders;
    std::vector<Order> all;
    std::map<bundle::Format, std::vector<Chosen>> classes;
    std::map<bundle::Format, int> levels;
    for (const Order& order : orders) {
        const bundle::Format format = order.target.format;
        const bool is_general = order.profile.empty() && order.block == nullptr && order.aligned_rows &&
                                format != bundle::Format::Source && format != bundle::Format::Thumb;
        // A third level is a last resort for old devices.
        if (is_general && (++levels[format] <= 2 || order.target.vector_bytes > 16)) {
            if (!classes.contains(format)) classes[format] = choose_classes(entry, options, order);
            const bool has_unaligned = &order != &orders.back() && !(&order)[1].aligned_rows;
            for (const auto& [sizes, gain] : classes[format]) {
                Order own = order_for(order, sizes);
                own.has_fallback = order.target.kind != TargetKind::Cpu || sizes.has_small_arrays;
                if (!has_unaligned || !sizes.has_short_rows) all.push_back(own);
                own.aligned_rows = false;
                if (has_unaligned && (sizes.has_short_rows || gain >= kVastGain)) all.push_back(own);
            }
        }
        all.push_back(order);
    }
    return all;
}

}  // namespace weft
