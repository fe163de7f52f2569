// Where each tensor of a model lies while the entry runs.
#pragma once

#include "importer/arena.h"
#include "importer/model.h"

namespace weft::importer {

/// The buffer that the NPU's regions, the tensors between parts and the CPU's own scratch share.
constexpr bundle::BufferRef kArena = {bundle::BufferRef::Kind::Scratch, 0};

struct Home {
    bundle::BufferRef buffer;
    uint64_t offset = 0;
    bool is_in_port = false;  ///< The NPU reads or writes it right there, so it is not copied.
};

/// A part's work is three moments of the arena: copying in, running, and copying out.
constexpr size_t start_of_part(size_t part) { return 3 * part; }
constexpr size_t end_of_part(size_t part) { return 3 * part + 2; }

/// Returns a home for each tensor that one part leaves to another and that is no parameter. `region_bytes` says how
/// much of the arena each part's NPU run uses.
std::map<TensorId, Home> find_homes(const Model& model, const std::vector<uint64_t>& region_bytes, Arena& arena);

}  // namespace weft::importer
