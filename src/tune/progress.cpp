#include "tune/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

namespace weft::tools {
namespace {

constexpr size_t kBarWidth = 24;
constexpr size_t kUsualColumns = 80;

std::atomic<bool> interrupted = false;

size_t terminal_columns() {
    winsize size = {};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualColumns;
}

}  // namespace

Progress::Progress(double seconds) : seconds_(seconds), is_terminal_(isatty(STDERR_FILENO) != 0) {
    sigaction(SIGINT, nullptr, &before_);
}

void Progress::catch_interrupt() {
    struct sigaction action = {};
    action.sa_handler = [](int) { interrupted = true; };
    action.sa_flags = SA_RESTART | SA_RESETHAND;
    sigaction(SIGINT, &action, nullptr);
}

Progress::~Progress() {
    erase();
    sigaction(SIGINT, &before_, nullptr);
}

bool Progress::is_interrupted() { return interrupted; }

bool Progress::go_on(double reserve) {
    const double spent = std::min(stopwatch_.milliseconds() / 1000, seconds_);
    if (is_terminal_) {
        std::string bar(spent < seconds_ ? static_cast<size_t>(spent / seconds_ * kBarWidth) : kBarWidth, '#');
        bar.resize(kBarWidth, '.');
        const std::string line = fmt::format("[{}] {:.0f}/{:.0f} s  {}", bar, spent, seconds_, status_);
        fmt::print(stderr, "\r{}\x1b[K", line.substr(0, terminal_columns() - 1));
    }
    return spent < seconds_ * (1 - reserve) && !interrupted;
}

void Progress::print(const std::string& line) const {
    erase();
    fmt::print("{}\n", line);
    std::fflush(stdout);
}

void Progress::erase() const {
    if (is_terminal_) std::fputs("\r\x1b[K", stderr);
}

}  // namespace weft::tools
