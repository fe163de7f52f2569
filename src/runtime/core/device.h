// A device, and the lives of the driver's objects on it.
#pragma once

#include "runtime/core/error.h"
#include "runtime/core/instance.h"

namespace weft::runtime {

struct UploadedWeights;

/// A point in a device's queue.
struct Mark {
    uint64_t submissions = 0;  ///< How many came before it.
    uint64_t ticket = 0;
    bool has_ticket = false;
};

/// A driver's object. Its holder and its device each have a reference, so either may end first. It goes back to the
/// driver once the holder has abandoned it, no call has it pinned, and the work queued until then is done.
struct Resource : Counted {
    struct Kind {
        void (*hand_back)(Resource& resource);  ///< Calls the driver.
        void (*notify)(Resource& resource);     ///< Next, with no lock held. May be null.
        void (*destroy)(Resource& resource);    ///< With the last reference.
    };

    const Kind* kind = nullptr;
    weft_device* device = nullptr;
    Resource* previous = nullptr;
    Resource* next = nullptr;
    std::atomic<uint32_t> state = 0;  ///< Twice the pins, plus 1 once abandoned.
    Mark last_use;
    bool awaits_work = true;  ///< If not, it goes back without a word to the queue.

    /// False once it is abandoned. Neither these nor `abandon` may be called inside an `Access`.
    [[nodiscard]] bool pin();
    void unpin();
    void abandon();
};

/// Abandons it and drops the holder's reference. Accepts null.
void let_go(Resource* resource);

struct ResourceList {
    Resource* first = nullptr;
    Resource* last = nullptr;

    void push(Resource& resource);
    void remove(Resource& resource);
};

/// The right to call a device's driver, for a scope.
class Access {
  public:
    explicit Access(weft_device& device);
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access();

    /// Nothing else may be called unless this succeeds.
    weft_status check(weft_error* error) const;

    /// Takes in an object that the driver has just made.
    void adopt(Resource& resource, const Resource::Kind& kind);
    void retire(Resource& resource);

    /// Follows each `copy` and `execute`, even one that failed part of the way.
    void count_submission();
    /// Marks the end of the queue.
    weft_status mark(Mark& mark, weft_error* error);
    weft_status wait(const Mark& mark, uint64_t timeout_ns, weft_error* error);
    weft_status finish(weft_error* error);
    /// Whether waiting could free anything.
    bool has_retired() const;

    /// Ends a device that nobody else is using.
    void close();

  private:
    void collect();
    void hand_back(Resource& resource);

    weft_device& device_;
    bool destroyed_;
    bool locked_;
    ResourceList handed_back_;
};

/// Sets `fence`, which may be null, to the end of its device's queue.
weft_status signal_fence(weft_fence* fence, weft_error* error);
weft_status check_fence(const weft_fence* fence, const weft_device& device, weft_error* error);

}  // namespace weft::runtime

struct weft_device : weft::runtime::Counted {
    weft_instance* instance = nullptr;
    const weft_driver* driver = nullptr;
    void* state = nullptr;  ///< The driver's.
    weft_host host = {};
    weft_device_info info = {};
    weft::runtime::Text label, target, name;

    std::atomic<uint32_t> accesses = 1;  ///< Twice the calls inside the driver, plus 1 while it is not open.
    weft::runtime::Lock driver_lock;     ///< Unless the driver is concurrent.

    weft::runtime::Lock uploaded_lock;
    weft::runtime::UploadedWeights* uploaded = nullptr;  ///< A list. Programs own its items.

    weft::runtime::Lock lock;  ///< For all below, and the marks of its fences.
    weft::runtime::ResourceList live, retired;
    uint64_t submitted = 0, completed = 0;

    const weft_allocator& allocator() const { return host.allocator; }
    bool has(uint32_t flag) const { return (info.flags & flag) != 0; }
    /// Whether work may still be under way when its call has returned.
    bool has_queue() const { return weft::runtime::kServesGpus && driver->signal != nullptr; }
    bool has_whole_buffer_hazards() const {
        return weft::runtime::kServesGpus && has(WEFT_DEVICE_WHOLE_BUFFER_HAZARDS);
    }
};
