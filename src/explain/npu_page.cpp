#include "explain/npu_page.h"

#include <fmt/core.h>

#include "explain/markup.h"
#include "job/timing.h"

namespace weft::tools {

std::string write_npu_page(const std::string& entry, const std::string& device, const Sources& sources,
                           const std::vector<StagePlace>& places, const std::vector<weft_span>& steps) {
    std::string stages;
    for (const StagePlace& place : places) {
        stages += fmt::format("<tr><td><code>{}</code></td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                              escaped(place.name), escaped(sources.where(place.location)),
                              place.why_not_on_npu.empty() ? "NPU" : "CPU", escaped(place.why_not_on_npu));
    }
    std::string run;
    for (const weft_span& step : steps)
        run +=
            fmt::format("<tr><td>{}</td><td>{}</td></tr>\n", escaped(step.label), describe_duration(duration_ms(step)));
    return fmt::format(R"({}
<body><h1>{}</h1><p>{}</p><main>
<section><h2>Stages</h2><table><tr><th>Stage</th><th>Source</th><th>Runs on</th><th>Why not on the NPU</th></tr>
{}</table></section>
<section><h2>Steps</h2><p>The simulator's times say nothing of an NPU's.</p><table><tr><th>Step</th><th>Time</th></tr>
{}</table></section>
</main></body></html>
)",
                       page_head(entry, device), escaped(entry), escaped(device), stages, run);
}

}  // namespace weft::tools
