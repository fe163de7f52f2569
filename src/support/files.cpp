#include "support/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

namespace weft {
namespace {

constexpr mode_t kNewFileMode = 0666;

std::string folder_of(const std::string& path) {
    const size_t slash = path.rfind('/');
    return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

/// The absolute name of the file that writing to `path` would make. Empty, with `errno` set, if it has no folder.
std::string resolve(std::string path) {
    constexpr int kMaxLinks = 40;
    char buffer[PATH_MAX];
    for (int links = 0; links < kMaxLinks; ++links) {
        const ssize_t length = readlink(path.c_str(), buffer, sizeof buffer);
        if (length <= 0) break;
        path = (buffer[0] == '/' ? "" : folder_of(path) + "/") + std::string(buffer, length);
    }
    if (realpath(folder_of(path).c_str(), buffer) == nullptr) return "";
    return fmt::format("{}/{}", buffer, path.substr(path.rfind('/') + 1));
}

std::string hidden_name(const std::string& folder) {
    return fmt::format("{}/.weft-{}-{:x}.tmp", folder, gettid(),
                       std::chrono::steady_clock::now().time_since_epoch().count());
}

bool swap_names(const std::string& a, const std::string& b) {
    return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

/// Stops early once it has `most` bytes that do not start with `exempt`.
Result<std::string> read_up_to(const std::string& path, size_t most, std::string_view exempt) {
    constexpr size_t kFirstChunk = 4096;
    const std::unique_ptr<FILE, int (*)(FILE*)> file(fopen(path.c_str(), "rbe"), fclose);
    const auto failure = [&] { return Error{fmt::format("cannot read '{}': {}", path, std::strerror(errno))}; };
    struct stat status{};
    if (!file || fstat(fileno(file.get()), &status) != 0) return failure();
    std::string bytes(std::min(status.st_size + kFirstChunk, most), '\0');
    for (size_t filled = 0;;) {
        const ssize_t count = read(fileno(file.get()), bytes.data() + filled, bytes.size() - filled);
        if (count < 0 && errno != EINTR) return failure();
        if (count > 0) filled += count;
        if (count == 0 || (filled >= most && (exempt.empty() || !bytes.starts_with(exempt)))) {
            bytes.resize(filled);
            return bytes;
        }
        if (filled == bytes.size()) bytes.resize(2 * filled);
    }
}

}  // namespace

Result<std::string> read_file(const std::string& path) { return read_up_to(path, SIZE_MAX, {}); }

Result<std::string> read_small_file(const std::string& path, std::string_view exempt) {
    constexpr size_t kMegabytes = 64;
    std::string bytes = WEFT_TRY(read_up_to(path, (kMegabytes << 20U) + 1, exempt));
    if (bytes.size() <= kMegabytes << 20U || (!exempt.empty() && bytes.starts_with(exempt))) return bytes;
    return Error{fmt::format("'{}' is over {} MiB, which is too large for source or a schedule", path, kMegabytes)};
}

std::string extension_of(std::string_view path) {
    const size_t dot = path.find_last_of("./");
    if (dot == std::string_view::npos || path[dot] == '/') return "";
    std::string extension(path.substr(dot + 1));
    for (char& c : extension) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return extension;
}

Result<PendingFile> PendingFile::create(const std::string& path) {
    PendingFile file(path);
    struct stat old{};
    file.replaces_ = stat(path.c_str(), &old) == 0;
    if (!file.replaces_ && errno != ENOENT) return file.failure();
    if (file.replaces_ && !S_ISREG(old.st_mode)) {
        file.descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
        if (file.descriptor_ < 0) return file.failure();
        return file;
    }
    if (file.replaces_ && access(path.c_str(), W_OK) != 0) return file.failure();
    file.destination_ = resolve(path);
    if (file.destination_.empty()) return file.failure();
    const std::string folder = folder_of(file.destination_);
    file.hidden_ = hidden_name(folder);

    // A file with no name leaves nothing behind when the process is killed. Not every file system has them.
    const bool can_link = access("/proc/self/fd", F_OK) == 0;
    if (can_link) file.descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
    file.state_ = State::Nameless;
    if (file.descriptor_ < 0) {
        file.descriptor_ = open(file.hidden_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
        if (file.descriptor_ < 0) return file.failure();
        file.state_ = State::Hidden;
    }
    if (file.replaces_) fchmod(file.descriptor_, old.st_mode & ACCESSPERMS);
    return file;
}

PendingFile::PendingFile(PendingFile&& other) noexcept
    : path_(std::move(other.path_)),
      destination_(std::move(other.destination_)),
      hidden_(std::move(other.hidden_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      replaces_(other.replaces_),
      state_(std::exchange(other.state_, State::Direct)) {}

PendingFile::~PendingFile() {
    if (descriptor_ >= 0) close(descriptor_);
    if (state_ == State::Hidden || state_ == State::Exchanged) unlink(hidden_.c_str());
}

Error PendingFile::failure() const { return {fmt::format("cannot write '{}': {}", path_, std::strerror(errno))}; }

Status PendingFile::append(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
        if (count < 0 && errno != EINTR) return failure();
        if (count > 0) bytes.remove_prefix(count);
    }
    return Ok{};
}

bool PendingFile::collides_with(const PendingFile& other) const {
    return state_ != State::Direct && destination_ == other.destination_;
}

Status PendingFile::finish() {
    // The old contents go only once the new ones would survive a power cut.
    if (replaces_ && state_ != State::Direct && fdatasync(descriptor_) != 0) return failure();
    if (state_ == State::Nameless) {
        const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
        if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, hidden_.c_str(), AT_SYMLINK_FOLLOW) != 0) return failure();
        state_ = State::Hidden;
    }
    if (close(std::exchange(descriptor_, -1)) != 0) return failure();
    return Ok{};
}

Status PendingFile::publish() {
    if (state_ == State::Direct) return Ok{};
    if (replaces_ && swap_names(hidden_, destination_)) {
        state_ = State::Exchanged;
        return Ok{};
    }
    if (rename(hidden_.c_str(), destination_.c_str()) != 0) return failure();
    state_ = State::Created;
    return Ok{};
}

void PendingFile::retract() {
    if (state_ == State::Exchanged) swap_names(hidden_, destination_);
    if (state_ == State::Created && !replaces_) unlink(destination_.c_str());
}

Status PendingFile::commit(std::span<PendingFile> files) {
    for (PendingFile& file : files) WEFT_TRY(file.finish());
    for (PendingFile& file : files) {
        Status published = file.publish();
        if (published) continue;
        for (PendingFile& earlier : files) earlier.retract();
        return published;
    }
    return Ok{};
}

Status write_file(const std::string& path, std::string_view bytes) {
    PendingFile file = WEFT_TRY(PendingFile::create(path));
    WEFT_TRY(file.append(bytes));
    return PendingFile::commit({&file, 1});
}

}  // namespace weft
