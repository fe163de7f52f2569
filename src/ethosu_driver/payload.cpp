#include "ethosu_driver/payload.h"

#include "bundle/ethosu_launch.h"

namespace weft::ethosu {
namespace {

using bundle::EthosuHeader;

constexpr const char* kWhat = "driver payload";

/// A list of actions, each a word and what follows it.
Payload read_cop1(ByteReader& in, Bytes bytes) {
    Payload payload;
    for (uint64_t at = 4; at < bytes.size && in.ok();) {
        const auto action = in.read<uint32_t>(bytes, at, kWhat);
        const unsigned code = action & 0xFFU;
        at += 4;
        if (code == EthosuHeader::kConfigAction) {
            in.require(payload.config == 0, "its driver payload names two NPU configurations");
            payload.config = in.read<uint32_t>(bytes, at, kWhat);
            payload.id = in.read<uint32_t>(bytes, at + 4, kWhat);
            at += 8;
        } else if (code == EthosuHeader::kStreamAction) {
            in.require(payload.commands.size == 0, "its driver payload has two command streams");
            const uint64_t words = (action >> 8U & 0xFFU) << 16U | action >> 16U;
            payload.commands = in.slice(bytes, at, 4 * words, "command stream");
            at += 4 * words;
        } else {
            in.require(code == EthosuHeader::kNoAction, "its driver payload has the unknown action %u", code);
        }
    }
    return payload;
}

/// A header, and one entry: Vela's metadata, then the commands.
Payload read_cop2(ByteReader& in, Bytes bytes) {
    constexpr uint32_t kStreamEntry = 1;
    constexpr uint64_t kHeaderBytes = 16, kEntryHeaderBytes = 8;
    const auto word = [&](Bytes part, uint64_t offset) { return in.read<uint32_t>(part, offset, kWhat); };
    const unsigned version = in.read<uint16_t>(bytes, 4, kWhat);
    in.require(version == 1, "its driver payload is COP2 version %u, and only 1 is known", version);
    const Bytes entries = in.slice(bytes, kHeaderBytes, in.read<uint64_t>(bytes, 8, kWhat), kWhat);
    const Bytes entry = in.slice(entries, kEntryHeaderBytes, word(entries, 4), kWhat);
    in.require(word(entries, 0) == kStreamEntry && kEntryHeaderBytes + entry.size == entries.size,
               "its driver payload is not one command stream");
    const Bytes metadata = in.slice(entry, 4, word(entry, 0), kWhat);
    in.require(metadata.starts_with("VEUM", 4), "its driver payload lacks Vela's metadata");
    const size_t start = 4 + metadata.size;
    return {word(metadata, 12), word(metadata, 16), in.slice(entry, start, entry.size - start, kWhat)};
}

}  // namespace

weft_status read_payload(Bytes bytes, Payload& payload, weft_error* error) {
    ByteReader in(error);
    const bool is_first = bytes.starts_with("COP1", 4);
    in.require(is_first || bytes.starts_with("COP2", 4), "its driver payload is neither COP1 nor COP2");
    payload = is_first ? read_cop1(in, bytes) : read_cop2(in, bytes);
    in.require(payload.config != 0, "its driver payload names no NPU configuration");
    in.require(payload.commands.size != 0, "its driver payload has no command stream");
    in.require(payload.commands.size / 4 <= EthosuHeader::kMaxWords, "its command stream is longer than 64 MiB");
    in.require(payload.commands.size % 4 == 0, "its command stream is not whole words");
    return in.status();
}

}  // namespace weft::ethosu
