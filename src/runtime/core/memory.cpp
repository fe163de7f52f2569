#include "runtime/core/memory.h"

#include "runtime/core/intrinsics.h"

namespace weft::runtime {

Storage::~Storage() {
    if (data_ != nullptr) allocator_.free(allocator_.context, data_, bytes_);
}

bool Storage::reserve(const weft_allocator& allocator, size_t count, size_t item_bytes, size_t alignment) {
    size_t bytes = 0;
    if (multiply_overflows(count, item_bytes, bytes)) return false;
    if (bytes <= bytes_) return true;
    void* grown = allocator.allocate(allocator.context, bytes, alignment);
    if (grown == nullptr) return false;
    memset(static_cast<char*>(grown) + bytes_, 0, bytes - bytes_);
    if (data_ != nullptr) {
        memcpy(grown, data_, bytes_);
        allocator_.free(allocator_.context, data_, bytes_);
    }
    allocator_ = allocator;
    data_ = grown;
    bytes_ = bytes;
    return true;
}

bool Text::assign(const weft_allocator& allocator, const char* text) {
    if (text == nullptr) return true;
    if (!characters_.resize(allocator, strlen(text) + 1)) return false;
    memcpy(characters_.data(), text, characters_.size());
    return true;
}

void copy_sized(void* to, uint32_t to_size, const void* from, uint32_t from_size) {
    constexpr uint32_t kSkipped = sizeof(uint32_t);
    const uint32_t shared = min(to_size, from_size);
    if (shared <= kSkipped) return;
    memcpy(static_cast<char*>(to) + kSkipped, static_cast<const char*>(from) + kSkipped, shared - kSkipped);
}

}  // namespace weft::runtime
