#include "importer/homes.h"

#include <algorithm>

#include "importer/ports.h"

namespace weft::importer {
namespace {

struct Life {
    std::optional<size_t> first, last;
    std::vector<std::optional<uint64_t>> ports;  ///< The offset of each. None where it is not laid out as an array.
};

class Lives {
  public:
    explicit Lives(const Model& model) : model_(model) {
        for (size_t i = 0; i < model.parts.size(); ++i)
            std::visit([&](const auto& part) { add(part, i); }, model.parts[i]);
        for (const std::vector<TensorId>* parameters : {&model.inputs, &model.states, &model.outputs}) {
            for (const TensorId id : *parameters) all.erase(id);
        }
    }

    std::map<TensorId, Life> all;

  private:
    void add(const CpuPart& part, size_t number) {
        for (const TensorId id : part.inputs) all[id].last = end_of_part(number);
        for (const TensorId id : part.outputs) {
            all[id].first = start_of_part(number);
            all[id].last = end_of_part(number);
        }
    }

    void add(const Part& part, size_t number) {
        for (const Port& port : part.inputs) {
            const Conversion* quantiser = model_.quantiser_of(port.tensor);
            all[quantiser != nullptr ? quantiser->from : port.tensor].last = start_of_part(number);
            all[port.tensor].ports.push_back(offset_as_array(part, port, model_.tensors.at(port.tensor)));
        }
        for (const Port& port : part.outputs) {
            all[port.tensor].first = end_of_part(number);
            all[port.tensor].ports.push_back(offset_as_array(part, port, model_.tensors.at(port.tensor)));
            for (const Conversion& conversion : model_.conversions) {
                if (conversion.from == port.tensor) all[conversion.to].first = end_of_part(number);
            }
        }
    }

    const Model& model_;
};

/// Whether no NPU run overwrites the block before its last reader has begun.
bool survives(const Model& model, const std::vector<uint64_t>& region_bytes, const Block& block) {
    for (size_t part = 0; part < region_bytes.size() && !model.has_one_memory_plan; ++part) {
        const size_t run = start_of_part(part) + 1;
        if (block.collides_with({0, region_bytes[part], run, run})) return false;
    }
    return true;
}

}  // namespace

std::map<TensorId, Home> find_homes(const Model& model, const std::vector<uint64_t>& region_bytes, Arena& arena) {
    for (size_t part = 0; part < region_bytes.size(); ++part)
        arena.add_region({0, region_bytes[part], start_of_part(part), end_of_part(part)});
    std::map<TensorId, Home> homes;
    std::vector<std::pair<TensorId, Block>> apart;
    for (const auto& [id, life] : Lives(model).all) {
        if (!life.first || !life.last || *life.last < *life.first) continue;
        const std::optional<uint64_t> port = life.ports.empty() ? std::nullopt : life.ports[0];
        const Block block = {port.value_or(0), byte_count(model.tensors.at(id)), *life.first, *life.last};
        if (port && std::ranges::count(life.ports, port) == std::ssize(life.ports) &&
            survives(model, region_bytes, block) && arena.try_to_share(block)) {
            homes[id] = {kArena, block.offset, true};
        } else {
            apart.emplace_back(id, block);
        }
    }
    std::ranges::stable_sort(apart, std::greater(), [](const auto& item) { return item.second.bytes; });
    for (const auto& [id, block] : apart) homes[id] = {kArena, arena.place(block.bytes, block.first, block.last)};
    return homes;
}

}  // namespace weft::importer
