#include "runtime/drivers/cuda/replays.h"
#include "runtime/core/error.h"

namespace weft::cuda {
namespace {

constexpr uint32_t kLeastLaunches = 8;
constexpr uint32_t kSightingsToRecord = 3;  // Recording costs as much as a few runs.

template <typename Visit>
void for_each_word(const weft_work& work, Visit visit) {
    for (uint32_t i = 0; i < work.dispatch_count; ++i) {
        const weft_dispatch& dispatch = work.dispatches[i];
        const weft_function_info& info = work.code->functions[dispatch.function];
        visit(dispatch.function);
        for (const uint32_t groups : dispatch.grid) visit(groups);
        for (uint32_t k = 0; k < info.buffer_count; ++k) visit(reinterpret_cast<intptr_t>(dispatch.pointers[k]));
        for (uint32_t k = 0; k < info.scalar_count; ++k) visit(dispatch.scalars[k]);
    }
}

/// Returns null if any step fails. The launches then go one by one, and report what is wrong.
Replay record(const Device& device, const weft_work& work, Replays::Launch launch_all) {
    const Api& api = device.api;
    Stream stream = nullptr;
    Graph graph = nullptr;
    Replay replay = nullptr;
    if (api.create_stream(&stream, kStreamNonBlocking) != kSuccess) return nullptr;
    if (api.begin_capture(stream, kCaptureRelaxed) == kSuccess) {
        const runtime::SomeError unread(nullptr);
        const bool is_whole = launch_all(device, work, stream, unread) == WEFT_OK;
        if (api.end_capture(stream, &graph) == kSuccess) {
            if (!is_whole || api.instantiate(&replay, graph, 0) != kSuccess) replay = nullptr;
            api.destroy_graph(graph);
        }
    }
    api.destroy_stream(stream);
    return replay;
}

}  // namespace

/// Finds the work among the known, or puts it in the place of the one that was used least lately.
Replays::Known* Replays::recall(const Device& device, const weft_work& work) {
    size_t count = 0;
    for_each_word(work, [&](int64_t /*word*/) { ++count; });
    Known* oldest = known_;
    for (Known& known : known_) {
        if (known.last_use < oldest->last_use) oldest = &known;
        if (known.words.size() != count) continue;
        const int64_t* next = known.words.data();
        bool is_same = true;
        for_each_word(work, [&](int64_t word) { is_same = is_same && *next++ == word; });
        if (is_same) return &known;
    }
    if (oldest->replay != nullptr) device.api.destroy_replay(oldest->replay);
    oldest->replay = nullptr;
    oldest->sightings = 0;
    if (!oldest->words.resize(device.allocator, count)) return nullptr;
    int64_t* next = oldest->words.data();
    for_each_word(work, [&](int64_t word) { *next++ = word; });
    return oldest;
}

weft_status Replays::run(Device& device, const weft_work& work, Launch launch_all, weft_error* error) {
    const Api& api = device.api;
    Stream stream = device.stream();
    int is_capturing = 0;
    if (work.dispatch_count >= kLeastLaunches && api.instantiate != nullptr &&
        api.is_capturing(stream, &is_capturing) == kSuccess && is_capturing == 0) {
        const runtime::Locked locked(lock_);
        if (Known* known = recall(device, work)) {
            known->last_use = ++uses_;
            if (known->sightings + 1 == kSightingsToRecord) known->replay = record(device, work, launch_all);
            if (known->sightings < kSightingsToRecord) ++known->sightings;
            if (known->replay != nullptr)
                return api.check(api.launch_graph(known->replay, stream), "launch a graph", error);
        }
    }
    return launch_all(device, work, stream, error);
}

void Replays::clear(const Api& api) {
    for (const Known& known : known_) {
        if (known.replay != nullptr) api.destroy_replay(known.replay);
    }
}

}  // namespace weft::cuda
