#include "importer/flat.h"

#define FLATBUFFERS_LOCALE_INDEPENDENT 0  // It would need the compiled library.
#include <flatbuffers/flatbuffers.h>
#include <flatbuffers/flexbuffers.h>
#include <fmt/core.h>

#include "support/result.h"

namespace weft::importer {
namespace {

void require(bool is_sound) {
    if (!is_sound) throw Error{"it is damaged or cut short"};
}

}  // namespace

struct FlatTable::File {
    const uint8_t* start;
    flatbuffers::Verifier verifier;
};

FlatTable FlatTable::root_of(std::string_view bytes) {
    if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) throw Error{"it is larger than 2 GiB"};
    const auto* start = reinterpret_cast<const uint8_t*>(bytes.data());
    FlatTable file;
    file.file_ = std::make_shared<File>(File{start, flatbuffers::Verifier(start, bytes.size())});
    return file.follow(start);
}

const uint8_t* FlatTable::target_of(const uint8_t* offset) const {
    const flatbuffers::uoffset_t distance = file_->verifier.VerifyOffset(offset - file_->start);
    require(distance != 0);
    return offset + distance;
}

FlatTable FlatTable::follow(const uint8_t* offset) const {
    FlatTable result = *this;
    result.table_ = target_of(offset);
    require(file_->verifier.VerifyTableStart(result.table_) && file_->verifier.EndTable());
    return result;
}

const uint8_t* FlatTable::field_address(int field, size_t size) const {
    if (table_ == nullptr) return nullptr;
    const auto& table = *reinterpret_cast<const flatbuffers::Table*>(table_);
    const uint8_t* address = table.GetAddressOf(flatbuffers::FieldIndexToOffset(field));
    require(address == nullptr || file_->verifier.Verify(address - file_->start, size));
    return address;
}

std::string_view FlatTable::elements(int field, size_t size) const {
    const uint8_t* offset = field_address(field, sizeof(flatbuffers::uoffset_t));
    if (offset == nullptr) return {};
    const uint8_t* vector = target_of(offset);
    require(file_->verifier.VerifyVectorOrString(vector, size));
    const auto count = flatbuffers::ReadScalar<flatbuffers::uoffset_t>(vector);
    return {reinterpret_cast<const char*>(vector + sizeof count), count * size};
}

FlatTable FlatTable::table(int field) const {
    const uint8_t* offset = field_address(field, sizeof(flatbuffers::uoffset_t));
    return offset == nullptr ? FlatTable() : follow(offset);
}

std::vector<FlatTable> FlatTable::tables(int field) const {
    const std::string_view offsets = elements(field, sizeof(flatbuffers::uoffset_t));
    std::vector<FlatTable> result;
    for (size_t at = 0; at < offsets.size(); at += sizeof(flatbuffers::uoffset_t))
        result.push_back(follow(reinterpret_cast<const uint8_t*>(&offsets[at])));
    return result;
}

std::optional<std::string> option_text(std::string_view flexbuffer, const std::string& key) {
    const std::vector<uint8_t> aligned(flexbuffer.begin(), flexbuffer.end());
    if (aligned.empty() || !flexbuffers::VerifyBuffer(aligned.data(), aligned.size())) return std::nullopt;
    const flexbuffers::Reference value = flexbuffers::GetRoot(aligned).AsMap()[key];
    if (value.IsBool()) return value.AsBool() ? "true" : "false";
    if (value.IsIntOrUint()) return std::to_string(value.AsInt64());
    return value.IsFloat() ? std::optional(fmt::format("{:#}", value.AsDouble())) : std::nullopt;
}

}  // namespace weft::importer
