#include "compiler/gradient/source.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <span>

#include "compiler/check/standard_library.h"
#include "compiler/gradient/functions.h"
#include "compiler/gradient/speller.h"

namespace weft::gradient {
namespace {

using Kind = Statement::Kind;

class Writer {
  public:
    Writer(Pipeline& pipeline, const Sources& sources) : pipeline_(pipeline), sources_(sources), speller_(pipeline) {}

    std::string write(const Backward& backward, const std::string& name) {
        speller_.claim(name);
        claim_callees(backward.body);
        for (size_t i = 0; i < pipeline_.entry.dimensions.size(); ++i)
            speller_.name_leaf(pipeline_.entry.exprs.make({Op::Dimension, Type::I32, i}),
                               pipeline_.entry.dimensions[i].name);
        for (const auto& [stage, shape, scalar] : backward.inputs)
            scalar ? speller_.name_leaf(*scalar, pipeline_.stage(stage).name) : speller_.name_of(stage);
        std::vector<std::string> inputs;
        for (const auto& [stage, shape, scalar] : backward.inputs) {
            inputs.push_back(
                scalar ? fmt::format("{}: {}", speller_.name_leaf(*scalar, ""), name_of(pipeline_.stage(stage).type))
                       : declaration(stage, shape));
        }
        std::vector<std::string> outputs;
        for (const Backward::Parameter& output : backward.outputs)
            outputs.push_back(declaration(output.stage, output.shape));
        claim_names(backward.body);

        for (const uint32_t file : backward.imports)
            text_ += fmt::format("import \"{}\";\n", relative(sources_.files[file].path));
        text_ +=
            fmt::format("pipeline {}({})\n    -> ({}) {{\n", name, fmt::join(inputs, ", "), fmt::join(outputs, ", "));
        write_block(backward.body, 1);
        text_ += "}\n";
        for (const auto& [number, own] : speller_.functions()) {
            const auto by = backward.slopes.contains(number) ? std::optional(backward.slopes.at(number)) : std::nullopt;
            text_ += write_function(pipeline_, pipeline_.entry.functions[number].code, own, by);
        }
        return text_;
    }

  private:
    std::string relative(const std::string& path) const {
        const std::string& main = sources_.files[0].path;
        if (path.starts_with(kBuiltInFolder) && !main.starts_with(kBuiltInFolder))
            return path.substr(std::string_view(kBuiltInFolder).size());
        return std::filesystem::path(path).lexically_normal().lexically_proximate(
            std::filesystem::path(main).lexically_normal().parent_path());
    }

    std::string declaration(StageId id, const std::optional<ExprList>& shape = std::nullopt) {
        const Stage& stage = pipeline_.stage(id);
        return fmt::format("{}: {}[{}]", speller_.name_of(id), name_of(stage.type),
                           speller_.integers(shape.value_or(stage.shape.value_or(ExprList()))));
    }

    void claim_callees(const Block& block) {
        for (const Statement& statement : block) {
            if (statement.kind == Kind::Call) speller_.claim(statement.callee);
            claim_callees(statement.body);
        }
    }

    /// These come before the index variables, which may not hide them.
    void claim_names(const Block& block) {
        for (const Statement& statement : block) {
            if (statement.kind < Kind::Call) speller_.name_of(statement.stage);

            for (const StageId result : statement.results) speller_.name_of(result);
            if (statement.kind == Kind::Let || statement.kind == Kind::For) {
                const Expr leaf = statement.kind == Kind::Let ? statement.places[0] : statement.loops[0].variable;
                speller_.name_leaf(leaf, pipeline_[leaf].op == Op::Turn ? "turn" : pipeline_.entry.exprs.name_of(leaf));
            }
            claim_names(statement.body);
        }
    }

    void write_block(const Block& block, size_t depth) {
        const std::string indent(4 * depth, ' ');
        for (const Statement& statement : block) {
            speller_.start_statement();
            text_ += indent + spell(statement);
            if (statement.kind < Kind::For || statement.kind == Kind::Break) {
                text_ += ";\n";
                continue;
            }
            text_ += " {\n";
            write_block(statement.body, depth + 1);
            text_ += indent + "}\n";
        }
    }

    std::string spell(const Statement& statement) {
        const Expr value = statement.value.value_or(0);
        switch (statement.kind) {
            case Kind::Declare: return "var " + declaration(statement.stage, statement.places);
            case Kind::Alias:
                return fmt::format("let {} = {}", speller_.name_of(statement.stage),
                                   speller_.name_of(statement.arguments[0].array.value_or(0)));
            case Kind::Extend: return spell_extension(statement);
            case Kind::Table:
                return fmt::format("const {} = {}", declaration(statement.stage), spell_table(statement.stage));
            case Kind::Call: return spell_call(statement);
            case Kind::Let:
                return fmt::format("let {} = {}", speller_.integers(statement.places), speller_.value(value));
            case Kind::For: return speller_.ranges(statement.loops).substr(1);
            case Kind::While: return "while " + speller_.integers({value});
            case Kind::If: return "if " + speller_.integers({value});
            case Kind::Break: return "break";
            default: break;
        }
        const std::string site = speller_.integers(statement.places);
        const std::string loops = speller_.ranges(statement.loops);
        return fmt::format("{}[{}] {} {}{}{}", speller_.name_of(statement.stage), site,
                           statement.kind == Kind::Add ? "+=" : "=", speller_.value(value), loops,
                           statement.filter ? " if " + speller_.value(*statement.filter) : "");
    }

    std::string spell_extension(const Statement& statement) {
        constexpr std::array kBorders = {"edge", "mirror", "wrap", "with", "reflect"};
        const Statement::Argument& source = statement.arguments[0];
        std::string rest = source.values.empty() ? "" : ", " + speller_.integers(source.values);
        if (statement.value) rest += ", " + speller_.value(*statement.value);
        return fmt::format("let {} = extend_{}({}{})", speller_.name_of(statement.stage),
                           kBorders[static_cast<size_t>(pipeline_.stage(statement.stage).border)],
                           speller_.name_of(source.array.value_or(0)), rest);
    }

    std::string spell_call(const Statement& statement) {
        std::vector<std::string> arguments;
        for (const auto& [array, values, is_changed] : statement.arguments) {
            std::vector<std::string> parts;
            for (const Expr part : values)
                parts.push_back(array ? "..(" + speller_.integers({part}) + ")" : speller_.value(part));
            arguments.push_back(!array ? parts[0]
                                : parts.empty()
                                    ? speller_.name_of(*array)
                                    : fmt::format("{}[{}]", speller_.name_of(*array), fmt::join(parts, ", ")));
        }
        std::vector<std::string> results;
        for (const StageId result : statement.results) results.push_back(speller_.name_of(result));
        const std::string names = results.size() == 1 ? results[0] : fmt::format("({})", fmt::join(results, ", "));
        return fmt::format("{}{}({})", results.empty() ? "" : "let " + names + " = ", statement.callee,
                           fmt::join(arguments, ", "));
    }

    std::string spell_table(StageId id) {
        const Stage& table = pipeline_.stage(id);
        if (table.stored) return fmt::format(R"(load("{}", "{}"))", relative(table.stored->file), table.stored->name);
        return spell_list(table.type, table.data, table.shape.value_or(ExprList()));
    }

    std::string spell_list(Type type, std::span<const uint64_t> data, std::span<const Expr> shape) {
        if (shape.empty()) return speller_.integers({pipeline_.entry.exprs.constant({type, data[0]})});
        const auto count = static_cast<size_t>(pipeline_.sym(shape[0]).number().value_or(0));
        std::vector<std::string> items(count);
        for (size_t i = 0; i < count; ++i)
            items[i] = spell_list(type, data.subspan(i * (data.size() / count), data.size() / count), shape.subspan(1));
        return fmt::format("[{}]", fmt::join(items, ", "));
    }

    Pipeline& pipeline_;
    const Sources& sources_;
    Speller speller_;
    std::string text_;
};

}  // namespace

std::string write_source(Pipeline& pipeline, const Sources& sources, const Backward& backward,
                         const std::string& name) {
    return Writer(pipeline, sources).write(backward, name);
}

}  // namespace weft::gradient
