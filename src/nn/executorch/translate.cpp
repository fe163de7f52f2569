#include "nn/executorch/translate.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "nn/executorch/node.h"

namespace weft::nn {
namespace executorch {
namespace {

using importer::Kernel;
using importer::TensorId;

const Operators& all_operators() {
    static const Operators kAll = [] {
        Operators operators;
        for (const auto add : {add_arithmetic, add_movement}) add(operators);
        return operators;
    }();
    return kAll;
}

class Translator {
  public:
    Translator(const importer::Model& model, Network& network, const OwnOperators& own)
        : model_(model), network_(network), own_(own) {}

    void translate(const importer::CpuPart& part) {
        std::set<std::string> unsupported;
        for (const auto& [number, kernel] : model_.kernels) {
            if (!own_.has(kernel.name) && !all_operators().contains(kernel.name))
                unsupported.insert(importer::printable(kernel.name));
        }
        if (!unsupported.empty()) throw lacking(unsupported);
        for (const TensorId id : part.inputs) {
            const Value array = in_memory(id);
            values_[id] = from_memory(id, network_.input({"input"}, array.type, array.shape));
        }
        for (const size_t number : part.operators) translate_kernel(number);
        for (const TensorId id : part.outputs)
            network_.output({"output"}, transpose(network_, value_of(id), order_of(id)));
    }

  private:
    Value in_memory(TensorId id) const {
        const importer::Tensor& tensor = model_.tensors.at(id);
        return {static_cast<Type>(tensor.type), {tensor.shape.begin(), tensor.shape.end()}};
    }

    std::vector<int64_t> order_of(TensorId id) const {
        const importer::Tensor& tensor = model_.tensors.at(id);
        std::vector<int64_t> axes(tensor.shape.size());
        std::iota(axes.begin(), axes.end(), 0);
        demand(std::ranges::is_permutation(tensor.order, axes), "a tensor's order does not name each axis once");
        return {tensor.order.begin(), tensor.order.end()};
    }

    /// Where each of the tensor's own axes lies in memory.
    std::vector<int64_t> places_of(TensorId id) const {
        const std::vector<int64_t> order = order_of(id);
        std::vector<int64_t> places(order.size());
        for (int64_t place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
        return places;
    }

    Value from_memory(TensorId id, const Value& array) { return transpose(network_, array, places_of(id)); }

    Value declared(TensorId id) const {
        const Value array = in_memory(id);
        Value made = {array.type};
        for (const int64_t place : places_of(id)) made.shape.push_back(array.shape[place]);
        return made;
    }

    Value value_of(TensorId id) {
        if (values_.contains(id)) return values_[id];
        const importer::Tensor& tensor = model_.tensors.at(id);
        const Tensor constant = {static_cast<Type>(tensor.type),
                                 {tensor.shape.begin(), tensor.shape.end()},
                                 SharedBytes::of(std::string(tensor.contents.value_or("")))};
        return values_[id] = from_memory(id, Value::of_tensor(constant, "weights"));
    }

    void translate_kernel(size_t number) {
        const Kernel& kernel = model_.kernels.at(number);
        const auto about_kernel = [&](std::string_view message) {
            return Error{fmt::format("operator {}, {}: {}", number, importer::printable(kernel.name), message)};
        };
        try {
            const auto find = [&](TensorId id) { return value_of(id); };
            Node node = {network_, kernel.arguments, find};
            for (const TensorId id : kernel.results) node.results.push_back(declared(id));
            network_.start_operator(kernel.name.substr(kernel.name.rfind(':') + 1));
            const Values results =
                own_.has(kernel.name) ? call_own(node, kernel.name) : all_operators().at(kernel.name)(node);
            for (size_t i = 0; i < kernel.results.size(); ++i) {
                const Value& wanted = node.results[i];
                values_[kernel.results[i]] =
                    reshape(network_, cast(network_, results.at(i), wanted.type), wanted.shape);
            }
        } catch (const Error& error) {
            throw about_kernel(error.message);
        } catch (const std::out_of_range&) {
            throw about_kernel("its arguments do not fit its schema");
        }
    }

    /// A kernel's arguments have no names, so its numbers go to the pipeline's scalars in order.
    Values call_own(const Node& node, const std::string& name) {
        using Kind = Kernel::Argument::Kind;
        Values operands;
        std::vector<std::string> numbers;
        for (size_t i = 0; i < node.arguments.size(); ++i) {
            const Kernel::Argument& argument = node.arguments[i];
            if (argument.kind == Kind::Tensor) operands.push_back(node[i]);
            if (argument.kind == Kind::Integer) numbers.push_back(std::to_string(argument.items[0]));
            if (argument.kind == Kind::Real) numbers.push_back(fmt::format("{:#}", argument.reals[0]));
        }
        size_t taken = 0;
        const auto next = [&](const std::string&) {
            return taken < numbers.size() ? std::optional(numbers[taken++]) : std::nullopt;
        };
        return own_.call(network_, name, operands, next, node.results);
    }

    const importer::Model& model_;
    Network& network_;
    const OwnOperators& own_;
    std::map<TensorId, Value> values_;
};

}  // namespace
}  // namespace executorch

void translate_kernels(const importer::Model& model, const importer::CpuPart& part, Network& network,
                       const OwnOperators& own) {
    executorch::Translator(model, network, own).translate(part);
}

}  // namespace weft::nn
