#include "importer/vela_stream.h"

#include "ethosu_driver/blocks.h"
#include "importer/persistent.h"

namespace weft::importer {
namespace {

constexpr const char* kGiveData = "give the .ptd file that was exported with it, with --data";

ethosu::Bytes bytes_of(std::string_view text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }
std::string_view view_of(ethosu::Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data), bytes.size}; }

const void* find_data(void* named_data, const char* key, size_t key_bytes, size_t* bytes) {
    const auto& all = *static_cast<const NamedData*>(named_data);
    const auto found = all.find({key, key_bytes});
    if (found == all.end()) return nullptr;
    *bytes = found->second.size();
    return found->second.data();
}

std::vector<Port> ports_of(const ethosu::PortRecords& records) {
    std::vector<Port> ports;
    for (uint32_t i = 0; i < records.count; ++i) {
        const ethosu::PortRecord port = records[i];
        ports.push_back({.region = port.region,
                         .offset = port.offset,
                         .shape = {port.extents, port.extents + records.rank},
                         .element_bytes = port.element_bytes});
    }
    return ports;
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

std::string_view external_constant(std::string_view key, const NamedData& named_data) {
    const auto found = named_data.find(key);
    if (found != named_data.end()) return found->second;
    throw Error{fmt::format("its constant is kept elsewhere, under the key {}", printable(key)), {}, kGiveData};
}

bool is_vela_stream(std::string_view bytes) { return ethosu::is_vela_stream(bytes_of(bytes)); }

Part read_vela_stream(std::string_view bytes, const NamedData& named_data, Model& model) {
    ethosu::Blocks blocks;
    weft_error error;
    const weft_status status =
        read_blocks(bytes_of(bytes), find_data, const_cast<NamedData*>(&named_data), blocks, &error);
    if (status == WEFT_NOT_FOUND) throw Error{error.message, {}, kGiveData};
    if (status != WEFT_OK) refuse("{}", error.message);
    Part part = {.payload = view_of(blocks.payload),
                 .constants = view_of(blocks.constants),
                 .scratch_bytes = blocks.scratch_bytes,
                 .inputs = ports_of(blocks.inputs),
                 .outputs = ports_of(blocks.outputs),
                 .channels_last = blocks.has_channels_last()};
    if (blocks.persistent_bytes != 0)
        add_persistent_state(model, part, blocks.persistent_bytes, view_of(blocks.persistent_start));
    return part;
}

Model model_of_stream(std::string_view bytes, const NamedData& named_data) {
    Model model;
    Part part = read_vela_stream(bytes, named_data, model);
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
    model.parts.emplace_back(std::move(part));
    return model;
}

}  // namespace weft::importer
