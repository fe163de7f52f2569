// The process's open devices. They are never closed, and the GIL guards the list.
#pragma once

#include <map>
#include <string>

#include "weft/weft.hpp"

namespace weft::python {

constexpr int kHost = -1;  ///< In place of a CUDA device's index.

struct OpenDevice {
    Device device;
    weft_device_info info = {};
    int cuda_index = kHost;
    bool borrows_streams = false;  ///< It works on the stream that a `StreamScope` names, and never waits.
    /// Every address, as one buffer, so that an array is only a view. None on a device without addresses.
    Buffer addresses;
    /// By fingerprint. CUDA code stays loaded, since a captured graph may outlive the program that it came from.
    std::map<std::string, Program> resident;
    unsigned generation = 0;

    /// Whether arrays on that CUDA device, or the host, are in its memory.
    bool reaches(int index) const { return addresses && index == cuda_index; }
    /// Opened before a fork, and so not to be touched, even to release what lives on it.
    bool is_inherited() const;
};

const Instance& instance();

/// `name` is "cpu", "vulkan:1" and so on.
OpenDevice& open_device(const std::string& name);
/// The device that "best" stands for, with this bundle.
OpenDevice& open_best(const Bundle& bundle);
/// The device in whose memory an array lies.
OpenDevice& open_home(int cuda_index, bool borrows_streams);

/// The address of the first byte of `OpenDevice::addresses`, which cannot be 0.
constexpr uintptr_t kFirstAddress = 4096;

/// Gives this thread's work on a device that borrows streams its stream.
class StreamScope {
  public:
    explicit StreamScope(void* stream);
    StreamScope(const StreamScope&) = delete;
    StreamScope& operator=(const StreamScope&) = delete;
    ~StreamScope();

  private:
    void* outer_;
};

}  // namespace weft::python
