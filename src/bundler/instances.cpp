#include "bundler/instances.h"

#include <fmt/core.h>

#include <algorithm>

#include "bundler/options.h"
#include "compiler/check/check.h"

namespace weft {
namespace {

using Choices = std::map<std::string, std::vector<std::string>, std::less<>>;

Result<Choices> parse_choices(std::string_view list) {
    Choices choices;
    std::vector<std::string>* current = nullptr;
    for (std::string_view item : list.empty() ? std::vector<std::string_view>() : items_of(list)) {
        if (const size_t equals = item.find('='); equals != std::string_view::npos) {
            current = &choices[std::string(item.substr(0, equals))];
            item.remove_prefix(equals + 1);
        }
        if (current == nullptr) return Error{fmt::format("'{}' names no type parameter; write T=u8,f32", list)};
        if (std::ranges::count(*current, item) == 0) current->emplace_back(item);
    }
    return choices;
}

Status check_choices(const Choices& choices, const std::vector<const graph::Generic*>& generics) {
    std::vector<std::string> types;
    std::vector<std::string> packs;
    for (const graph::Generic* generic : generics) {
        types.insert(types.end(), generic->types.begin(), generic->types.end());
        packs.push_back(generic->pack);
    }
    for (const auto& [name, values] : choices) {
        const bool is_type = std::ranges::count(types, name) > 0;
        if (name.empty() || (!is_type && std::ranges::count(packs, name) == 0))
            return Error{fmt::format("--types names '{}', which is no type parameter or pack of axes here", name)};
        for (const std::string& value : values) {
            if (is_type && type_named(value).value_or(Type::Index) == Type::Index)
                return Error{fmt::format("'{}' is no type, for {}", value, name)};
            if (!is_type && (value.size() != 1 || value[0] < '0' || value[0] > '8'))
                return Error{fmt::format("'{}' is no number of axes from 0 to 8, for {}...", value, name)};
        }
    }
    return Ok{};
}

std::vector<std::string> instances_of(const graph::Generic& generic, Choices choices) {
    std::vector<std::string> parameters = generic.types;
    if (!generic.pack.empty()) {
        parameters.push_back(generic.pack);
        choices.try_emplace(generic.pack, std::vector<std::string>{"0", "1"});
    }
    std::vector<std::string> lists = {""};
    for (const std::string& parameter : parameters) {
        std::vector<std::string> longer;
        for (const std::string& list : lists) {
            for (const std::string& value : choices[parameter]) longer.push_back(fmt::format("{},{}", list, value));
        }
        lists = std::move(longer);
    }
    for (std::string& list : lists)
        list = list.empty() ? generic.name : fmt::format("{}<{}>", generic.name, list.substr(1));
    return lists;
}

Error needs_types(const graph::Generic& generic) {
    std::string example;
    for (const std::string& type : generic.types) example += fmt::format(" --types {}=u8,f32", type);
    return {fmt::format("'{}' takes its types from its arguments", generic.name), {}, "name them:" + example};
}

}  // namespace

const graph::Generic* generic_named(const graph::Program& program, std::string_view name) {
    if (name.empty())
        return program.entries.empty() && program.generics.size() == 1 ? program.generics.data() : nullptr;
    const auto found = std::ranges::find(program.generics, name, &graph::Generic::name);
    return found == program.generics.end() ? nullptr : &*found;
}

Result<std::string> instance_taking(const graph::Generic& generic, const std::map<std::string, ArgumentType>& inputs) {
    std::vector<std::optional<Type>> bound(generic.types.size());
    std::optional<size_t> pack_axes;
    for (const bool from_arrays : {true, false}) {
        for (const graph::Generic::Input& input : generic.inputs) {
            const auto given = inputs.find(input.name);
            if (given == inputs.end() || input.is_array != from_arrays) continue;
            if (input.type && !bound[*input.type]) bound[*input.type] = given->second.type;
            if (const auto others = input.axes_beside_pack; others && !pack_axes)
                pack_axes = std::max(given->second.rank, *others) - *others;
        }
    }
    std::vector<Type> types;
    for (const auto& type : bound) {
        if (!type) return needs_types(generic);
        types.push_back(*type);
    }
    return graph::instance_name(generic.name, types, generic.pack.empty() ? pack_axes : pack_axes.value_or(0));
}

Result<std::vector<std::string>> instances_listed(const graph::Program& program, std::string_view name,
                                                  std::string_view types) {
    const Choices choices = WEFT_TRY(parse_choices(types));
    const std::vector<std::string_view> wanted = entry_names_in(name);
    std::vector<std::string> instances;
    std::vector<const graph::Generic*> generics;
    for (const std::string_view one : wanted) {
        if (graph::generic_name(one) != one) instances.emplace_back(one);
    }
    for (const graph::Generic& generic : program.generics) {
        if (wanted.empty() || std::ranges::count(wanted, generic.name) > 0) generics.push_back(&generic);
    }
    WEFT_TRY(check_choices(choices, generics));
    for (const graph::Generic* generic : generics) {
        const std::vector<std::string> own = instances_of(*generic, choices);
        if (own.empty() && !wanted.empty()) return needs_types(*generic);
        instances.insert(instances.end(), own.begin(), own.end());
    }
    if (instances.empty() && program.entries.empty() && !generics.empty()) return needs_types(*generics[0]);
    return instances;
}

Result<graph::Program> instantiate(graph::Program program, const std::vector<std::string>& instances) {
    if (instances.empty()) return program;
    return check_again(program.sources, instances);
}

}  // namespace weft
