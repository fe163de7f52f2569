#include "bundler/bundle_file.h"

#include <fmt/core.h>

#include <cstring>
#include <filesystem>

#include "bundle/reader.h"
#include "bundle/writer.h"

namespace weft {

namespace record = bundle::record;

std::vector<SharedBytes> BundleParts::pieces() const {
    std::string head(bytes.begin(), bytes.end());
    if (!weights.data.empty()) head.resize(record::weights_offset(head.size()));
    return {SharedBytes::of(std::move(head)), weights};
}

std::vector<uint8_t> BundleParts::whole() const {
    std::vector<uint8_t> all;
    for (const SharedBytes& piece : pieces()) all.insert(all.end(), piece.data.begin(), piece.data.end());
    return all;
}

Result<BundleParts> split_bundle(const SharedBytes& contents, const std::string& path) {
    const std::span<const uint8_t> data = contents.data;
    record::Header header{};
    if (data.size() >= sizeof header) std::memcpy(&header, data.data(), sizeof header);
    const size_t size = std::min<size_t>(header.file_bytes, data.size());
    BundleParts parts{{data.begin(), data.begin() + size}};
    bundle::Reader reader;
    // Most bundles have no weights, and are not worth a second checksum.
    const auto has_weights = [&] {
        for (size_t at = sizeof header, left = header.section_count; left > 0 && at + sizeof(record::Section) <= size;
             --left, at += sizeof(record::Section)) {
            if (parts.bytes[at] == static_cast<uint8_t>(record::SectionKind::Weights)) return true;
        }
        return false;
    };
    if (!has_weights() || reader.open(parts.bytes.data(), size) != nullptr || reader.weights.count == 0)
        return BundleParts{{data.begin(), data.end()}};

    const std::string name = std::filesystem::path(reader.string(reader.weights[0].file)).filename().string();
    if (size == data.size() && !name.empty()) {
        const Result<SharedBytes> beside = map_file((std::filesystem::path(path).parent_path() / name).string());
        if (!beside) return Error{fmt::format("'{}' needs its weights: {}", path, beside.error().message)};
        parts.weights = *beside;
    } else if (const size_t offset = record::weights_offset(size); offset < data.size()) {
        parts.weights = contents.part(offset, data.size() - offset);
    }
    if (reader.owns_weights(parts.weights.data.data(), parts.weights.data.size())) return parts;
    return Error{fmt::format("cannot load '{}': its weights are cut short, or are not its own", path)};
}

Result<std::vector<uint8_t>> with_weights_file(const std::vector<uint8_t>& bytes, const std::string& name) {
    bundle::Bundle contents = WEFT_TRY(bundle::read(bytes));
    contents.weights.file = name;
    return bundle::write(contents);
}

}  // namespace weft
