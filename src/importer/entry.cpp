#include "importer/entry.h"

#include <algorithm>
#include <tuple>

#include "ethosu_driver/copy.h"
#include "ethosu_driver/npu.h"
#include "ethosu_driver/stream.h"
#include "importer/payload.h"
#include "importer/ports.h"
#include "importer/splice.h"

namespace weft::importer {
namespace {

using namespace bundle;
using Bytes = std::vector<uint8_t>;

void append(Bytes& bytes, std::string_view more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

template <typename Record>
void append_record(Bytes& bytes, const Record& record) {
    append(bytes, {reinterpret_cast<const char*>(&record), sizeof record});
}

/// A part for the NPU, checked. It has a copy for each port, whether or not that will be made.
struct Stream {
    Payload payload;
    EthosuRun run;
    std::vector<EthosuCopy> inputs, states, outputs;

    /// The regions get exactly what the commands and the copies touch.
    Stream(const Model& model, const Part& part) : payload(read_payload(part.payload)) {
        const auto copies_of = [&](const std::vector<Port>& ports, EthosuPhase phase, const char* role) {
            std::vector<EthosuCopy> copies;
            for (const Port& port : ports) {
                copies.push_back(copy_for(phase, part, port, model.tensors.at(port.tensor),
                                          fmt::format("the NPU's {} {}", role, copies.size())));
            }
            return copies;
        };
        inputs = copies_of(part.inputs, EthosuPhase::CopyIn, "input");
        states = copies_of(part.states, EthosuPhase::CopyIn, "state");
        outputs = copies_of(part.outputs, EthosuPhase::CopyOut, "output");

        const auto limit = [](uint64_t bytes) { return static_cast<uint32_t>(std::min<uint64_t>(bytes, INT32_MAX)); };
        const ethosu::RegionBytes limits = {limit(part.constants.size()), limit(part.scratch_bytes),
                                            limit(part.fast_scratch_bytes.value_or(INT32_MAX)), INT32_MAX, INT32_MAX};
        run.spec_count = static_cast<uint32_t>(part.specs.size());
        weft_error error;
        if (ethosu::check_stream({payload.config}, reinterpret_cast<const uint8_t*>(payload.commands.data()),
                                 payload.commands.size(), limits, run.region_bytes, &error) != WEFT_OK) {
            refuse("{}", error.message);
        }
        for (const std::vector<EthosuCopy>* copies : {&inputs, &states, &outputs}) {
            for (const EthosuCopy& copy : *copies)
                run.region_bytes[copy.region] =
                    std::max(run.region_bytes[copy.region], limit(ethosu::region_end(copy)));
        }
    }
};

Family family_of(const Model& model) {
    Family family;
    const auto add = [&](const std::vector<TensorId>& ids, Role role, const char* name) {
        for (size_t i = 0; i < ids.size(); ++i) {
            const Tensor& tensor = model.tensors.at(ids[i]);
            element_count(tensor.shape);
            Parameter parameter = {fmt::format("{}{}", name, i), role, tensor.type};
            if (role != Role::InOut)
                std::tie(parameter.scale, parameter.zero_point) = std::tie(tensor.scale, tensor.zero_point);
            for (const int32_t extent : tensor.shape)
                parameter.shape.push_back({constant(family.plan, extent), std::to_string(extent)});
            family.parameters.push_back(std::move(parameter));
        }
    };
    add(model.inputs, Role::Input, "input");
    add(model.states, Role::InOut, "state");
    add(model.outputs, Role::Output, "output");
    return family;
}

/// Makes the variant for one CPU. Conversions are made as tensors are copied in and out.
class Builder {
  public:
    Builder(const Model& model, const Family& family, const std::map<size_t, Stream>& streams, size_t cpu)
        : model_(model), family_(family), streams_(streams), cpu_(cpu) {}

    Variant build() {
        one_ = constant(variant_.plan, 1);
        variant_.scratch = {constant(variant_.plan, 0)};
        std::vector<uint64_t> region_bytes(model_.parts.size());
        for (const auto& [number, stream] : streams_)
            region_bytes[number] = stream.run.offset_of(ethosu_region::kCount);
        planned_ = find_homes(model_, region_bytes, arena_);
        add_parameters();

        std::map<size_t, uint32_t> first_functions;
        for (size_t i = 0; i < model_.parts.size(); ++i) {
            if (const auto* part = std::get_if<CpuPart>(&model_.parts[i]))
                first_functions[i] = splice_code(*part, part->code.at(cpu_).code, variant_);
        }
        for (size_t i = 0; i < model_.parts.size(); ++i) {
            if (const auto* part = std::get_if<CpuPart>(&model_.parts[i])) {
                splice_work(part->code[cpu_], arguments_of(*part), first_functions[i], i, arena_, variant_);
            } else {
                add_part(std::get<Part>(model_.parts[i]), streams_.at(i));
            }
        }
        if (!unwritten_.empty()) refuse("nothing computes {}", name_of({unwritten_.begin()->second}));
        variant_.plan[variant_.scratch[0]].value = static_cast<int64_t>(arena_.bytes());
        return std::move(variant_);
    }

  private:
    struct Transfer {
        EthosuCopy copy;
        Home array;
        std::string_view start;  ///< Of a state.
    };

    void add_parameters() {
        for (const std::vector<TensorId>* ids : {&model_.inputs, &model_.states, &model_.outputs}) {
            for (const TensorId id : *ids) {
                const BufferRef parameter = {BufferRef::Kind::Parameter,
                                             static_cast<uint32_t>(variant_.layouts.size())};
                variant_.layouts.push_back({.dense_axes = static_cast<uint32_t>(model_.tensors.at(id).shape.size())});
                if (ids == &model_.outputs) {
                    unwritten_.emplace(id, parameter);
                } else {
                    homes_[id] = {parameter};
                }
            }
        }
    }

    std::string name_of(const Home& array) const {
        if (array.buffer == kArena) return fmt::format("scratch at {}", array.offset);
        return family_.parameters.at(array.buffer.index).name;
    }

    Home source_of(TensorId id, const std::string& what) const {
        const auto home = homes_.find(id);
        if (home == homes_.end()) refuse("{} is neither an input of the model nor computed before it is read", what);
        return home->second;
    }

    /// Returns an output that is this tensor and has yet to be written; else its place in the arena, the first time.
    std::optional<Home> next_destination(TensorId id) {
        if (const auto output = unwritten_.find(id); output != unwritten_.end()) {
            const Home home = {unwritten_.extract(output).mapped()};
            homes_.try_emplace(id, home);
            return home;
        }
        if (homes_.contains(id) || !planned_.contains(id)) return std::nullopt;
        return homes_[id] = planned_.at(id);
    }

    std::vector<SplicedArgument> arguments_of(const CpuPart& part) {
        std::vector<SplicedArgument> arguments;
        for (const std::vector<TensorId>* ids : {&part.inputs, &part.states, &part.outputs}) {
            for (const TensorId id : *ids) {
                const std::optional<Home> home =
                    ids == &part.outputs ? next_destination(id) : source_of(id, fmt::format("tensor {}", id));
                if (!home) refuse("its tensor {} is written twice, or read before it is written", id);
                arguments.push_back({*home, model_.tensors.at(id).shape});
            }
        }
        return arguments;
    }

    std::vector<Transfer> copies_in(const Part& part, const Stream& stream) const {
        std::vector<Transfer> transfers;
        for (size_t i = 0; i < part.inputs.size(); ++i) {
            EthosuCopy copy = stream.inputs[i];
            const Conversion* conversion = model_.quantiser_of(part.inputs[i].tensor);
            if (conversion != nullptr) convert_with(*conversion, copy);
            transfers.push_back({copy, source_of(conversion != nullptr ? conversion->from : part.inputs[i].tensor,
                                                 fmt::format("the NPU's input {}", i))});
        }
        add_states(part, stream, EthosuPhase::CopyIn, transfers);
        return transfers;
    }

    std::vector<Transfer> copies_out(const Part& part, const Stream& stream) {
        std::vector<Transfer> transfers;
        const auto deliver = [&](TensorId id, const EthosuCopy& copy) {
            while (const std::optional<Home> home = next_destination(id)) transfers.push_back({copy, *home});
        };
        for (size_t i = 0; i < part.outputs.size(); ++i) {
            deliver(part.outputs[i].tensor, stream.outputs[i]);
            for (const Conversion& conversion : model_.conversions) {
                if (conversion.from != part.outputs[i].tensor) continue;
                EthosuCopy converted = stream.outputs[i];
                convert_with(conversion, converted);
                deliver(conversion.to, converted);
            }
        }
        add_states(part, stream, EthosuPhase::CopyOut, transfers);
        return transfers;
    }

    void add_states(const Part& part, const Stream& stream, EthosuPhase phase, std::vector<Transfer>& transfers) const {
        for (size_t i = 0; i < part.states.size(); ++i) {
            EthosuCopy copy = stream.states[i];
            const std::string& start = model_.tensors.at(part.states[i].tensor).start;
            copy.phase = phase;
            if (!start.empty()) copy.conversion = EthosuConversion::FromStart;
            transfers.push_back({copy, source_of(part.states[i].tensor, "a state"), start});
        }
    }

    uint32_t add_module(Bytes start, std::string_view rest) {
        append(start, rest);
        variant_.code.modules.push_back({Format::EthosU, std::move(start)});
        return variant_.code.modules.size() - 1;
    }

    /// Most models have one array of constants for all their streams.
    uint32_t constants_module(std::string_view constants) {
        const auto [place, is_new] = constants_.try_emplace(constants);
        if (is_new) place->second = add_module({}, constants);
        return place->second;
    }

    void add_dispatch(Function function, const std::vector<BufferRef>& buffers, const std::vector<int64_t>& scalars) {
        Dispatch dispatch = {static_cast<uint32_t>(variant_.code.functions.size()), {one_, one_, one_}, buffers};
        for (const int64_t value : scalars) dispatch.scalars.push_back(constant(variant_.plan, value));
        function.scalars.resize(scalars.size(), ElementType::I64);
        variant_.dispatches.push_back(std::move(dispatch));
        variant_.code.functions.push_back(std::move(function));
    }

    void add_copy(Transfer transfer, uint32_t run, uint32_t module) {
        const bool is_in = transfer.copy.phase == EthosuPhase::CopyIn;
        const std::string name = is_in ? "copy-in" : "copy-out";
        Function function = {.name = name,
                             .label = name + " " + name_of(transfer.array),
                             .module = module,
                             .buffer_written = {is_in, !is_in}};
        transfer.copy.run = run;
        append_record(function.driver_data, transfer.copy);
        append(function.driver_data, transfer.start);
        add_dispatch(std::move(function), {kArena, transfer.array.buffer},
                     std::vector(transfer.array.buffer == kArena ? 1 : 0, static_cast<int64_t>(transfer.array.offset)));
    }

    Function npu_function(const Part& part, const Stream& stream) {
        Bytes header;
        append_record(header,
                      EthosuHeader(stream.payload.config, stream.payload.id, stream.payload.commands.size() / 4));
        Function function = {.name = "npu",
                             .label = part.label.empty() ? "npu" : "npu " + part.label,
                             .module = add_module(header, stream.payload.commands),
                             .buffer_written = {1}};
        EthosuRun run = stream.run;
        run.constants_module = constants_module(part.constants);
        append_record(function.driver_data, run);
        for (const Spec& spec : part.specs) {
            append(function.driver_data, {spec.key.c_str(), spec.key.size() + 1});
            append_record(function.driver_data, static_cast<uint32_t>(spec.value.size()));
            append(function.driver_data, spec.value);
        }
        return function;
    }

    void add_part(const Part& part, const Stream& stream) {
        std::vector<Transfer> before = copies_in(part, stream);
        std::vector<Transfer> after = copies_out(part, stream);
        std::vector<int64_t> shared_ports;
        for (std::vector<Transfer>* transfers : {&before, &after}) {
            for (const auto& [copy, array, start] : *transfers) {
                if (!array.is_in_port) continue;
                shared_ports.insert(shared_ports.end(), {transfers == &after ? 1 : 0, copy.offset,
                                                         static_cast<int64_t>(ethosu::array_bytes(copy))});
            }
            std::erase_if(*transfers, [](const Transfer& transfer) { return transfer.array.is_in_port; });
        }
        const Function function = npu_function(part, stream);
        const auto run = static_cast<uint32_t>(variant_.code.functions.size() + before.size());
        for (const Transfer& transfer : before) add_copy(transfer, run, function.module);
        add_dispatch(function, {kArena}, shared_ports);
        for (const Transfer& transfer : after) add_copy(transfer, run, function.module);
    }

    const Model& model_;
    const Family& family_;
    const std::map<size_t, Stream>& streams_;  ///< By the number of the part.
    size_t cpu_;
    Variant variant_ = {.target = "ethosu"};
    Register one_ = 0;
    Arena arena_;
    std::map<TensorId, Home> planned_;
    std::map<TensorId, Home> homes_;  ///< Of the tensors that exist so far.
    std::multimap<TensorId, BufferRef> unwritten_;
    std::map<std::string_view, uint32_t> constants_;
};

}  // namespace

void check_part(const Model& model, const Part& part) { [[maybe_unused]] const Stream checked(model, part); }

std::string npu_of(const Model& model) {
    std::string npu;
    for (const auto& part : model.parts) {
        if (!std::holds_alternative<Part>(part)) continue;
        const std::string own = ethosu::npu_name({read_payload(std::get<Part>(part).payload).config});
        if (!npu.empty() && npu != own) refuse("it has parts for {} and for {}", npu, own);
        npu = own;
    }
    return npu.empty() ? model.npu : npu;
}

Entry entry_of(const Model& model, std::optional<Family> family) {
    Entry entry = {.name = model.name, .family = family ? std::move(*family) : family_of(model)};
    std::map<size_t, Stream> streams;
    for (size_t i = 0; i < model.parts.size(); ++i) {
        if (const auto* part = std::get_if<Part>(&model.parts[i])) streams.try_emplace(i, model, *part);
    }
    if (model.parts.empty()) refuse("it computes nothing");
    for (size_t cpu = 0; cpu < std::max<size_t>(model.cpus.size(), 1); ++cpu) {
        entry.variants.push_back(Builder(model, entry.family, streams, cpu).build());
        entry.variants.back().profile = npu_of(model) + (model.cpus.empty() ? "" : ", " + model.cpus[cpu]);
    }
    return entry;
}

}  // namespace weft::importer
