#include "cli/dispatch_times.h"

#include "cli/timing.h"

namespace weft::cli {

Result<std::vector<DispatchTime>> time_dispatches(const Outline& outline, weft_invocation* invocation) {
    const std::vector<weft_span> spans = WEFT_TRY(trace(invocation));
    std::vector<DispatchTime> times(outline.dispatches.size());
    auto span = spans.begin();
    for (size_t i = 0; i < times.size() && span != spans.end(); ++i) {
        if (outline.dispatches[i].label != span->label) continue;  // A trace leaves out what has no work.
        times[i] = {duration_ms(*span), {span->grid[0], span->grid[1], span->grid[2]}};
        ++span;
    }
    return times;
}

}  // namespace weft::cli
