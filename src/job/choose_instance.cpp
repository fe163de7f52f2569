#include "job/choose_instance.h"

#include <fmt/core.h>

#include <algorithm>

#include "bundler/instances.h"
#include "bundler/options.h"
#include "job/arguments.h"

namespace weft::tools {
namespace {

const Assignment* word_for(const Options& options, const std::string& name) {
    const auto found = std::ranges::find(options.assignments, name, &Assignment::name);
    return found == options.assignments.end() ? nullptr : &*found;
}

/// A grey image has two axes.
Result<ArgumentType> type_of_file(const Assignment& word, EarlyFiles& files) {
    if (!files.contains(word.name)) {
        Result<arrays::Loaded> loaded = arrays::load(word.value);
        if (!loaded) return about(word.name, loaded.error());
        files.emplace(word.name, std::move(*loaded));
    }
    const arrays::Loaded& file = files.at(word.name);
    const bool is_grey = file.format != arrays::FileFormat::Npy && file.array.shape[2] == 1;
    return ArgumentType{file.array.type, file.array.shape.size() - (is_grey ? 1 : 0)};
}

Type type_of_literal(const std::string& text) {
    if (text == "true" || text == "false") return Type::Bool;
    return text.find("0x") != std::string::npos || text.find_first_not_of("+-_0123456789") == std::string::npos
               ? Type::I32
               : Type::F32;
}

Result<bool> takes_files(const bundle::Entry& entry, const Options& options, EarlyFiles& files) {
    for (const bundle::Parameter& parameter : entry.family.parameters) {
        const Assignment* word = word_for(options, parameter.name);
        if (word == nullptr || parameter.role == bundle::Role::Scalar || parameter.role == bundle::Role::Output)
            continue;
        const ArgumentType given = WEFT_TRY(type_of_file(*word, files));
        if (given.type != static_cast<Type>(parameter.type) || given.rank != parameter.shape.size()) return false;
    }
    return true;
}

}  // namespace

Result<std::string> choose_instance(const graph::Generic& generic, const Options& options, EarlyFiles& files) {
    std::map<std::string, ArgumentType> inputs;
    for (const graph::Generic::Input& input : generic.inputs) {
        const Assignment* word = word_for(options, input.name);
        if (word == nullptr || (!input.type && !input.axes_beside_pack)) continue;
        inputs[input.name] =
            input.is_array ? WEFT_TRY(type_of_file(*word, files)) : ArgumentType{type_of_literal(word->value)};
    }
    if (options.types.empty()) return instance_taking(generic, inputs);

    // The flag decides the types, and the files the number of axes unless the flag has that too.
    graph::Program alone{.generics = {generic}};
    std::vector<std::string> listed = WEFT_TRY(instances_listed(alone, generic.name, options.types));
    if (!generic.pack.empty() && options.types.find(generic.pack + "=") == std::string::npos) {
        alone.generics[0].types.clear();
        for (graph::Generic::Input& input : alone.generics[0].inputs) input.type.reset();
        const char axes = WEFT_TRY(instance_taking(alone.generics[0], inputs)).rbegin()[1];
        alone.generics = {generic};
        listed =
            WEFT_TRY(instances_listed(alone, generic.name, fmt::format("{},{}={}", options.types, generic.pack, axes)));
    }
    if (listed.size() > 1)
        return Error{"a run has one type for each parameter, but --types makes " + comma_separated(listed)};
    return listed[0];
}

Result<std::string> choose_instance(const bundle::Bundle& bundle, const Options& options, EarlyFiles& files) {
    if (bundle.entries.empty()) return options.entry;
    const std::string_view wanted = options.entry.empty() ? graph::generic_name(bundle.entries[0].name) : options.entry;
    std::vector<const bundle::Entry*> instances;
    std::vector<std::string> names;
    for (const bundle::Entry& entry : bundle.entries) {
        if (entry.name.ends_with("/region")) continue;
        const bool is_instance = entry.name != wanted && graph::generic_name(entry.name) == wanted;
        if (!is_instance && options.entry.empty()) return options.entry;
        if (!is_instance) continue;
        instances.push_back(&entry);
        names.push_back(entry.name);
    }
    if (names.size() <= 1) return names.empty() ? options.entry : names[0];
    for (const bundle::Entry* entry : instances) {
        if (WEFT_TRY(takes_files(*entry, options, files))) return entry->name;
    }
    return Error{fmt::format("no instance of '{}' takes these files as they are; the bundle has: {}", wanted,
                             comma_separated(names)),
                 {},
                 "name one with --entry, or build the bundle with more --types"};
}

}  // namespace weft::tools
