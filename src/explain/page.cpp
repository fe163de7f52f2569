#include "explain/page.h"

#include <fmt/core.h>

#include "explain/graph.h"
#include "explain/markup.h"
#include "job/timing.h"

namespace weft::tools {
namespace {

constexpr double kMsPerSecond = 1000;

/// "1.23 M", for a unit to follow.
std::string scaled(double value) {
    constexpr std::string_view kPrefixes[] = {"", "k", "M", "G", "T", "P"};
    constexpr double kRoundsUp = 999.5;
    size_t step = 0;
    for (; value >= kRoundsUp && step + 1 < std::size(kPrefixes); ++step) value /= 1000;
    return fmt::format("{:.3g} {}", value, kPrefixes[step]);
}

std::string bytes_text(double bytes) { return scaled(bytes) + "B"; }

template <typename List, typename Spell>
std::string joined(const List& items, std::string_view separator, Spell spell) {
    std::string text;
    for (const auto& item : items) text += std::string(text.empty() ? "" : separator) + spell(item);
    return text;
}

std::string product_text(const auto& extents) {
    return joined(extents, " &times; ", [](auto extent) { return std::to_string(extent); });
}

std::string badge(size_t dispatch) {
    return fmt::format(R"(<a class="badge {}" href="#d{}">{}</a>)", colour_of(dispatch), dispatch, dispatch + 1);
}

std::string figure(const std::string& value, const std::string& meaning) {
    return fmt::format(R"(<div class="figure"><b>{}</b>{}</div>)", value, meaning);
}

class PageWriter {
  public:
    explicit PageWriter(const Explanation& explanation)
        : facts_(explanation), outline_(explanation.outline), placements_(placements_of(outline_)) {}

    std::string write() const {
        const std::string shape = joined(facts_.shape, "", [](const ShapeLimit& size) {
            return fmt::format(" &middot; {}&nbsp;=&nbsp;{}", escaped(size.name), size.low);
        });
        return fmt::format(R"({2}
<body><h1>{0}</h1><p>{3} &middot; {1}{4}</p>
<main><div class="row">{5}</div>
{6}
<div class="row">{7}
{8}</div>
{9}</main></body></html>
)",
                           escaped(facts_.entry), escaped(facts_.device), page_head(facts_.entry, facts_.device),
                           escaped(facts_.sources->files.front().path), shape, figures(), dispatches(), graph(),
                           stages(), schedule());
    }

  private:
    std::string figures() const {
        double floor_ms = 0;
        for (const Measured& dispatch : facts_.dispatches) floor_ms += dispatch.floor_ms();
        size_t computed = 0;
        size_t fused = 0;
        for (const Placement& placement : placements_) {
            const bool is_fused = !placement.kept.empty() || !placement.inlined.empty();
            fused += is_fused ? 1 : 0;
            computed += is_fused || !placement.stored.empty() ? 1 : 0;
        }
        const size_t count = outline_.dispatches.size();
        return figure(describe_duration(facts_.run_ms), "a run, at the median") +
               figure(describe_duration(floor_ms), "the floors of its dispatches") +
               figure(fmt::format("{} dispatch{}", count, count == 1 ? "" : "es"),
                      fmt::format("{} of {} stage{} fused", fused, computed, computed == 1 ? "" : "s")) +
               figure(bytes_text(facts_.scratch_bytes), "of scratch memory");
    }

    std::string chip(size_t stage, const char* kind) const {
        return fmt::format(R"(<a class="chip {}" href="#s{}">{}</a> )", kind, stage,
                           escaped(outline_.stages[stage].name));
    }

    std::string dispatch_row(size_t number, double longest_ms) const {
        const Outline::Dispatch& dispatch = outline_.dispatches[number];
        const Measured& measured = facts_.dispatches[number];
        std::string chips =
            dispatch.line ? "" : fmt::format("<small>kernel</small> <code>{}</code> ", escaped(dispatch.label));
        double tile_bytes = 0;
        for (const size_t stage : dispatch.stored) chips += chip(stage, "stored");
        for (const Outline::Kept& kept : dispatch.kept) {
            chips += chip(kept.stage, "kept");
            tile_bytes += kept.bytes;
        }
        for (const size_t stage : dispatch.inlined) chips += chip(stage, "inlined");
        if (dispatch.shares_next)
            chips += "<br><small>In one dispatch with the next, whose time they share by price.</small>";
        if (!dispatch.why_serial.empty())
            chips += fmt::format("<br><small>On one thread: {}.</small>", escaped(dispatch.why_serial));
        const std::string start = fmt::format(R"(<tr id="d{}" class="{}"><td>{}</td><td>{}</td>)", number,
                                              colour_of(number), badge(number), chips);
        const auto& grid = measured.time.grid;
        if (grid[0] == 0) return start + R"(<td colspan="8"><small>no work at this shape</small></td></tr>)";

        const auto cell = [](const std::string& value, const std::string& detail) {
            return fmt::format(R"(<td class="number">{}<br><small>{}</small></td>)", value, detail);
        };
        const double ms = measured.time.ms;
        const double floor_ms = measured.floor_ms();
        return start +
               cell(describe_duration(ms), floor_ms > 0 ? fmt::format("{:.1f} &times; floor", ms / floor_ms) : "") +
               fmt::format(
                   R"(<td><div class="bar"><i style="width:{:.1f}%"></i><i style="width:{:.1f}%"></i></div></td>)",
                   100 * ms / longest_ms, 100 * std::min(floor_ms, ms) / longest_ms) +
               cell(describe_duration(floor_ms),
                    measured.arithmetic_floor_ms > measured.memory_floor_ms ? "arithmetic" : "memory") +
               cell(dispatch.line ? describe_duration(dispatch.price_ms(facts_.compute_units)) : "&ndash;", "") +
               cell(bytes_text(dispatch.bytes), fmt::format("at {}B/s", scaled(measured.copy_rate * kMsPerSecond))) +
               cell(dispatch.line ? scaled(dispatch.operations) : "not counted", "") +
               cell(std::to_string(uint64_t{grid[0]} * grid[1] * grid[2]), "") +
               cell(tile_bytes > 0 ? bytes_text(tile_bytes) : "&ndash;", "") + "</tr>\n";
    }

    std::string dispatches() const {
        double longest_ms = 1e-9;
        for (const Measured& dispatch : facts_.dispatches) longest_ms = std::max(longest_ms, dispatch.time.ms);
        std::string rows;
        for (size_t number = 0; number < outline_.dispatches.size(); ++number) rows += dispatch_row(number, longest_ms);
        return fmt::format(R"(<section><h2>Dispatches</h2>
<p>The solid part of each bar is the floor: the longer of moving its bytes as fast as a plain copy of that size, and doing
its arithmetic once at this device's peak of {}FLOP/s. Both rates were measured for this page.
The price is the time that the scheduler's cost model expects.</p>
<table><tr><th></th><th>Stages</th><th class="number">Time</th><th></th><th class="number">Floor</th>
<th class="number">Price</th><th class="number">Bytes moved</th><th class="number">Operations</th>
<th class="number">{}</th><th class="number">{}</th></tr>
{}</table></section>)",
                           scaled(facts_.peak_rate * kMsPerSecond), facts_.is_gpu ? "Groups" : "Tiles",
                           facts_.is_gpu ? "Shared memory" : "Tile memory", rows);
    }

    std::string graph() const {
        return fmt::format(R"(<section class="graph"><h2>Graph</h2><p><span class="chip given">given</span>
<span class="chip stored">stored whole</span> <span class="chip kept">kept in tiles</span>
<span class="chip inlined">inlined</span><br>A stage has its dispatch's colour, or grey if several compute it.</p>
{}</section>)",
                           draw_graph(outline_));
    }

    std::string place_of(size_t stage) const {
        const Placement& placement = placements_[stage];
        std::string text;
        const auto add = [&](const char* words, const std::vector<size_t>& dispatches) {
            if (!dispatches.empty())
                text += fmt::format("{}{} {}", text.empty() ? "" : "<br>", words, joined(dispatches, " ", badge));
        };
        add("stored&nbsp;by", placement.stored);
        add("kept&nbsp;in", placement.kept);
        add("inlined&nbsp;in", placement.inlined);
        if (!text.empty()) return text;
        const graph::StageKind kind = outline_.stages[stage].kind;
        if (kind == graph::StageKind::Carried || kind == graph::StageKind::Looped) return "carried from turn to turn";
        if (kind == graph::StageKind::Stepped || kind == graph::StageKind::Blank) return "written by its steps";
        return kind == graph::StageKind::Table ? "a table" : "given";
    }

    std::string memory_of(size_t number) const {
        const Outline::Stage& stage = outline_.stages[number];
        const bool is_in_place = stage.kind == graph::StageKind::Update || stage.kind == graph::StageKind::Launched ||
                                 stage.kind == graph::StageKind::Stepped;
        if (stage.is_stored) {
            const char* where = stage.is_argument                       ? "argument"
                                : is_in_place                           ? "in place"
                                : stage.kind == graph::StageKind::Table ? "constant"
                                                                        : "scratch";
            return fmt::format("{} <small>{}</small>", bytes_text(stage.bytes), where);
        }
        return joined(placements_[number].kept, "<br>", [&](size_t dispatch) {
            const auto& all = outline_.dispatches[dispatch].kept;
            const auto kept =
                std::find_if(all.begin(), all.end(), [&](const auto& one) { return one.stage == number; });
            return fmt::format("{} <small>{} {}</small>", bytes_text(kept->bytes), kept->is_ring ? "ring" : "tile",
                               product_text(kept->extents));
        });
    }

    std::string stages() const {
        std::string rows;
        for (size_t number = 0; number < outline_.stages.size(); ++number) {
            const Outline::Stage& stage = outline_.stages[number];
            const std::string bounds = joined(stage.axes, ", ", [](const Outline::Axis& axis) {
                return (axis.is_free ? fmt::format("<small>{}</small>&nbsp;", escaped(axis.name)) : "") +
                       escaped(axis.bounds);
            });
            rows += fmt::format(
                R"(<tr id="s{}"><td><span class="chip {}" title="{}">{}</span></td><td><code>{}[{}]</code></td>)"
                R"(<td>{}</td><td style="white-space:nowrap">{}</td></tr>)"
                "\n",
                number, placements_[number].classes(),
                stage.location ? escaped(facts_.sources->where(stage.location)) : "", escaped(stage.name),
                name_of(stage.type), bounds, place_of(number), memory_of(number));
        }
        return fmt::format(
            R"(<section><h2>Stages</h2><p>The bounds are what a run needs. A range leaves out its end.</p>
<table><tr><th>Stage</th><th>Type and bounds</th><th>Place</th><th>Memory</th></tr>
{}</table></section>)",
            rows);
    }

    std::string schedule() const {
        return fmt::format(R"(<section><h2>Schedule</h2>
<p>Paste it into the source, or pass it with <code>--schedule</code>, to fix or change these choices.</p>
<pre>{}</pre></section>)",
                           escaped(syntax::format(outline_.schedule)));
    }

    const Explanation& facts_;
    const Outline& outline_;
    std::vector<Placement> placements_;
};

}  // namespace

std::string write_page(const Explanation& explanation) { return PageWriter(explanation).write(); }

}  // namespace weft::tools
