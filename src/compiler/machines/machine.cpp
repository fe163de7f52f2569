#include "compiler/machines/machine.h"

namespace weft {

Machine machine_for(const Target& target, bool aligned_rows) {
    if (target.format == bundle::Format::Thumb) {
        // One core and no cache to speak of. An array in memory costs no more time than a tile, but RAM is scarce.
        return {.vector_registers = 8,
                .local_bytes = 32 << 10,
                .cache_bytes = INT64_MAX,
                .load_cost = 1,
                .local_store_cost = 1.5,
                .cached_byte_cost = 9,
                .memory_byte_cost = 9,
                .dispatch_cost = 500,
                .product_bytes = 16 << 10,
                .has_one_core = true};
    }
    if (target.kind == TargetKind::Cpu) {
        return {.vector_bytes = target.vector_bytes,
                .vector_registers = target.vector_bytes == 64 || target.format == bundle::Format::AArch64 ? 32 : 16,
                .masks_operations = target.vector_bytes == 64,
                .streams_stores = target.format == bundle::Format::X86_64,
                .local_bytes = (target.vector_bytes == 64 ? 640 : 320) << 10,  // Such processors have more.
                .cache_bytes = 1 << 20,
                .busy_tiles = 16,
                .load_cost = 1.5,
                .local_store_cost = 3,
                .cached_byte_cost = 1.5,
                .memory_byte_cost = 9,
                .dispatch_cost = 2e4,
                .product_bytes = 256 << 10,
                .dot_terms = target.format == bundle::Format::AArch64 ? 1 : 2,
                .has_mixed_dots = (target.features & bundle::feature::kX86Vnni) != 0,
                .groups_progress = target.format == bundle::Format::X86_64 || target.format == bundle::Format::AArch64,
                .compute_units = 8,  // Between a laptop's and a server's.
                .search_margin = 0.15};
    }
    // Vulkan and WebGPU promise only 128 threads and 16 KiB of shared memory. Where they have more, larger tiles of
    // stages still gain nothing.
    const bool is_cuda = target.kind == TargetKind::Cuda;
    const bool is_large = (target.features & bundle::feature::kLargeGroups) != 0;
    const MatrixUnits units = (target.features & bundle::feature::kSm90a) != 0                 ? MatrixUnits::WarpGroups
                              : (target.features & bundle::feature::kSm80) != 0                ? MatrixUnits::Warps
                              : (target.features & bundle::feature::kCooperativeMatrices) != 0 ? MatrixUnits::Subgroups
                                                                                               : MatrixUnits::None;
    return {.is_gpu = true,
            .vector_bytes = target.vector_bytes,
            .vector_registers = 255,
            .masks_operations = true,
            .prefetches = is_cuda,
            .wide_accesses = aligned_rows,
            .mixes_widths = target.kind != TargetKind::WebGpu,
            .stores_bytes = is_cuda,
            .threads = is_cuda || is_large ? 256 : 128,
            .most_threads = is_cuda    ? 1024
                            : is_large ? int{bundle::kLargeGroupThreads}
                                       : 128,
            .local_bytes = is_cuda ? 48 << 10 : 16 << 10,
            .chunk_threads = is_cuda ? 256 : 128,
            .chunk_bytes = (is_cuda    ? 48
                            : is_large ? 32
                                       : 16)
                           << 10,
            .cache_bytes = 16 << 20,
            .busy_tiles = 256,
            .load_cost = 4,
            .local_store_cost = 18,
            .cached_byte_cost = 5,
            .memory_byte_cost = 11,
            .dispatch_cost = 6e7,
            .product_bytes = (units == MatrixUnits::WarpGroups ? 227
                              : units == MatrixUnits::Warps    ? 99
                              : is_cuda                        ? 64
                                                               : 16)
                             << 10,
            .strip_bytes = (is_cuda ? 128 : 64) << 20,
            .matrix_units = units,
            .dot_terms = target.kind == TargetKind::WebGpu ? 4 : 1,
            .has_wide_atomics = is_cuda,
            .subgroup_lanes = is_cuda ? 32 : 1,
            .groups_progress = is_cuda,
            .rates = &kGpuRates,
            .compute_units = 132,  // An H100's.
            .search_margin = 0.22};
}

}  // namespace weft
