// Vela's estimate of the NPU's cycles. A bundle carries it as text, in a compile spec of a variant's first stream.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::importer {

struct Model;

constexpr const char* kEstimateKey = "vela_estimate";

/// With it, Vela writes the database that `estimate_from_reports` reads.
constexpr const char* kEstimateFlag = "--enable-debug-db";

struct Estimate {
    struct Layer {
        std::string label;  ///< The model's operator and the size of its result.
        uint64_t cycles = 0;
    };

    std::string system, memory_mode;  ///< As Vela's flags name them.
    uint64_t clock_hz = 0;
    std::vector<Layer> layers;  ///< In the order in which they start.
};

/// Returns the text for the bundle, or an empty one if Vela's summary and debug database are not as expected.
std::string estimate_from_reports(std::string_view summary, std::string_view database);
/// The same, for those files in Vela's output folder.
std::string estimate_in_folder(const std::string& folder);

/// Does nothing if the text is empty, or the model has no stream.
void attach_estimate(const std::string& text, Model& model);

/// Empty if the text is malformed.
std::optional<Estimate> read_estimate(std::string_view text);

}  // namespace weft::importer
