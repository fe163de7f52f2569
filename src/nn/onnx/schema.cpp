#include "nn/onnx/schema.h"

#include <bit>
#include <protozero/pbf_reader.hpp>

#include "nn/value.h"

namespace weft::nn::proto {
namespace {

using Wire = protozero::pbf_wire_type;

constexpr int kDeepestGraph = 32;
constexpr std::string_view kDamaged = "it is damaged, or is not an ONNX model";

struct Field {
    uint32_t number = 0;
    uint64_t bits = 0;
    std::string_view bytes;
    protozero::pbf_reader packed;  ///< At this field, if it has `bytes`.

    int64_t integer() const { return static_cast<int64_t>(bits); }
    /// A repeated field comes one number at a time, or many packed together.
    template <typename Item>
    void add_to(std::vector<Item>& items, Wire each = Wire::varint) const {
        if (bytes.data() == nullptr) return items.push_back(static_cast<Item>(bits));
        const auto add_all = [&](const auto& numbers) { items.insert(items.end(), numbers.begin(), numbers.end()); };
        protozero::pbf_reader reader = packed;
        each == Wire::varint    ? add_all(reader.get_packed_uint64())
        : each == Wire::fixed32 ? add_all(reader.get_packed_fixed32())
                                : add_all(reader.get_packed_fixed64());
    }
};

template <typename Visit>
void for_each_field(std::string_view message, Visit visit) {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
        Field field{.number = reader.tag(), .packed = reader};
        if (const Wire wire = reader.wire_type(); wire == Wire::length_delimited) {
            const protozero::data_view view = reader.get_view();
            field.bytes = {view.data(), view.size()};
        } else {
            field.bits = wire == Wire::varint    ? reader.get_uint64()
                         : wire == Wire::fixed32 ? reader.get_fixed32()
                                                 : reader.get_fixed64();
        }
        visit(field);
    }
}

/// The last field of that number; or an empty one, whose `number` is 0.
Field find_field(std::string_view message, uint32_t number) {
    Field found;
    for_each_field(message, [&](const Field& field) { found = field.number == number ? field : found; });
    return found;
}

double float_of(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

Tensor parse_tensor(std::string_view message) {
    Tensor tensor;
    for_each_field(message, [&](const Field& field) {
        switch (field.number) {
            case 1: field.add_to(tensor.shape); break;
            case 2: tensor.type = field.integer(); break;
            case 4: field.add_to(tensor.listed, Wire::fixed32); break;
            case 5:
            case 7:
            case 11: field.add_to(tensor.listed); break;
            case 8: tensor.name = field.bytes; break;
            case 9: tensor.raw = field.bytes; break;
            case 10: field.add_to(tensor.listed, Wire::fixed64); break;
            case 13:
                tensor.external.emplace_back(find_field(field.bytes, 1).bytes, find_field(field.bytes, 2).bytes);
                break;
            case 14: tensor.is_external = field.bits != 0; break;
        }
    });
    return tensor;
}

Port parse_port(std::string_view message) {
    const std::string_view tensor_type = find_field(find_field(message, 2).bytes, 1).bytes;
    Port port{std::string(find_field(message, 1).bytes), find_field(tensor_type, 1).integer()};
    const Field shape = find_field(tensor_type, 2);
    if (shape.number == 0) return port;
    std::vector<Port::Extent> extents;
    for_each_field(shape.bytes, [&](const Field& extent) {
        const Field number = find_field(extent.bytes, 1);
        extents.push_back({number.number == 0 ? -1 : number.integer(), std::string(find_field(extent.bytes, 2).bytes)});
    });
    port.shape = std::move(extents);
    return port;
}

Graph parse_graph(std::string_view message, int depth);

Attribute parse_attribute(std::string_view message, int depth) {
    Attribute attribute;
    std::vector<uint32_t> reals;
    for_each_field(message, [&](const Field& field) {
        switch (field.number) {
            case 1: attribute.name = field.bytes; break;
            case 2: attribute.real = float_of(field.bits); break;
            case 3: attribute.integer = field.integer(); break;
            case 4: attribute.text = field.bytes; break;
            case 5: attribute.tensor = parse_tensor(field.bytes); break;
            case 6: attribute.graphs = {parse_graph(field.bytes, depth + 1)}; break;
            case 7: field.add_to(reals, Wire::fixed32); break;
            case 8: field.add_to(attribute.integers); break;
            case 9: attribute.texts.emplace_back(field.bytes); break;
        }
    });
    for (const uint32_t bits : reals) attribute.reals.push_back(float_of(bits));
    return attribute;
}

Node parse_node(std::string_view message, int depth) {
    Node node;
    for_each_field(message, [&](const Field& field) {
        switch (field.number) {
            case 1: node.inputs.emplace_back(field.bytes); break;
            case 2: node.outputs.emplace_back(field.bytes); break;
            case 3: node.name = field.bytes; break;
            case 4: node.kind = field.bytes; break;
            case 5: node.attributes.push_back(parse_attribute(field.bytes, depth)); break;
            case 7: node.domain = field.bytes; break;
        }
    });
    return node;
}

Graph parse_graph(std::string_view message, int depth) {
    demand(depth <= kDeepestGraph, "its graphs nest more than 32 deep");
    Graph graph;
    for_each_field(message, [&](const Field& field) {
        switch (field.number) {
            case 1: graph.nodes.push_back(parse_node(field.bytes, depth)); break;
            case 5: graph.initialisers.push_back(parse_tensor(field.bytes)); break;
            case 11: graph.inputs.push_back(parse_port(field.bytes)); break;
            case 12: graph.outputs.push_back(parse_port(field.bytes)); break;
        }
    });
    return graph;
}

}  // namespace

Model parse_model(std::string_view bytes) try {
    const Field graph = find_field(bytes, 7);
    demand(graph.number != 0, kDamaged);
    Model model{parse_graph(graph.bytes, 0)};
    for_each_field(bytes, [&](const Field& field) {
        if (field.number == 8 && is_standard(find_field(field.bytes, 1).bytes))
            model.version = find_field(field.bytes, 2).integer();
    });
    return model;
} catch (const protozero::exception&) {
    throw Error{std::string(kDamaged)};
}

}  // namespace weft::nn::proto
