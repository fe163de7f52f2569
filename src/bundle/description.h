// A bundle as the compiler hands it to the writer: plain data.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "bundle/vocabulary.h"

namespace weft::bundle {

/// The index of the plan step that computes a value.
using Register = uint32_t;

struct PlanStep {
    PlanOp op = PlanOp::Constant;
    uint32_t a = 0, b = 0, c = 0;
    int64_t value = 0;
};

/// Fails when `condition` is 0. In `message`, "{0}" stands for `values[0]` and so on, and "{{" for "{".
struct Check {
    Register condition = 0;
    std::string message;
    std::vector<Register> values;
};

struct Extent {
    Register value = 0;
    std::string text;  ///< As the signature spells it: "K / 2".
};

struct Parameter {
    std::string name;
    Role role = Role::Scalar;
    ElementType type = ElementType::I32;
    std::vector<Extent> shape;
    float scale = 0;  ///< Unless it is 0, an element q stands for `scale * (q - zero_point)`.
    int32_t zero_point = 0;
};

/// Takes its value from one axis of one argument.
struct Dimension {
    std::string name;
    uint32_t parameter = 0;
    uint32_t axis = 0;
};

/// The calls that an entry accepts, on any device. The runtime binds the dimensions, runs the plan, applies `checks`
/// in order, holds each array against its `shape`, and then applies `bounds_checks`.
struct Family {
    std::vector<Parameter> parameters;
    std::vector<Dimension> dimensions;
    std::vector<PlanStep> plan;
    std::vector<Check> checks;         ///< Extents in range, and `where` conditions.
    std::vector<Check> bounds_checks;  ///< Reads and updates inside their arrays.
};

/// What a variant assumes of an array. Strides are never negative. A dense, allocator-aligned copy of an argument
/// always satisfies the last variant of a target, so the runtime can stage any other view through one.
struct Layout {
    uint32_t dense_axes = 0;       ///< This many trailing axes are packed, so their strides are implied.
    uint32_t alignment = 1;        ///< Of the first element's address, in bytes.
    uint32_t stride_multiple = 1;  ///< Of every other axis, in elements.
};

/// One unit of loadable code.
struct Module {
    Format format = Format::Source;
    std::vector<uint8_t> bytes;
};

/// A shared array whose length arrives at run time.
struct DynamicShared {
    uint32_t scalar = 0;  ///< Which of the function's scalars counts its elements.
    uint32_t element_bytes = 0;
};

/// A kernel in a module, and how to call it: its buffers, then its scalars.
struct Function {
    std::string name;   ///< The entry point's symbol.
    std::string label;  ///< For people: the stages that it computes.
    uint32_t module = 0;
    uint32_t code_offset = 0;  ///< Where it starts, in a CPU image.
    std::array<uint32_t, 3> group = {1, 1, 1};
    std::vector<uint8_t> buffer_written;  ///< 0 or 1 for each buffer.
    std::vector<ElementType> scalars;
    /// A group's memory is this many bytes and then each dynamic array, all rounded up to `kSharedAlignment`.
    uint32_t static_shared_bytes = 0;
    std::vector<DynamicShared> dynamic_shared;
    std::vector<uint8_t> driver_data;  ///< Agreed between one target and its driver.
};

struct Needs {
    Features features = 0;
    uint32_t subgroup_size = 0;  ///< 0: any.
};

/// What a target makes of a list of kernels. `functions` is in the kernels' order.
struct Code {
    std::vector<Module> modules;
    std::vector<Function> functions;
    Needs needs;
};

struct BufferRef {
    enum class Kind : uint8_t { Parameter, Scratch, Constant };
    Kind kind = Kind::Parameter;
    uint32_t index = 0;

    bool operator==(const BufferRef&) const = default;
};

/// Dispatches run in order, each seeing all that the earlier ones wrote. One whose grid has a 0 does nothing.
/// No buffer appears twice in one dispatch.
struct Dispatch {
    uint32_t function = 0;
    std::array<Register, 3> grid = {};
    std::vector<BufferRef> buffers;
    std::vector<Register> scalars;  ///< Each register's low bits are the value.
};

/// An array of a weights file, in the layout that a variant reads.
struct Constant {
    std::string file;
    std::string name;
    ElementType type = ElementType::F32;
    std::vector<uint32_t> shape;  ///< As the file has it.
    std::vector<uint32_t> axes;   ///< The file's, in the order of the layout.
    /// If not 0, the layout's last axis is cut into blocks this long, and a first axis counts them. Zeros fill the
    /// last.
    uint32_t block = 0;
    uint64_t offset = 0;  ///< In the bundle's weights, once they are linked.

    uint64_t bytes() const;
    auto operator<=>(const Constant&) const = default;
};

/// One way to run an entry on one kind of device.
struct Variant {
    std::string target;   ///< "cpu", "cuda", "vulkan", "webgpu" or "interp".
    std::string profile;  ///< For people: "x86-64-v4, H=1080, W=1920".
    Code code;
    std::vector<Layout> layouts;  ///< One for each parameter.
    std::vector<PlanStep> plan;
    std::vector<Check> guards;      ///< One that fails passes the call on to the next variant.
    std::vector<Register> scratch;  ///< Each buffer's size in bytes. It starts undefined, aligned to 64 or more.
    std::vector<Dispatch> dispatches;
    std::vector<Constant> constants;  ///< Those that its dispatches read.
};

struct Entry {
    std::string name;
    uint32_t version = 1;
    Family family;
    std::vector<Variant> variants;  ///< Best first.
};

struct Weights {
    uint64_t bytes = 0;  ///< 0 until they are linked.
    std::string file;    ///< The name of their file beside the bundle's, if they have one.
    std::array<uint8_t, 64> start = {};
};

struct Bundle {
    std::vector<Entry> entries;
    Weights weights;
};

}  // namespace weft::bundle
