// Costly functions of one byte, such as a tone curve, which have only 256 values.
#include <unordered_set>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

constexpr double kLeastPoints = 8192;

class Tabulator {
  public:
    Tabulator(Pipeline& pipeline, const Machine& machine, StageId id)
        : pipeline_(pipeline), machine_(machine), id_(id) {}

    void run() {
        const Expr value = pipeline_.stage(id_).value;
        for_each_node(pipeline_, {value}, [&](Expr expr) { sources_[expr] = find_source(expr); });
        choose(value);
        if (!lookups_.empty()) pipeline_.stage(id_).value = replace_in(pipeline_, value, lookups_);
    }

  private:
    /// What a value varies with: nothing, one read of a byte, or more.
    struct Source {
        bool is_many = false;
        std::optional<Expr> byte;
    };

    Source find_source(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (node.op == Op::Read && node.type == Type::U8) return {.byte = expr};
        if (node.op == Op::Const || node.op == Op::Parameter || node.op == Op::Dimension || node.op == Op::Turn)
            return {};
        Source joined{.is_many = !is_scalar(node.op)};
        for (const Expr operand : node.operands) {
            const Source& source = sources_.at(operand);
            joined.is_many =
                joined.is_many || source.is_many || (joined.byte && source.byte && joined.byte != source.byte);
            if (source.byte) joined.byte = source.byte;
        }
        return joined;
    }

    /// Narrow entries need no gather, nor do those of 32 bits with AVX-512.
    double cost_of_lookup(Type type) const {
        return bytes_of(type) == 1 ? 16 : bytes_of(type) <= 4 && machine_.vector_bytes == 64 ? 24 : 40;
    }

    /// Takes the largest parts that depend on one byte.
    void choose(Expr expr) {
        if (!seen_.insert(expr).second) return;
        const graph::Node& node = pipeline_[expr];
        const Source source = sources_.at(expr);
        if (source.is_many || node.type == Type::Index) {
            for (const Expr operand : node.operands) choose(operand);
        } else if (source.byte && cost_of(expr, *source.byte) > cost_of_lookup(node.type)) {
            lookups_[expr] = tabulate(expr, *source.byte);
        }
    }

    double cost_of(Expr expr, Expr byte) {
        const auto cost = [&](Expr value) { return measure_work(pipeline_, machine_, id_, value).cost; };
        double fixed = 0;
        for_each_node(pipeline_, {expr}, [&](Expr part) {
            for (const Expr operand : pipeline_[part].operands) {
                const Source& source = sources_.at(operand);
                if (sources_.at(part).byte && part != byte && !source.is_many && !source.byte) fixed += cost(operand);
            }
        });
        return cost(expr) - cost(byte) - fixed;
    }

    Expr tabulate(Expr expr, Expr byte) {
        const Stage& reader = pipeline_.stage(id_);
        const Region region{{{pipeline_.number(0), pipeline_.number(UINT8_MAX)}}, pipeline_.region(id_).conditions};
        Stage table{.name = reader.name + ".table",
                    .type = pipeline_[expr].type,
                    .rank = 1,
                    .location = reader.location,
                    .variables = pipeline_.variables_over(region.box)};
        const Expr entry = pipeline_.algebra.cast(Type::U8, pipeline_.algebra.cast(Type::I32, table.variables[0]));
        table.value = replace_in(pipeline_, pipeline_.entry.exprs.unfused(expr), {{byte, entry}});
        const StageId added = pipeline_.add(std::move(table), region, id_);
        pipeline_.always_stored.insert(added);
        return pipeline_.read(added, {pipeline_.sym(byte)});
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    StageId id_;
    std::unordered_map<Expr, Source> sources_;
    std::unordered_set<Expr> seen_;
    index::Substitution lookups_;
};

}  // namespace

void tabulate_functions_of_bytes(Pipeline& pipeline, const Machine& machine) {
    if (machine.is_gpu) return;  // Its special function units keep up with its memory.
    for (const StageId id : std::vector(pipeline.order)) {
        if (pipeline.stage(id).kind == StageKind::Pure && estimate_free_points(pipeline, id) >= kLeastPoints)
            Tabulator(pipeline, machine, id).run();
    }
}

}  // namespace weft::transforms
