#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>

#include "compiler/schedule/loop_shapes.h"
#include "compiler/schedule/names.h"
#include "compiler/schedule/scheduler.h"
#include "compiler/schedule/shape_of_work.h"
#include "compiler/schedule/text.h"
#include "compiler/schedule/tiles.h"
#include "compiler/schedule/tiling.h"

namespace weft {
namespace {

constexpr int kLargestBlock = 256;

class Parser {
  public:
    Parser(Pipeline& pipeline, const Machine& machine, std::string_view text)
        : pipeline_(pipeline), machine_(machine), rest_(text) {
        for (const auto& [id, name] : schedule_names(pipeline)) stages_[name] = id;
        advance();
    }

    Schedule run() {
        Schedule schedule;
        while (!token_.empty()) schedule.groups.push_back(read_group());
        add_required_groups(schedule);
        const std::set<StageId> roots = roots_of(pipeline_, schedule);
        for (const Group& group : schedule.groups) check_group(group, roots);
        return schedule;
    }

  private:
    Error error(const std::string& message) const {
        return {fmt::format("line {} of the schedule: {}", line_, message)};
    }

    void advance() {
        line_ = next_line_;
        while (!rest_.empty() && (std::isspace(static_cast<unsigned char>(rest_[0])) != 0 || rest_.starts_with("//"))) {
            next_line_ += rest_[0] == '\n' ? 1 : 0;
            rest_.remove_prefix(rest_[0] == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
        }
        token_ = rest_.substr(0, std::max<size_t>(rest_.find_first_of(" \t\r\n(){},"), 1));
        rest_.remove_prefix(token_.size());
    }

    std::string take() {
        const std::string token(token_);
        advance();
        return token;
    }

    bool accept(std::string_view wanted) {
        if (token_ != wanted) return false;
        advance();
        return true;
    }

    void expect(std::string_view wanted) {
        if (const std::string found = take(); found != wanted)
            throw error(fmt::format("expected '{}', not '{}'", wanted, found));
    }

    int read_number(int most) {
        const std::string word = take();
        int value = 0;
        const auto [end, problem] = std::from_chars(word.data(), word.data() + word.size(), value);
        if (problem != std::errc() || *end != '\0' || value < 1 || value > most)
            throw error(fmt::format("expected a number from 1 to {}, not '{}'", most, word));
        return value;
    }

    int read_power_of_two(int most) {
        const int value = read_number(most);
        if (!std::has_single_bit(static_cast<unsigned>(value)))
            throw error(fmt::format("{} is not a power of two", value));
        return value;
    }

    size_t read_axis(StageId id) {
        const std::string word = take();
        for (size_t axis = 0; axis < pipeline_.stage(id).rank; ++axis) {
            if (is_free(pipeline_.stage(id), axis) &&
                (word == axis_name(pipeline_, id, axis) || word == std::to_string(axis)))
                return axis;
        }
        throw error(fmt::format("'{}' has no free axis '{}'", pipeline_.stage(id).name, word));
    }

    Loops start_loops() {
        const std::string name = take();
        if (!stages_.contains(name)) throw error(fmt::format("no output depends on a stage called '{}'", name));
        return {stages_[name], std::vector<int>(pipeline_.stage(stages_[name]).rank, 1)};
    }

    /// `group` is null for a member.
    void read_directives(Loops& loops, Group* group) {
        while (!token_.empty() && token_ != "compute" && token_ != "keep" && token_ != "first" && token_ != "{" &&
               token_ != "}") {
            const std::string word = take();
            expect("(");
            do {
                read_argument(word, loops, group);
            } while (accept(","));
            expect(")");
        }
        if (block_size(loops) > kLargestBlock)
            throw error(fmt::format("a block holds at most {} elements", kLargestBlock));
    }

    void read_argument(const std::string& word, Loops& loops, Group* group) {
        const bool is_gpu = machine_.is_gpu;
        if (word == "block") {
            const size_t axis = read_axis(loops.stage);
            loops.block[axis] = read_number(16);
        } else if (word == "run") {
            loops.run = read_number(64);
        } else if (word == "team") {
            loops.lanes = read_power_of_two(is_gpu ? 1024 : 64);
        } else if (word == "vector" && !is_gpu) {
            loops.vector_axis = read_axis(loops.stage);
            loops.lanes = read_power_of_two(64);
        } else if (word == "tile" && group != nullptr) {
            const size_t axis = read_axis(loops.stage);
            group->tile[axis] = read_number(1 << 30);
        } else if (word == "slide" && group != nullptr && !is_gpu) {
            group->slide_axis = read_axis(loops.stage);
            if (token_ != ")") group->slide_rows = read_number(64);
        } else if (word == "threads" && group != nullptr && is_gpu) {
            group->threads = read_power_of_two(1024);
        } else {
            throw error(fmt::format("'{}' is not a choice for this line on a {}", word, is_gpu ? "GPU" : "CPU"));
        }
    }

    Group read_group() {
        expect("compute");
        Group group{start_loops()};
        group.tile.resize(group.head.block.size());
        if (!heads_.insert(group.head.stage).second) throw error("that stage is already computed");
        read_directives(group.head, &group);
        if (!accept("{")) return group;
        while (!accept("}")) {
            const bool is_version = accept("first");
            if (!is_version) expect("keep");
            Loops& loops = (is_version ? group.earlier : group.members).emplace_back(start_loops());
            if (is_version && !heads_.insert(loops.stage).second) throw error("that stage is already computed");
            read_directives(loops, nullptr);
        }
        const auto place = [&](const Loops& loops) {
            return std::find(pipeline_.order.begin(), pipeline_.order.end(), loops.stage);
        };
        std::stable_sort(group.members.begin(), group.members.end(),
                         [&](const Loops& a, const Loops& b) { return place(a) < place(b); });
        return group;
    }

    void add_required_groups(Schedule& schedule) {
        const std::vector<bool> forced = forced_roots(pipeline_);
        for (const StageId id : pipeline_.order) {
            const StageKind kind = pipeline_.stage(id).kind;
            const bool is_required = kind == StageKind::Update || (kind == StageKind::Pure && forced[id]);
            if (is_required && !heads_.contains(id)) schedule.groups.push_back(draft_group(pipeline_, machine_, id, 1));
        }
    }

    void refuse_if(bool is_wrong, StageId id, const char* reason) const {
        if (is_wrong)
            throw Error{
                fmt::format("the schedule of '{}' cannot be carried out: {}", pipeline_.stage(id).name, reason)};
    }

    void check_group(const Group& group, const std::set<StageId>& roots) {
        const StageId head = group.head.stage;
        const bool is_update = pipeline_.stage(head).kind == StageKind::Update;
        refuse_if(is_update && (!group.members.empty() || group.slide_axis), head,
                  "an update neither keeps stages nor slides");
        check_update(group.head);
        StageId next = head;
        for (auto version = group.earlier.rbegin(); version != group.earlier.rend(); next = version++->stage) {
            const bool is_source =
                pipeline_.stage(next).kind == StageKind::Update && pipeline_.stage(next).source == version->stage;
            refuse_if(
                machine_.is_gpu || !is_source || !shares_tiles(pipeline_, version->stage, group), version->stage,
                "'first' takes the versions just before the head, on the CPU, where the tiled axes are free in all");
            check_update(*version);
        }
        refuse_if(group.slide_axis && group.slide_axis == group.head.vector_axis, head,
                  "vectors cannot run along the sliding axis");
        for (size_t axis = 0; axis < group.tile.size(); ++axis) {
            refuse_if(group.tile[axis] % group.head.block[axis] != 0, head, "a tile must be a whole number of blocks");
        }
        std::set<StageId> kept;
        for (const Loops& member : group.members) {
            refuse_if(roots.contains(member.stage) || !kept.insert(member.stage).second, member.stage,
                      "it is stored already, so it cannot be kept");
        }
        const Layout layout(pipeline_, machine_, group, roots);
        if (!is_update) check_team(group.head, layout.head.value);
        for (size_t i = 0; i < group.earlier.size(); ++i) check_team(group.earlier[i], layout.earlier[i].value);
        for (const Kept& member : layout.members) check_team(member.loops, member.value);
    }

    void check_update(const Loops& loops) const {
        if (pipeline_.stage(loops.stage).kind != StageKind::Update) return;
        refuse_if((machine_.is_gpu || loops.vector_axis) && block_size(loops) > 1, loops.stage,
                  "only a scalar update on the CPU takes blocks");
        refuse_if(loops.is_teamed() && !(machine_.is_gpu && can_scatter_atomically(pipeline_, loops.stage)),
                  loops.stage,
                  "a team takes only sums, minima and maxima of 32-bit values over fixed ranges, on a GPU");
    }

    void check_team(const Loops& loops, Expr value) const {
        refuse_if(loops.is_teamed() && !can_team(pipeline_, value), loops.stage,
                  "a team takes only sums, minima and maxima that may be reordered");
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    std::map<std::string, StageId> stages_;
    std::set<StageId> heads_;
    std::string_view rest_;
    std::string_view token_;
    int line_ = 1;
    int next_line_ = 1;
};

}  // namespace

Schedule parse_schedule(Pipeline& pipeline, const Machine& machine, const std::string& text) {
    return Parser(pipeline, machine, text).run();
}

}  // namespace weft
