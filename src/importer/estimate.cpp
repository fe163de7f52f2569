#include "importer/estimate.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <ranges>
#include <utility>

#include "importer/model.h"
#include "support/files.h"

namespace weft::importer {
namespace {

using Cells = std::vector<std::string_view>;

Cells split(std::string_view text, char separator) {
    Cells cells;
    for (const auto cell : std::views::split(text, separator)) cells.emplace_back(cell.begin(), cell.end());
    return cells;
}

std::optional<uint64_t> number_in(std::string_view text) {
    uint64_t number = 0;
    const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
    return fault == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string_view unquoted(std::string_view cell) {
    return cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"') ? cell.substr(1, cell.size() - 2) : cell;
}

/// Vela's CSV. It escapes nothing, so a tensor's name may hold commas and line ends, and is of no use here. It is the
/// only such cell: the cells before it are counted from a row's start, and those after it, all numbers, from its end.
class Table {
  public:
    explicit Table(std::string_view text) {
        const Cells lines = split(text, '\n');
        if (lines.empty()) return;
        for (const std::string_view cell : split(lines[0], ',')) columns_.push_back(unquoted(cell));
        const size_t before = column("name"), after = before < columns_.size() ? columns_.size() - before - 1 : 0;
        Cells row;
        for (const std::string_view line : lines | std::views::drop(1)) {
            const Cells cells = split(line, ',');
            row.insert(row.end(), cells.begin(), cells.end());
            if (row.size() < columns_.size() || !std::all_of(row.end() - after, row.end(), number_in)) continue;
            row.erase(row.begin() + before, row.begin() + before + (row.size() - columns_.size()));
            rows_.push_back(std::exchange(row, {}));
        }
    }

    size_t size() const { return rows_.size(); }
    /// Empty for a column that it lacks.
    std::string_view cell(size_t row, std::string_view name) const {
        return column(name) < columns_.size() ? unquoted(rows_[row][column(name)]) : "";
    }

  private:
    size_t column(std::string_view name) const { return std::ranges::find(columns_, name) - columns_.begin(); }

    Cells columns_;
    std::vector<Cells> rows_;
};

Table table_in(std::string_view database, std::string_view name) {
    const std::string opening = fmt::format("<table name=\"{}\">\n<![CDATA[\n", name);
    const size_t at = database.find(opening);
    const std::string_view rest = at == std::string_view::npos ? "" : database.substr(at + opening.size());
    return Table(rest.substr(0, rest.find("\n]]>\n</table>")));
}

/// Vela may rewrite one of the model's operators as many. Their cycles are added up.
std::vector<Estimate::Layer> layers_in(std::string_view database) {
    const Table sources = table_in(database, "source"), operations = table_in(database, "perf");
    std::map<std::string_view, std::string> labels;
    for (size_t i = 0; i < sources.size(); ++i) {
        labels[sources.cell(i, "id")] =
            fmt::format("{} [{}, {}, {}]", sources.cell(i, "operator"), sources.cell(i, "ofm_h"),
                        sources.cell(i, "ofm_w"), sources.cell(i, "ofm_d"));
    }
    std::vector<Estimate::Layer> layers;
    std::map<std::string_view, size_t> places;
    for (size_t i = 0; i < operations.size(); ++i) {
        const uint64_t cycles = number_in(operations.cell(i, "op_cycles")).value_or(0);
        if (cycles == 0) continue;  // It is fused with another, or left to the CPU.
        const std::string_view source = operations.cell(i, "source_id");
        const auto [place, is_new] = places.try_emplace(source, layers.size());
        if (is_new) layers.push_back({printable(labels.contains(source) ? labels[source] : "Vela's own copies")});
        layers[place->second].cycles += cycles;
    }
    return layers;
}

}  // namespace

std::string estimate_from_reports(std::string_view summary, std::string_view database) {
    const Table settings(summary);
    const std::vector<Estimate::Layer> layers = layers_in(database);
    if (settings.size() != 1 || layers.empty()) return "";
    const std::string_view clock = settings.cell(0, "core_clock");
    std::string text = fmt::format("{}\t{}\t{}", printable(settings.cell(0, "system_config")),
                                   printable(settings.cell(0, "memory_mode")),
                                   number_in(clock.substr(0, clock.find('.'))).value_or(0));
    for (const auto& [label, cycles] : layers) text += fmt::format("\n{}\t{}", label, cycles);
    return read_estimate(text) ? text : "";
}

std::string estimate_in_folder(const std::string& folder) {
    std::string summary, database;
    std::error_code ignored;
    for (const auto& file : std::filesystem::directory_iterator(folder, ignored)) {
        const std::string name = file.path().filename();
        if (!name.starts_with("model_summary_") && name != "model_debug.xml") continue;
        if (Result<std::string> text = read_file(file.path()))
            (name.ends_with(".xml") ? database : summary) = std::move(*text);
    }
    return estimate_from_reports(summary, database);
}

void attach_estimate(const std::string& text, Model& model) {
    const auto first =
        std::ranges::find_if(model.parts, [](const auto& part) { return std::holds_alternative<Part>(part); });
    if (!text.empty() && first != model.parts.end()) std::get<Part>(*first).specs.push_back({kEstimateKey, text});
}

std::optional<Estimate> read_estimate(std::string_view text) {
    const Cells lines = split(text, '\n');
    const Cells settings = lines.empty() ? Cells{} : split(lines[0], '\t');
    if (settings.size() != 3) return {};
    Estimate estimate = {printable(settings[0]), printable(settings[1]), number_in(settings[2]).value_or(0)};
    if (estimate.clock_hz == 0) return {};
    for (const std::string_view line : lines | std::views::drop(1)) {
        const Cells cells = split(line, '\t');
        const std::optional<uint64_t> cycles = cells.size() == 2 ? number_in(cells[1]) : std::nullopt;
        if (!cycles) return {};
        estimate.layers.push_back({printable(cells[0]), *cycles});
    }
    return estimate;
}

}  // namespace weft::importer
