#include "runtime/drivers/vulkan/copy.h"

#include <string.h>

namespace weft::vulkan {
namespace {

/// Cuts a copy's runs into chunks. Each is one submission, and fills at most one part of the staging buffer.
class Copier {
  public:
    Copier(Device& device, const weft_copy& copy, weft_error* error)
        : device_(device),
          copy_(copy),
          error_(error),
          uploads_(copy.source.memory == nullptr),
          downloads_(copy.destination.memory == nullptr) {}

    weft_status run() {
        if (is_staged() && device_.staging.buffer.handle == VK_NULL_HANDLE) {
            WEFT_RETURN_IF_FAILED(device_.allocate(Staging::kParts * Staging::kPartBytes, Placement::Host,
                                                   device_.staging.buffer, error_));
        }
        const auto visit = [](void* self, uint64_t to, uint64_t from) {
            return static_cast<Copier*>(self)->add_run(to, from);
        };
        WEFT_RETURN_IF_FAILED(weft_copy_for_each_run(&copy_, visit, this));
        if (commands_ != VK_NULL_HANDLE) WEFT_RETURN_IF_FAILED(submit_chunk());
        if (!downloads_) return WEFT_OK;
        WEFT_RETURN_IF_FAILED(collect());
        return device_.check_loops(error_);
    }

  private:
    static constexpr uint32_t kRegionsPerCommand = 64;
    static constexpr uint32_t kRegionsPerChunk = 1U << 16U;

    struct Chunk {
        uint32_t part = 0;
        uint64_t host_offset = 0;
        uint64_t bytes = 0;
    };

    bool is_staged() const { return uploads_ || downloads_; }
    static uint64_t start_of(const Chunk& chunk) { return uint64_t{chunk.part} * Staging::kPartBytes; }
    char* staged(const Chunk& chunk) const {
        return static_cast<char*>(device_.staging.buffer.mapped) + start_of(chunk);
    }
    VkBuffer end_of(const weft_place& place) const {
        return place.memory != nullptr ? buffer_of(*place.memory) : device_.staging.buffer.handle;
    }

    weft_status add_run(uint64_t to, uint64_t from) {
        for (uint64_t done = 0; done < copy_.run_bytes;) {
            if (commands_ == VK_NULL_HANDLE) WEFT_RETURN_IF_FAILED(begin_chunk());
            const uint64_t left = copy_.run_bytes - done;
            const uint64_t bytes = is_staged() ? runtime::min(left, Staging::kPartBytes - chunk_.bytes) : left;
            const uint64_t stage = start_of(chunk_) + chunk_.bytes;
            regions_[region_count_++ % kRegionsPerCommand] = {uploads_ ? stage : from + done,
                                                              downloads_ ? stage : to + done, bytes};
            chunk_.bytes += bytes;
            done += bytes;
            if (region_count_ % kRegionsPerCommand == 0) record(kRegionsPerCommand);
            if (region_count_ == kRegionsPerChunk || (is_staged() && chunk_.bytes == Staging::kPartBytes))
                WEFT_RETURN_IF_FAILED(submit_chunk());
        }
        return WEFT_OK;
    }

    void record(uint32_t count) const {
        if (count != 0)
            device_.vk.CmdCopyBuffer(commands_, end_of(copy_.source), end_of(copy_.destination), count, regions_);
    }

    weft_status begin_chunk() {
        Staging& staging = device_.staging;
        chunk_ = {staging.next, chunk_.host_offset + chunk_.bytes};
        region_count_ = 0;
        if (is_staged()) staging.next = (staging.next + 1) % Staging::kParts;
        if (uploads_) WEFT_RETURN_IF_FAILED(device_.wait(staging.tickets[chunk_.part], WEFT_FOREVER, error_));
        return device_.begin_once(commands_, error_);
    }

    weft_status submit_chunk() {
        record(region_count_ % kRegionsPerCommand);
        if (uploads_)
            memcpy(staged(chunk_), static_cast<const char*>(copy_.source.host) + chunk_.host_offset, chunk_.bytes);
        WEFT_RETURN_IF_FAILED(device_.end(commands_, error_));
        WEFT_RETURN_IF_FAILED(device_.submit(commands_, error_));
        commands_ = VK_NULL_HANDLE;
        if (is_staged()) device_.staging.tickets[chunk_.part] = device_.ticket();
        if (!downloads_) return WEFT_OK;
        WEFT_RETURN_IF_FAILED(collect());
        arriving_ = chunk_;
        return WEFT_OK;
    }

    /// Hands the host the chunk before the latest, while the device works on that one.
    weft_status collect() const {
        if (arriving_.bytes == 0) return WEFT_OK;
        WEFT_RETURN_IF_FAILED(device_.wait(device_.staging.tickets[arriving_.part], WEFT_FOREVER, error_));
        memcpy(static_cast<char*>(copy_.destination.host) + arriving_.host_offset, staged(arriving_), arriving_.bytes);
        return WEFT_OK;
    }

    Device& device_;
    const weft_copy& copy_;
    weft_error* error_;
    bool uploads_;
    bool downloads_;
    VkCommandBuffer commands_ = VK_NULL_HANDLE;
    Chunk chunk_;
    Chunk arriving_;
    uint32_t region_count_ = 0;
    VkBufferCopy regions_[kRegionsPerCommand] = {};
};

}  // namespace

weft_status copy_runs(Device& device, const weft_copy& copy, weft_error* error) {
    return Copier(device, copy, error).run();
}

}  // namespace weft::vulkan
