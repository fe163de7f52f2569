// TOSA's FlatBuffer, written with no generated code: the fields of each table go in the order of its schema.
#include <flatbuffers/flatbuffers.h>

#include "tosa/graph.h"

namespace weft::tosa {
namespace {

using Offset = flatbuffers::Offset<void>;
using Slot = std::variant<uint8_t, uint32_t, Offset>;

class Writer {
  public:
    explicit Writer(const Graph& graph) : graph_(graph) { builder_.ForceDefaults(true); }

    std::string write(const std::vector<TensorId>& outputs) {
        std::vector<Offset> operators, tensors, shapes;
        std::vector<TensorId> inputs;
        const std::vector<bool> needed = graph_.needed_for(outputs);
        for (TensorId id = 0; id < needed.size(); ++id) {
            if (!needed[id]) continue;
            const Tensor& tensor = graph_[id];
            if (tensor.opcode) {
                operators.push_back(operator_for(id, *tensor.opcode));
            } else {
                inputs.push_back(id);
            }
            // Vela gives convolutions with equal filters the same biases too. Bytes past their ends tell filters apart.
            const bool is_filter =
                tensor.opcode == Opcode::Const && tensor.type == Element::I8 && tensor.shape.size() == 4;
            const Offset data = bytes(packed(tensor.type, tensor.values) + (is_filter ? std::to_string(id) : ""));
            if (tensor.type == Element::Shape) {
                shapes.push_back(table({name_of(id), static_cast<uint32_t>(tensor.values.size()), data}));
            } else {
                tensors.push_back(table({name_of(id), list(tensor.shape), static_cast<uint32_t>(tensor.type), data}));
            }
        }
        const Offset main = builder_.CreateString("main").Union();
        const Offset block =
            table({main, list(operators), list(tensors), names_of(inputs), names_of(outputs), list(shapes)});
        const Offset region = table({main, list(std::vector{block})});
        const Offset version = table({1U, 0U, 0U, uint8_t{0}});
        builder_.Finish(table({version, list(std::vector{region})}), "TOSA");
        return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
    }

  private:
    Offset table(const std::vector<Slot>& slots) {
        const flatbuffers::uoffset_t start = builder_.StartTable();
        for (size_t i = 0; i < slots.size(); ++i) {
            const flatbuffers::voffset_t field =
                flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(i));
            if (const auto* offset = std::get_if<Offset>(&slots[i])) builder_.AddOffset(field, *offset);
            if (const auto* word = std::get_if<uint32_t>(&slots[i])) builder_.AddElement(field, *word, 0U);
            if (const auto* byte = std::get_if<uint8_t>(&slots[i])) builder_.AddElement(field, *byte, uint8_t{0});
        }
        return builder_.EndTable(start);
    }

    template <typename Item>
    Offset list(const std::vector<Item>& items) {
        return builder_.CreateVector(items).Union();
    }

    Offset bytes(const std::string& data) {
        builder_.ForceVectorAlignment(data.size(), 1, sizeof(uint64_t));
        return list(std::vector<uint8_t>(data.begin(), data.end()));
    }

    Offset name_of(TensorId id) { return builder_.CreateString("t" + std::to_string(id)).Union(); }

    Offset names_of(const std::vector<TensorId>& ids) {
        std::vector<Offset> names;
        for (const TensorId id : ids) names.push_back(name_of(id));
        return list(names);
    }

    Slot slot_of(const Field& field) {
        if (const auto* flag = std::get_if<bool>(&field)) return static_cast<uint8_t>(*flag);
        if (const auto* word = std::get_if<uint32_t>(&field)) return *word;
        if (const auto* data = std::get_if<std::string>(&field)) return bytes(*data);
        return list(std::get<std::vector<int32_t>>(field));
    }

    /// Each operator's attribute has the operator's own number in the union.
    Offset operator_for(TensorId id, Opcode opcode) {
        std::vector<Slot> attributes;
        for (const Field& field : graph_[id].attributes) attributes.push_back(slot_of(field));
        return table({static_cast<uint32_t>(opcode), static_cast<uint8_t>(opcode), table(attributes),
                      names_of(graph_[id].operands), names_of({id})});
    }

    const Graph& graph_;
    flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace

std::string serialise(const Graph& graph, const std::vector<TensorId>& outputs) { return Writer(graph).write(outputs); }

}  // namespace weft::tosa
