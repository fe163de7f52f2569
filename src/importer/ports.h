// How a tensor's elements lie in the NPU's memory.
#pragma once

#include "importer/model.h"

namespace weft::importer {

/// Refuses a shape that no array can have.
uint32_t element_count(const std::vector<int32_t>& shape);

uint64_t byte_count(const Tensor& tensor);

/// The copy between a packed `tensor` and its port, with no conversion. `what` names the port in a refusal.
bundle::EthosuCopy copy_for(bundle::EthosuPhase phase, const Part& part, const Port& port, const Tensor& tensor,
                            const std::string& what);

/// Where the tensor starts in the scratch, if it lies there just as an array would.
std::optional<uint64_t> offset_as_array(const Part& part, const Port& port, const Tensor& tensor);

/// Whether a copy can quantise floats to this type, and back.
bool can_convert(bundle::ElementType type);

/// Makes the copy's array the `f32` side of `conversion`.
void convert_with(const Conversion& conversion, bundle::EthosuCopy& copy);

}  // namespace weft::importer
