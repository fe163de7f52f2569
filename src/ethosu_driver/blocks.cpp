#include "ethosu_driver/blocks.h"

#include "runtime/core/memory.h"

namespace weft::ethosu {
namespace {

using namespace runtime;

enum Name : uint8_t {
    First,
    Commands,
    Weights,
    ScratchData,
    ScratchSize,
    PersistentSize,
    PersistentInit,
    Inputs,
    Outputs,
    Last
};

constexpr const char* kNames[] = {"vela_bin_stream", "cmd_data",        "weight_data",     "scratch_data",
                                  "scratch_size",    "persistent_size", "persistent_init", "inputs",
                                  "outputs",         "vela_end_stream"};
constexpr uint64_t kAlignment = 16;

struct Header {
    char name[16];
    uint32_t size;
    uint8_t is_external;
    uint8_t reserved[11];
};

/// A file's own text, up to any zero, fit for a message.
struct Printable {
    explicit Printable(Bytes bytes) {
        for (size_t i = 0; i < min(bytes.size, sizeof text - 1) && bytes.data[i] != 0; ++i)
            text[i] = bytes.data[i] < ' ' || bytes.data[i] > '~' ? '?' : static_cast<char>(bytes.data[i]);
    }

    char text[65] = {};  // A key is a SHA-256 in hexadecimal.
};

class Reader {
  public:
    explicit Reader(weft_error* error) : in_(error), error_(error) {}

    weft_status split(Bytes bytes, weft_ethosu_find find, void* context) {
        uint64_t at = 0;
        while (!is_present_[Last] && in_.ok()) {
            const auto header = in_.read<Header>(bytes, at, kNames[First]);
            const Printable name({reinterpret_cast<const uint8_t*>(header.name), sizeof header.name});
            uint32_t index = 0;
            while (index < Last && !same_text(kNames[index], name.text)) ++index;
            in_.require(same_text(kNames[index], name.text) && header.is_external <= 1,
                        "its vela_bin_stream has the unknown block '%s'", name.text);
            in_.require(!is_present_[index], "its vela_bin_stream has the block '%s' twice", name.text);
            at += sizeof header;
            in_.require(header.size <= bytes.size - at,
                        "its block '%s' is cut short: it takes %u bytes, and there are %llu", name.text,
                        unsigned{header.size}, ULong{bytes.size - at});
            Bytes& data = data_[index] = in_.slice(bytes, at, header.size, "block");
            is_present_[index] = true;
            at += round_up<uint64_t>(header.size, kAlignment);
            if (header.is_external == 0 || !in_.ok()) continue;
            const Bytes key = data;
            data.data = find == nullptr ? nullptr
                                        : static_cast<const uint8_t*>(find(
                                              context, reinterpret_cast<const char*>(key.data), key.size, &data.size));
            if (data.data != nullptr) continue;
            return weft_error_set(error_, WEFT_NOT_FOUND, "its block '%s' is kept elsewhere, under the key %s",
                                  name.text, Printable(key).text);
        }
        in_.require(at == bytes.size, "its vela_bin_stream does not end with its last block");
        return in_.status();
    }

    weft_status interpret(Blocks& blocks) {
        blocks = {.payload = block(Commands), .constants = block(Weights)};
        const bool is_early = is_present_[ScratchData] && !is_present_[ScratchSize];
        blocks.scratch_bytes =
            is_early ? static_cast<uint32_t>(min<uint64_t>(data_[ScratchData].size, UINT32_MAX)) : size(ScratchSize);
        blocks.inputs = ports(Inputs);
        blocks.outputs = ports(Outputs);
        if (is_present_[PersistentSize] || is_present_[PersistentInit]) blocks.persistent_bytes = size(PersistentSize);
        blocks.persistent_start = data_[PersistentInit];
        in_.require(!is_present_[PersistentInit] || data_[PersistentInit].size == blocks.persistent_bytes,
                    "its block 'persistent_init' has %zu bytes, not %u", data_[PersistentInit].size,
                    unsigned{blocks.persistent_bytes});
        return in_.status();
    }

  private:
    Bytes block(Name name) {
        in_.require(is_present_[name], "its vela_bin_stream lacks the block '%s'", kNames[name]);
        return data_[name];
    }

    uint32_t size(Name name) {
        const Bytes bytes = block(name);
        in_.require(bytes.size == sizeof(uint32_t), "its block '%s' has %zu bytes, not 4", kNames[name], bytes.size);
        return in_.read<uint32_t>(bytes, 0, "size");
    }

    /// Only its size tells whether a record has four axes or six.
    PortRecords ports(Name name) {
        const Bytes bytes = block(name);
        const auto count = in_.read<uint32_t>(bytes, 0, "list of tensors");
        const auto holds = [&](uint64_t rank) { return bytes.size == 4 * (1 + count * (rank + 3)); };
        in_.require(holds(4) || holds(6), "its block '%s' has %zu bytes, which is not the size of %u tensors",
                    kNames[name], bytes.size, unsigned{count});
        return in_.ok() ? PortRecords{count, holds(6) ? 6U : 4U, bytes.data + sizeof count} : PortRecords{};
    }

    ByteReader in_;
    weft_error* error_;
    Bytes data_[Last + 1];
    bool is_present_[Last + 1] = {};
};

}  // namespace

PortRecord PortRecords::operator[](uint32_t index) const {
    int32_t words[PortRecord::kMostAxes + 3] = {};
    const size_t bytes = (rank + 3) * sizeof *words;
    __builtin_memcpy(words, records + index * bytes, bytes);
    PortRecord port = {.element_bytes = words[rank], .offset = words[rank + 1], .region = words[rank + 2]};
    __builtin_memcpy(port.extents, words, rank * sizeof *words);
    return port;
}

bool is_vela_stream(Bytes bytes) { return bytes.starts_with(kNames[First], sizeof Header::name); }

weft_status read_blocks(Bytes bytes, weft_ethosu_find find, void* context, Blocks& blocks, weft_error* error) {
    if (!is_vela_stream(bytes)) return weft_error_set(error, WEFT_INVALID_BUNDLE, "its delegate is no vela_bin_stream");
    Reader reader(error);
    WEFT_RETURN_IF_FAILED(reader.split(bytes, find, context));
    return reader.interpret(blocks);
}

}  // namespace weft::ethosu
