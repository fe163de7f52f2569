// Schedules as they are written. They never change a program's meaning, so the checker does not see them.
//
//   exact schedule blur for cpu where W >= 64 {
//       compute dst tile(y 32, x 1024) slide(y 1) vector(x 16) {
//           keep rows vector(x 16)
//       }
//   }
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/syntax/ast.h"

namespace weft::ast {

/// `y 32`, `y` or `32`.
struct ScheduleArgument {
    Name first;
    Name second;  ///< Its text may be empty.
};

/// `tile(y 32, x 64)`.
struct Directive {
    Name word;
    std::vector<ScheduleArgument> arguments;
};

struct ScheduleLine {
    enum class Kind : uint8_t { Compute, First, Keep, Inline, With };

    Kind kind = Kind::Compute;
    Name stage;
    std::vector<Directive> directives;
    std::vector<ScheduleLine> inner;  ///< Of a `Compute`.
};

/// Holds a dimension or an integer parameter to `low..=high`.
struct SizeCondition {
    Name size;
    int64_t low = INT64_MIN;
    int64_t high = INT64_MAX;
};

struct Schedule {
    Location location;
    bool exact = false;         ///< What it leaves out is not done, rather than left to the scheduler.
    Name entry;                 ///< With no text, it is for every entry.
    std::vector<Name> targets;  ///< With none, it is for every target.
    std::vector<SizeCondition> conditions;
    std::vector<ScheduleLine> lines;
};

}  // namespace weft::ast

namespace weft::syntax {

// Each takes normalised text, which is file number `file` of the `Sources`, and calls `fail` on a mistake.

/// The blocks among a program's declarations.
std::vector<ast::Schedule> schedules_in_source(std::string_view text, uint32_t file);

/// A file of blocks, or of the bare lines of one.
std::vector<ast::Schedule> parse_schedule_file(std::string_view text, uint32_t file);

std::string_view word_of(ast::ScheduleLine::Kind kind);

std::string format(const ast::Directive& directive);
/// With the lines inside it. Each ends in a newline.
std::string format(const ast::ScheduleLine& line, const std::string& indent = "");
std::string format(const ast::Schedule& schedule);

}  // namespace weft::syntax
