#pragma once

#include <string>
#include <vector>

#include "support/result.h"
#include "weft/weft_ethosu.h"

namespace weft::tools {

/// Keeps what each of the simulator's operations writes, until it is saved.
class LayerDump {
  public:
    LayerDump();
    LayerDump(const LayerDump&) = delete;
    LayerDump& operator=(const LayerDump&) = delete;

    /// To open the simulator with.
    const weft_ethosu_native* native() const { return &native_; }

    /// As FOLDER/000_conv.npy and so on. It makes the folder, and ignores later runs.
    Status save(const std::string& folder);

  private:
    struct File {
        std::string name, bytes;
    };

    void keep(const weft_ethosu_layer& layer);

    weft_ethosu_native native_;
    std::vector<File> files_;
    bool is_saved_ = false;
};

}  // namespace weft::tools
