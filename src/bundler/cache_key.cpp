#include "bundler/cache_key.h"

#include <type_traits>

#include "compiler/syntax/schedule.h"

namespace weft {
namespace {

/// A structured binding must name every field, so a struct that gains one stops compiling here until it is listed.
#define WEFT_KEY_FIELDS(Struct, ...)       \
    void add(const Struct& whole) {        \
        const auto& [__VA_ARGS__] = whole; \
        add_each(__VA_ARGS__);             \
    }

/// Spells values out so that different ones never read the same.
class KeyWriter {
  public:
    template <typename... Values>
    void add_each(const Values&... values) {
        (add(values), ...);
    }

    Digest digest() const { return sha256(bytes_.data(), bytes_.size()); }

  private:
    template <typename Number>
        requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
    void add(Number number) {
        bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
    }

    template <typename List>
        requires requires(const List& list) { std::begin(list); }
    void add(const List& list) {
        add(std::size(list));
        for (const auto& item : list) add(item);
    }

    template <typename Value>
    void add(const std::optional<Value>& value) {
        add(value.has_value());
        if (value) add(*value);
    }

    void add(const graph::Exprs& exprs) {
        add(exprs.size());
        for (graph::Expr expr = 0; expr < exprs.size(); ++expr) {
            add(exprs[expr]);
            if (exprs[expr].op == Op::Variable) add(exprs.name_of(expr));
        }
    }

    static void add(Location /*location*/) {}
    static void add(const decltype(CompileOptions::progress)& /*progress*/) {}

    WEFT_KEY_FIELDS(SourceFile, path, text)
    WEFT_KEY_FIELDS(Target, kind, name, level, format, features, vector_bytes)
    WEFT_KEY_FIELDS(ShapeLimit, name, low, high)
    WEFT_KEY_FIELDS(InputView, parameter, strides)
    WEFT_KEY_FIELDS(CompileOptions, targets, profiles, general, compact, strict_float, unchecked, regions, views,
                    schedule, schedule_path, progress)

    WEFT_KEY_FIELDS(ir::Region, arguments, body, yields)
    WEFT_KEY_FIELDS(ir::Instruction, op, flags, immediate, operands, results, regions, location)
    WEFT_KEY_FIELDS(ir::Buffer, name, type, space, written, alignment, size, size_parameter, data)
    WEFT_KEY_FIELDS(ir::Parameter, name, type, low, high, multiple_of)
    WEFT_KEY_FIELDS(bundle::TensorMap::Axis, box, extent, stride)
    WEFT_KEY_FIELDS(bundle::TensorMap, buffer, element_bytes, rank, axes)
    WEFT_KEY_FIELDS(ir::Kernel, name, label, group, grid_limit, least_resident, strict_float, small_indices, buffers,
                    parameters, tensor_maps, formats, types, body)

    WEFT_KEY_FIELDS(graph::Node, op, type, immediate, operands, location)
    WEFT_KEY_FIELDS(graph::Range, variable, begin, end, reversed)
    WEFT_KEY_FIELDS(graph::Extent, value, text)
    WEFT_KEY_FIELDS(graph::Parameter, name, role, type, shape, location, result, scale, zero_point)
    WEFT_KEY_FIELDS(graph::Dimension, name, parameter, axis)
    WEFT_KEY_FIELDS(graph::Requirement, condition, message, values, location)
    WEFT_KEY_FIELDS(graph::Stage, kind, name, type, rank, location, shape, bounded, variables, value, site, loops,
                    computed_axes, stands_for, source, steps, border, parameter, launch, loop, carried, filter, data,
                    stored)
    WEFT_KEY_FIELDS(graph::Stored, file, name, shape, axes, block)
    WEFT_KEY_FIELDS(graph::Loop, name, count, condition, parent, results, is_gated, first_launch, end_launch, location)
    WEFT_KEY_FIELDS(graph::Function, code, arrays)
    WEFT_KEY_FIELDS(graph::Binding, before, after, elements)
    WEFT_KEY_FIELDS(graph::Launch, kernel, grid, arguments, bindings, location)
    WEFT_KEY_FIELDS(graph::Foreign, format, bytes, symbol, location)
    WEFT_KEY_FIELDS(graph::Entry, name, version, location, parameters, dimensions, requirements, exprs, stages,
                    launches, loops, functions, foreign, has_body)

    std::string bytes_;
};

}  // namespace

Digest cache_key(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options) {
    KeyWriter key;
    key.add_each(std::string_view(compiler_identity()), entry, options);
    for (const ast::Schedule& block : syntax::schedules_in_source(program.sources.files.front().text, 0))
        key.add_each(syntax::format(block));
    for (const Target& target : options.targets) {
        if (target.format == bundle::Format::Source) key.add_each(program.sources.files);
    }
    return key.digest();
}

Digest sources_key(const Sources& sources) {
    KeyWriter key;
    key.add_each(sources.files);
    return key.digest();
}

}  // namespace weft
