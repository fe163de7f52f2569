#include "importer/partition.h"

#include <algorithm>
#include <set>

#include "importer/ports.h"

namespace weft::importer {
namespace {

bool has(const std::vector<TensorId>& list, TensorId id) { return std::ranges::count(list, id) != 0; }

class Partition {
  public:
    Partition(Model& model, std::vector<Operator> operators) : model_(model), operators_(std::move(operators)) {
        for (size_t i = 0; i < operators_.size(); ++i) {
            for (const TensorId id : operators_[i].inputs) readers_[id].push_back(i);
            for (const TensorId id : operators_[i].outputs) writers_[id] = i;
        }
    }

    void run() {
        for (size_t i = 0; i < operators_.size(); ++i) {
            const Operator& op = operators_[i];
            if (op.stream) {
                close_cpu_part();
                model_.parts.emplace_back(*op.stream);
            } else if (op.conversion && !op.inputs.empty() && fits_a_copy(*op.conversion)) {
                model_.conversions.push_back(*op.conversion);
            } else {
                add_to_cpu_part(i);
            }
        }
        for (const TensorId id : model_.outputs) {
            if (writers_.contains(id)) continue;
            if (has(model_.inputs, id)) take(id);
            open_.outputs.push_back(id);
        }
        close_cpu_part();
    }

  private:
    /// Whether it can be made while its tensor is copied to or from the NPU.
    bool fits_a_copy(const Conversion& conversion) {
        const bool is_after = conversion.kind == bundle::EthosuConversion::Dequantise;
        const Tensor& real = model_.tensors.at(is_after ? conversion.to : conversion.from);
        const Tensor& quantised = model_.tensors.at(is_after ? conversion.from : conversion.to);
        if (real.type != bundle::ElementType::F32 || real.shape != quantised.shape || !can_convert(quantised.type))
            return false;
        const auto is_on_npu = [&](size_t op) { return operators_[op].stream.has_value(); };
        if (is_after) return writers_.contains(conversion.from) && is_on_npu(writers_[conversion.from]);
        return !has(model_.outputs, conversion.to) && std::ranges::all_of(readers_[conversion.to], is_on_npu);
    }

    void take(TensorId id) {
        std::vector<TensorId>& list = has(model_.states, id) ? open_.states : open_.inputs;
        if (!made_.contains(id) && !has(list, id)) list.push_back(id);
    }

    void add_to_cpu_part(size_t number) {
        const Operator& op = operators_[number];
        open_.operators.push_back(number);
        open_.names.push_back(op.name);
        for (const TensorId id : op.inputs) take(id);
        made_.insert(op.outputs.begin(), op.outputs.end());
    }

    void close_cpu_part() {
        for (const TensorId id : made_) {
            const bool is_read_outside = std::ranges::any_of(
                readers_[id], [&](size_t op) { return !std::ranges::binary_search(open_.operators, op); });
            const auto copies = std::max<size_t>(std::ranges::count(model_.outputs, id), is_read_outside ? 1 : 0);
            open_.outputs.insert(open_.outputs.end(), copies, id);
        }
        if (!open_.outputs.empty() || !open_.states.empty()) model_.parts.emplace_back(std::move(open_));
        open_ = {};
        made_.clear();
    }

    Model& model_;
    std::vector<Operator> operators_;
    std::map<TensorId, std::vector<size_t>> readers_;
    std::map<TensorId, size_t> writers_;
    CpuPart open_;
    std::set<TensorId> made_;  ///< By the part that is open.
};

}  // namespace

void partition(Model& model, std::vector<Operator> operators) { Partition(model, std::move(operators)).run(); }

}  // namespace weft::importer
