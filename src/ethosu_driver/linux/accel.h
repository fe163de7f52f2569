// The ioctls of Linux's mainline Ethos-U accel driver that Weft makes. Few systems have their headers yet.
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

namespace weft::ethosu::accel {

constexpr char kDriverName[] = "ethosu";
constexpr unsigned kType = 'd';  // As for all of DRM.
constexpr unsigned kFirstOwn = 0x40;

struct Version {
    int major, minor, patch;
    unsigned long name_bytes;
    char* name;
    unsigned long date_bytes;
    char* date;
    unsigned long description_bytes;
    char* description;
};

struct Close {
    uint32_t handle, padding;
};

struct NpuInfo {
    uint32_t id, config, sram_bytes;
};

struct Query {
    uint32_t type;  ///< 0: an `NpuInfo`.
    uint32_t bytes;
    uint64_t pointer;
};

struct CreateBuffer {
    uint64_t bytes;
    uint32_t flags, handle;
};

struct Wait {
    uint32_t handle, padding;
    int64_t deadline_ns;  ///< On the monotonic clock.
};

struct MapOffset {
    uint32_t handle, padding;
    uint64_t offset;
};

struct CreateStream {
    uint32_t bytes, flags;
    uint64_t commands;
    uint32_t handle, padding;
};

struct Job {
    uint32_t stream;
    uint32_t sram_bytes;  ///< Unless it is 0, region 2 is the NPU's SRAM and has no handle.
    uint32_t regions[8];
};

struct Submit {
    uint64_t jobs;
    uint32_t count, monitor;
};

constexpr unsigned kVersion = _IOWR(kType, 0x00, Version);
constexpr unsigned kClose = _IOW(kType, 0x09, Close);
constexpr unsigned kQuery = _IOWR(kType, kFirstOwn + 0, Query);
constexpr unsigned kCreateBuffer = _IOWR(kType, kFirstOwn + 1, CreateBuffer);
constexpr unsigned kWait = _IOWR(kType, kFirstOwn + 2, Wait);
constexpr unsigned kMapOffset = _IOWR(kType, kFirstOwn + 3, MapOffset);
constexpr unsigned kCreateStream = _IOWR(kType, kFirstOwn + 4, CreateStream);
constexpr unsigned kSubmit = _IOWR(kType, kFirstOwn + 5, Submit);

}  // namespace weft::ethosu::accel
