#include "compiler/targets/wgsl/arrays.h"

#include <fmt/core.h>

#include <algorithm>

namespace weft::wgsl {
namespace {

constexpr uint32_t kWidest = 4;

/// The number keeps it apart from the others, and from the words that WGSL reserves.
std::string name_of(const ir::Buffer& buffer, size_t id) {
    std::string name;
    for (const unsigned char c : buffer.name) {
        if (std::isalpha(c) != 0 || (!name.empty() && (std::isdigit(c) != 0 || c == '_'))) name += static_cast<char>(c);
    }
    return fmt::format("{}_{}", name.empty() ? "array" : name, id);
}

}  // namespace

bool starts_vector(const ir::Facts& offset, size_t skip, uint32_t width) {
    return offset.modulus >= width && (offset.remainder + skip) % width == 0;
}

std::vector<Array> choose_arrays(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts) {
    std::vector<Array> arrays;
    for (const ir::Buffer& buffer : kernel.buffers) arrays.push_back({name_of(buffer, arrays.size())});
    // A store to part of a vector may rewrite all of it, so the narrowest store sets a limit.
    std::vector<uint32_t> limits(arrays.size(), kWidest);
    ir::walk(kernel.body, [&](const ir::Instruction& access) {
        if (!is_access(access.op) || access.op == Op::Prefetch) return;
        const size_t count = access.op == Op::Store ? access.operands.size() - 2 : access.results.size();
        uint32_t width = kWidest;
        while (count % width != 0 || !starts_vector(facts[access.operands[0]], 0, width)) width /= 2;
        Array& array = arrays[access.buffer()];
        array.used = true;
        array.atomic |= is_atomic(access.op);
        array.width = std::max(array.width, width);
        if (access.op != Op::Load) limits[access.buffer()] = std::min(limits[access.buffer()], width);
    });
    for (size_t id = 0; id < arrays.size(); ++id) {
        const ir::Space space = kernel.buffers[id].space;
        const bool in_memory = space == ir::Space::Global || space == ir::Space::Shared;
        arrays[id].width = in_memory ? std::min(arrays[id].width, limits[id]) : 1;
    }
    return arrays;
}

}  // namespace weft::wgsl
