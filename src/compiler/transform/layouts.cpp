// Chooses how a network's weights, and the arrays between its layers, lie in memory.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/layout_edits.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

constexpr int64_t kLeastFeatures = 8;  // Fewer would not fill a vector.

bool has_weights(Pipeline& pipeline) {
    return std::ranges::any_of(pipeline.order, [&](StageId id) { return pipeline.stage(id).stored.has_value(); });
}

/// Whether each element is one of another stage's, at a place that is linear in its own.
bool is_view(Pipeline& pipeline, const Stage& stage) {
    if (stage.kind != StageKind::Pure || pipeline[stage.value].op != Op::Read) return false;
    return std::ranges::all_of(pipeline[stage.value].operands, [&](Expr subscript) {
        return std::ranges::all_of(pipeline.algebra.linear(subscript).terms, [&](const index::Term& term) {
            return pipeline[term.atom].op == Op::Variable || pipeline.algebra.is_fixed(term.atom);
        });
    });
}

/// Broadcasting writes 0 on an axis of one element. Where that alone hides that a stage reads another element for
/// element, returns the read with the stage's own variables, so that the two can be fused.
Expr at_own_place(Pipeline& pipeline, StageId id, Expr read) {
    const Stage& stage = pipeline.stage(id);
    const graph::Node node = pipeline[read];
    if (stage.kind != StageKind::Pure || node.op != Op::Read || pipeline.stage(node.stage()).kind != StageKind::Pure)
        return read;
    const auto is_same = [&](Expr subscript, Expr variable) {
        return subscript == variable ||
               (pipeline.sym(subscript).number() == 0 && pipeline.algebra.range(variable).within({0, 0}));
    };
    return std::ranges::equal(node.operands, stage.variables, is_same) ? pipeline.algebra.rebuild(node, stage.variables)
                                                                       : read;
}

/// A sum over weights and other data. Its *feature* is the stage's one variable that picks among the weights.
struct Layer {
    Expr reduce = 0;
    Expr feature = 0;
    Expr data = 0;          ///< The read.
    bool is_batch = false;  ///< Other variables pick among both the weights and the data.
};

class LayoutChooser {
  public:
    LayoutChooser(Pipeline& pipeline, const Machine& machine)
        : pipeline_(pipeline), machine_(machine), pinned_(pinned_stages(pipeline)) {
        for (const StageId id : pipeline.order) {
            bool is_fixed = !pinned_.contains(id);
            for (const Access& access : accesses_of(pipeline, pipeline.stage(id))) {
                readers_[pipeline[access.read].stage()].insert(id);
                is_fixed = is_fixed && weights_.contains(pipeline[access.read].stage());
            }
            if (is_fixed && (pipeline.stage(id).stored || !accesses_of(pipeline, pipeline.stage(id)).empty()))
                weights_.insert(id);
        }
    }

    void choose() {
        for (const StageId id : std::vector(pipeline_.order)) {
            follow_orders(id, orders_);
            if (weights_.contains(id) || pipeline_.stage(id).kind != StageKind::Pure) continue;
            if (is_shared_mask(id)) pipeline_.always_stored.insert(id);
            if (mixes_batch(id)) pipeline_.always_stored.insert(id);
            const std::optional<Layer> layer = find_layer(id);
            if (layer && layer->is_batch) batches_.insert(id);
            if (layer) arrange_layer(id, *layer);
            // A pool's windows overlap, so its tiles would compute parts of a layer twice.
            if (!layer && !outer_reductions(pipeline_, {pipeline_.stage(id).value}).empty()) store_what_is_turned(id);
            if (const auto last = layer ? layer->feature : inherited_last(id); last && !pinned_.contains(id)) {
                with_features_last_.insert(id);
                const Order order = with_last(pipeline_.stage(id).rank, axis_of(pipeline_.stage(id), *last));
                if (!std::ranges::is_sorted(order)) orders_[id] = order, permute(id, order);
                rewrite_reads(pipeline_, pipeline_.stage(id),
                              [&](Expr read) { return at_own_place(pipeline_, id, read); });
            } else if (last && *last != pipeline_.stage(id).variables.back()) {
                store_what_is_turned(id);  // A result cannot be turned, so it is a copy of what is.
            }
            if (layer && layer->feature == pipeline_.stage(id).variables.back())
                arrange_weights(id, !depends_on(layer->data, layer->feature));
            if (layer) store_data(id, *layer);
            if (layer) follow_blocks(id);
        }
    }

  private:
    bool depends_on(Expr expr, Expr variable) { return pipeline_.algebra.depends_on(expr, variable); }
    bool is_free_to_change(StageId id) { return !pinned_.contains(id) && readers_[id].size() == 1; }
    int64_t extent(StageId id, size_t axis) { return pipeline_.estimate(pipeline_.region(id).box[axis].extent()); }

    ExprList own_variables_in(StageId id, Expr expr) {
        ExprList found = pipeline_.stage(id).variables;
        std::erase_if(found, [&](Expr variable) { return !depends_on(expr, variable); });
        return found;
    }

    /// Whether several stages each repeat it many times, as a transformer's layers do their mask over their heads.
    bool is_shared_mask(StageId id) {
        const auto points = [&](StageId stage) { return pipeline_.estimate_points(pipeline_.region(stage).box); };
        return readers_[id].size() > 2 && outer_reductions(pipeline_, {pipeline_.stage(id).value}).empty() &&
               std::ranges::all_of(readers_[id], [&](StageId reader) { return points(reader) >= 2 * points(id); });
    }

    /// Whether each element comes from many products of a batch. Its neighbours share that work only in its own loops.
    bool mixes_batch(StageId id) {
        constexpr int kMany = 8;
        return std::ranges::count_if(accesses_of(pipeline_, pipeline_.stage(id)), [&](const Access& access) {
                   return batches_.contains(pipeline_[access.read].stage());
               }) >= kMany;
    }

    void permute(StageId id, const Order& order) {
        Stage& stage = pipeline_.stage(id);
        if (stage.stored) stage.stored->axes = reordered(stage.stored->axes, order);
        if (!stage.stored) stage.variables = reordered(stage.variables, order);
        if (stage.shape) stage.shape = reordered(*stage.shape, order);
        pipeline_.regions[id]->box = reordered(pipeline_.region(id).box, order);
    }

    void follow_orders(StageId reader, const std::map<StageId, Order>& orders) {
        rewrite_reads(pipeline_, pipeline_.stage(reader), [&](Expr read) {
            const graph::Node node = pipeline_[read];
            const auto order = orders.find(node.stage());
            return order == orders.end() ? read
                                         : pipeline_.algebra.rebuild(node, reordered(node.operands, order->second));
        });
    }

    std::optional<Layer> find_layer(StageId id) {
        const ExprList reductions = outer_reductions(pipeline_, {pipeline_.stage(id).value});
        if (reductions.size() != 1) return std::nullopt;
        const graph::Node& node = pipeline_[reductions[0]];
        std::vector<Access> accesses = accesses_in(pipeline_, {node.operands[0]});
        std::erase_if(accesses,
                      [&](const Access& access) { return pipeline_.algebra.variables_of(access.read).empty(); });
        if (node.reduction() != graph::Reduction::Sum || accesses.size() != 2) return std::nullopt;
        const bool weights_first = weights_.contains(pipeline_[accesses[0].read].stage());
        const Expr weights = accesses[weights_first ? 0 : 1].read;
        const Expr data = accesses[weights_first ? 1 : 0].read;
        ExprList features = own_variables_in(id, weights);
        const bool is_batch = features.size() > 1;
        if (is_batch) std::erase_if(features, [&](Expr variable) { return depends_on(data, variable); });
        if (!weights_.contains(pipeline_[weights].stage()) || weights_.contains(pipeline_[data].stage()) ||
            features.size() != 1 || extent(id, axis_of(pipeline_.stage(id), features[0])) < kLeastFeatures)
            return std::nullopt;
        return Layer{reductions[0], features[0], data, is_batch};
    }

    /// The variable that runs along the rows of what the stage reads, if that has been turned, or is the features.
    std::optional<Expr> inherited_last(StageId id) {
        for (const Access& access : accesses_of(pipeline_, pipeline_.stage(id))) {
            const graph::Node& read = pipeline_[access.read];
            if (!orders_.contains(read.stage())) continue;
            if (const ExprList along = own_variables_in(id, read.operands.back()); along.size() == 1) return along[0];
        }
        const Stage& stage = pipeline_.stage(id);
        if (!outer_reductions(pipeline_, {stage.value}).empty()) return std::nullopt;
        for (const Access& access : accesses_in(pipeline_, {stage.value})) {
            const graph::Node& read = pipeline_[access.read];
            if (with_features_last_.contains(read.stage()) &&
                std::ranges::count(stage.variables, read.operands.back()) > 0)
                return read.operands.back();
        }
        return std::nullopt;
    }

    void store_what_is_turned(StageId id) {
        for (const Access& access : accesses_of(pipeline_, pipeline_.stage(id))) {
            if (orders_.contains(pipeline_[access.read].stage()))
                pipeline_.always_stored.insert(pipeline_[access.read].stage());
        }
    }

    /// On the CPU, each tile of a wide layer would compute its data again, and a depthwise layer's tiles overlap.
    /// Stored, the data are read where they lie, and their activation joins the product before.
    void store_data(StageId id, const Layer& layer) {
        constexpr int64_t kMostFeaturesOfTile = 128;
        const auto is_pure = [&](StageId stage) { return pipeline_.stage(stage).kind == StageKind::Pure; };
        StageId source = pipeline_[layer.data].stage();
        // Inlined, the data might no longer show which variables number the batch.
        if (layer.is_batch && is_pure(source)) pipeline_.always_stored.insert(source);
        if (machine_.is_gpu || machine_.has_one_core || !is_pure(source)) return;
        if (find_large_product(pipeline_, id, pipeline_.stage(id))) {
            if (extent(id, axis_of(pipeline_.stage(id), layer.feature)) <= kMostFeaturesOfTile) return;
        } else if (depends_on(layer.data, layer.feature)) {
            const Expr value = pipeline_.stage(source).value;
            const std::vector<Access> padded = accesses_in(pipeline_, {value});
            if (pipeline_[value].op == Op::Select && padded.size() == 1) source = pipeline_[padded[0].read].stage();
        } else {
            return;
        }
        if (is_pure(source)) pipeline_.always_stored.insert(source);
    }

    /// Gives the data their channels last, and takes the terms in the order in which the data lie.
    void arrange_layer(StageId id, const Layer& layer) {
        std::vector<graph::Range> ranges = pipeline_[layer.reduce].ranges();
        const StageId source = pipeline_[layer.data].stage();
        ExprList subscripts = pipeline_[layer.data].operands;
        if (pinned_.contains(id) || subscripts.empty()) return;
        const auto is_channel = [&](Expr subscript) {
            const ExprList own = own_variables_in(id, subscript);
            return own.empty() ? !pipeline_.algebra.variables_of(subscript).empty() : own == ExprList{layer.feature};
        };
        const auto channels = std::ranges::find_if(subscripts, is_channel);
        const bool turns = channels != subscripts.end() && !is_channel(subscripts.back()) && is_free_to_change(source);
        const Order order = with_last(subscripts.size(), turns ? channels - subscripts.begin() : subscripts.size() - 1);
        subscripts = reordered(subscripts, order);

        const auto axis_along = [&](const graph::Range& range) {
            return std::ranges::find_if(subscripts,
                                        [&](Expr subscript) { return depends_on(subscript, range.variable); }) -
                   subscripts.begin();
        };
        const graph::Node node = pipeline_[layer.reduce];
        const bool keeps_order = node.is_in_order() || (pipeline_.strict_float && is_float(node.type));
        if (!keeps_order &&
            std::ranges::all_of(ranges, [&](const auto& range) { return is_fixed(pipeline_, range); })) {
            std::ranges::stable_sort(ranges, {}, axis_along);
            const Expr sorted = pipeline_.entry.exprs.reduce(node.reduction(), node.operands[0], ranges, node.location);
            pipeline_.stage(id).value = replace_in(pipeline_, pipeline_.stage(id).value, {{layer.reduce, sorted}});
        }
        if (!turns) return;
        permute(source, order);
        follow_orders(id, {{source, order}});
        pipeline_.always_stored.insert(source);
    }

    /// Lays the weights that a stage reads out in the order of its loops, and so on for those that they come from. The
    /// first layer to read them decides.
    void arrange_weights(StageId id, bool in_blocks) {
        const ExprList variables = pipeline_.stage(id).variables;
        for (const Access& access : accesses_of(pipeline_, pipeline_.stage(id))) {
            const graph::Node read = pipeline_[access.read];
            const StageId source = read.stage();
            if (!weights_.contains(source) || read.operands.size() < 2 || !arranged_.insert(source).second) continue;
            ExprList loops = variables;
            for (const graph::Range& range : access.ranges) loops.insert(loops.end() - 1, range.variable);
            Order order(read.operands.size());
            std::iota(order.begin(), order.end(), 0);
            std::ranges::stable_sort(order, {}, [&](size_t axis) {
                const auto moves = [&](Expr variable) { return depends_on(read.operands[axis], variable); };
                return loops.rend() - std::find_if(loops.rbegin(), loops.rend(), moves);
            });
            permute(source, order);
            for (const StageId reader : readers_[source]) follow_orders(reader, {{source, order}});
            const bool ends_in_features = in_blocks && read.operands[order.back()] == variables.back();
            if (!pipeline_.stage(source).stored) arrange_weights(source, ends_in_features);
            if (pipeline_.stage(source).stored && ends_in_features) cut_into_blocks(source);
        }
    }

    /// Gives each few columns of a product's weights a run of memory of their own, which a tile reads from end to end.
    void cut_into_blocks(StageId id) {
        Stage& stage = pipeline_.stage(id);
        const int64_t columns = stage.stored->shape[stage.stored->axes.back()];
        const int64_t block = block_for(columns);
        if (stage.rank == 8) return;
        ExprList& shape = stage.shape.value();
        shape.back() = pipeline_.number(block).expr;
        shape.insert(shape.begin(), pipeline_.number((columns + block - 1) / block).expr);
        stage.stored->block = static_cast<uint32_t>(block);
        ++stage.rank;
        pipeline_.regions[id]->box = pipeline_.whole(id);
        for (const StageId reader : readers_[id]) {
            rewrite_reads(pipeline_, pipeline_.stage(reader), [&](Expr read) {
                if (pipeline_[read].stage() != id) return read;
                Syms place = pipeline_.syms(pipeline_[read].operands);
                place.insert(place.begin(), place.back() / block);
                place.back() = place.back() % block;
                return pipeline_.read(id, place, pipeline_[read].location);
            });
        }
    }

    /// A layer of too few rows for a product gets the blocks as an axis, so that plain loops run along them.
    void follow_blocks(StageId id) {
        const Stage stage = pipeline_.stage(id);
        const Expr reduce = outer_reductions(pipeline_, {stage.value}).at(0);
        const int block = weight_block(pipeline_, {reduce});
        const auto is_in_blocks_or_apart = [&](const Access& access) {
            const ExprList& place = pipeline_[access.read].operands;
            return !depends_on(access.read, stage.variables.back()) ||
                   (weight_block(pipeline_, {access.read}) == block &&
                    place.back() == (pipeline_.sym(stage.variables.back()) % block).expr);
        };
        if (block == 0 || stage.rank == 8 || find_large_product(pipeline_, id, stage) ||
            !std::ranges::all_of(accesses_in(pipeline_, {reduce}), is_in_blocks_or_apart))
            return;
        Region region = pipeline_.region(id);
        region.box.back() = {region.box.back().low / block, region.box.back().high / block};
        region.box.push_back({pipeline_.number(0), pipeline_.number(block - 1)});
        const ExprList variables = pipeline_.variables_over(region.box);
        Syms inside = pipeline_.syms(variables);
        inside[stage.rank - 1] = inside[stage.rank - 1] * block + inside.back();
        inside.pop_back();
        const StageId added =
            pipeline_.add_pure(id, ".blocks", std::move(region), variables, at_point(pipeline_, stage, reduce, inside));
        pipeline_.always_stored.insert(added);
        Syms place = pipeline_.syms(stage.variables);
        place.push_back(place.back() % block);
        place[stage.rank - 1] = place[stage.rank - 1] / block;
        pipeline_.stage(id).value = replace_in(pipeline_, stage.value, {{reduce, pipeline_.read(added, place)}});
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    std::set<StageId> pinned_;
    std::map<StageId, std::set<StageId>> readers_;
    std::set<StageId> weights_;  ///< The stored arrays, and the stages that read only those.
    std::set<StageId> arranged_;
    std::set<StageId> batches_;  ///< The layers that are batches of products.
    std::set<StageId> with_features_last_;
    std::map<StageId, Order> orders_;  ///< Of the stages that have been turned, and whose readers must follow.
};

}  // namespace

void skip_views(Pipeline& pipeline, const Setting& setting) {
    // Elsewhere a schedule may name them.
    if (!has_weights(pipeline)) return;
    std::set<StageId> pinned = pinned_stages(pipeline);
    pinned.insert(setting.permissions.named.begin(), setting.permissions.named.end());
    // A view holds the values from before an update, which it would not if it were read later.
    std::set<StageId> changed;
    for (const StageId id : pipeline.order) {
        if (is_in_place(pipeline.stage(id))) changed.insert({id, pipeline.stage(id).source});
    }
    std::set<StageId> views;
    for (const StageId id : pipeline.order) {
        rewrite_reads(pipeline, pipeline.stage(id), [&](Expr read) {
            const graph::Node node = pipeline[read];
            const Stage& source = pipeline.stage(node.stage());
            if (views.contains(node.stage()))
                read = at_point(pipeline, source, source.value, pipeline.syms(node.operands));
            return at_own_place(pipeline, id, read);
        });
        const Stage& stage = pipeline.stage(id);
        if (pinned.contains(id) || !is_view(pipeline, stage)) continue;
        const StageId source = pipeline[stage.value].stage();
        if (pipeline.entry.loops.empty() ? !changed.contains(source) : pipeline.stage(source).stored.has_value())
            views.insert(id);
    }
    std::erase_if(pipeline.order, [&](StageId id) { return views.contains(id); });
    for (const StageId id : views) pipeline.regions[id].reset();
}

void choose_layouts(Pipeline& pipeline, const Machine& machine) {
    if (has_weights(pipeline)) LayoutChooser(pipeline, machine).choose();
}

}  // namespace weft::transforms
