#include "job/arguments.h"

#include <fmt/core.h>

#include <algorithm>

#include "arrays/random.h"
#include "bundler/options.h"
#include "job/literal.h"

namespace weft::tools {
namespace {

using bundle::PlanOp;

/// For each parameter: whether some extent is computed from its value.
std::vector<bool> scalars_in_extents(const bundle::Family& family) {
    std::vector<bool> needed(family.plan.size());
    std::vector<bool> found(family.parameters.size());
    for (const bundle::Parameter& parameter : family.parameters) {
        for (const bundle::Extent& extent : parameter.shape) needed[extent.value] = true;
    }
    for (size_t index = family.plan.size(); index-- > 0;) {
        const bundle::PlanStep& step = family.plan[index];
        if (!needed[index]) continue;
        if (step.op == PlanOp::Scalar) found[step.a] = true;
        if (step.op >= PlanOp::Add) needed[step.a] = needed[step.b] = true;
        if (step.op == PlanOp::Select) needed[step.c] = true;
    }
    return found;
}

Argument declare(const weft_parameter_info& info) {
    Argument argument{.name = info.name, .role = info.role, .signature = {static_cast<Type>(info.type)}};
    argument.value.type = argument.signature.type;
    argument.signature.is_quantised = info.scale != 0;
    for (uint32_t axis = 0; axis < info.rank; ++axis) {
        const weft_extent_info& extent = info.extents[axis];
        argument.signature.extents.push_back({extent.text});
        if (extent.constant >= 0) argument.signature.extents.back().constant = extent.constant;
    }
    return argument;
}

std::string declaration_of(const Argument& argument) {
    if (argument.role == WEFT_SCALAR) return fmt::format("{}: {}", argument.name, name_of(argument.signature.type));
    return fmt::format("{}: {}{}", argument.name, argument.role == WEFT_INOUT ? "inout " : "",
                       argument.signature.text());
}

/// A model's state is an `inout` array of fixed shape, called "state0" and so on.
bool is_state(const Argument& argument) {
    constexpr std::string_view kStart = "state";
    const auto is_fixed = [](const auto& extent) { return extent.constant.has_value(); };
    return argument.role == WEFT_INOUT && argument.name.starts_with(kStart) && argument.name != kStart &&
           argument.name.find_first_not_of("0123456789", kStart.size()) == std::string::npos &&
           std::ranges::all_of(argument.signature.extents, is_fixed);
}

Status start_state(Argument& argument) {
    arrays::Shape shape;
    for (const auto& extent : argument.signature.extents) shape.push_back(extent.constant.value_or(0));
    argument.value = WEFT_TRY(arrays::Array::zeros(argument.signature.type, shape));
    argument.given = true;
    return Ok{};
}

void set_scalar(Argument& argument, Scalar scalar) {
    argument.value = *arrays::Array::zeros(scalar.type, {});
    argument.value.set(0, scalar);
}

class Binder {
  public:
    Binder(weft_bundle* bundle, uint32_t entry, const bundle::Family& family, const Options& options, EarlyFiles files)
        : bundle_(bundle), entry_(entry), family_(family), options_(options), files_(std::move(files)) {
        const std::vector<bool> sizing = scalars_in_extents(family);
        for (uint32_t index = 0; index < family.parameters.size(); ++index) {
            arguments_.push_back(declare(query<weft_parameter_info>(weft_bundle_get_parameter, bundle, entry, index)));
            arguments_.back().sizes_arrays = sizing[index];
        }
        for (const ShapeProfile& profile : options.profiles)
            limits_.insert(limits_.end(), profile.begin(), profile.end());
    }

    Result<Call> bind(Missing missing) {
        const std::vector<std::vector<std::string>> words = WEFT_TRY(sort_words(missing));
        WEFT_TRY(check_limit_names());
        for (size_t index = 0; index < words.size(); ++index) {
            Argument& argument = arguments_[index];
            if (words[index].empty() && is_state(argument)) WEFT_TRY(start_state(argument));
            if (words[index].empty()) continue;
            const Status taken = take(argument, words[index], missing == Missing::Refuse);
            if (!taken) return about(argument.name, taken.error());
        }
        if (missing == Missing::Invent) {
            WEFT_TRY(invent_scalars());
            WEFT_TRY(invent_arrays());
        }
        const std::vector<weft_shape> shapes = WEFT_TRY(infer_shapes(nullptr));
        for (size_t index = 0; index < shapes.size(); ++index) arguments_[index].value.shape = shape_of(shapes[index]);
        WEFT_TRY(check_limits());
        ShapeProfile exact = known_sizes(true);
        ShapeProfile compiled = widen_scalars(exact);
        ShapeProfile all = known_sizes(false);
        return Call{std::move(arguments_), deep_images_, std::move(exact), std::move(compiled), std::move(all)};
    }

  private:
    static arrays::Shape shape_of(const weft_shape& shape) { return {shape.extents, shape.extents + shape.rank}; }

    std::string entry_signature() const {
        std::vector<std::string> inputs;
        std::vector<std::string> outputs;
        for (const Argument& argument : arguments_) {
            (argument.role == WEFT_OUTPUT ? outputs : inputs).push_back(declaration_of(argument));
        }
        return fmt::format("the entry is {}({}){}", query<weft_entry_info>(weft_bundle_get_entry, bundle_, entry_).name,
                           comma_separated(inputs), outputs.empty() ? "" : " -> (" + comma_separated(outputs) + ")");
    }

    /// The values given for each parameter. Every name is checked before any file is read.
    Result<std::vector<std::vector<std::string>>> sort_words(Missing missing) const {
        std::vector<std::vector<std::string>> words(arguments_.size());
        for (const Assignment& word : options_.assignments) {
            const auto found = std::find_if(arguments_.begin(), arguments_.end(),
                                            [&](const Argument& argument) { return argument.name == word.name; });
            if (found == arguments_.end()) {
                return Error{fmt::format("there is no parameter '{}'", word.name), {}, entry_signature()};
            }
            std::vector<std::string>& values = words[found - arguments_.begin()];
            values.push_back(word.value);
            if (values.size() > (found->role == WEFT_INOUT ? 2 : 1)) {
                return Error{fmt::format("'{}' is given {} times", word.name, values.size())};
            }
        }
        std::vector<std::string> absent;
        for (size_t index = 0; index < words.size() && missing != Missing::Invent; ++index) {
            const Argument& argument = arguments_[index];
            if (!words[index].empty() || (argument.role == WEFT_OUTPUT && missing == Missing::SkipOutputs) ||
                is_state(argument))
                continue;
            absent.push_back(argument.name + (argument.role == WEFT_SCALAR ? "=VALUE" : "=FILE"));
        }
        if (!absent.empty()) return Error{"missing " + comma_separated(absent), {}, entry_signature()};
        return words;
    }

    Status take(Argument& argument, const std::vector<std::string>& words, bool in_place) {
        if (argument.role == WEFT_OUTPUT) {
            argument.destination = words[0];
            return Ok{};
        }
        argument.given = true;
        if (argument.role == WEFT_SCALAR) {
            set_scalar(argument, WEFT_TRY(parse_literal(words[0], argument.signature.type)));
            return Ok{};
        }
        const auto early = files_.find(argument.name);
        arrays::Loaded loaded = early != files_.end() ? std::move(early->second) : WEFT_TRY(arrays::load(words[0]));
        loaded = WEFT_TRY(arrays::fit(std::move(loaded), words[0], argument.signature, options_.lossy));
        argument.value = std::move(loaded.array);
        argument.source = words[0];
        argument.metadata = std::move(loaded.metadata);
        deep_images_ |= loaded.deep_image;
        if (words.size() == 2) {
            argument.destination = words[1];
        } else if (argument.role == WEFT_INOUT && in_place) {
            if (loaded.format != arrays::FileFormat::Npy) {
                return Error{
                    fmt::format("changing '{}' in place could lose quality, and some of its metadata", words[0]),
                    {},
                    fmt::format("name it again for the result: {}=result.png", argument.name)};
            }
            argument.destination = words[0];
        }
        return Ok{};
    }

    /// Each dimension and integer scalar, with its value once the arguments are complete. A scalar is compiled in
    /// only if it sizes an array or `--shape` names it.
    ShapeProfile known_sizes(bool only_those_compiled_in) const {
        ShapeProfile sizes;
        for (const bundle::Dimension& dimension : family_.dimensions) {
            const arrays::Shape& shape = arguments_[dimension.parameter].value.shape;
            const int64_t value = shape.empty() ? 0 : shape[dimension.axis];
            sizes.push_back({dimension.name, value, value});
        }
        for (const Argument& argument : arguments_) {
            if (argument.role != WEFT_SCALAR || !is_integer(argument.value.type)) continue;
            if (only_those_compiled_in && !argument.sizes_arrays && limit_of(argument.name) == nullptr) continue;
            const int64_t value = argument.value.size() == 0 ? 0 : argument.value.get(0).as_int();
            sizes.push_back({argument.name, value, value});
        }
        return sizes;
    }

    const ShapeLimit* limit_of(const std::string& name) const {
        const auto found = std::ranges::find(limits_, name, &ShapeLimit::name);
        return found == limits_.end() ? nullptr : &*found;
    }

    /// Gives each scalar that sizes no array its range in `--shape`, in place of its value.
    ShapeProfile widen_scalars(ShapeProfile sizes) const {
        for (ShapeLimit& size : sizes) {
            const auto scalar = std::ranges::find(arguments_, size.name, &Argument::name);
            if (scalar != arguments_.end() && scalar->role == WEFT_SCALAR && !scalar->sizes_arrays)
                size = *limit_of(size.name);
        }
        return sizes;
    }

    Status check_limit_names() const {
        std::vector<std::string> names;
        for (const ShapeLimit& size : known_sizes(false)) names.push_back(size.name);
        for (const ShapeLimit& limit : limits_) WEFT_TRY(check_shape_name(limit.name, names));
        return Ok{};
    }

    Status check_limits() const {
        for (const ShapeLimit& size : known_sizes(false)) {
            for (const ShapeLimit& limit : limits_) {
                if (limit.name != size.name || (limit.low <= size.low && size.low <= limit.high)) continue;
                return Error{fmt::format("the arguments make {} {}, but --shape says {}{}", size.name, size.low,
                                         limit.low, limit.low == limit.high ? "" : fmt::format("..{}", limit.high))};
            }
        }
        return Ok{};
    }

    std::optional<int64_t> fixed_by_shape(const std::string& name) const {
        for (const ShapeLimit& limit : limits_) {
            if (limit.name == name && limit.low == limit.high) return limit.low;
        }
        return std::nullopt;
    }

    std::optional<int64_t> fixed_by_array(const std::string& dimension) const {
        for (const Argument& argument : arguments_) {
            for (size_t axis = 0; argument.given && axis < argument.value.shape.size(); ++axis) {
                if (argument.signature.extents[axis].text == dimension) return argument.value.shape[axis];
            }
        }
        return std::nullopt;
    }

    Error size_unknown(const std::string& name) const {
        std::string example;
        for (const ShapeLimit& size : known_sizes(true)) example += (example.empty() ? "" : ",") + size.name + "=1024";
        return {
            fmt::format("{} has no value", name), {}, "give the inputs, or sizes for random ones: --shape " + example};
    }

    Status invent_scalars() {
        for (Argument& argument : arguments_) {
            if (argument.role != WEFT_SCALAR || argument.given) continue;
            const Type type = argument.signature.type;
            const std::optional<int64_t> value = fixed_by_shape(argument.name);
            if (!value && argument.sizes_arrays && is_integer(type)) return size_unknown(argument.name);
            argument.given = value.has_value();
            const std::string text = value ? std::to_string(*value) : is_float(type) ? "0.5" : "1";
            set_scalar(argument, WEFT_TRY(parse_literal(text, type)));
        }
        return Ok{};
    }

    Status invent_arrays() {
        std::vector<int64_t> dimensions;
        for (const bundle::Dimension& dimension : family_.dimensions) {
            std::optional<int64_t> value = fixed_by_array(dimension.name);
            if (!value) value = fixed_by_shape(dimension.name);
            if (!value) return size_unknown(dimension.name);
            dimensions.push_back(*value);
        }
        dimensions.push_back(0);  // With none at all the pointer would be null, which means something else.
        const std::vector<weft_shape> shapes = WEFT_TRY(infer_shapes(dimensions.data()));
        for (size_t index = 0; index < shapes.size(); ++index) {
            Argument& argument = arguments_[index];
            if (argument.given || argument.role == WEFT_SCALAR || argument.role == WEFT_OUTPUT) continue;
            argument.value = WEFT_TRY(arrays::random_array(argument.value.type, shape_of(shapes[index]), index));
        }
        return Ok{};
    }

    Result<std::vector<weft_shape>> infer_shapes(const int64_t* dimensions) const {
        std::vector<weft_shape> shapes;
        for (const Argument& argument : arguments_) {
            const arrays::Array& array = argument.value;
            weft_shape shape{static_cast<weft_type>(array.type), static_cast<uint32_t>(array.shape.size())};
            std::copy(array.shape.begin(), array.shape.end(), shape.extents);
            if (argument.role == WEFT_SCALAR) shape.value = to_value(array.get(0));
            shapes.push_back(shape);
        }
        WEFT_TRY(call(weft_bundle_infer_shapes, bundle_, entry_, dimensions, shapes.data()));
        return shapes;
    }

    weft_bundle* bundle_;
    uint32_t entry_;
    const bundle::Family& family_;
    const Options& options_;
    EarlyFiles files_;
    ShapeProfile limits_;
    std::vector<Argument> arguments_;
    bool deep_images_ = false;
};

}  // namespace

Result<Call> bind_arguments(weft_bundle* bundle, uint32_t entry, const bundle::Family& family, const Options& options,
                            Missing missing, EarlyFiles files) {
    return Binder(bundle, entry, family, options, std::move(files)).bind(missing);
}

weft_value to_value(Scalar scalar) {
    return is_float(scalar.type) ? weft_value{.f = scalar.as_float()} : weft_value{.u = scalar.bits};
}

}  // namespace weft::tools
