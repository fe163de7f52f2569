#include "importer/vela_stream.h"

#include <algorithm>

namespace weft::importer {
namespace {

constexpr std::string_view kFirstBlock = "vela_bin_stream", kLastBlock = "vela_end_stream";
constexpr uint64_t kAlignment = 16;

struct BlockHeader {
    char name[16];
    uint32_t size;
    uint8_t is_external;
    uint8_t reserved[11];
};

using Blocks = std::map<std::string, std::string_view, std::less<>>;

std::string_view external_data(const std::string& block, std::string_view key, const NamedData& named_data) {
    const auto found = named_data.find(key);
    if (found != named_data.end()) return found->second;
    throw Error{fmt::format("its block '{}' is kept elsewhere, under the key {}", block, printable(key)),
                {},
                "give the .ptd file that was exported with it, with --data"};
}

Blocks read_blocks(std::string_view bytes, const NamedData& named_data) {
    constexpr std::string_view kKnown[] = {kFirstBlock,    "cmd_data", "weight_data", "scratch_data",
                                           "scratch_size", "inputs",   "outputs",     kLastBlock};
    Blocks blocks;
    uint64_t at = 0;
    while (!blocks.contains(kLastBlock)) {
        const auto header = read_at<BlockHeader>(bytes, at, "vela_bin_stream");
        const std::string name = printable({header.name, strnlen(header.name, sizeof header.name)});
        if (name.starts_with("persistent_"))
            refuse("it keeps state between runs (block '{}'), which Weft cannot", name);
        if (std::find(std::begin(kKnown), std::end(kKnown), name) == std::end(kKnown) || header.is_external > 1)
            refuse("its vela_bin_stream has the unknown block '{}'", name);
        std::string_view data = slice(bytes, at + sizeof header, header.size, fmt::format("block '{}'", name));
        at += sizeof header + (data.size() + kAlignment - 1) / kAlignment * kAlignment;
        if (header.is_external != 0) data = external_data(name, data, named_data);
        if (!blocks.emplace(name, data).second) refuse("its vela_bin_stream has the block '{}' twice", name);
    }
    if (at != bytes.size()) refuse("its vela_bin_stream does not end with its last block");
    return blocks;
}

std::string_view block(const Blocks& blocks, std::string_view name) {
    const auto found = blocks.find(name);
    if (found == blocks.end()) refuse("its vela_bin_stream lacks the block '{}'", name);
    return found->second;
}

/// Only its size tells whether a record has four axes or six.
std::vector<Port> read_ports(const Blocks& blocks, std::string_view name) {
    const std::string what = fmt::format("block '{}'", name);
    const std::string_view bytes = block(blocks, name);
    const uint64_t count = read_at<uint32_t>(bytes, 0, what);
    const auto holds = [&](uint64_t rank) { return bytes.size() == 4 * (1 + count * (rank + 3)); };
    if (!holds(4) && !holds(6))
        refuse("its {} has {} bytes, which is not the size of {} tensors", what, bytes.size(), count);
    std::vector<Port> ports(count);
    uint64_t at = 0;
    const auto next = [&] { return read_at<int32_t>(bytes, at += 4, what); };
    for (Port& port : ports) {
        port.shape.resize(holds(4) ? 4 : 6);
        for (int32_t& extent : port.shape) extent = next();
        port.element_bytes = next();
        port.offset = next();
        port.region = next();
    }
    return ports;
}

uint64_t scratch_bytes(const Blocks& blocks) {
    if (blocks.contains("scratch_data") && !blocks.contains("scratch_size"))
        return block(blocks, "scratch_data").size();
    const std::string_view size = block(blocks, "scratch_size");
    if (size.size() != sizeof(uint32_t)) refuse("its block 'scratch_size' has {} bytes, not 4", size.size());
    return read_at<uint32_t>(size, 0, "scratch size");
}

Tensor tensor_of(const Port& port) {
    using enum bundle::ElementType;
    Tensor tensor = {.shape = port.shape};
    while (tensor.shape.size() > 1 && tensor.shape[0] == 1) tensor.shape.erase(tensor.shape.begin());
    const int32_t size = port.element_bytes;
    if (size != 1 && size != 2 && size != 4 && size != 8) refuse("it has elements of {} bytes", size);
    tensor.type = size == 1 ? I8 : size == 2 ? I16 : size == 4 ? I32 : I64;
    return tensor;
}

}  // namespace

bool is_vela_stream(std::string_view bytes) { return bytes.starts_with({kFirstBlock.data(), kFirstBlock.size() + 1}); }

Part read_vela_stream(std::string_view bytes, const NamedData& named_data) {
    if (!is_vela_stream(bytes)) refuse("its delegate is no vela_bin_stream");
    const Blocks blocks = read_blocks(bytes, named_data);
    Part part = {.payload = block(blocks, "cmd_data"),
                 .constants = block(blocks, "weight_data"),
                 .scratch_bytes = scratch_bytes(blocks),
                 .inputs = read_ports(blocks, "inputs"),
                 .outputs = read_ports(blocks, "outputs")};
    // Until it had six axes, ExecuTorch transposed images as it copied them.
    part.channels_last = !part.outputs.empty() && part.outputs[0].shape.size() == 4;
    return part;
}

Model model_of_stream(Part part) {
    Model model;
    const auto add = [&](std::vector<Port>& ports, std::vector<TensorId>& ids) {
        for (Port& port : ports) {
            port.tensor = static_cast<TensorId>(model.tensors.size());
            model.tensors[port.tensor] = tensor_of(port);
            ids.push_back(port.tensor);
        }
    };
    add(part.inputs, model.inputs);
    add(part.outputs, model.outputs);
    part.channels_last = false;
    model.parts.push_back(std::move(part));
    return model;
}

}  // namespace weft::importer
