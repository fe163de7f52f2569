// Long runs of launches that come again are replayed as graphs, which spares the host a call for each.
#pragma once

#include "runtime/drivers/cuda/device.h"

namespace weft::cuda {

class Replays {
  public:
    using Launch = weft_status (*)(const Device& device, const weft_work& work, Stream stream, weft_error* error);

    /// Queues the work on the device's stream: through `launch_all`, or as the graph that it has once recorded.
    weft_status run(Device& device, const weft_work& work, Launch launch_all, weft_error* error);
    void clear(const Api& api);

  private:
    struct Known {
        runtime::Array<int64_t> words;  ///< All that its launches were given.
        Replay replay = nullptr;
        uint32_t sightings = 0;
        uint64_t last_use = 0;
    };

    Known* recall(const Device& device, const weft_work& work);

    runtime::Lock lock_;
    Known known_[8];
    uint64_t uses_ = 0;
};

}  // namespace weft::cuda
