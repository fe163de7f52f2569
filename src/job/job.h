// One entry with its arguments, and that on a device. `run` and `bench` share it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/arguments.h"
#include "job/npu_pipeline.h"
#include "job/runtime.h"
#include "support/files.h"

namespace weft::tools {

/// A job on one device, with its code loaded and its arrays in place.
struct Placed {
    Device device;
    Bundle bundle;
    SharedBytes weights;  ///< Of compiled source. No schedule changes them.
    Invocation invocation;
    std::vector<View> views;  ///< One for each parameter; null for a scalar.
    weft_invocation_info plan = {};
    double compile_ms = 0;  ///< From the source's text to the bundle. 0 when FILE is a bundle.
    double load_ms = 0;     ///< The driver's own work on the code.
    bool cached = false;
    std::vector<StagePlace> places;  ///< Of source that was compiled for an Ethos-U.

    /// Makes the invocation of one of the bundle's entries, and gives it its arguments.
    Status load(uint32_t entry, const Call& arguments);
    /// The array behind each parameter that is written; an empty one for the others.
    Result<std::vector<arrays::Array>> run(const Call& arguments) const;
};

/// Says which scalars `Missing::Invent` gave a value.
void note_assumed_scalars(const Call& arguments);

class Job {
  public:
    /// Reads FILE and the arguments, and checks one against the other. No device is needed yet.
    static Result<Job> prepare(const Options& options, Missing missing);

    const Call& call() const { return call_; }
    uint32_t entry() const { return entry_; }
    weft_instance* instance() const { return instance_.get(); }

    /// Also takes "best".
    Result<Device> open(const std::string& device_name) const;
    /// Whether there is, or could be, code for such a device. Source goes to an Ethos-U only where that is named.
    bool can_target(std::string_view driver) const;
    Result<Placed> place(Device device) const;
    /// A report's file. Refuses to overwrite the program, its schedule or an argument.
    Result<PendingFile> create_report(const std::string& path) const;

    /// Null when FILE is a bundle.
    const graph::Program* source() const { return source_ ? &*source_ : nullptr; }
    /// The entry of `source`.
    const graph::Entry& source_entry() const;
    /// How `place` compiles the source.
    Result<CompileOptions> options_for(const Device& opened) const;

  private:
    explicit Job(const Options& options) : options_(&options) {}
    Result<BundleParts> read_family(EarlyFiles& files);
    Status compile_for(Placed& placed) const;
    Result<BuiltBundle> compile_for_npu(Placed& placed) const;

    const Options* options_;
    Instance instance_;
    std::optional<graph::Program> source_;
    Bundle bundle_;  ///< For source, it holds the family alone.
    std::string entry_name_;
    uint32_t entry_ = 0;
    std::vector<std::string> targets_;  ///< Of the variants in `bundle_`.
    double check_ms_ = 0;
    Call call_;
};

}  // namespace weft::tools
