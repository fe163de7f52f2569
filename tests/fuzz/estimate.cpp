// Vela's summary and its debug database, with a zero byte between them; and an estimate as a bundle carries it.
#include "importer/estimate.h"

#include "fuzz.h"

void weft::fuzz::try_input(std::string_view bytes) {
    const std::string_view summary = bytes.substr(0, bytes.find('\0'));
    const std::string text = importer::estimate_from_reports(summary, bytes.substr(summary.size()));
    WEFT_CHECK(text.empty() || importer::read_estimate(text));
    if (const auto estimate = importer::read_estimate(bytes)) WEFT_CHECK(estimate->clock_hz != 0);
}
