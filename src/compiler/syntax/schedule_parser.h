#pragma once

#include "compiler/syntax/expression_parser.h"
#include "compiler/syntax/schedule.h"

namespace weft::syntax {

/// The grammar of schedules. None of its words is reserved.
class ScheduleParser : protected ExpressionParser {
  public:
    explicit ScheduleParser(std::vector<Token> tokens) : ExpressionParser(std::move(tokens)) {}

    std::vector<ast::Schedule> schedule_file();

  protected:
    bool at_schedule() const { return at("schedule") || (at("exact") && at("schedule", 1)); }
    ast::Schedule schedule();

  private:
    ast::Name compound_name(std::string_view what);
    ast::SizeCondition condition();
    std::vector<ast::ScheduleLine> lines_in_braces(bool in_group);
    ast::ScheduleLine line(bool in_group);
    ast::ScheduleLine::Kind line_kind(bool in_group);
    ast::Directive directive();
};

}  // namespace weft::syntax
