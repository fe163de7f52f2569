// FlatBuffers with no generated code: a field is read by its number, and verified as it is read.
#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::importer {

/// One that is absent has only absent fields. Reading anything out of bounds throws `Error`.
class FlatTable {
  public:
    /// `bytes` outlive every table that comes from this one.
    static FlatTable root_of(std::string_view bytes);

    explicit operator bool() const { return table_ != nullptr; }

    /// `value` is what an absent field stands for.
    template <typename T>
    T scalar(int field, T value = {}) const {
        if (const void* address = field_address(field, sizeof value)) std::memcpy(&value, address, sizeof value);
        return value;
    }

    template <typename T>
    std::vector<T> scalars(int field) const {
        const std::string_view data = elements(field, sizeof(T));
        std::vector<T> values(data.size() / sizeof(T));
        if (!data.empty()) std::memcpy(values.data(), data.data(), data.size());
        return values;
    }

    /// A string, or a vector of bytes.
    std::string_view bytes(int field) const { return elements(field, 1); }
    /// Where the offset of a table or a vector lies in the file. Null when it is absent.
    const char* address_of(int field) const { return reinterpret_cast<const char*>(field_address(field, 4)); }
    FlatTable table(int field) const;
    std::vector<FlatTable> tables(int field) const;

  private:
    struct File;

    FlatTable follow(const uint8_t* offset) const;
    const uint8_t* target_of(const uint8_t* offset) const;
    const uint8_t* field_address(int field, size_t size) const;
    std::string_view elements(int field, size_t size) const;

    std::shared_ptr<File> file_;
    const uint8_t* table_ = nullptr;
};

/// Returns a number or a bool of a FlexBuffer's map, as source text.
std::optional<std::string> option_text(std::string_view flexbuffer, const std::string& key);

/// The four letters by which a FlatBuffer names its schema.
inline std::string_view identifier_of(std::string_view bytes) { return bytes.size() < 8 ? "" : bytes.substr(4, 4); }

}  // namespace weft::importer
