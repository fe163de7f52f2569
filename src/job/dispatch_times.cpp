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
            if (dispatch.shares_next || dispatch.label != span.label) continue;
            DispatchTime& time = times[next++ % times.size()];
            time = {time.ms + duration_ms(span), {span.grid[0], span.grid[1], span.grid[2]}};
            break;
        }
    }
    // A band has one span, which its groups share by their prices.
    for (size_t first = 0, last = 0; last < times.size(); ++last) {
        if (outline.dispatches[last].shares_next) continue;
        double price = 0;
        for (size_t i = first; i <= last; ++i) price += outline.dispatches[i].shared_ms;
        const DispatchTime whole = times[last];
        for (size_t i = first; first < last && i <= last; ++i)
            times[i] = {whole.ms * outline.dispatches[i].shared_ms / price, whole.grid};
        first = last + 1;
    }
    return times;
}

}  // namespace weft::tools
