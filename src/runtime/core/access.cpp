#include "runtime/core/device.h"

namespace weft::runtime {
namespace {

constexpr uint32_t kEnded = 1;  ///< The low bit of `Resource::state` and of `weft_device::accesses`.
constexpr uint32_t kOneUser = 2;

void retire_if_open(Resource& resource) {
    Access access(*resource.device);
    if (access.check(nullptr) == WEFT_OK) access.retire(resource);
}

void release(Resource& resource) {
    if (drop(&resource)) resource.kind->destroy(resource);
}

}  // namespace

bool Resource::pin() {
    uint32_t seen = state.load(std::memory_order_relaxed);
    while ((seen & kEnded) == 0) {
        if (state.compare_exchange_weak(seen, seen + kOneUser, std::memory_order_acquire)) return true;
    }
    return false;
}

void Resource::unpin() {
    if (state.fetch_sub(kOneUser, std::memory_order_acq_rel) == kOneUser + kEnded) retire_if_open(*this);
}

void Resource::abandon() {
    if (state.fetch_or(kEnded, std::memory_order_acq_rel) == 0) retire_if_open(*this);
}

void let_go(Resource* resource) {
    if (resource == nullptr) return;
    resource->abandon();
    release(*resource);
}

void ResourceList::push(Resource& resource) {
    resource.previous = last;
    resource.next = nullptr;
    (last != nullptr ? last->next : first) = &resource;
    last = &resource;
}

void ResourceList::remove(Resource& resource) {
    (resource.previous != nullptr ? resource.previous->next : first) = resource.next;
    (resource.next != nullptr ? resource.next->previous : last) = resource.previous;
}

Access::Access(weft_device& device)
    : device_(device),
      destroyed_((device.accesses.fetch_add(kOneUser, std::memory_order_acquire) & kEnded) != 0),
      locked_(!destroyed_ && (device.driver->flags & WEFT_DRIVER_CONCURRENT) == 0) {
    if (locked_) device.driver_lock.lock();
}

Access::~Access() {
    if (locked_) device_.driver_lock.unlock();
    device_.accesses.fetch_sub(kOneUser, std::memory_order_release);
    // Only now, because a caller's callback may call the runtime again.
    while (Resource* resource = handed_back_.first) {
        handed_back_.remove(*resource);
        if (resource->kind->notify != nullptr) resource->kind->notify(*resource);
        release(*resource);
    }
}

weft_status Access::check(weft_error* error) const {
    if (!destroyed_) return WEFT_OK;
    return labelled(weft_error_set(error, WEFT_DESTROYED, "the device has been destroyed"), "device",
                    device_.label.get(), error);
}

void Access::adopt(Resource& resource, const Resource::Kind& kind) {
    resource.kind = &kind;
    resource.device = &device_;
    const Locked locked(device_.lock);
    device_.live.push(*retain(&resource));
}

void Access::hand_back(Resource& resource) {
    resource.kind->hand_back(resource);
    handed_back_.push(resource);
}

void Access::retire(Resource& resource) {
    if (!device_.has_queue() || !resource.awaits_work) {
        {
            const Locked locked(device_.lock);
            device_.live.remove(resource);
        }
        return hand_back(resource);
    }
    // With no ticket it stays until some later wait has passed it.
    const SomeError ignored(nullptr);
    mark(resource.last_use, ignored);
    {
        const Locked locked(device_.lock);
        device_.live.remove(resource);
        device_.retired.push(resource);
    }
    collect();
    Mark oldest;
    {
        const Locked locked(device_.lock);
        if (device_.retired.first != nullptr) oldest = device_.retired.first->last_use;
    }
    if (oldest.has_ticket) wait(oldest, 0, ignored);
}

void Access::collect() {
    while (true) {
        Resource* resource = nullptr;
        {
            const Locked locked(device_.lock);
            resource = device_.retired.first;
            if (resource == nullptr || resource->last_use.submissions > device_.completed) return;
            device_.retired.remove(*resource);
        }
        hand_back(*resource);
    }
}

void Access::count_submission() {
    if (!device_.has_queue()) return;
    const Locked locked(device_.lock);
    ++device_.submitted;
}

weft_status Access::mark(Mark& mark, weft_error* error) {
    mark = {};
    if (!device_.has_queue()) return WEFT_OK;
    {
        const Locked locked(device_.lock);
        mark.submissions = device_.submitted;
        if (device_.completed == device_.submitted) return WEFT_OK;
    }
    WEFT_RETURN_IF_FAILED(device_.driver->signal(device_.state, &mark.ticket, error));
    mark.has_ticket = true;
    return WEFT_OK;
}

weft_status Access::wait(const Mark& mark, uint64_t timeout_ns, weft_error* error) {
    if (!device_.has_queue() || !mark.has_ticket) return WEFT_OK;
    WEFT_RETURN_IF_FAILED(device_.driver->wait(device_.state, mark.ticket, timeout_ns, error));
    {
        const Locked locked(device_.lock);
        device_.completed = max(device_.completed, mark.submissions);
    }
    collect();
    return WEFT_OK;
}

weft_status Access::finish(weft_error* error) {
    if (!device_.has_queue()) return WEFT_OK;
    Mark end;
    WEFT_RETURN_IF_FAILED(mark(end, error));
    weft_status status = WEFT_TIMEOUT;
    while (status == WEFT_TIMEOUT) status = wait(end, WEFT_FOREVER, error);
    return status;
}

bool Access::has_retired() const {
    if (!device_.has_queue()) return false;
    const Locked locked(device_.lock);
    return device_.retired.first != nullptr;
}

void Access::close() {
    if (device_.has_queue()) {
        // A device that twice cannot finish is lost, and its objects must go all the same.
        const SomeError ignored(nullptr);
        if (finish(ignored) != WEFT_OK) finish(ignored);
        device_.completed = device_.submitted;
        collect();
    }
    // The newest first, since it may refer to older ones.
    while (Resource* resource = device_.live.last) {
        device_.live.remove(*resource);
        hand_back(*resource);
    }
    device_.driver->close(device_.state);
}

}  // namespace weft::runtime
