#include "compiler/schedule/read_choices.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/placement.h"
#include "compiler/schedule/turns.h"
#include "compiler/syntax/fail.h"
#include "compiler/syntax/spelling.h"

namespace weft {
namespace {

using Kind = ast::ScheduleLine::Kind;
using Place = Choice::Place;

constexpr int kLargestBlock = 256;
constexpr int kMostLanes = 64;
constexpr int kMostThreads = 1024;
constexpr int kLongestRun = 64;
constexpr int kDeepestStep = 1024;
constexpr int kLargestTile = 1 << 30;

int number_of(const ast::Name& word, std::string_view what, int most) {
    int value = 0;
    const auto [end, problem] = std::from_chars(word.text.data(), word.text.data() + word.text.size(), value);
    if (problem != std::errc() || *end != '\0' || value < 1 || value > most)
        fail(word.location, fmt::format("'{}' takes a number from 1 to {}, not '{}'", what, most, word.text));
    return value;
}

int power_of_two(const ast::Name& word, std::string_view what, int most) {
    const int value = number_of(word, what, most);
    if (!std::has_single_bit(static_cast<unsigned>(value)))
        fail(word.location, fmt::format("'{}' takes a power of two, not {}", what, value));
    return value;
}

/// Reads the directives of one line.
class LineReader {
  public:
    LineReader(Pipeline& pipeline, const Machine& machine, const ast::ScheduleLine& line, StageId id)
        : pipeline_(pipeline), machine_(machine), line_(line) {
        constexpr Place kPlaces[] = {Place::Whole, Place::First, Place::Kept, Place::Inlined, Place::With};
        const size_t rank = pipeline.stage(id).rank;
        choice_ = {kPlaces[static_cast<size_t>(line.kind)], line.stage.location,
                   Group{{id, std::vector<int>(rank, 1)}, std::vector<int64_t>(rank)}};
    }

    Choice read() {
        Loops& loops = choice_.values.head;
        for (const ast::Directive& directive : line_.directives) {
            check_word(directive.word);
            check_form(directive);
            choice_.words.insert(directive.word.text);
            for (const ast::ScheduleArgument& argument : directive.arguments) {
                read_argument(directive.word.text, argument);
                if (block_size(loops) > kLargestBlock)
                    fail(directive.word.location, fmt::format("a block holds at most {} elements", kLargestBlock));
            }
        }
        if (machine_.is_gpu && !choice_.says("threads")) choice_.values.threads = loops.lanes;
        return choice_;
    }

  private:
    void check_word(const ast::Name& name) const {
        const std::string& word = name.text;
        const std::vector<std::string_view> known = {"tile", "slide", "threads", "vector", "block",
                                                     "team", "run",   "depth",   "fuse"};
        if (std::find(known.begin(), known.end(), word) == known.end()) {
            fail(name.location, fmt::format("there is no directive '{}'", word),
                 syntax::did_you_mean(word, known,
                                      "there are tile, slide, threads, vector, block, team, run, depth and fuse"));
        }
        if (line_.kind == Kind::With) fail(name.location, "a stage that is stored with another takes that one's loops");
        if (line_.kind == Kind::Inline) fail(name.location, "an inlined stage has no loops of its own");
        if (line_.kind != Kind::Compute && (word == "tile" || word == "slide" || word == "threads" || word == "fuse"))
            fail(name.location, fmt::format("'{}' is for a whole group", word), "put it on the 'compute' line");
        if (machine_.is_gpu ? word == "vector" || word == "slide" || word == "fuse" : word == "threads") {
            fail(name.location, fmt::format("'{}' is not a choice on a {}", word, machine_.is_gpu ? "GPU" : "CPU"),
                 fmt::format("say which targets the schedule is for: 'schedule {} for {} {{'", pipeline_.entry.name,
                             machine_.is_gpu ? "cpu" : "cuda, vulkan, webgpu"));
        }
    }

    void check_form(const ast::Directive& directive) const {
        const std::string& word = directive.word.text;
        const bool is_count = word == "team" || word == "run" || word == "threads" || word == "depth";
        const bool is_list = word == "tile" || word == "block";
        const auto fits = [&](const ast::ScheduleArgument& argument) {
            return word == "slide" || argument.second.text.empty() == is_count;
        };
        const size_t count = directive.arguments.size();
        if (std::all_of(directive.arguments.begin(), directive.arguments.end(), fits) &&
            (is_list || count == 1 || (count == 0 && !is_count)))
            return;
        fail(directive.word.location, fmt::format("'{0}' takes {1}: '{0}({2})'", word,
                                                  is_count  ? "one number"
                                                  : is_list ? "axes, each with a size"
                                                            : "one axis and a size",
                                                  is_count  ? "32"
                                                  : is_list ? "y 4, x 8"
                                                            : "x 8"));
    }

    void read_argument(const std::string& word, const ast::ScheduleArgument& argument) {
        Group& group = choice_.values;
        Loops& loops = group.head;
        const auto& [first, second] = argument;
        if (word == "run") {
            loops.run = number_of(first, word, kLongestRun);
        } else if (word == "depth") {
            loops.depth = number_of(first, word, kDeepestStep);
        } else if (word == "threads") {
            group.threads = power_of_two(first, word, kMostThreads);
        } else if (word == "team") {
            if (loops.vector_axis && first.text == "1") return;
            if (loops.vector_axis) fail(first.location, "lanes form a vector or a team, not both");
            loops.lanes = power_of_two(first, word, machine_.is_gpu ? kMostThreads : kMostLanes);
        } else if (const size_t axis = axis_of(first); word == "vector") {
            if (loops.is_teamed()) fail(first.location, "lanes form a vector or a team, not both");
            loops.vector_axis = axis;
            loops.lanes = power_of_two(second, word, kMostLanes);
        } else if (word == "block") {
            loops.block[axis] = number_of(second, word, kLongestRun);
        } else if (word == "tile" || word == "fuse") {
            group.tile[axis] = number_of(second, word, kLargestTile);
            if (word == "fuse") group.fused_axis = axis;
        } else {
            group.slide_axis = axis;
            if (!second.text.empty()) group.slide_rows = number_of(second, word, kLongestRun);
        }
    }

    size_t axis_of(const ast::Name& word) const {
        const StageId id = choice_.values.head.stage;
        std::string known;
        for (size_t axis = 0; axis < pipeline_.stage(id).rank; ++axis) {
            if (!is_free(pipeline_.stage(id), axis)) continue;
            const std::string name = axis_name(pipeline_, id, axis);
            if (word.text == name || word.text == std::to_string(axis)) return axis;
            known += (known.empty() ? "" : ", ") + name;
        }
        fail(word.location, fmt::format("'{}' has no free axis '{}'", line_.stage.text, word.text),
             known.empty() ? "it has none" : "it has " + known);
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const ast::ScheduleLine& line_;
    Choice choice_;
};

class BlockReader {
  public:
    BlockReader(Pipeline& pipeline, const Machine& machine, const StageNames& names)
        : pipeline_(pipeline), machine_(machine), names_(names), forced_(forced_roots(pipeline)) {}

    Choices read(const ast::Schedule& block) {
        for (const ast::ScheduleLine& line : block.lines) read_line(line, Choices::kEveryGroup);
        std::set<StageId> roots;
        for (const StageId id : pipeline_.order) {
            if (forced_[id] || choices_.stored.contains(id)) roots.insert(id);
        }
        for (const auto& [key, choice] : choices_.local) {
            const auto& [head, id] = key;
            check_local(head, id, choice);
            choices_.never_stored.insert_or_assign(id, choice.location);
            if (head != Choices::kEveryGroup && !block.exact) clear_path(head, id, roots, choice.location);
        }
        return std::move(choices_);
    }

  private:
    /// None for a stage that the compiler adds to other variants only.
    std::optional<StageId> find_stage(const ast::Name& name) const {
        const auto found = names_.all().find(name.text);
        if (found != names_.all().end()) {
            const auto& order = pipeline_.order;
            if (std::find(order.begin(), order.end(), found->second) != order.end()) return found->second;
            fail(name.location, fmt::format("no output depends on '{}'", name.text));
        }
        if (names_.may_be_added(name.text)) return std::nullopt;
        for (const Stage& stage : pipeline_.entry.stages) {
            if (stage.name != name.text) continue;
            fail(name.location, fmt::format("'{}' is not a stage with a definition, so it has no schedule", name.text));
        }
        std::vector<std::string_view> known;
        for (const auto& [text, id] : names_.all()) known.emplace_back(text);
        fail(name.location, fmt::format("'{}' has no stage '{}'", pipeline_.entry.name, name.text),
             syntax::did_you_mean(name.text, known, "'weft emit schedule' shows the names"));
    }

    /// Whether the copy in `f32` that holds a sum of halves lies between two versions of a stage, which parts their
    /// groups.
    bool is_parted_by_conversion(StageId version, StageId head) const {
        const std::string wide = pipeline_.stage(version).name + ".wide";
        for (StageId id = version + 1; id < head && id < pipeline_.entry.stages.size(); ++id) {
            if (pipeline_.stage(id).name == wide) return true;
        }
        return false;
    }

    void read_line(const ast::ScheduleLine& line, StageId head) {
        const auto id = find_stage(line.stage);
        if (!id) return;
        Choice choice = LineReader(pipeline_, machine_, line, *id).read();
        const bool is_first = line.kind == Kind::First && !is_parted_by_conversion(*id, head);
        if (line.kind == Kind::First && !is_first) choice = {Place::Whole, choice.location, choice.values};
        const bool is_new = line.kind == Kind::Compute || line.kind == Kind::First || line.kind == Kind::With
                                ? choices_.stored.emplace(*id, std::move(choice)).second
                                : choices_.local.emplace(std::pair(head, *id), std::move(choice)).second;
        if (!is_new) fail(line.stage.location, fmt::format("'{}' has been given a place already", line.stage.text));
        if (line.kind == Kind::With) choices_.siblings[head].push_back(*id);
        if (is_first) choices_.earlier[head].push_back(*id);
        for (const ast::ScheduleLine& inner : line.inner) read_line(inner, *id);
    }

    void check_local(StageId head, StageId id, const Choice& choice) const {
        const char* reason = pipeline_.stage(id).kind == StageKind::Update ? "it is an update, which changes memory"
                             : pipeline_.homes.contains(id)                ? "it is a result"
                             : forced_[id]                                 ? "an update or a kernel needs it in memory"
                             : choices_.stored.contains(id)                ? "another line stores it whole"
                                                                           : nullptr;
        const bool is_kept = choice.place == Place::Kept;
        if (is_kept && head != Choices::kEveryGroup && !can_keep_stages(pipeline_, machine_, head))
            reason = kKeepsNoStages;
        if (reason == nullptr) return;
        fail(choice.location, fmt::format("'{}' cannot be {}: {}", names_[id], is_kept ? "kept" : "inlined", reason));
    }

    /// Were a stage between a group and its member stored whole, the group would no longer read the member.
    void clear_path(StageId head, StageId member, const std::set<StageId>& roots, Location location) {
        for (const StageId id : stages_behind(pipeline_, head, roots)) {
            if (roots.contains(id) || pipeline_.stage(id).kind != StageKind::Pure) continue;
            if (stages_behind(pipeline_, id, roots).contains(member)) choices_.never_stored.emplace(id, location);
        }
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    const StageNames& names_;
    std::vector<bool> forced_;
    Choices choices_;
};

}  // namespace

Choices read_choices(Pipeline& pipeline, const Machine& machine, const StageNames& names, const ast::Schedule& block) {
    return BlockReader(pipeline, machine, names).read(block);
}

}  // namespace weft
