#include "tune/listings.h"

#include <fmt/core.h>

#include <set>

#include "tune/moves.h"

namespace weft::tools {

std::string list_prices(const Outline& outline) {
    std::string text;
    for (const Outline::Dispatch& dispatch : outline.dispatches) {
        if (!dispatch.line) continue;
        text += fmt::format("{}: {:.4g} ms to start, and {:.4g} ms shared among up to {:.4g}\n", dispatch.label,
                            dispatch.starting_ms, dispatch.shared_ms, dispatch.busy_units);
        for (size_t i = 0; i < kResources.size(); ++i) {
            if (dispatch.usage.counts[i] > 0)
                text += fmt::format("    {:<12} {:<10.4g} {}\n", kResources[i].name, dispatch.usage.counts[i],
                                    kUnitNames[static_cast<size_t>(kResources[i].unit)]);
        }
    }
    return text;
}

Result<std::string> list_candidates(const graph::Program& program, const graph::Entry& entry,
                                    const CompileOptions& options) {
    const Outline start = WEFT_TRY(outline_entry(program, entry, options));
    std::set<std::string> known = {syntax::format(start.schedule)};
    std::string text;
    for (const Move& move : start.changes) {
        ast::Schedule block;
        if (!options.schedule.empty()) block.lines = spelt_out(start, options.targets[0].kind != TargetKind::Cpu).lines;
        make_move(move, block);
        CompileOptions changed = options;
        changed.schedule = syntax::format(block);
        const Result<std::string> exact = list_entry(program, entry, changed, Listing::Schedule);
        if (exact && known.insert(*exact).second) text += fmt::format("// {}\n{}\n", describe(move), *exact);
    }
    return text;
}

}  // namespace weft::tools
