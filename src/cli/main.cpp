#include <fmt/core.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>

#include "cli/commands.h"

namespace weft::tools {
namespace {

/// Whether it begins "FILE:LINE:COLUMN:", where editors look for it.
bool has_location(const std::string& message) {
    std::string_view head = std::string_view(message).substr(0, message.find(": "));
    for (int numbers = 0; numbers < 2; ++numbers) {
        const size_t colon = head.find_last_not_of("0123456789");
        if (colon == std::string_view::npos || head[colon] != ':' || colon + 1 == head.size()) return false;
        head = head.substr(0, colon);
    }
    return true;
}

int refuse(const Error& error) {
    std::fflush(stdout);
    std::string text = (has_location(error.message) ? "" : "weft: ") + error.message;
    if (!text.ends_with('\n')) text += '\n';
    if (!error.remedy.empty()) text += "help: " + error.remedy + '\n';
    std::fputs(text.c_str(), stderr);
    return kExitRefused;
}

int execute(int count, char** words) {
    const CommandLine line = parse_command_line(count, words);
    if (line.command == nullptr) return line.exit_status;
    const Status status = line.command(line.options);
    if (!status) return refuse(status.error());
    if (std::fflush(stdout) != 0) return refuse({fmt::format("cannot write the output: {}", std::strerror(errno))});
    return 0;
}

}  // namespace
}  // namespace weft::tools

int main(int count, char** words) {
    std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then fails the write, as a full disk does.
    // Mesa's layer that orders Vulkan devices looks for a Wayland display, and prints an error where there can be none.
    if (std::getenv("XDG_RUNTIME_DIR") == nullptr) setenv("NODEVICE_SELECT", "1", 0);
    try {
        return weft::tools::execute(count, words);
    } catch (const std::bad_alloc&) {
        return weft::tools::refuse({"out of memory"});
    } catch (const std::exception& error) {
        return weft::tools::refuse({error.what()});
    }
}
