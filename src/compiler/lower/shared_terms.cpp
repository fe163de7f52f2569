#include "compiler/lower/shared_terms.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

namespace weft::lower {
namespace {

/// Terms that one operation joins.
struct Chain {
    Op op = Op::Add;
    ExprList terms;  ///< Sorted.
    Expr original = 0;
    std::optional<size_t> base;  ///< A later chain, which holds the rest of its terms.
};

/// Returns the identity of a float `min` or `max`.
Expr far_end(Pipeline& pipeline, Op op, Type type) {
    return pipeline.entry.exprs.constant(op == Op::Min ? Scalar::highest(type) : Scalar::lowest(type));
}

class ChainFinder {
  public:
    explicit ChainFinder(Pipeline& pipeline) : pipeline_(pipeline) {}

    std::vector<Chain> chains;

    /// Stays out of loops and guarded arms, which are written in scopes of their own.
    void visit(Expr expr) {
        const graph::Node& node = pipeline_[expr];
        if (!seen_.insert(expr).second || node.op == Op::Reduce || node.op == Op::If) return;
        const bool is_chain = is_scalar(node.op) && node.op != Op::Select && node.immediate > 0 && !node.is_fusible();
        const ExprList parts = is_chain ? terms_of(expr) : node.operands;
        for (const Expr part : parts) visit(part);
        if (is_chain) std::ranges::sort(chains.emplace_back(Chain{node.op, parts, expr}).terms);
    }

  private:
    ExprList terms_of(Expr expr) const {
        const graph::Node& node = pipeline_[expr];
        const ExprList operands = graph::combiner_operands(node.op, node.type, node.operands[0], node.operands[1]);
        const graph::Node& total = pipeline_[operands[0]];
        const bool continues = total.op == node.op && total.immediate > 0 && total.immediate < node.immediate;
        ExprList terms = continues ? terms_of(operands[0]) : ExprList{operands[0]};
        if (is_float(node.type) && operands[0] == far_end(pipeline_, node.op, node.type)) terms.clear();
        terms.push_back(operands[1]);
        return terms;
    }

    Pipeline& pipeline_;
    std::unordered_set<Expr> seen_;
};

/// Pairs off the chains from `first` on, each with the one that is most like it, and adds a chain of what they share.
void pair_off(std::vector<Chain>& chains, size_t first) {
    const size_t end = chains.size();
    std::map<Expr, std::vector<size_t>> holders;
    for (size_t i = first; i < end; ++i) {
        for (const Expr term : chains[i].terms) holders[term].push_back(i);
    }
    for (size_t i = first; i < end; ++i) {
        if (chains[i].base) continue;
        std::map<size_t, int> overlaps;
        for (const Expr term : chains[i].terms) {
            for (const size_t other : holders[term]) {
                if (other > i && !chains[other].base && chains[other].op == chains[i].op) ++overlaps[other];
            }
        }
        if (overlaps.empty()) continue;
        const size_t partner = std::ranges::max_element(overlaps, {}, [](auto entry) { return entry.second; })->first;
        Chain common{chains[i].op};
        std::ranges::set_intersection(chains[i].terms, chains[partner].terms, std::back_inserter(common.terms));
        if (common.terms.size() < 2) continue;
        for (const size_t member : {i, partner}) {
            ExprList own;
            std::ranges::set_difference(chains[member].terms, common.terms, std::back_inserter(own));
            chains[member].terms = std::move(own);
            chains[member].base = chains.size();
        }
        chains.push_back(std::move(common));
    }
}

}  // namespace

index::Substitution share_terms(Pipeline& pipeline, const ExprList& roots) {
    ChainFinder finder(pipeline);
    for (const Expr root : roots) finder.visit(root);
    std::vector<Chain>& chains = finder.chains;
    const size_t originals = chains.size();
    for (size_t first = 0; first < chains.size();) pair_off(chains, std::exchange(first, chains.size()));

    index::Substitution regrouped;
    ExprList totals(chains.size());
    for (size_t i = chains.size(); i-- > 0;) {
        const Chain& chain = chains[i];
        if (i < originals && !chain.base) continue;
        const Type type = pipeline[chain.terms.empty() ? totals[chain.base.value_or(0)] : chain.terms[0]].type;
        std::optional<Expr> total;
        if (chain.base || is_float(type)) total = chain.base ? totals[*chain.base] : far_end(pipeline, chain.op, type);
        for (const Expr term : chain.terms)
            total = total ? pipeline.entry.exprs.op(chain.op, graph::combiner_operands(chain.op, type, *total, term))
                          : term;
        totals[i] = total.value_or(0);
        if (i < originals) regrouped[chain.original] = totals[i];
    }
    return regrouped;
}

}  // namespace weft::lower
