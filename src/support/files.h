#pragma once

#include <span>
#include <string>
#include <string_view>

#include "support/result.h"

namespace weft {

/// Reads a file, or a pipe to its end.
Result<std::string> read_file(const std::string& path);

/// For text that people write. Refuses more than 64 MiB without reading on, unless the file starts with `exempt`.
Result<std::string> read_small_file(const std::string& path, std::string_view exempt = {});

/// What follows the last dot of the file's name, in lower case; empty when there is none.
std::string extension_of(std::string_view path);

/// A file that takes its name only once it is complete. Until then, and if it never does, `path` stays as it was.
/// A device or a pipe is written directly.
class PendingFile {
  public:
    static Result<PendingFile> create(const std::string& path);
    PendingFile(PendingFile&& other) noexcept;
    PendingFile& operator=(PendingFile&&) = delete;
    ~PendingFile();

    Status append(std::string_view bytes);

    /// Whether both would take the same name, however each was spelt.
    bool collides_with(const PendingFile& other) const;

    /// Gives every file its name, or none of them.
    static Status commit(std::span<PendingFile> files);

  private:
    enum class State : uint8_t { Direct, Nameless, Hidden, Created, Exchanged };

    explicit PendingFile(std::string path) : path_(std::move(path)) {}
    Error failure() const;
    Status finish();
    Status publish();
    void retract();

    std::string path_;         ///< As the user spelt it.
    std::string destination_;  ///< With links followed.
    std::string hidden_;       ///< Beside the destination. Once `Exchanged`, it holds the old contents.
    int descriptor_ = -1;
    bool replaces_ = false;
    State state_ = State::Direct;
};

/// Writes one file through a `PendingFile`.
Status write_file(const std::string& path, std::string_view bytes);

}  // namespace weft
