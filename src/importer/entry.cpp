#include "importer/entry.h"

#include <algorithm>

#include "ethosu_driver/copy.h"
#include "ethosu_driver/npu.h"
#include "ethosu_driver/stream.h"
#include "importer/payload.h"
#include "importer/ports.h"

namespace weft::importer {
namespace {

using namespace bundle;
using Bytes = std::vector<uint8_t>;

void append(Bytes& bytes, std::string_view more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

template <typename Record>
void append_record(Bytes& bytes, const Record& record) {
    append(bytes, {reinterpret_cast<const char*>(&record), sizeof record});
}

Register constant(std::vector<PlanStep>& plan, int64_t value) {
    plan.push_back({.op = PlanOp::Constant, .value = value});
    return plan.size() - 1;
}

/// Conversions are made as tensors are copied in and out. What passes from one part to a later one waits in scratch.
class Builder {
  public:
    explicit Builder(const Model& model) : model_(model) {}

    Entry build() {
        refuse_stray_conversions();
        if (model_.parts.empty()) refuse("nothing in it runs on the NPU");
        for (size_t i = 0; i < model_.inputs.size(); ++i)
            homes_[model_.inputs[i]] = add_parameter(fmt::format("input{}", i), Role::Input, model_.inputs[i]);
        for (size_t i = 0; i < model_.outputs.size(); ++i)
            unwritten_.emplace(model_.outputs[i],
                               add_parameter(fmt::format("output{}", i), Role::Output, model_.outputs[i]));
        one_ = constant(variant_.plan, 1);
        variant_.scratch = {constant(variant_.plan, 0)};
        for (const Part& part : model_.parts) add_part(part);
        if (!unwritten_.empty()) refuse("the NPU does not compute {}", name_of(unwritten_.begin()->second));
        return {.name = model_.name, .family = std::move(family_), .variants = {std::move(variant_)}};
    }

  private:
    struct Transfer {
        EthosuCopy copy;
        BufferRef array;
    };

    const Tensor& tensor(TensorId id) const { return model_.tensors.at(id); }

    bool is_port(TensorId id, std::vector<Port> Part::* side) const {
        return std::any_of(model_.parts.begin(), model_.parts.end(), [&](const Part& part) {
            return std::any_of((part.*side).begin(), (part.*side).end(),
                               [&](const Port& port) { return port.tensor == id; });
        });
    }

    bool is_output(TensorId id) const { return std::count(model_.outputs.begin(), model_.outputs.end(), id) != 0; }

    const Conversion* quantiser_of(TensorId id) const {
        for (const Conversion& conversion : model_.conversions) {
            if (conversion.to == id && conversion.kind != EthosuConversion::Dequantise) return &conversion;
        }
        return nullptr;
    }

    bool is_read_by_npu(TensorId id) const {
        return is_port(id, &Part::inputs) ||
               std::any_of(model_.conversions.begin(), model_.conversions.end(), [&](const Conversion& conversion) {
                   return conversion.from == id && conversion.kind != EthosuConversion::Dequantise;
               });
    }

    void refuse_stray_conversions() const {
        std::vector<std::string> names;
        for (const Conversion& conversion : model_.conversions) {
            const bool is_after = conversion.kind == EthosuConversion::Dequantise;
            const bool touches_npu = is_after ? is_port(conversion.from, &Part::outputs)
                                              : is_port(conversion.to, &Part::inputs) && !is_output(conversion.to);
            if (!touches_npu || tensor(is_after ? conversion.to : conversion.from).type != ElementType::F32 ||
                tensor(conversion.from).shape != tensor(conversion.to).shape) {
                names.push_back(conversion.name);
            }
        }
        refuse_cpu_operators(names);
    }

    BufferRef add_parameter(const std::string& name, Role role, TensorId id) {
        const Tensor& source = tensor(id);
        element_count(source.shape);
        Parameter parameter = {name, role, source.type, {}, source.scale, source.zero_point};
        for (const int32_t extent : source.shape)
            parameter.shape.push_back({constant(family_.plan, extent), std::to_string(extent)});
        family_.parameters.push_back(std::move(parameter));
        variant_.layouts.push_back({.dense_axes = static_cast<uint32_t>(source.shape.size())});
        return {BufferRef::Kind::Parameter, static_cast<uint32_t>(family_.parameters.size() - 1)};
    }

    std::string name_of(BufferRef array) const {
        if (array.kind == BufferRef::Kind::Scratch) return fmt::format("scratch {}", array.index);
        return family_.parameters[array.index].name;
    }

    Transfer copy_in(const Part& part, const Port& port, const std::string& what) const {
        EthosuCopy copy = copy_for(EthosuPhase::CopyIn, part, port, tensor(port.tensor), what);
        const Conversion* conversion = quantiser_of(port.tensor);
        if (conversion != nullptr) convert_with(*conversion, copy);
        const auto home = homes_.find(conversion != nullptr ? conversion->from : port.tensor);
        if (home == homes_.end()) refuse("{} is neither an input of the model nor computed by the NPU", what);
        return {copy, home->second};
    }

    /// To each output that is this tensor, and else to scratch if the NPU needs it again.
    void deliver(TensorId id, const EthosuCopy& copy, std::vector<Transfer>& transfers) {
        for (auto output = unwritten_.find(id); output != unwritten_.end(); output = unwritten_.find(id)) {
            transfers.push_back({copy, output->second});
            homes_[id] = output->second;
            unwritten_.erase(output);
        }
        if (homes_.contains(id) || !is_read_by_npu(id)) return;
        homes_[id] = {BufferRef::Kind::Scratch, static_cast<uint32_t>(variant_.scratch.size())};
        variant_.scratch.push_back(constant(variant_.plan, static_cast<int64_t>(ethosu::array_bytes(copy))));
        transfers.push_back({copy, homes_[id]});
    }

    void copy_out(const Part& part, const Port& port, const std::string& what, std::vector<Transfer>& transfers) {
        const EthosuCopy copy = copy_for(EthosuPhase::CopyOut, part, port, tensor(port.tensor), what);
        deliver(port.tensor, copy, transfers);
        for (const Conversion& conversion : model_.conversions) {
            if (conversion.from != port.tensor) continue;
            EthosuCopy converted = copy;
            convert_with(conversion, converted);
            deliver(conversion.to, converted, transfers);
        }
    }

    /// The regions get exactly what the stream and the copies touch.
    EthosuRun measure(const Part& part, const Payload& payload, const std::vector<Transfer>& transfers) {
        const auto limit = [](uint64_t bytes) { return static_cast<uint32_t>(std::min<uint64_t>(bytes, INT32_MAX)); };
        const ethosu::RegionBytes limits = {limit(part.constants.size()), limit(part.scratch_bytes),
                                            limit(part.fast_scratch_bytes.value_or(INT32_MAX)), INT32_MAX, INT32_MAX};
        EthosuRun run = {.spec_count = static_cast<uint32_t>(part.specs.size())};
        weft_error error;
        if (ethosu::check_stream({payload.config}, reinterpret_cast<const uint8_t*>(payload.commands.data()),
                                 payload.commands.size(), limits, run.region_bytes, &error) != WEFT_OK) {
            refuse("{}", error.message);
        }
        for (const Transfer& transfer : transfers) {
            uint32_t& bytes = run.region_bytes[transfer.copy.region];
            bytes = std::max(bytes, limit(ethosu::region_end(transfer.copy)));
        }
        int64_t& scratch = variant_.plan[variant_.scratch[0]].value;
        scratch = std::max(scratch, static_cast<int64_t>(run.offset_of(ethosu_region::kCount)));
        return run;
    }

    uint32_t add_module(Bytes start, std::string_view rest) {
        append(start, rest);
        variant_.code.modules.push_back({Format::EthosU, std::move(start)});
        return variant_.code.modules.size() - 1;
    }

    void add_dispatch(Function function, const std::vector<BufferRef>& buffers) {
        variant_.dispatches.push_back(
            {static_cast<uint32_t>(variant_.code.functions.size()), {one_, one_, one_}, buffers});
        variant_.code.functions.push_back(std::move(function));
    }

    void add_part(const Part& part) {
        const Payload payload = read_payload(part.payload);
        std::vector<Transfer> transfers;
        for (size_t i = 0; i < part.inputs.size(); ++i)
            transfers.push_back(copy_in(part, part.inputs[i], fmt::format("the NPU's input {}", i)));
        for (size_t i = 0; i < part.outputs.size(); ++i)
            copy_out(part, part.outputs[i], fmt::format("the NPU's output {}", i), transfers);
        EthosuRun run = measure(part, payload, transfers);
        const std::string npu = ethosu::npu_name({payload.config});
        if (!variant_.profile.empty() && variant_.profile != npu)
            refuse("it has parts for {} and for {}", variant_.profile, npu);
        variant_.profile = npu;

        Bytes header;
        append_record(header, EthosuHeader(payload.config, payload.id, payload.commands.size() / 4));
        Function npu_function = {
            .name = "npu", .label = "npu", .module = add_module(header, payload.commands), .buffer_written = {1}};
        run.constants_module = add_module({}, part.constants);
        append_record(npu_function.driver_data, run);
        for (const Spec& spec : part.specs) {
            append(npu_function.driver_data, {spec.key.c_str(), spec.key.size() + 1});
            append_record(npu_function.driver_data, static_cast<uint32_t>(spec.value.size()));
            append(npu_function.driver_data, spec.value);
        }

        constexpr BufferRef kScratch = {BufferRef::Kind::Scratch, 0};
        const auto run_index = static_cast<uint32_t>(variant_.code.functions.size() + part.inputs.size());
        const auto add_copy = [&](Transfer transfer) {
            const bool is_in = transfer.copy.phase == EthosuPhase::CopyIn;
            const std::string name = is_in ? "copy-in" : "copy-out";
            Function function = {.name = name,
                                 .label = name + " " + name_of(transfer.array),
                                 .module = npu_function.module,
                                 .buffer_written = {is_in, !is_in}};
            transfer.copy.run = run_index;
            append_record(function.driver_data, transfer.copy);
            add_dispatch(std::move(function), {kScratch, transfer.array});
        };
        std::for_each(transfers.begin(), transfers.begin() + std::ssize(part.inputs), add_copy);
        add_dispatch(npu_function, {kScratch});
        std::for_each(transfers.begin() + std::ssize(part.inputs), transfers.end(), add_copy);
    }

    const Model& model_;
    Family family_;
    Variant variant_ = {.target = "ethosu"};
    Register one_ = 0;
    std::map<TensorId, BufferRef> homes_;  ///< Of the tensors that exist so far.
    std::multimap<TensorId, BufferRef> unwritten_;
};

}  // namespace

Entry entry_of(const Model& model) { return Builder(model).build(); }

}  // namespace weft::importer
