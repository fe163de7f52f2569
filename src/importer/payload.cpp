#include "importer/payload.h"

#include "importer/model.h"

namespace weft::importer {
namespace {

using bundle::EthosuHeader;

constexpr std::string_view kWhat = "driver payload";

uint32_t word_at(std::string_view bytes, uint64_t offset) { return read_at<uint32_t>(bytes, offset, kWhat); }

/// A list of actions, each a word and what follows it.
Payload read_cop1(std::string_view bytes) {
    Payload payload;
    for (uint64_t at = 4; at < bytes.size();) {
        const uint32_t action = word_at(bytes, at);
        at += 4;
        if ((action & 0xFFU) == EthosuHeader::kConfigAction) {
            if (payload.config != 0) refuse("its driver payload names two NPU configurations");
            payload.config = word_at(bytes, at);
            payload.id = word_at(bytes, at + 4);
            at += 8;
        } else if ((action & 0xFFU) == EthosuHeader::kStreamAction) {
            if (!payload.commands.empty()) refuse("its driver payload has two command streams");
            const uint64_t words = (action >> 8U & 0xFFU) << 16U | action >> 16U;
            payload.commands = slice(bytes, at, 4 * words, "command stream");
            at += 4 * words;
        } else if ((action & 0xFFU) != EthosuHeader::kNoAction) {
            refuse("its driver payload has the unknown action {}", action & 0xFFU);
        }
    }
    return payload;
}

/// A header, and one entry: Vela's metadata, then the commands.
Payload read_cop2(std::string_view bytes) {
    constexpr uint32_t kStreamEntry = 1;
    constexpr uint64_t kHeaderBytes = 16, kEntryHeaderBytes = 8;
    const auto version = read_at<uint16_t>(bytes, 4, kWhat);
    if (version != 1) refuse("its driver payload is COP2 version {}, and only 1 is known", version);
    const std::string_view entries = slice(bytes, kHeaderBytes, read_at<uint64_t>(bytes, 8, kWhat), kWhat);
    const std::string_view entry = slice(entries, kEntryHeaderBytes, word_at(entries, 4), kWhat);
    if (word_at(entries, 0) != kStreamEntry || kEntryHeaderBytes + entry.size() != entries.size())
        refuse("its driver payload is not one command stream");
    const std::string_view metadata = slice(entry, 4, word_at(entry, 0), kWhat);
    if (!metadata.starts_with("VEUM")) refuse("its driver payload lacks Vela's metadata");
    return {word_at(metadata, 12), word_at(metadata, 16), entry.substr(4 + metadata.size())};
}

}  // namespace

Payload read_payload(std::string_view bytes) {
    if (!bytes.starts_with("COP1") && !bytes.starts_with("COP2")) refuse("its driver payload is neither COP1 nor COP2");
    const Payload payload = bytes.starts_with("COP1") ? read_cop1(bytes) : read_cop2(bytes);
    if (payload.config == 0) refuse("its driver payload names no NPU configuration");
    if (payload.commands.empty()) refuse("its driver payload has no command stream");
    if (payload.commands.size() / 4 > EthosuHeader::kMaxWords) refuse("its command stream is longer than 64 MiB");
    if (payload.commands.size() % 4 != 0) refuse("its command stream is not whole words");
    return payload;
}

}  // namespace weft::importer
