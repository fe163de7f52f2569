#include "nn/onnx/translate.h"

#include <fmt/format.h>

#include <algorithm>

#include "nn/onnx/node.h"
#include "nn/onnx/tensors.h"

namespace weft::nn {
namespace onnx {
namespace {

constexpr int64_t kOldestSet = 7;  // Earlier ones broadcast in another way.

using Names = std::set<std::string>;

const Operators& all_operators() {
    static const Operators kAll = [] {
        Operators operators;
        for (const auto add : {add_arithmetic, add_movement, add_reductions, add_layers, add_attention, add_recurrent,
                               add_resizing, add_quantised})
            add(operators);
        return operators;
    }();
    return kAll;
}

/// Returns the nodes that the outputs depend on, in order, and adds all that those read to `used`.
std::vector<const proto::Node*> live_nodes(const proto::Graph& graph, Names& used, Names& unsupported) {
    for (const proto::Port& output : graph.outputs) used.insert(output.name);
    std::vector<const proto::Node*> live;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
        if (std::ranges::none_of(node->outputs, [&](const auto& name) { return !name.empty() && used.contains(name); }))
            continue;
        live.push_back(&*node);
        used.insert(node->inputs.begin(), node->inputs.end());
        for (const proto::Attribute& attribute : node->attributes) {
            for (const proto::Graph& inner : attribute.graphs) live_nodes(inner, used, unsupported);
        }
        if (!proto::is_standard(node->domain)) {
            unsupported.insert(node->domain + "." + node->kind);
        } else if (node->kind != "If" && !all_operators().contains(node->kind)) {
            unsupported.insert(node->kind);
        }
    }
    std::ranges::reverse(live);
    return live;
}

class Translator {
  public:
    Translator(const SharedBytes& file, const std::filesystem::path& folder, Network& network)
        : tensors_(file, folder, network), network_(network) {}

    void translate(const proto::Model& model) {
        version_ = model.version;
        const proto::Graph& graph = model.graph;
        Names unsupported;
        live_nodes(graph, used_, unsupported);
        if (!unsupported.empty())
            throw Error{fmt::format("Weft lacks these of its operators: {}", fmt::join(unsupported, ", "))};
        if (version_ < kOldestSet)
            throw Error{fmt::format("its operator set is {}, and Weft reads those from {} on", version_, kOldestSet)};

        Names initialised;
        for (const proto::Tensor& tensor : graph.initialisers) initialised.insert(tensor.name);
        for (const proto::Port& input : graph.inputs) {
            if (!initialised.contains(input.name)) add_input(input);
        }
        const Values outputs = translate_graph(graph);
        for (size_t i = 0; i < outputs.size(); ++i) network_.output({graph.outputs[i].name}, outputs[i]);
    }

  private:
    void add_input(const proto::Port& port) {
        if (!port.shape)
            throw Error{fmt::format("its input '{}' is not a tensor with a known number of axes", port.name)};
        Dims shape;
        for (const proto::Port::Extent& extent : *port.shape) {
            shape.push_back(extent.number >= 0 ? extent.number
                                               : network_.dimension(extent.name == "?" ? "" : extent.name));
        }
        values_[port.name] = network_.input({port.name}, type_numbered(port.type), shape);
    }

    const Value& value_named(const std::string& name) const {
        const auto found = values_.find(name);
        if (found == values_.end()) throw Error{fmt::format("'{}' is used, and nothing before gives it a value", name)};
        return found->second;
    }

    Values translate_graph(const proto::Graph& graph) {
        for (const proto::Tensor& tensor : graph.initialisers) {
            if (used_.contains(tensor.name)) values_[tensor.name] = tensors_.read(tensor, tensor.name);
        }
        Names used;
        Names unsupported;
        for (const proto::Node* node : live_nodes(graph, used, unsupported)) {
            const auto about_node = [&](const std::string& message, const std::string& remedy) {
                const std::string& name = node->name.empty() ? node->outputs[0] : node->name;
                return Error{fmt::format("{} '{}': {}", node->kind, name, message), {}, remedy};
            };
            try {
                translate_node(*node);
            } catch (const Error& error) {
                throw about_node(error.message, error.remedy);
            } catch (const std::out_of_range&) {
                throw about_node("its attributes do not fit its operands", "");
            }
        }
        Values outputs;
        for (const proto::Port& output : graph.outputs) outputs.push_back(value_named(output.name));
        return outputs;
    }

    Values take_branch(const proto::Node& source, const Node& node) {
        const bool holds = node[0].integers("its condition").at(0) != 0;
        for (const proto::Attribute& attribute : source.attributes) {
            if (attribute.name == (holds ? "then_branch" : "else_branch"))
                return translate_graph(attribute.graphs.at(0));
        }
        throw Error{"it lacks a branch"};
    }

    void translate_node(const proto::Node& source) {
        Node node{network_, version_};
        for (const std::string& input : source.inputs)
            node.inputs.push_back(input.empty() ? std::nullopt : std::optional(value_named(input)));
        for (const std::string& output : source.outputs)
            node.wanted.push_back(!output.empty() && used_.contains(output));
        for (const proto::Attribute& given : source.attributes) {
            Attribute& attribute = node.attributes[given.name];
            attribute = {proto::Literals(given)};
            if (given.tensor) attribute.tensor = tensors_.read(*given.tensor, source.outputs[0]);
        }
        const std::string& first = source.outputs[0];
        network_.start_operator(first.ends_with("_output_0") ? first.substr(0, first.rfind("_output_0")) : first);
        const Values results = source.kind == "If" ? take_branch(source, node) : all_operators().at(source.kind)(node);
        for (size_t i = 0; i < node.wanted.size(); ++i) {
            if (!node.wanted[i]) continue;
            if (i >= results.size()) throw Error{fmt::format("Weft cannot give its output {}", i)};
            values_[source.outputs[i]] = results[i];
        }
    }

    TensorReader tensors_;
    Network& network_;
    int64_t version_ = 0;
    Names used_;
    std::map<std::string, Value> values_;
};

}  // namespace
}  // namespace onnx

void translate_onnx(const SharedBytes& file, const std::filesystem::path& folder, Network& network) {
    demand(!file.text().starts_with("version https://git-lfs"),
           "it is a Git LFS pointer: run 'git lfs pull' for the model");
    onnx::Translator(file, folder, network).translate(proto::parse_model(file.text()));
}

}  // namespace weft::nn
