// Object files that hold a bundle among a program's code, where the runtime executes it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/targets/target.h"
#include "support/result.h"

namespace weft::tools {

enum class ObjectFormat : uint8_t { Elf, Coff, MacOs, Ios, IosSimulator };

struct ObjectKind {
    ObjectFormat format;
    std::vector<bundle::Format> architectures;  ///< One; or for a universal Mach-O file, two.
};

/// The object that `--object` names, or else that the output's extension implies. None for a plain bundle.
Result<std::optional<ObjectKind>> object_kind(const std::string& name, const std::string& output,
                                              const std::vector<Target>& targets);

/// Defines `symbol` as the bytes of a valid bundle.
Result<std::string> object_file(const std::vector<uint8_t>& bytes, const std::string& symbol, const ObjectKind& kind);

}  // namespace weft::tools
