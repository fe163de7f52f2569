#include "cli/layers.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "arrays/npy.h"
#include "support/files.h"

namespace weft::tools {

LayerDump::LayerDump()
    : native_{.size = sizeof native_, .context = this, .layer = [](void* self, const weft_ethosu_layer* layer) {
                  static_cast<LayerDump*>(self)->keep(*layer);
              }} {}

void LayerDump::keep(const weft_ethosu_layer& layer) {
    if (is_saved_) return;
    const auto [height, width, depth] = layer.extents;
    std::string bytes = arrays::npy_header({static_cast<Type>(layer.type), {height, width, depth}});
    bytes.append(static_cast<const char*>(layer.data), height * width * depth * weft_type_size(layer.type));
    files_.push_back({fmt::format("{:03}_{}.npy", files_.size(), layer.operation), std::move(bytes)});
}

Status LayerDump::save(const std::string& folder) {
    is_saved_ = true;
    if (mkdir(folder.c_str(), ACCESSPERMS) != 0 && errno != EEXIST)
        return Error{fmt::format("cannot make the folder '{}': {}", folder, std::strerror(errno))};
    for (const File& file : files_) WEFT_TRY(write_file(folder + "/" + file.name, file.bytes));
    return Ok{};
}

}  // namespace weft::tools
