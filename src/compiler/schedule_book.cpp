#include "compiler/schedule_book.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/syntax/encoding.h"
#include "compiler/syntax/fail.h"
#include "compiler/syntax/spelling.h"

namespace weft {
namespace {

/// Each dimension and integer scalar, with all the values that it can take.
ShapeProfile sizes_of(const graph::Entry& entry) {
    ShapeProfile sizes;
    for (const graph::Dimension& dimension : entry.dimensions) sizes.push_back({dimension.name, 0, INT32_MAX});
    for (const graph::Parameter& parameter : entry.parameters) {
        if (parameter.role != graph::Role::Scalar || !is_integer(parameter.type)) continue;
        const int64_t highest = parameter.type == Type::U64 ? INT64_MAX : Scalar::highest(parameter.type).as_int();
        sizes.push_back({parameter.name, Scalar::lowest(parameter.type).as_int(), highest});
    }
    return sizes;
}

bool names_target(const ast::Schedule& block, const Target& target) {
    return block.targets.empty() || std::any_of(block.targets.begin(), block.targets.end(), [&](const ast::Name& name) {
               const std::vector<Target> meant = *targets_named(name.text);
               return name.text == target.name || std::any_of(meant.begin(), meant.end(), [&](const Target& one) {
                          return one.name == target.name && one.level == target.level;
                      });
           });
}

bool holds_over(const ast::Schedule& block, const graph::Entry& entry, const ShapeProfile& profile) {
    ShapeProfile known = sizes_of(entry);
    known.insert(known.end(), profile.begin(), profile.end());
    return std::all_of(block.conditions.begin(), block.conditions.end(), [&](const ast::SizeCondition& condition) {
        return std::any_of(known.begin(), known.end(), [&](const ShapeLimit& limit) {
            return limit.name == condition.size.text && limit.low >= condition.low && limit.high <= condition.high;
        });
    });
}

void check_targets(const ast::Schedule& block) {
    for (const ast::Name& name : block.targets) {
        if (name.text.starts_with("interp")) fail(name.location, "the interpreter follows no schedule");
        const auto targets = targets_named(name.text);
        if (targets) continue;
        fail(name.location, targets.error().message,
             name.text == "gpu"
                 ? "write 'for cuda, vulkan, webgpu'"
                 : syntax::did_you_mean(name.text, {"cpu", "cuda", "vulkan", "webgpu", "wasm", "cortex-m55"}));
    }
}

void check_conditions(const ast::Schedule& block, const graph::Entry& entry) {
    const ShapeProfile sizes = sizes_of(entry);
    std::vector<std::string_view> known;
    for (const ShapeLimit& size : sizes) known.emplace_back(size.name);
    for (const ast::SizeCondition& condition : block.conditions) {
        const ast::Name& size = condition.size;
        if (std::find(known.begin(), known.end(), size.text) != known.end()) continue;
        fail(size.location, fmt::format("'{}' has no dimension or integer scalar '{}'", entry.name, size.text),
             syntax::did_you_mean(size.text, known));
    }
    for (const ShapeLimit& limit : profile_of(block, entry)) {
        if (limit.low > limit.high)
            fail(block.location, fmt::format("no value of {} meets these conditions", limit.name));
    }
}

void check_head(const ast::Schedule& block, const graph::Program& program) {
    check_targets(block);
    std::vector<std::string_view> names;
    for (const graph::Entry& entry : program.entries) {
        names.emplace_back(entry.name);
        if (is_for(block, entry)) check_conditions(block, entry);
    }
    for (const graph::Generic& generic : program.generics) names.emplace_back(generic.name);
    const ast::Name& entry = block.entry;
    if (entry.text.empty() || std::find(names.begin(), names.end(), entry.text) != names.end()) return;
    fail(entry.location, fmt::format("'{}' has no entry '{}'", program.sources.files.front().path, entry.text),
         syntax::did_you_mean(entry.text, names));
}

/// Whether `earlier` is taken wherever `later` would be.
bool hides(const ast::Schedule& earlier, const ast::Schedule& later, const graph::Program& program) {
    if (!earlier.targets.empty() && later.targets.empty()) return false;
    for (const ast::Name& name : later.targets) {
        const std::vector<Target> meant = *targets_named(name.text);
        if (!std::all_of(meant.begin(), meant.end(),
                         [&](const Target& target) { return names_target(earlier, target); }))
            return false;
    }
    return std::all_of(program.entries.begin(), program.entries.end(), [&](const graph::Entry& entry) {
        return !is_for(later, entry) ||
               (is_for(earlier, entry) && holds_over(earlier, entry, profile_of(later, entry)));
    });
}

void check_blocks(const std::vector<ast::Schedule>& blocks, const graph::Program& program) {
    for (auto block = blocks.begin(); block != blocks.end(); ++block) {
        check_head(*block, program);
        for (auto earlier = blocks.begin(); earlier != block; ++earlier) {
            if (earlier->location.file != block->location.file || !hides(*earlier, *block, program)) continue;
            fail(block->location,
                 fmt::format("this schedule is never used: the one on line {} is taken first", earlier->location.line),
                 "join them, or put the narrower one first");
        }
    }
}

}  // namespace

Result<ScheduleBook> ScheduleBook::open(const graph::Program& program, const CompileOptions& options) {
    ScheduleBook book;
    book.sources_ = program.sources;
    std::vector<SourceFile>& files = book.sources_.files;
    try {
        if (!options.schedule.empty()) {
            files.push_back({options.schedule_path, syntax::normalise_text(options.schedule)});
            book.blocks_ = syntax::parse_schedule_file(files.back().text, static_cast<uint32_t>(files.size() - 1));
        }
        for (ast::Schedule& block : syntax::schedules_in_source(files.front().text, 0))
            book.blocks_.push_back(std::move(block));
        check_blocks(book.blocks_, program);
    } catch (const Error& error) {
        return Error{book.sources_.describe(error)};
    }
    return book;
}

const ast::Schedule* ScheduleBook::find(const graph::Entry& entry, const Target& target,
                                        const ShapeProfile& profile) const {
    const auto found = std::find_if(blocks_.begin(), blocks_.end(), [&](const ast::Schedule& block) {
        return is_for(block, entry) && names_target(block, target) && holds_over(block, entry, profile);
    });
    return found == blocks_.end() ? nullptr : &*found;
}

bool is_for(const ast::Schedule& block, const graph::Entry& entry) {
    return block.entry.text.empty() || block.entry.text == graph::generic_name(entry.name);
}

ShapeProfile profile_of(const ast::Schedule& block, const graph::Entry& entry) {
    ShapeProfile profile;
    for (ShapeLimit limit : sizes_of(entry)) {
        bool is_limited = false;
        for (const ast::SizeCondition& condition : block.conditions) {
            if (condition.size.text != limit.name) continue;
            limit = {limit.name, std::max(limit.low, condition.low), std::min(limit.high, condition.high)};
            is_limited = true;
        }
        if (is_limited) profile.push_back(limit);
    }
    return profile;
}

ast::Schedule block_for(const graph::Entry& entry, const Target& target, const ShapeProfile& profile) {
    ast::Schedule block{.exact = true,
                        .entry = {std::string(graph::generic_name(entry.name))},
                        .targets = {{std::string(target.name)}}};
    for (const ShapeLimit& limit : profile) block.conditions.push_back({{limit.name}, limit.low, limit.high});
    return block;
}

}  // namespace weft
