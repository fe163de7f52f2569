// The runtime's C ABI, with owned handles and `Result`s.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bundler/bundle_file.h"
#include "weft/weft.h"

namespace weft::tools {

template <auto kRelease>
struct Releaser {
    void operator()(auto* handle) const { kRelease(handle); }
};

using Instance = std::unique_ptr<weft_instance, Releaser<weft_instance_release>>;
using Bundle = std::unique_ptr<weft_bundle, Releaser<weft_bundle_release>>;
using Device = std::unique_ptr<weft_device, Releaser<weft_device_release>>;
using View = std::unique_ptr<weft_view, Releaser<weft_view_release>>;
using LoadedProgram = std::unique_ptr<weft_program, Releaser<weft_program_release>>;
using Invocation = std::unique_ptr<weft_invocation, Releaser<weft_invocation_release>>;

/// Calls a function whose last parameter is its error.
Status call(auto function, auto... arguments) {
    weft_error error;
    if (function(arguments..., &error) != WEFT_OK) return Error{error.message};
    return Ok{};
}

/// Calls a function whose last parameters are its new handle and its error.
template <typename Handle>
Result<Handle> create(auto function, auto... arguments) {
    typename Handle::pointer handle = nullptr;
    WEFT_TRY(call(function, arguments..., &handle));
    return Handle(handle);
}

/// Calls a function whose last parameter is the struct that it fills in, with indices known to be in range.
template <typename Info>
Info query(auto function, auto... arguments) {
    Info info{.size = sizeof(Info)};
    function(arguments..., &info);
    return info;
}

/// Has the interpreter and the Ethos-U drivers, all linked in, beside the runtime's own drivers.
Result<Instance> create_instance();

/// The bundle copies the bytes, and shares the weights.
Result<Bundle> create_bundle(weft_instance* instance, const BundleParts& parts);
/// Keeps them as long as the bundle lives. They may be empty.
Status share_weights(weft_bundle* bundle, const SharedBytes& bytes);

std::vector<std::string> driver_names(const weft_instance* instance);

Result<Device> open_device(weft_instance* instance, const std::string& name, uint32_t threads = 0,
                           const void* native = nullptr);

inline weft_device_info info_of(const Device& device) {
    return query<weft_device_info>(weft_device_get_info, device.get());
}

/// The name of each bit that is set.
std::vector<std::string> feature_names(weft_features features);

}  // namespace weft::tools
