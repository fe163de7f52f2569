#include "bundler/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>

#include "support/files.h"

namespace weft {
namespace {

/// Each shard has its share of the limit, so that making room reads only a part of the cache.
constexpr uint32_t kShards = 16;
constexpr uint32_t kDefaultMegabytes = 512;
constexpr std::string_view kSuffix = ".weft-entry";

std::string variable(const char* name) {
    const char* value = secure_getenv(name);
    return value == nullptr ? "" : value;
}

std::string default_folder() {
    if (const std::string caches = variable("XDG_CACHE_HOME"); caches.starts_with('/')) return caches + "/weft";
    const std::string home = variable("HOME");
    return home.empty() ? "" : home + "/.cache/weft";
}

void make_folders(const std::string& path) {
    for (size_t end = 0; end != std::string::npos;) {
        end = path.find('/', end + 1);
        mkdir(path.substr(0, end).c_str(), S_IRWXU);
    }
}

/// A file is its seal and then its payload. The seal covers the key too, so a file under the wrong name is a miss.
std::string seal_of(const Digest& key, std::string_view payload) {
    const Digest both[] = {key, sha256(payload.data(), payload.size())};
    const Digest seal = sha256(both, sizeof both);
    return {seal.begin(), seal.end()};
}

void shrink(const std::string& shard, uint64_t max_bytes) {
    struct Stored {
        std::pair<time_t, long> used;
        uint64_t bytes;
        std::string name;
    };
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(shard.c_str()), closedir);
    if (!folder) return;
    std::vector<Stored> files;
    while (const dirent* item = readdir(folder.get())) {
        struct stat status{};
        if (!std::string_view(item->d_name).ends_with(kSuffix)) continue;
        if (fstatat(dirfd(folder.get()), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
        files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, uint64_t(status.st_size), item->d_name});
    }
    std::sort(files.begin(), files.end(), [](const Stored& a, const Stored& b) { return a.used > b.used; });
    uint64_t total = 0;
    for (const Stored& file : files) {
        total += file.bytes;
        if (total > max_bytes) unlinkat(dirfd(folder.get()), file.name.c_str(), 0);
    }
}

}  // namespace

DiskCache DiskCache::from_environment() {
    if (variable("WEFT_CACHE") == "0") return disabled();
    const std::string folder = variable("WEFT_CACHE_DIR");
    const std::string limit = variable("WEFT_CACHE_MB");
    uint32_t megabytes = kDefaultMegabytes;
    std::from_chars(limit.data(), limit.data() + limit.size(), megabytes);
    return {folder.empty() ? default_folder() : folder, uint64_t{megabytes} << 20U};
}

std::string DiskCache::shard_of(const Digest& key) const { return fmt::format("{}/{:x}", folder_, key[0] % kShards); }

std::string DiskCache::path_of(const Digest& key) const {
    return fmt::format("{}/{}{}", shard_of(key), to_hex(key.data(), key.size()), kSuffix);
}

std::optional<std::vector<uint8_t>> DiskCache::find(const Digest& key) const {
    const std::string path = path_of(key);
    struct stat status{};
    if (!enabled() || lstat(path.c_str(), &status) != 0) return std::nullopt;
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid()) return std::nullopt;  // It holds code that will run.
    const Result<std::string> file = read_file(path);
    if (!file || file->size() < sizeof(Digest)) return std::nullopt;
    const std::string_view payload = std::string_view(*file).substr(sizeof(Digest));
    if (!file->starts_with(seal_of(key, payload))) return std::nullopt;
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return std::vector<uint8_t>(payload.begin(), payload.end());
}

void DiskCache::store(const Digest& key, const std::vector<uint8_t>& bytes) const {
    const uint64_t shard_bytes = max_bytes_ / kShards;
    if (!enabled() || sizeof(Digest) + bytes.size() > shard_bytes) return;
    const std::string payload(bytes.begin(), bytes.end());
    make_folders(shard_of(key));
    unlink(path_of(key).c_str());  // Whatever is there was a miss, and may not be a plain file.
    if (write_file(path_of(key), seal_of(key, payload) + payload)) shrink(shard_of(key), shard_bytes);
}

std::string to_hex(const uint8_t* bytes, size_t count) {
    std::string text;
    for (size_t i = 0; i < count; ++i) text += fmt::format("{:02x}", bytes[i]);
    return text;
}

}  // namespace weft
