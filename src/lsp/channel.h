// The protocol's framing, on the standard input and output.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft::lsp {

class Channel {
  public:
    /// Waits for the next message and returns its body, or nothing at the end of the input. Skips what is no header.
    std::optional<std::string> receive();
    /// Whether the next message, or the end of the input, has begun to arrive.
    bool has_input() const;
    static void send(std::string_view body);

  private:
    bool read_more();
    std::optional<std::string> read_line();

    std::string unread_;
};

}  // namespace weft::lsp
