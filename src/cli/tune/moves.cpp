#include "cli/tune/moves.h"

#include <algorithm>

namespace weft::cli {
namespace {

using ast::Directive;
using Line = ast::ScheduleLine;
using Kind = Line::Kind;
using Sizes = std::vector<int64_t>;

constexpr int64_t kUsualLanes = 16;
constexpr int64_t kMostLanes = 64;
constexpr int64_t kMostThreads = 1024;
constexpr int64_t kWarp = 32;
constexpr int64_t kLongestBlock = 16;
constexpr int64_t kLongestRun = 64;

constexpr int64_t kDeepestStep = 1024;
constexpr double kLikely = 3;
constexpr double kPlain = 1;
constexpr double kUnlikely = 0.4;

const Directive* find_directive(const Line& line, std::string_view word) {
    const auto found = std::find_if(line.directives.begin(), line.directives.end(),
                                    [&](const Directive& directive) { return directive.word.text == word; });
    return found == line.directives.end() ? nullptr : &*found;
}

Directive count(const char* word, int64_t value) { return {{word}, {ast::ScheduleArgument{{std::to_string(value)}}}}; }

/// Halved and doubled, within `low..=high`.
Sizes around(int64_t value, int64_t low, int64_t high) {
    Sizes values;
    if (value / 2 >= low) values.push_back(value / 2);
    if (value * 2 <= high) values.push_back(value * 2);
    return values;
}

/// An exact line, read as numbers.
class LineView {
  public:
    LineView(const Outline& outline, const Line& line)
        : line_(line), stage_(*std::find_if(outline.stages.begin(), outline.stages.end(), [&](const auto& stage) {
              return stage.name == line.stage.text;
          })) {}

    const Outline::Stage& stage() const { return stage_; }
    Line with(std::vector<Directive> directives) const { return {line_.kind, line_.stage, std::move(directives)}; }

    /// The free axes that hold more than one element.
    std::vector<size_t> axes() const {
        std::vector<size_t> found;
        for (size_t axis = 0; axis < stage_.axes.size(); ++axis) {
            if (stage_.axes[axis].is_free && extent(axis) > 1) found.push_back(axis);
        }
        return found;
    }
    int64_t extent(size_t axis) const { return stage_.axes[axis].extent; }

    int64_t count_of(const char* word) const {
        const Directive* directive = find_directive(line_, word);
        return directive == nullptr ? 1 : std::stoll(directive->arguments[0].first.text);
    }

    Sizes sizes_of(const char* word, int64_t unsaid) const {
        Sizes sizes(stage_.axes.size(), unsaid);
        const Directive* directive = find_directive(line_, word);
        for (size_t axis = 0; directive != nullptr && axis < sizes.size(); ++axis) {
            for (const auto& [name, size] : directive->arguments) {
                if (name.text == stage_.axes[axis].name) sizes[axis] = std::stoll(size.text);
            }
        }
        return sizes;
    }

    Directive spell(const char* word, const Sizes& sizes, int64_t unsaid) const {
        Directive directive{{word}};
        for (size_t axis = 0; axis < sizes.size(); ++axis) {
            if (sizes[axis] != unsaid)
                directive.arguments.push_back({{stage_.axes[axis].name}, {std::to_string(sizes[axis])}});
        }
        return directive;
    }

    /// The directive as it is, but for one axis.
    Directive changed(const char* word, int64_t unsaid, size_t axis, int64_t size) const {
        Sizes sizes = sizes_of(word, unsaid);
        sizes[axis] = size;
        return spell(word, sizes, unsaid);
    }

  private:
    const Line& line_;
    const Outline::Stage& stage_;
};

/// The moves on one group.
class Mover {
  public:
    Mover(const Outline& outline, size_t dispatch, const Line& line, bool is_gpu, std::vector<Move>& moves)
        : outline_(outline), dispatch_(dispatch), line_(line), head_(outline, line), is_gpu_(is_gpu), moves_(moves) {}

    void add_all() {
        add_placements();
        if (is_gpu_ && head_.count_of("depth") > 1) return add_product_tiles();
        if (!is_gpu_) {
            add_cpu_tiles();
            add_joint_vectors();
        } else if (head_.count_of("team") == 1) {
            add_gpu_tiles();
        }
        add_loops(head_, 1);
        for (const Line& inner : line_.inner) add_loops({outline_, inner}, inner_share());
    }

  private:
    double inner_share() const { return std::min(1.0, 2.0 / static_cast<double>(line_.inner.size())); }

    void add(const Line& line, double promise) {
        moves_.push_back({line.kind == Kind::Compute ? "" : line_.stage.text, {line}, dispatch_, promise});
    }

    void add_placements() {
        const Outline::Dispatch& dispatch = outline_.dispatches[dispatch_];
        const auto place = [&](Kind kind, const std::string& name, double promise) {
            moves_.push_back({"", {{kind, {name}}}, dispatch_, promise});
        };
        if (!head_.stage().must_be_stored) {
            place(Kind::Keep, line_.stage.text, kLikely);
            place(Kind::Inline, line_.stage.text, kPlain);
        }
        for (const Line& inner : line_.inner) {
            place(Kind::Compute, inner.stage.text, kLikely * inner_share());
            if (inner.kind == Kind::Keep) add({Kind::Inline, inner.stage}, kLikely * inner_share());
        }
        const double share = std::min(1.0, 3.0 / static_cast<double>(dispatch.inlined.size() + 1));
        for (const size_t stage : dispatch.inlined) {
            const std::string& name = outline_.stages[stage].name;
            place(Kind::Compute, name, kPlain * share);
            if (head_.stage().kind == graph::StageKind::Pure) add({Kind::Keep, {name}}, kLikely * share);
        }
    }

    void add_cpu_tiles() {
        const Sizes tile = head_.sizes_of("tile", 0);
        const Sizes block = head_.sizes_of("block", 1);
        const Sizes lanes = head_.sizes_of("vector", 1);
        const Sizes slide = head_.sizes_of("slide", 0);
        for (const size_t axis : head_.axes()) {
            const int64_t extent = head_.extent(axis);
            const int64_t now = tile[axis] == 0 ? extent : std::min(tile[axis], extent);
            const int64_t unit = std::max<int64_t>(slide[axis] / block[axis], 1) * block[axis] * lanes[axis];
            for (const int64_t wanted : {now / 8, now / 2, now * 2, now * 8}) {
                const int64_t size = (std::clamp<int64_t>(wanted, 1, extent) + unit - 1) / unit * unit;
                if (std::min(size, extent) != now) add(head_.with({head_.changed("tile", 0, axis, size)}), kPlain);
            }
            if (outline_.dispatches[dispatch_].kept.empty()) continue;
            if (find_directive(line_, "slide") == nullptr && lanes[axis] == 1)
                add(head_.with({head_.changed("slide", 0, axis, block[axis])}), kPlain);
            if (slide[axis] == 0) continue;
            add(head_.with({Directive{{"slide"}}}), kUnlikely);
            for (const int64_t rows : around(slide[axis], 1, kLongestBlock))
                add(head_.with({head_.changed("slide", 0, axis, rows)}), kPlain);
        }
    }

    /// Every member's vectors at once, where one alone would gain too little to be seen.
    void add_joint_vectors() {
        for (const bool widens : {false, true}) {
            Move move{line_.stage.text, {}, dispatch_, kPlain};
            for (const Line& inner : line_.inner) {
                const LineView member(outline_, inner);
                Sizes lanes = member.sizes_of("vector", 0);
                for (int64_t& size : lanes) size = widens ? std::min(size * 2, kMostLanes) : (size + 1) / 2;
                if (find_directive(inner, "vector") != nullptr)
                    move.lines.push_back(member.with({member.spell("vector", lanes, 0)}));
            }
            if (move.lines.size() > 1) moves_.push_back(std::move(move));
        }
    }

    /// Tile, block and threads move together, since each thread should have whole blocks.
    struct Shape {
        Sizes tile;
        Sizes block;
        int64_t threads = 1;
    };

    void add_shape(const Shape& shape, double promise) {
        const int64_t now = head_.count_of("threads");
        if (shape.threads < std::min(kWarp, now) || shape.threads > kMostThreads) return;
        for (const size_t axis : head_.axes()) {
            if (shape.tile[axis] % shape.block[axis] != 0 || shape.block[axis] > kLongestBlock) return;
            if (shape.tile[axis] > head_.sizes_of("tile", 0)[axis] && shape.tile[axis] >= 2 * head_.extent(axis))
                return;
        }
        add(head_.with({head_.spell("tile", shape.tile, 0), count("threads", shape.threads),
                        head_.spell("block", shape.block, 1)}),
            promise);
    }

    void add_gpu_tiles() {
        const Shape now = {head_.sizes_of("tile", 0), head_.sizes_of("block", 1), head_.count_of("threads")};
        const auto scale = [](int64_t& value, bool up) { value = up ? value * 2 : (value + 1) / 2; };
        for (const size_t axis : head_.axes()) {
            for (const bool up : {false, true}) {
                if (now.tile[axis] == 0 || (!up && now.tile[axis] == 1)) continue;
                Shape resized = now;
                scale(resized.tile[axis], up);
                add_shape(resized, line_.inner.empty() ? kUnlikely : kPlain);
                for (const size_t other : head_.axes()) {
                    Shape traded = resized;
                    scale(traded.tile[other], false);
                    if (up && other != axis && now.tile[other] > 1) add_shape(traded, kPlain);
                }
                Shape restaffed = resized;
                scale(restaffed.threads, up);
                add_shape(restaffed, kPlain);
                if (head_.stage().kind != graph::StageKind::Pure || (!up && now.block[axis] == 1)) continue;
                scale(resized.block[axis], up);
                add_shape(resized, kLikely);
                resized.tile = now.tile;
                scale(resized.threads, !up);
                add_shape(resized, kPlain);
            }
        }
        for (const int64_t threads : around(now.threads, kWarp, kMostThreads))
            add_shape({now.tile, now.block, threads}, line_.inner.empty() ? kUnlikely : kPlain);
    }

    void add_depths(const LineView& view, double share) {
        if (view.count_of("depth") == 1) return;
        for (const int64_t depth : around(view.count_of("depth"), 2, kDeepestStep))
            add(view.with({count("depth", depth)}), kLikely * share);
    }

    void add_product_tiles() {
        const Sizes tile = head_.sizes_of("tile", 0);
        const int64_t threads = head_.count_of("threads");
        add_depths(head_, 1);
        for (const int64_t other : around(threads, kWarp, kMostThreads))
            add(head_.with({count("threads", other)}), kPlain);
        for (const size_t axis : head_.axes()) {
            for (const int64_t size : around(tile[axis], 1, 2 * head_.extent(axis))) {
                add(head_.with({head_.changed("tile", 0, axis, size)}), kPlain);
                add(head_.with({head_.changed("tile", 0, axis, size), count("threads", threads * size / tile[axis])}),
                    kPlain);
            }
        }
    }

    void add_loops(const LineView& view, double share) {
        add_depths(view, share);
        const bool is_update = view.stage().kind == graph::StageKind::Update;
        const bool is_head = &view == &head_;
        const int64_t team = view.count_of("team");
        if (team > 1 || (is_update && view.stage().has_loops)) {
            for (const int64_t run : around(view.count_of("run"), 1, kLongestRun))
                add(view.with({count("run", run)}), kLikely * share);
        }
        if (view.stage().has_loops && (is_gpu_ || !is_update)) add_teams(view, is_head, share);
        if (team > 1 || (is_gpu_ && (is_head || is_update))) return;

        const Sizes lanes = view.sizes_of("vector", 0);
        const bool has_vector = std::any_of(lanes.begin(), lanes.end(), [](int64_t size) { return size > 0; });
        for (const size_t axis : view.axes()) {
            for (const int64_t size : lanes[axis] > 0 ? around(lanes[axis], 2, kMostLanes) : Sizes())
                add(view.with({view.changed("vector", 0, axis, size)}), kLikely * share);
            if (!is_gpu_ && lanes[axis] == 0 && view.extent(axis) >= kUsualLanes) {
                Sizes moved(lanes.size());
                moved[axis] = kUsualLanes;
                add(view.with({view.spell("vector", moved, 0)}), (has_vector ? kUnlikely / 2 : kLikely) * share);
            }
            if (is_update && has_vector) continue;
            const int64_t longest = std::min(kLongestBlock, view.extent(axis));
            for (const int64_t size : around(view.sizes_of("block", 1)[axis], 1, longest))
                add(view.with({view.changed("block", 1, axis, size)}), (lanes[axis] > 0 ? kUnlikely : kLikely) * share);
        }
    }

    void add_teams(const LineView& view, bool is_head, double share) {
        const int64_t team = view.count_of("team");
        if (team == 1) {
            const int64_t size = !is_gpu_ ? kUsualLanes : is_head ? 4 * kWarp : head_.count_of("threads");
            return add(view.with({count("team", size)}), kUnlikely * share);
        }
        if (is_gpu_) add(view.with({count("team", 1)}), kUnlikely * share);
        if (is_gpu_ && !is_head) return;
        for (const int64_t size : is_gpu_ ? around(team, kWarp, kMostThreads) : around(team, 2, kMostLanes))
            add(view.with({count("team", size)}), kLikely * share);
    }

    const Outline& outline_;
    size_t dispatch_;
    const Line& line_;
    LineView head_;
    bool is_gpu_;
    std::vector<Move>& moves_;
};

/// Whether a directive has no more to say once another is given.
bool replaces(const std::string& given, const std::string& old) {
    return given == old || (given == "team" && (old == "vector" || old == "threads" || old == "block")) ||
           (given == "vector" && old == "team");
}

/// Changes the stage's line if it is of the same kind, and otherwise replaces it.
Line& merge(std::vector<Line>& lines, const Line& line) {
    const auto same_stage = [&](const Line& other) { return other.stage.text == line.stage.text; };
    std::erase_if(lines, [&](const Line& other) { return same_stage(other) && other.kind != line.kind; });
    const auto found = std::find_if(lines.begin(), lines.end(), same_stage);
    if (found == lines.end()) return lines.emplace_back(line);
    for (const Directive& given : line.directives) {
        std::erase_if(found->directives,
                      [&](const Directive& old) { return replaces(given.word.text, old.word.text); });
        found->directives.push_back(given);
    }
    return *found;
}

}  // namespace

std::string Move::describe() const {
    std::string text;
    for (const Line& line : lines) text += syntax::format(line, text.empty() ? "" : "; ");
    std::erase(text, '\n');
    return group.empty() ? text : text + " in " + group;
}

void Move::apply(ast::Schedule& block) const {
    for (const Line& line : lines) {
        if (!group.empty()) {
            merge(merge(block.lines, {Kind::Compute, {group}}).inner, line);
            continue;
        }
        for (Line& other : block.lines)
            std::erase_if(other.inner, [&](const Line& inner) { return inner.stage.text == line.stage.text; });
        merge(block.lines, line);
    }
}

std::vector<Move> list_moves(const Outline& outline, bool is_gpu) {
    std::vector<Move> moves;
    for (size_t dispatch = 0; dispatch < outline.dispatches.size(); ++dispatch) {
        if (const auto line = outline.dispatches[dispatch].line)
            Mover(outline, dispatch, outline.schedule.lines[*line], is_gpu, moves).add_all();
    }
    return moves;
}

ast::Schedule spelt_out(const Outline& outline, bool is_gpu) {
    const auto complete = [&](Line& line) {
        std::vector<Directive> plain = {{{"block"}}, count("run", 1), count("depth", 1)};
        if (find_directive(line, "team") == nullptr) plain.push_back(is_gpu ? count("team", 1) : Directive{{"vector"}});
        if (line.kind == Kind::Compute) plain.push_back({{"tile"}});
        if (line.kind == Kind::Compute && !is_gpu) plain.push_back({{"slide"}});
        for (const Directive& directive : plain) {
            if (find_directive(line, directive.word.text) == nullptr) line.directives.push_back(directive);
        }
    };
    ast::Schedule block = outline.schedule;
    block.exact = false;
    for (const Outline::Dispatch& dispatch : outline.dispatches) {
        if (!dispatch.line) continue;
        Line& line = block.lines[*dispatch.line];
        complete(line);
        std::for_each(line.inner.begin(), line.inner.end(), complete);
        for (const size_t stage : dispatch.inlined) line.inner.push_back({Kind::Inline, {outline.stages[stage].name}});
    }
    return block;
}

}  // namespace weft::cli
