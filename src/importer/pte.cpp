#include "importer/pte.h"

#include <algorithm>
#include <span>

#include "importer/flat.h"
#include "importer/partition.h"
#include "importer/ports.h"

namespace weft::importer {
namespace {

using bundle::ElementType;
using bundle::EthosuConversion;

// The numbers of the fields that are read, by table. A union takes two: its tag, then its value.
namespace field {
constexpr int kBundledProgram = 2;
constexpr int kProgramPlans = 1, kProgramInlineConstants = 2, kProgramInlineData = 3, kProgramSegments = 4,
              kProgramConstants = 5, kProgramNamedData = 7;
constexpr int kConstantsSegment = 0, kConstantsOffsets = 1;
constexpr int kPtdSegments = 1, kPtdNamedData = 2;
constexpr int kSegmentOffset = 0, kSegmentSize = 1;
constexpr int kNamedKey = 0, kNamedSegment = 1;
constexpr int kPlanName = 0, kPlanValues = 2, kPlanInputs = 3, kPlanOutputs = 4, kPlanChains = 5, kPlanOperators = 6,
              kPlanDelegates = 7;
constexpr int kChainInstructions = 2;
constexpr int kTag = 0, kContents = 1;  // Of a value, and of an instruction.
constexpr int kOnly = 0;                // Of a number, a text or a list, and of inline data.
constexpr int kCallIndex = 0, kCallArguments = 1;
constexpr int kOperatorName = 0;
constexpr int kDelegateId = 0, kDelegateData = 1, kDelegateSpecs = 2;
constexpr int kDataInSegment = 0, kDataIndex = 1;
constexpr int kSpecKey = 0, kSpecValue = 1;
constexpr int kTensorType = 0, kTensorSizes = 2, kTensorOrder = 3, kTensorData = 5, kTensorAllocation = 6,
              kTensorDynamism = 8, kTensorExtra = 9;
constexpr int kExtraName = 1, kExtraIsExternal = 2;
}  // namespace field

enum class Value : uint8_t { Null = 1, Int, Bool, Double, Tensor, String, IntList, DoubleList, TensorList = 10 };
enum class Instruction : uint8_t { Kernel = 1, Delegate, Move, Jump, Free };

ElementType element_type(uint8_t code) {
    switch (code) {
        case 0: return ElementType::U8;
        case 1: return ElementType::I8;
        case 2: return ElementType::I16;
        case 3: return ElementType::I32;
        case 4: return ElementType::I64;
        case 5: return ElementType::F16;
        case 6: return ElementType::F32;
        case 7: return ElementType::F64;
        case 11: return ElementType::Bool;
        case 15: return ElementType::BF16;
        case 27: return ElementType::U16;
        default: refuse("it has a tensor of scalar type {}, which Weft cannot take", code);
    }
}

/// The data that follows the FlatBuffer.
struct Segments {
    std::string_view bytes;
    std::vector<FlatTable> list;

    std::string_view at(uint32_t index) const {
        const FlatTable& segment = item_at(list, index, "segment");
        return slice(bytes, segment.scalar<uint64_t>(field::kSegmentOffset),
                     segment.scalar<uint64_t>(field::kSegmentSize), "segment");
    }

    void add_to(NamedData& named_data, const std::vector<FlatTable>& names) const {
        for (const FlatTable& name : names)
            named_data[name.bytes(field::kNamedKey)] = at(name.scalar<uint32_t>(field::kNamedSegment));
    }
};

/// `place` is where the file's extended header says where they start.
std::string_view segment_bytes(std::string_view file, std::string_view magic, uint64_t place) {
    if (!file.substr(8).starts_with(magic)) return {};
    const auto start = read_at<uint64_t>(file, place, "extended header");
    return file.substr(slice(file, 0, start, "program").size());
}

struct Program {
    std::vector<FlatTable> plans, inline_data;
    Segments segments;
    NamedData named_data;
    FlatTable root;

    /// None for a tensor that a method computes or is given.
    std::optional<std::string_view> contents_of(const FlatTable& tensor, uint64_t bytes) const {
        const FlatTable extra = tensor.table(field::kTensorExtra);
        const auto index = tensor.scalar<uint32_t>(field::kTensorData);
        if (tensor.table(field::kTensorAllocation)) return std::nullopt;
        if (extra.scalar<uint8_t>(field::kExtraIsExternal) != 0)
            return slice(external_constant(extra.bytes(field::kExtraName), named_data), 0, bytes, "constant");
        if (index == 0) return std::nullopt;
        const FlatTable constants = root.table(field::kProgramConstants);
        const std::vector<uint64_t> offsets = constants.scalars<uint64_t>(field::kConstantsOffsets);
        if (offsets.empty()) {
            return slice(item_at(root.tables(field::kProgramInlineConstants), index, "constant").bytes(field::kOnly), 0,
                         bytes, "constant");
        }
        return slice(segments.at(constants.scalar<uint32_t>(field::kConstantsSegment)),
                     item_at(offsets, index, "constant"), bytes, "constant");
    }

    /// What a method with no instructions returns, if there is one of that name and kind.
    FlatTable constant(const std::string& name, Value kind) const {
        for (const FlatTable& plan : plans) {
            const std::vector<int32_t> outputs = plan.scalars<int32_t>(field::kPlanOutputs);
            if (plan.bytes(field::kPlanName) != name || outputs.size() != 1) continue;
            const FlatTable value = item_at(plan.tables(field::kPlanValues), outputs[0], "value");
            if (value.scalar<Value>(field::kTag) == kind) return value.table(field::kContents);
        }
        return {};
    }
};

std::vector<FlatTable> instructions_of(const FlatTable& plan) {
    std::vector<FlatTable> all;
    for (const FlatTable& chain : plan.tables(field::kPlanChains)) {
        for (const FlatTable& instruction : chain.tables(field::kChainInstructions)) all.push_back(instruction);
    }
    return all;
}

class Method {
  public:
    Method(const Program& program, const FlatTable& plan)
        : program_(program),
          plan_(plan),
          values_(plan.tables(field::kPlanValues)),
          operators_(plan.tables(field::kPlanOperators)),
          delegates_(plan.tables(field::kPlanDelegates)) {}

    Model read() {
        model_.name = printable(plan_.bytes(field::kPlanName));
        const std::vector<FlatTable> instructions = instructions_of(plan_);
        std::vector<std::string> foreign;
        for (const FlatTable& instruction : instructions) {
            if (const std::string name = name_of(instruction); !is_known(instruction, name)) foreign.push_back(name);
        }
        if (!foreign.empty()) refuse("it needs what only ExecuTorch's own runtime has: {}", counted(foreign));
        std::vector<Operator> operators;
        for (const FlatTable& instruction : instructions) {
            const auto kind = instruction.scalar<Instruction>(field::kTag);
            if (kind == Instruction::Free) continue;
            const FlatTable call = instruction.table(field::kContents);
            const std::vector<int32_t> arguments = call.scalars<int32_t>(field::kCallArguments);
            operators.push_back(kind == Instruction::Kernel
                                    ? read_kernel(name_of(instruction), arguments, operators.size())
                                    : read_delegate(callee(call, delegates_), arguments));
        }
        model_.inputs = parameters(field::kPlanInputs, "input");
        model_.outputs = parameters(field::kPlanOutputs, "output");
        partition(model_, std::move(operators));
        return std::move(model_);
    }

  private:
    static const FlatTable& callee(const FlatTable& call, const std::vector<FlatTable>& choices) {
        return item_at(choices, call.scalar<int32_t>(field::kCallIndex), "operator or delegate");
    }

    std::string name_of(const FlatTable& instruction) const {
        const FlatTable call = instruction.table(field::kContents);
        switch (instruction.scalar<Instruction>(field::kTag)) {
            case Instruction::Kernel: return std::string(callee(call, operators_).bytes(field::kOperatorName));
            case Instruction::Delegate: return std::string(callee(call, delegates_).bytes(field::kDelegateId));
            default: return "control flow";
        }
    }

    static bool is_known(const FlatTable& instruction, const std::string& name) {
        const auto kind = instruction.scalar<Instruction>(field::kTag);
        if (kind == Instruction::Delegate) return name == "EthosUBackend" || name == "ArmBackend";
        return kind == Instruction::Kernel || kind == Instruction::Free;
    }

    FlatTable value(int32_t index, Value kind, const char* what) const {
        const FlatTable& found = item_at(values_, index, "value");
        if (found.scalar<Value>(field::kTag) != kind)
            refuse("value {} of its method '{}' is no {}", index, model_.name, what);
        return found.table(field::kContents);
    }

    int64_t integer(int32_t index) const { return value(index, Value::Int, "integer").scalar<int64_t>(field::kOnly); }

    TensorId tensor(int32_t index) {
        const FlatTable table = value(index, Value::Tensor, "tensor");
        if (table.scalar<uint8_t>(field::kTensorDynamism) != 0)
            refuse("its method '{}' has dynamic shapes", model_.name);
        const std::vector<int32_t> sizes = table.scalars<int32_t>(field::kTensorSizes);
        const std::vector<uint8_t> order = table.scalars<uint8_t>(field::kTensorOrder);
        Tensor result = {element_type(table.scalar<uint8_t>(field::kTensorType)), sizes};
        for (size_t axis = 0; axis < std::min(order.size(), sizes.size()); ++axis)
            result.shape[axis] = item_at(sizes, order[axis], "axis");
        result.order = order;
        if (!model_.tensors.contains(index)) {
            const bool is_empty = std::ranges::count(sizes, 0) != 0;
            result.contents = is_empty ? "" : program_.contents_of(table, byte_count(result));
            model_.tensors[index] = result;
        }
        return index;
    }

    Kernel::Argument argument(int32_t index) {
        using enum Kernel::Argument::Kind;
        const FlatTable& found = item_at(values_, index, "value");
        const FlatTable contents = found.table(field::kContents);
        Kernel::Argument list;
        switch (found.scalar<Value>(field::kTag)) {
            case Value::Null: return {};
            case Value::Int: return {Integer, {integer(index)}};
            case Value::Bool: return {Integer, {contents.scalar<uint8_t>(field::kOnly)}};
            case Value::Double: return {.kind = Real, .reals = {contents.scalar<double>(field::kOnly)}};
            case Value::DoubleList: return {.kind = Reals, .reals = contents.scalars<double>(field::kOnly)};
            case Value::String: return {.kind = Text, .text = contents.bytes(field::kOnly)};
            case Value::Tensor: return {Tensor, {tensor(index)}};
            case Value::IntList:
                list.kind = Integers;
                for (const int64_t item : contents.scalars<int64_t>(field::kOnly))
                    list.items.push_back(integer(static_cast<int32_t>(item)));
                return list;
            case Value::TensorList:
                list.kind = Tensors;
                for (const int32_t item : contents.scalars<int32_t>(field::kOnly)) list.items.push_back(tensor(item));
                return list;
        }
        return {Text};  // No operator that Weft has looks at another kind.
    }

    /// Its arguments end with those for its results, and then what it returns: those again, or nothing.
    Operator read_kernel(const std::string& name, const std::vector<int32_t>& indices, size_t number) {
        using Kind = Kernel::Argument::Kind;
        const auto holds_tensors = [](const Kernel::Argument& item) { return item.kind >= Kind::Tensor; };
        Kernel kernel = {name};
        std::vector<Kernel::Argument>& arguments = kernel.arguments;
        for (const int32_t index : indices) arguments.push_back(argument(index));
        if (!arguments.empty() && !holds_tensors(arguments.back())) arguments.pop_back();
        if (arguments.empty() || !holds_tensors(arguments.back())) refuse("its {} gives no tensor", printable(name));
        kernel.results.assign(arguments.back().items.begin(), arguments.back().items.end());
        const auto is_result = [&](int64_t id) { return std::ranges::count(kernel.results, id) != 0; };
        while (!arguments.empty() && holds_tensors(arguments.back()) &&
               std::ranges::all_of(arguments.back().items, is_result))
            arguments.pop_back();

        Operator op = {.name = name, .outputs = kernel.results, .conversion = conversion_of(kernel)};
        for (const Kernel::Argument& item : arguments) {
            for (const int64_t id : holds_tensors(item) ? item.items : std::vector<int64_t>()) {
                if (!model_.tensors.at(static_cast<TensorId>(id)).contents)
                    op.inputs.push_back(static_cast<TensorId>(id));
            }
        }
        model_.kernels[number] = std::move(kernel);
        return op;
    }

    /// The arguments are the input, scale, zero point, least and greatest value, and so on.
    static std::optional<Conversion> conversion_of(const Kernel& kernel) {
        using enum Kernel::Argument::Kind;
        const bool is_quantise = kernel.name.ends_with("::quantize_per_tensor");
        const std::vector<Kernel::Argument>& given = kernel.arguments;
        constexpr Kernel::Argument::Kind kKinds[] = {Tensor, Real, Integer, Integer, Integer};
        if ((!is_quantise && !kernel.name.ends_with("::dequantize_per_tensor")) || kernel.results.size() != 1 ||
            given.size() < std::size(kKinds) ||
            !std::ranges::equal(std::span(given).first(std::size(kKinds)), kKinds, {}, &Kernel::Argument::kind)) {
            return std::nullopt;
        }
        return Conversion{.name = kernel.name,
                          .from = static_cast<TensorId>(given[0].items[0]),
                          .to = kernel.results[0],
                          .kind = is_quantise ? EthosuConversion::QuantiseAsTorch : EthosuConversion::Dequantise,
                          .scale = static_cast<float>(given[1].reals[0]),
                          .zero_point = given[2].items[0],
                          .min = given[3].items[0],
                          .max = given[4].items[0]};
    }

    Operator read_delegate(const FlatTable& delegate, const std::vector<int32_t>& arguments) {
        const FlatTable data = delegate.table(field::kDelegateData);
        const auto index = data.scalar<uint32_t>(field::kDataIndex);
        const std::string_view stream = data.scalar<uint8_t>(field::kDataInSegment) != 0
                                            ? program_.segments.at(index)
                                            : item_at(program_.inline_data, index, "delegate data").bytes(field::kOnly);
        Part part = read_vela_stream(stream, program_.named_data, model_);
        if (arguments.size() != part.inputs.size() + part.outputs.size()) {
            refuse("it gives {} tensors to a delegate that has {} inputs and {} outputs", arguments.size(),
                   part.inputs.size(), part.outputs.size());
        }
        const int32_t* next = arguments.data();
        Operator op;
        for (Port& port : part.inputs) op.inputs.push_back(port.tensor = tensor(*next++));
        for (Port& port : part.outputs) op.outputs.push_back(port.tensor = tensor(*next++));
        for (const FlatTable& spec : delegate.tables(field::kDelegateSpecs))
            part.specs.push_back({printable(spec.bytes(field::kSpecKey)), std::string(spec.bytes(field::kSpecValue))});
        op.stream = std::move(part);
        return op;
    }

    /// An exporter that strips the conversions records them in methods such as "input0_scale".
    std::vector<TensorId> parameters(int list, const char* role) {
        std::vector<TensorId> ids;
        for (const int32_t index : plan_.scalars<int32_t>(list)) {
            Tensor& found = model_.tensors[tensor(index)];
            for (const std::string& prefix : {std::string(), model_.name + "_"}) {
                const std::string name = fmt::format("{}{}{}", prefix, role, ids.size());
                const FlatTable scale = program_.constant(name + "_scale", Value::Double);
                if (!scale || found.type >= ElementType::F16) continue;
                found.scale = static_cast<float>(scale.scalar<double>(field::kOnly));
                found.zero_point =
                    static_cast<int32_t>(program_.constant(name + "_zp", Value::Int).scalar<int64_t>(field::kOnly));
            }
            ids.push_back(index);
        }
        return ids;
    }

    const Program& program_;
    const FlatTable& plan_;
    std::vector<FlatTable> values_, operators_, delegates_;
    Model model_;
};

}  // namespace

bool is_pte(std::string_view bytes) { return identifier_of(bytes) == "ET12" || identifier_of(bytes) == "BP08"; }

std::vector<Model> read_pte(std::string_view bytes, NamedData named_data, std::string_view method) {
    if (identifier_of(bytes) == "BP08") bytes = FlatTable::root_of(bytes).bytes(field::kBundledProgram);
    if (identifier_of(bytes) != "ET12") refuse("it bundles no ExecuTorch program");
    const FlatTable root = FlatTable::root_of(bytes);
    Program program = {root.tables(field::kProgramPlans),
                       root.tables(field::kProgramInlineData),
                       {segment_bytes(bytes, "eh00", 24), root.tables(field::kProgramSegments)},
                       std::move(named_data),
                       root};
    program.segments.add_to(program.named_data, root.tables(field::kProgramNamedData));
    std::vector<Model> models;
    for (const FlatTable& plan : program.plans) {
        if (instructions_of(plan).empty() || (!method.empty() && plan.bytes(field::kPlanName) != method)) continue;
        models.push_back(Method(program, plan).read());
    }
    if (models.empty())
        refuse("it has no method {}that computes anything", method.empty() ? "" : fmt::format("'{}' ", method));
    return models;
}

NamedData read_ptd(std::string_view bytes) {
    if (identifier_of(bytes) != "FT01") refuse("it is no .ptd file");
    const FlatTable root = FlatTable::root_of(bytes);
    NamedData named_data;
    Segments{segment_bytes(bytes, "FH01", 32), root.tables(field::kPtdSegments)}.add_to(
        named_data, root.tables(field::kPtdNamedData));
    return named_data;
}

}  // namespace weft::importer
