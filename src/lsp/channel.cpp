#include "lsp/channel.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace weft::lsp {
namespace {

bool await_input(int milliseconds) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    return poll(&input, 1, milliseconds) > 0;
}

/// The header may stand at the end of a line, after a body that was longer than its own header said.
std::optional<size_t> length_in(const std::string& line) {
    constexpr std::string_view kHeader = "Content-Length:";
    constexpr size_t kLongestBody = size_t{1} << 28U;
    const char* header = strcasestr(line.c_str(), kHeader.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
    if (header == nullptr) return std::nullopt;
    const size_t length = std::strtoull(header + kHeader.size(), nullptr, 10);
    return length <= kLongestBody ? std::optional(length) : std::nullopt;
}

}  // namespace

bool Channel::read_more() {
    char chunk[1U << 16U];
    while (true) {
        await_input(-1);  // The editor may have made the pipe non-blocking.
        const ssize_t count = read(STDIN_FILENO, chunk, sizeof chunk);
        if (count > 0) unread_.append(chunk, count);
        if (count >= 0 || (errno != EINTR && errno != EAGAIN)) return count > 0;
    }
}

std::optional<std::string> Channel::read_line() {
    while (unread_.find('\n') == std::string::npos) {
        if (!read_more()) return std::nullopt;
    }
    std::string line = unread_.substr(0, unread_.find('\n') + 1);
    unread_.erase(0, line.size());
    return line;
}

std::optional<std::string> Channel::receive() {
    std::optional<size_t> length;
    while (true) {
        const auto line = read_line();
        if (!line) return std::nullopt;
        if (length && (line == "\r\n" || line == "\n")) break;
        if (const auto stated = length_in(*line)) length = stated;
    }
    while (unread_.size() < *length) {
        if (!read_more()) return std::nullopt;
    }
    std::string body = unread_.substr(0, *length);
    unread_.erase(0, *length);
    return body;
}

bool Channel::has_input() const { return !unread_.empty() || await_input(0); }

void Channel::send(std::string_view body) {
    fmt::print("Content-Length: {}\r\n\r\n{}", body.size(), body);
    std::fflush(stdout);
}

}  // namespace weft::lsp
