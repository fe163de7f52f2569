#pragma once

#include <map>

#include "compiler/check/instance.h"

namespace weft::check {

/// Checks a kernel, and adds its launch and the stages that it leaves to the graph.
void launch_kernel(Instance& instance, Location call);

/// The side of a kernel that the plan sees. Its body asks for parameters and buffers as it needs them.
class LaunchBuilder : public graph::Launch {
  public:
    explicit LaunchBuilder(EntryBuilder& entry) : entry(entry) {}

    /// The number of the kernel's parameter that carries `value`.
    uint32_t parameter(Expr value, const std::string& name, bool is_extent);
    /// A buffer that holds a stage with a shape.
    ir::BufferId global(StageId stage, const std::string& name, bool written);
    /// The one-element buffer that carries a scalar which depends on arrays.
    ir::BufferId scalar_buffer(Expr value, const std::string& name);
    graph::Binding& binding(ir::BufferId buffer);
    /// Refuses a run in which `global_id` would overflow along this axis.
    void limit_threads(uint32_t axis, Location use);

    EntryBuilder& entry;

  private:
    std::map<Expr, ir::BufferId> scalar_buffers_;
};

}  // namespace weft::check
