// The compiler's door: a checked entry in, its part of a bundle out.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bundle/description.h"
#include "compiler/graph/entry.h"
#include "compiler/graph/shape_profile.h"
#include "compiler/targets/target.h"

namespace weft {

struct CompileOptions {
    std::vector<Target> targets;         ///< With none, the entry has its family and no variant.
    std::vector<ShapeProfile> profiles;  ///< Names that the entry lacks are ignored.
    bool general = true;                 ///< Also make the variants that serve any shape.
    bool compact = false;                ///< Those share one schedule, whatever the class of the sizes.
    bool strict_float = false;
    bool unchecked = false;
    bool regions = false;          ///< A bundle also gets each entry that `compile_region_entry` can make.
    std::vector<InputView> views;  ///< For the CPU, and profiles that fix every dimension.
    std::string schedule;          ///< The text of a schedule file. Its blocks are tried before the source's.
    std::string schedule_path = "<schedule>";  ///< For messages.
    /// Hears how many of an entry's variants are ready, out of how many.
    std::function<void(size_t ready, size_t all)> progress;
};

/// An error's message is ready to show.
Result<bundle::Entry> compile_entry(const graph::Program& program, const graph::Entry& entry,
                                    const CompileOptions& options);

/// The entry "NAME/region", which computes parts of the outputs from parts of the inputs. `has_regions` must hold.
Result<bundle::Entry> compile_region_entry(const graph::Program& program, const graph::Entry& entry,
                                           const CompileOptions& options);

/// Not so where kernels or `inout` arrays take part, which see their arrays whole.
bool has_regions(const graph::Entry& entry);

/// Follows each schedule block of the entry for each target that it names, at the widest shapes that it allows.
Status check_schedules(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options);

/// Whether any variant that `compile_entry` would make takes its schedule from `options.schedule`.
bool uses_schedule_file(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options);

/// The steps after which `list_graph` can show the stage graph, in order.
std::vector<std::string_view> graph_pass_names();

/// Shows the stage graph of the first variant that `compile_entry` would make, after one pass or after all.
Result<std::string> list_graph(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options,
                               std::string_view last_pass = {});

enum class Listing : uint8_t { Schedule, Ir, Code };

/// Shows the first variant that `compile_entry` would make. `Code` is the target's assembly, PTX, SPIR-V or WGSL.
Result<std::string> list_entry(const graph::Program& program, const graph::Entry& entry, const CompileOptions& options,
                               Listing listing);

}  // namespace weft
