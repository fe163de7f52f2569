#include "job/dispatch_times.h"

#include "job/timing.h"

namespace weft::tools {

Result<std::vector<DispatchTime>> time_dispatches(const Outline& outline, weft_invocation* invocation) {
    const std::vector<weft_span> spans = WEFT_TRY(trace(invocation));
    std::vector<DispatchTime> times(outline.dispatches.size());
    // A trace leaves out what has no work, and holds the dispatches of a loop once for each turn.
    size_t next = 0;
    for (const weft_span& span : spans) {
        for (size_t tried = 0; tried < times.size(); ++tried, ++next) {
            const Outline::Dispatch& dispatch = outline.dispatches[next % times.size()];
            if (dispatch.label != span.label) continue;
            DispatchTime& time = times[next++ % times.size()];
            time = {time.ms + duration_ms(span), {span.grid[0], span.grid[1], span.grid[2]}};
            break;
        }
    }
    return times;
}

}  // namespace weft::tools
