#include "explain/markup.h"

#include <fmt/core.h>

#include "explain/style.h"

namespace weft::tools {

std::string escaped(std::string_view text) {
    std::string safe;
    for (const char c : text) {
        switch (c) {
            case '&': safe += "&amp;"; break;
            case '<': safe += "&lt;"; break;
            case '>': safe += "&gt;"; break;
            case '"': safe += "&quot;"; break;
            case '\'': safe += "&#39;"; break;
            default: safe += c;
        }
    }
    return safe;
}

std::string page_head(std::string_view entry, std::string_view device) {
    return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{} on {}</title><style>{}</style></head>)",
                       escaped(entry), escaped(device), kStyle);
}

std::string colour_of(size_t dispatch) {
    constexpr size_t kColours = 8;
    return "c" + std::to_string(dispatch % kColours);
}

std::string Placement::classes() const {
    const std::vector<size_t>& chief = !stored.empty() ? stored : !kept.empty() ? kept : inlined;
    if (chief.empty()) return "given";
    const std::string kind = !stored.empty() ? "stored" : !kept.empty() ? "kept" : "inlined";
    return stored.size() + kept.size() + inlined.size() == 1 ? kind + " " + colour_of(chief[0]) : kind;
}

std::vector<Placement> placements_of(const Outline& outline) {
    std::vector<Placement> placements(outline.stages.size());
    for (size_t number = 0; number < outline.dispatches.size(); ++number) {
        const Outline::Dispatch& dispatch = outline.dispatches[number];
        for (const size_t stage : dispatch.stored) placements[stage].stored.push_back(number);
        for (const Outline::Kept& kept : dispatch.kept) placements[kept.stage].kept.push_back(number);
        for (const size_t stage : dispatch.inlined) placements[stage].inlined.push_back(number);
    }
    return placements;
}

}  // namespace weft::tools
