// The parts of an ONNX file that Weft reads. Weights stay where they lie in the file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft::nn::proto {

struct Tensor {
    std::string name;
    int64_t type = 0;
    std::vector<int64_t> shape;
    std::optional<std::string_view> raw;
    std::vector<uint64_t> listed;  ///< The bits of each element, if they are not `raw`.
    bool is_external = false;
    std::vector<std::pair<std::string, std::string>> external;
};

struct Port {
    struct Extent {
        int64_t number = -1;
        std::string name;
    };

    std::string name;
    int64_t type = 0;
    std::optional<std::vector<Extent>> shape;
};

struct Graph;

/// What an attribute may hold, besides a tensor or a graph.
struct Literals {
    int64_t integer = 0;
    double real = 0;
    std::string text;
    std::vector<int64_t> integers;
    std::vector<double> reals;
    std::vector<std::string> texts;
};

struct Attribute : Literals {
    std::string name;
    std::optional<Tensor> tensor;
    std::vector<Graph> graphs;  ///< One, or none.
};

struct Node {
    std::string name, kind, domain;
    std::vector<std::string> inputs, outputs;
    std::vector<Attribute> attributes;
};

struct Graph {
    std::vector<Node> nodes;
    std::vector<Tensor> initialisers;
    std::vector<Port> inputs, outputs;
};

struct Model {
    Graph graph;
    int64_t version = 0;  ///< Of the standard operator set.
};

inline bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

/// Throws `Error`. The bytes outlive the result.
Model parse_model(std::string_view bytes);

}  // namespace weft::nn::proto
