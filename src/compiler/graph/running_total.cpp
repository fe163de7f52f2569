#include "compiler/graph/running_total.h"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace weft::graph {
namespace {

/// Returns the expressions under `roots` that hold a read, each after its operands.
std::set<Expr> parts_that_read(const Exprs& exprs, ExprList roots) {
    std::set<Expr> parts;
    while (!roots.empty()) {
        const Expr expr = roots.back();
        roots.pop_back();
        if (exprs.reads(expr) && parts.insert(expr).second)
            roots.insert(roots.end(), exprs[expr].operands.begin(), exprs[expr].operands.end());
    }
    return parts;
}

ExprList reads_of(const Exprs& exprs, const ExprList& roots, StageId id) {
    ExprList reads;
    std::ranges::copy_if(parts_that_read(exprs, roots), std::back_inserter(reads),
                         [&](Expr part) { return exprs[part].op == Op::Read && exprs[part].stage() == id; });
    return reads;
}

/// The operations between an update's value and the total that it reads.
class Path {
  public:
    Path(const Exprs& exprs, Expr value, const RunningTotal& total) : exprs_(exprs), total_(total) {
        for (const Expr part : parts_that_read(exprs, {value})) {
            const ExprList& operands = exprs[part].operands;
            if (part == total.read || std::ranges::any_of(operands, [&](Expr operand) { return holds(operand); }))
                parts_.insert(part);
        }
    }

    bool holds(Expr expr) const { return parts_.contains(expr); }

    bool only_accumulates() const {
        const auto joins = [&](Expr part) { return exprs_[part].operands.size() == 2 && part != total_.read; };
        return std::ranges::any_of(parts_, joins) &&
               std::ranges::all_of(parts_, [&](Expr part) { return part == total_.read || carries(exprs_[part]); });
    }

  private:
    bool carries(const Node& node) const {
        const auto has = [&](size_t i) { return holds(node.operands[i]); };
        switch (node.op) {
            case Op::Cast: return is_float(node.type);
            case Op::Add: return !total_.is_product && has(0) != has(1);
            case Op::Sub: return !total_.is_product && !has(1);
            case Op::Mul: return total_.is_product && has(0) != has(1);
            case Op::Select: return !has(0) && has(1) && has(2);
            default: return false;
        }
    }

    const Exprs& exprs_;
    RunningTotal total_;
    std::set<Expr> parts_;
};

}  // namespace

std::optional<RunningTotal> find_running_total(const Exprs& exprs, const Stage& update, StageId id) {
    if (update.kind != StageKind::Update || update.loops.empty() || !is_float(update.type)) return std::nullopt;
    ExprList reads = reads_of(exprs, {update.value}, id);
    const auto is_at_site = [&](Expr read) { return exprs[read].operands == update.site; };
    if (reads.size() == 2) std::erase_if(reads, is_at_site);
    if (reads.size() != 1 || !reads_of(exprs, update.site, id).empty()) return std::nullopt;
    RunningTotal total{reads[0], is_at_site(reads[0])};
    if (Path(exprs, update.value, total).only_accumulates()) return total;
    total.is_product = true;
    return total.is_at_site && Path(exprs, update.value, total).only_accumulates() ? std::optional(total)
                                                                                   : std::nullopt;
}

Stage converted(Entry& entry, StageId source, Type type, std::string name) {
    const Stage& original = entry.stages[source];
    Stage made{StageKind::Pure, std::move(name), type, original.rank, original.location,
               original.shape,  original.bounded};
    for (uint32_t axis = 0; axis < made.rank; ++axis)
        made.variables.push_back(entry.exprs.variable("i" + std::to_string(axis)));
    made.value =
        entry.exprs.cast(type, entry.exprs.make({Op::Read, original.type, source, made.variables, made.location}));
    return made;
}

Stage with_wide_totals(Entry& entry, Stage update, const RunningTotal& total, StageId wide_source, StageId wide_id) {
    Exprs& exprs = entry.exprs;
    const Type wide = entry.stages[wide_source].type;
    const StageId id = exprs[total.read].stage();
    const Path path(exprs, update.value, total);
    std::unordered_map<Expr, Expr> rebuilt;
    for (const Expr part : parts_that_read(exprs, {update.value})) {
        Node node = exprs[part];
        for (Expr& operand : node.operands) {
            if (const auto found = rebuilt.find(operand); found != rebuilt.end()) operand = found->second;
            if (path.holds(part) && is_float(exprs.type_of(operand))) operand = exprs.cast(wide, operand);
        }
        const bool is_own_read = node.op == Op::Read && node.stage() == id;
        if (is_own_read) node.immediate = wide_id;
        if (is_own_read || path.holds(part)) node.type = wide;
        const Expr made = exprs.make(std::move(node));
        // An element that the terms read has not been changed yet, so it fits its old type.
        rebuilt[part] = is_own_read && part != total.read ? exprs.cast(update.type, made) : made;
    }
    update.value = rebuilt.at(update.value);
    update.type = wide;
    update.source = wide_source;
    return update;
}

}  // namespace weft::graph
