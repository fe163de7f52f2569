// A SPIR-V module being written: ids, sections, and types and constants that are declared once.
#pragma once

#include <optional>
#include <set>
#include <spirv/unified1/spirv.hpp>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bundle/vocabulary.h"
#include "compiler/scalar/scalar.h"
#include "support/function_ref.h"
#include "support/hash.h"

namespace weft::spirv {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

/// In the order that the format wants. `Locals` and `Prologue` open the one function's first block.
enum class Section : uint8_t { Modes, Names, Decorations, Globals, Locals, Prologue, Body, Count };

/// Older headers lack it. A module that has it is in Vulkan's own memory model.
constexpr auto kCapabilityMatrices = static_cast<spv::Capability>(6022);

/// What a device needs in order to have a capability; nothing if the driver never enables it.
std::optional<bundle::Features> features_of(spv::Capability capability);

class Module {
  public:
    Id new_id() { return bound_++; }

    void write(Section section, spv::Op op, const Words& operands);
    /// An instruction that has a result type and a result.
    Id value(spv::Op op, Id type, Words operands, Section section = Section::Body);
    Id glsl(uint32_t function, Id type, Words operands);
    void decorate(Id target, spv::Decoration decoration, Words operands = {});
    void name(Id target, std::string_view text);
    void require(spv::Capability capability) { capabilities_.insert(capability); }
    bool has(spv::Capability capability) const { return capabilities_.contains(capability); }
    void set_mode(spv::ExecutionMode mode, Words operands);

    /// The type of a value in a register. Integers have no sign, and those of up to 32 bits take 32.
    Id type(Type type, uint32_t components = 1);
    /// The type of an element in memory, where 8 and 16 bits stay as they are.
    Id stored_type(Type type);
    Id declare_type(spv::Op op, const Words& operands);
    Id pointer(spv::StorageClass storage, Id pointee) { return declare_type(spv::OpTypePointer, {storage, pointee}); }
    /// A block that holds one array of `element`, whose length is left open when it is 0.
    Id block(Id element, uint32_t stride, uint32_t length = 0);
    Id constant(Scalar value);
    Id word(uint32_t value) { return constant({Type::U32, value}); }
    Id variable(spv::StorageClass storage, Id pointee, Id initial = 0);

    // Structured control flow, in `Body`.
    Id current_block() const { return current_block_; }
    void start_block(Id label);
    void branch(Id target) { write(Section::Body, spv::OpBranch, {target}); }
    /// Each arm returns its values, whose merged ids are returned.
    Words if_else(Id condition, const Words& types, FunctionRef<Words()> then, FunctionRef<Words()> otherwise);
    /// Returns the carried values as they are when `test` fails.
    Words loop(const Words& types, const Words& initial, FunctionRef<Id(const Words&)> test,
               FunctionRef<Words(const Words&)> body);

    /// Closes the function and makes it the entry point.
    void finish(std::string_view entry_name);
    std::vector<uint8_t> bytes() const;
    /// What a device needs for the capabilities used.
    bundle::Features features() const;

  private:
    Words& words(Section section) { return sections_[static_cast<size_t>(section)]; }

    static constexpr Id kGlsl = 1;
    static constexpr Id kEntry = 2;
    static constexpr Id kFirstBlock = 3;

    Id bound_ = 4;
    Id current_block_ = kFirstBlock;
    Words sections_[static_cast<size_t>(Section::Count)];
    Words entry_point_;
    Words inputs_;
    std::set<spv::Capability> capabilities_ = {spv::CapabilityShader};
    std::set<Words> modes_;
    std::unordered_map<Words, Id, WordsHash> declared_;
};

}  // namespace weft::spirv
