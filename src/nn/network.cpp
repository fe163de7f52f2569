#include "nn/network.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/check/builtins.h"
#include "compiler/check/limits.h"
#include "compiler/check/standard_library.h"
#include "compiler/syntax/lexer.h"

namespace weft::nn {
namespace {

constexpr size_t kLongestName = 60;
constexpr size_t kLongestList = 8;

/// Returns a name of the language that is like `text`. Of a long one it keeps the end.
std::string identifier_like(std::string_view text) {
    std::string name;
    for (const char letter : text.substr(text.size() - std::min(text.size(), kLongestName))) {
        if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
            name += letter;
        } else if (!name.empty() && name.back() != '_') {
            name += '_';
        }
    }
    if (name.ends_with('_')) name.pop_back();
    return name.empty() || std::isdigit(name[0]) != 0 ? "v" + name : name;
}

/// The names that the source may use for something else.
std::set<std::string> reserved_names() {
    std::set<std::string> names = {"load", "top_k", "running_sum", "running_sum_before", "count", "ravel", "unravel"};
    for (const std::string_view word : syntax::keywords()) names.emplace(word);
    for (const std::string_view word : check::builtin_names()) names.emplace(word);
    for (auto type = Type::Bool; type < Type::Index; type = Type(int(type) + 1)) names.emplace(name_of(type));
    for (size_t i = 0; i < 2 * kMostAxes; ++i) names.insert({fmt::format("i{}", i), fmt::format("k{}", i)});
    std::string library(standard_source("std/nn.weft").value_or(""));
    library += standard_source("std/nn/fixed_point.weft").value_or("");
    for (const std::string_view start : {"\nfn ", "\npipeline ", "\nconst "}) {
        for (size_t at = library.find(start); at != std::string_view::npos; at = library.find(start, at)) {
            at += start.size();
            names.emplace(library.substr(at, library.find_first_of("<(:", at) - at));
        }
    }
    return names;
}

Dims variables(char letter, size_t count) {
    Dims made;
    while (made.size() < count) made.push_back(Dim::symbol(fmt::format("{}{}", letter, made.size())));
    return made;
}

std::string quoted(const std::string& text) {
    std::string escaped;
    for (const char letter : text) escaped += std::string(letter == '"' || letter == '\\' ? "\\" : "") + letter;
    return '"' + escaped + '"';
}

std::string in_lines(const std::vector<std::string>& items) {
    if (items.size() <= 1) return items.empty() ? "" : items[0];
    return fmt::format("\n    {},\n", fmt::join(items, ",\n    "));
}

}  // namespace

Ranges::Ranges(const Dims& extents) : variables(nn::variables('k', extents.size())) {
    for (size_t i = 0; i < extents.size(); ++i)
        text += fmt::format("{}k{} in 0..{}", i == 0 ? "" : ", ", i, extents[i].text());
}

std::string Ranges::reduce(std::string_view reduction, const std::string& term) const {
    return text.empty() ? term : fmt::format("{}({} for {})", reduction, term, text);
}

Network::Network(std::string_view entry, std::string weights_file, ShapeProfile shapes, bool is_strict)
    : weights_file_(std::move(weights_file)),
      shapes_(std::move(shapes)),
      is_strict_(is_strict),
      taken_(reserved_names()),
      entry_(unique(entry)) {}

std::string Network::unique(std::string_view wanted) {
    const std::string name = identifier_like(wanted);
    return taken_.insert(name).second ? name : numbered(name);
}

std::string Network::numbered(std::string_view wanted) {
    const std::string name = identifier_like(wanted);
    for (;;) {
        if (std::string made = fmt::format("{}_{}", name, ++count_); taken_.insert(made).second) return made;
    }
}

Dim Network::dimension(const std::string& name) {
    if (const auto found = dimensions_.find(name); found != dimensions_.end() && !name.empty()) return found->second;
    const std::string own = name.empty() ? numbered("dim") : unique(name);
    const auto limit = std::ranges::find(shapes_, own, &ShapeLimit::name);
    const bool is_fixed = limit != shapes_.end() && limit->low == limit->high;
    const Dim made = is_fixed ? Dim(limit->low) : Dim::symbol(own);
    if (limit != shapes_.end()) shapes_.erase(limit);
    return dimensions_[name.empty() ? own : name] = made;
}

Value Network::input(const Port& port, Type type, const Dims& shape) {
    demand(shape.size() <= kMostAxes, "an array has more than 8 axes");
    Value value{type, shape, unique(port.name), true};
    inputs_.push_back(fmt::format("{}: {}", value.name, value.describe()));
    made_.ports.push_back(port);
    return value;
}

Value Network::state(Type type, const Dims& shape) {
    const Value value = input({fmt::format("state{}", state_count_++)}, type, shape);
    inputs_.back() = fmt::format("{}: inout {}", value.name, value.describe());
    return value;
}

void Network::store(const Value& state, const Value& value) {
    const Dims index = variables('i', state.rank());
    add_line(fmt::format("{}[{}] = {};", state.name, text_of(index), read(value, index)));
}

void Network::insist_on(const Value& value) {
    const std::string name = numbered("declared");
    add_line(fmt::format("var {}: {};", name, value.describe()));
    add_line(fmt::format("{} = {};", name, value.name));
}

void Network::output(const Port& port, const Value& value) {
    const std::string name = unique(port.name);
    const Dims index = variables('i', value.rank());
    add_line(fmt::format("{}[{}] = {};", name, text_of(index), read(value, index)));
    outputs_.push_back(fmt::format("{}: {}", name, value.describe()));
    made_.ports.push_back(port);
}

Translation Network::finish() {
    if (!shapes_.empty()) {
        std::vector<std::string> names;
        for (const auto& [name, dimension] : dimensions_) names.push_back(identifier_like(name));
        throw Error{fmt::format("it has no dimension '{}'; it has: {}", shapes_[0].name,
                                names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")))};
    }
    demand(!outputs_.empty(), "it has no output");
    for (const std::string& path : imports_) made_.source += fmt::format("import {};\n", quoted(path));
    made_.source += fmt::format("\n{}{}pipeline {}({}) -> ({})", declarations_, declarations_.empty() ? "" : "\n",
                                entry_, in_lines(inputs_), in_lines(outputs_));
    if (!conditions_.empty()) made_.source += fmt::format("\n    where {}", fmt::join(conditions_, ",\n    "));
    made_.source += " {\n" + body_ + "}\n";
    return std::move(made_);
}

void Network::start_operator(std::string_view name) { operator_ = name; }

void Network::add_line(const std::string& line) {
    body_ += "    " + line + "\n";
    demand(body_.size() + declarations_.size() < check::kMaxSourceBytes, "its source would pass 2 MiB");
}

Value Network::stage(Type type, const Dims& shape, Element element) {
    demand(shape.size() <= kMostAxes, "an array has more than 8 axes");
    for (const Dim& extent : shape)
        demand(extent.number().value_or(0) >= 0 && extent.number() <= INT32_MAX, "an extent is negative, or too large");
    const Dims index = variables('i', shape.size());
    const std::string value = element(index);
    Value made{type, shape, numbered(operator_)};
    add_line(fmt::format("{}[{}] = {};", made.name, text_of(index), value));
    return made;
}

void Network::update(const Value& stage, const Dims& shape, Element statement) {
    const Ranges ranges(shape);
    add_line(
        fmt::format("{}{}{}{};", stage.name, statement(ranges.variables), shape.empty() ? "" : " for ", ranges.text));
}

Values Network::call(const std::string& pipeline, const std::vector<std::string>& arguments, Values results) {
    std::vector<std::string> names;
    for (Value& result : results) {
        result.name = names.emplace_back(numbered(operator_));
        result.has_shape = true;
    }
    const std::string named = names.size() == 1 ? names[0] : fmt::format("({})", fmt::join(names, ", "));
    add_line(fmt::format("let {} = {}({});", named, pipeline, fmt::join(arguments, ", ")));
    return results;
}

Value Network::call(const std::string& pipeline, const std::vector<std::string>& arguments, Type type,
                    const Dims& shape) {
    return call(pipeline, arguments, {Value{type, shape}})[0];
}

Value Network::named(const Value& value) {
    if (value.stored && value.type != Type::Bool) {
        std::string& name = constants_[{value.stored->data.data(), value.describe()}];
        if (name.empty()) {
            name = unique(value.name);
            declarations_ +=
                fmt::format("const {0}: {1} = load({2}, \"{0}\");\n", name, value.describe(), quoted(weights_file_));
            Tensor& tensor = made_.weights[name] = {value.type, {}, *value.stored};
            for (const Dim& extent : value.shape) tensor.shape.push_back(extent.number().value_or(0));
        }
        return {value.type, value.shape, name, true};
    }
    if (value.stored && !value.known) {
        // A file may hold any byte for true.
        Value bytes = value;
        bytes.type = Type::U8;
        return stage(Type::Bool, value.shape, [&](const Dims& index) { return read(bytes, index) + " != 0"; });
    }
    return value.known ? stage(value.type, value.shape, [&](const Dims& index) { return read(value, index); }) : value;
}

SharedBytes Network::derived(const SharedBytes& weights, int64_t form, FunctionRef<SharedBytes()> make) {
    const auto [place, is_new] = derived_.try_emplace({weights.data.data(), weights.data.size(), form});
    // The original is held so that no others get its address.
    if (is_new) place->second = {weights, make()};
    return place->second.second;
}

std::string Network::read(const Value& value, const Dims& index) {
    demand(index.size() == value.rank(), "an operand has the wrong number of axes");
    if (value.known) {
        const std::vector<Known>& items = *value.known;
        if (items.empty()) return literal(value.type, 0);
        const Dim place = ravel(index, value.shape);
        if (std::ranges::count(items, items[0]) == std::ssize(items)) return literal(value.type, items[0]);
        if (!value.stored || value.type == Type::Bool || (items.size() <= kLongestList && !is_float(value.type))) {
            std::vector<std::string> texts;
            texts.reserve(items.size());
            for (const Known& item : items) texts.push_back(literal(value.type, item));
            return fmt::format("[{}][{}]", fmt::join(texts, ", "), place.text());
        }
    }
    return fmt::format("{}[{}]", named(value).name, text_of(index));
}

std::string Network::read_broadcast(const Value& value, const Dims& index) {
    demand(value.rank() <= index.size(), "an operand has too many axes");
    Dims own(index.end() - std::ssize(value.shape), index.end());
    for (size_t axis = 0; axis < own.size(); ++axis) {
        if (value.shape[axis] == 1) own[axis] = 0;
    }
    return read(value, own);
}

std::string Network::array(const Value& value) {
    const Value own = named(value);
    if (own.has_shape) return own.name;
    std::vector<std::string> ends;
    for (const Dim& extent : own.shape) ends.push_back(".." + extent.text());
    return fmt::format("{}[{}]", own.name, fmt::join(ends, ", "));
}

std::string Network::line(const Value& value, const Dims& index, size_t axis) {
    std::vector<std::string> subscripts;
    for (const Dim& subscript : index) subscripts.push_back(subscript.text());
    subscripts.at(axis) = ".." + value.shape[axis].text();
    return fmt::format("{}[{}]", named(value).name, fmt::join(subscripts, ", "));
}

Dim Network::same(const Dim& a, const Dim& b) {
    if (a == b) return a;
    if (is_equal(a, b) == 0) throw Error{fmt::format("sizes that must be equal are {} and {}", a.text(), b.text())};
    const std::string condition = fmt::format("{} == {}", a.text(), b.text());
    if (std::ranges::count(conditions_, condition) == 0) conditions_.push_back(condition);
    return a.number() || (!b.number() && a.text().size() <= b.text().size()) ? a : b;
}

Dims Network::broadcast(const std::vector<Dims>& shapes) {
    Dims all;
    for (const Dims& shape : shapes) {
        if (shape.size() > all.size()) all.insert(all.begin(), shape.size() - all.size(), 1);
        for (size_t i = 1; i <= shape.size(); ++i) {
            Dim& extent = all[all.size() - i];
            if (const Dim& own = shape[shape.size() - i]; own != 1) extent = extent == 1 ? own : same(extent, own);
        }
    }
    return all;
}

}  // namespace weft::nn
