#include "importer/cut.h"

#include <algorithm>
#include <set>

#include "importer/tflite.h"
#include "importer/tflite_schema.h"

namespace weft::importer {
namespace {

constexpr size_t kWord = sizeof(uint32_t);

std::vector<int32_t> tensors_named(const TfliteFile& file, const std::vector<std::string>& names) {
    std::vector<int32_t> found;
    for (const std::string& name : names) {
        const auto is_named = [&](const FlatTable& tensor) { return tensor.bytes(field::kTensorName) == name; };
        const auto count = std::ranges::count_if(file.tensors, is_named);
        if (count != 1) refuse("it has {} tensor called '{}'", count == 0 ? "no" : "more than one", name);
        const auto index = static_cast<int32_t>(std::ranges::find_if(file.tensors, is_named) - file.tensors.begin());
        if (!file.contents(index).empty() || file.is_variable(index)) refuse("'{}' is a constant or a state", name);
        if (std::ranges::count(found, index) != 0) refuse("the cut names '{}' twice", name);
        found.push_back(index);
    }
    return found;
}

/// Edits a FlatBuffer where it lies. Its offsets point only forwards, so a list of numbers can move to the end of the
/// file, but a list of tables has to stay.
class Editor {
  public:
    explicit Editor(std::string_view original) : original_(original), bytes_(original) {}

    void replace(const FlatTable& table, int field, const std::vector<int32_t>& numbers) {
        const size_t place = place_of(table, field);
        bytes_.resize((bytes_.size() + kWord - 1) / kWord * kWord);
        write(place, bytes_.size() - place);
        bytes_.resize(bytes_.size() + kWord * (1 + numbers.size()));
        size_t at = target_of(place);
        write(at, numbers.size());
        for (const int32_t number : numbers) write(at += kWord, number);
    }

    /// `kept` is in rising order.
    void keep(const FlatTable& table, int field, const std::set<size_t>& kept) {
        const size_t list = target_of(place_of(table, field));
        size_t at = list;
        for (const size_t index : kept) {
            at += kWord;
            write(at, target_of(list + kWord * (1 + index)) - at);
        }
        write(list, kept.size());
    }

    std::string finish() { return std::move(bytes_); }

  private:
    size_t place_of(const FlatTable& table, int field) const {
        const char* address = table.address_of(field);
        if (address == nullptr) refuse("its graph lacks inputs, outputs or operators");
        return address - original_.data();
    }

    size_t target_of(size_t place) const { return place + read_at<uint32_t>(bytes_, place, "graph"); }

    void write(size_t place, size_t number) {
        const auto word = static_cast<uint32_t>(number);
        slice(bytes_, place, kWord, "graph");
        std::memcpy(&bytes_[place], &word, kWord);
    }

    std::string_view original_;
    std::string bytes_;
};

}  // namespace

std::string cut_tflite(std::string_view bytes, const Cut& cut) {
    if (!is_tflite(bytes)) refuse("only a .tflite can be cut");
    const TfliteFile file(bytes);
    std::vector<int32_t> inputs = tensors_named(file, cut.inputs);
    const std::vector<int32_t> outputs = cut.outputs.empty() ? file.outputs : tensors_named(file, cut.outputs);
    std::set<int32_t> needed(outputs.begin(), outputs.end());
    const auto is_given = [&](int32_t index) { return std::ranges::count(inputs, index) != 0; };
    std::set<size_t> kept;
    for (size_t number = file.operators.size(); number-- > 0;) {
        const FlatTable& op = file.operators[number];
        const std::vector<int32_t> results = op.scalars<int32_t>(field::kOperatorOutputs);
        const auto is_wanted = [&](int32_t index) { return needed.contains(index) && !is_given(index); };
        if (results.empty()) refuse("its {} works on a variable, so it cannot be cut", printable(file.name_of(op)));
        if (std::ranges::none_of(results, is_wanted)) continue;
        if (std::ranges::any_of(results, is_given))
            refuse("the cut takes only some results of its {} as inputs", printable(file.name_of(op)));
        kept.insert(number);
        for (const int32_t index : op.scalars<int32_t>(field::kOperatorInputs)) needed.insert(index);
    }
    for (const int32_t index : file.inputs) {
        if (needed.contains(index) && !is_given(index)) inputs.push_back(index);
    }
    Editor editor(bytes);
    editor.keep(file.graph, field::kGraphOperators, kept);
    editor.replace(file.graph, field::kGraphInputs, inputs);
    editor.replace(file.graph, field::kGraphOutputs, outputs);
    // A signature would still name the tensors that have gone.
    if (!file.root.tables(field::kModelSignatures).empty()) editor.keep(file.root, field::kModelSignatures, {});
    return editor.finish();
}

}  // namespace weft::importer
