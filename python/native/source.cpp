#include "source.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <set>
#include <utility>

#include "bundler/bundler.h"
#include "bundler/instances.h"
#include "bundler/options.h"
#include "bundler/specialiser.h"
#include "bundler/weights.h"
#include "compiler/check/standard_library.h"
#include "compiler/gradient/gradient.h"
#include "errors.h"
#include "explain/graph.h"
#include "explain/style.h"
#include "job/model_file.h"
#include "signature.h"

namespace nb = nanobind;

namespace weft::python {
namespace {

template <typename Work>
auto compiled(Work work) {
    auto result = [&] {
        const nb::gil_scoped_release unlocked;
        return work();
    }();
    return unwrap(std::move(result), "CompileError");
}

/// The first input of each type parameter, and the first with the pack. Arrays come before scalars.
std::vector<std::string> deciding_inputs(const graph::Generic& generic) {
    std::vector<std::string> names;
    std::set<size_t> bound;
    bool has_pack = false;
    for (const bool from_arrays : {true, false}) {
        for (const graph::Generic::Input& input : generic.inputs) {
            if (input.is_array != from_arrays) continue;
            const bool binds_type = input.type && bound.insert(*input.type).second;
            const bool binds_pack = input.axes_beside_pack && !std::exchange(has_pack, true);
            if (binds_type || binds_pack) names.push_back(input.name);
        }
    }
    return names;
}

/// The path that marks a file as built in, and its text.
std::optional<std::pair<std::string, std::string>> built_in_file(const std::string& path) {
    const auto text = standard_source(path);
    if (!text) return std::nullopt;
    return std::pair(kBuiltInFolder + path, std::string(*text));
}

class Source {
  public:
    /// With no text, `path` is a model.
    Source(const std::optional<nb::bytes>& text, const std::string& path, const std::vector<std::string>& shapes,
           const std::string& schedule, bool strict_float, bool unchecked)
        : program_(compiled([&, bytes = text ? std::string(text->c_str(), text->size()) : ""] {
              return text ? check_source(path, bytes) : tools::read_model(path, strict_float);
          })),
          options_{.strict_float = strict_float, .unchecked = unchecked, .schedule = schedule} {
        program_.sources.weights->keep_copies();
        for (const std::string& shape : shapes)
            options_.profiles.push_back(unwrap(parse_profile(shape), "CompileError"));
    }

    bool has_entries() const { return !program_.entries.empty(); }

    /// Each generic entry's name, with the names of its inputs, and of those that decide its instance.
    std::vector<std::tuple<std::string, std::vector<std::string>, std::vector<std::string>>> generics() const {
        std::vector<std::tuple<std::string, std::vector<std::string>, std::vector<std::string>>> described;
        for (const graph::Generic& generic : program_.generics) {
            auto& [name, inputs, deciding] = described.emplace_back();
            name = generic.name;
            for (const graph::Generic::Input& input : generic.inputs) inputs.push_back(input.name);
            deciding = deciding_inputs(generic);
        }
        return described;
    }

    std::string instance_taking(const std::string& name,
                                const std::vector<std::tuple<std::string, std::string, size_t>>& given) const {
        std::map<std::string, ArgumentType> inputs;
        for (const auto& [input, type, rank] : given) {
            if (!type_named(type))
                raise("ArgumentError", "'" + input + "' has the element type " + type + ", which Weft lacks");
            inputs[input] = {type_named(type).value(), rank};
        }
        return unwrap(weft::instance_taking(*generic_named(program_, name), inputs), "ArgumentError");
    }

    /// A copy that also has an entry's backward pass.
    Source with_gradient(const std::string& entry, const std::vector<std::string>& wanted) const {
        Source copy = *this;
        copy.options_.schedule.clear();
        copy.program_ = compiled([&] { return weft::with_gradient(program_, entry, wanted); });
        return copy;
    }

    /// A copy that also has the instances that `--entry` and `--types` would make.
    Source with_instances(const std::string& entry, const std::string& types) const {
        Source copy = *this;
        copy.program_ = compiled([&]() -> Result<graph::Program> {
            return instantiate(program_, WEFT_TRY(instances_listed(program_, entry, types)));
        });
        return copy;
    }

    /// `entry` is empty for all of them.
    LoadedBundle* build(const std::string& entry, const std::string& targets, bool regions) const {
        return build_for(
            entry, targets.empty() ? std::vector<Target>() : unwrap(parse_targets(targets), "CompileError"), regions);
    }

    LoadedBundle* build_for_device(const std::string& entry, const std::string& target, uint64_t features,
                                   bool regions) const {
        return build_for(entry, {unwrap(target_for_device(target, features), "DeviceError")}, regions);
    }

    Specialiser specialiser(const std::string& entry) const {
        return Specialiser(*unwrap(entry_named(program_, entry), "CompileError"));
    }

    LoadedBundle* build_for_shapes(const std::string& entry, const std::string& target, uint64_t features,
                                   const Specialiser& specialiser, size_t profile) const {
        return build_for(entry, {unwrap(target_for_device(target, features), "DeviceError")}, false,
                         specialiser.profile(profile));
    }

    LoadedBundle* build_for_views(const std::string& entry, const std::string& target, uint64_t features,
                                  const Specialiser& specialiser, const std::vector<int64_t>& sizes,
                                  const std::vector<std::pair<uint32_t, std::vector<int64_t>>>& strides) const {
        ShapeProfile exact;
        for (size_t i = 0; i < sizes.size(); ++i) exact.push_back({specialiser.sources.at(i).name, sizes[i], sizes[i]});
        std::vector<InputView> views;
        for (const auto& [parameter, own] : strides) views.push_back({parameter, own});
        return build_for(entry, {unwrap(target_for_device(target, features), "DeviceError")}, false, exact, views);
    }

    /// A whole SVG document, as scheduled for the CPU.
    std::string draw(const std::string& entry) const {
        const std::string picture = compiled([&]() -> Result<std::string> {
            CompileOptions options = options_;
            options.targets = WEFT_TRY(parse_targets("cpu"));
            return tools::draw_graph(
                WEFT_TRY(outline_entry(program_, *WEFT_TRY(entry_named(program_, entry)), options)));
        });
        const size_t name_end = picture.find(' ');
        const size_t tag_end = picture.find('>') + 1;
        return R"(<svg xmlns="http://www.w3.org/2000/svg")" + picture.substr(name_end, tag_end - name_end) +
               "<style><![CDATA[" + tools::kStyle + "]]></style>" + picture.substr(tag_end);
    }

  private:
    LoadedBundle* build_for(const std::string& entry, std::vector<Target> targets, bool regions,
                            const ShapeProfile& only = {}, const std::vector<InputView>& views = {}) const {
        CompileOptions options = options_;
        if (!only.empty()) options.profiles = {only};
        options.general = only.empty();
        options.views = views;
        options.targets = std::move(targets);
        options.regions = regions;
        const DiskCache cache = DiskCache::from_environment();
        const BuiltBundle built = compiled([&]() -> Result<BuiltBundle> {
            const std::vector<const graph::Entry*> entries = WEFT_TRY(entries_named(program_, entry));
            // The shapes are for the whole program, so one entry may lack some of their names.
            for (ShapeProfile& profile : options.profiles)
                std::erase_if(profile, [&](const ShapeLimit& limit) {
                    return !entry.empty() && !check_profile({limit}, entries);
                });
            return build_bundle(program_, entries, options, cache);
        });
        return new LoadedBundle(built);
    }

    graph::Program program_;
    CompileOptions options_;
};

}  // namespace

void bind_source(nb::module_& module) {
    module.def("built_in_file", &built_in_file);
    module.def("backward_name", &backward_name);
    module.def("is_model", &nn::is_model);
    nb::class_<Source>(module, "Source")
        .def(nb::init<const std::optional<nb::bytes>&, const std::string&, const std::vector<std::string>&,
                      const std::string&, bool, bool>(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg())
        .def("has_entries", &Source::has_entries)
        .def("generics", &Source::generics)
        .def("instance_taking", &Source::instance_taking)
        .def("with_instances", &Source::with_instances)
        .def("with_gradient", &Source::with_gradient)
        .def("build", &Source::build)
        .def("build_for_device", &Source::build_for_device)
        .def("specialiser", &Source::specialiser)
        .def("build_for_shapes", &Source::build_for_shapes)
        .def("build_for_views", &Source::build_for_views)
        .def("draw", &Source::draw);
    nb::class_<Specialiser>(module, "Specialiser")
        .def("choose", [](Specialiser& self, const std::vector<int64_t>& values) { return self.choose(values); });
}

}  // namespace weft::python
