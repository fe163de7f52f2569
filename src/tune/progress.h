#pragma once

#include <csignal>
#include <string>

#include "job/timing.h"

namespace weft::tools {

/// A time budget that Ctrl-C cuts short, shown as a bar where the standard error is a terminal.
class Progress {
  public:
    explicit Progress(double seconds);
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    /// Call it once there is a result to save. Until then Ctrl-C ends the process as usual, and so does a second one.
    static void catch_interrupt();
    static bool is_interrupted();
    /// Redraws the bar, and says whether more than `reserve` of the budget is left.
    bool go_on(double reserve = 0);
    void set_status(std::string status) { status_ = std::move(status); }
    /// On the standard output, above the bar.
    void print(const std::string& line) const;

  private:
    void erase() const;

    double seconds_;
    Stopwatch stopwatch_;
    bool is_terminal_;
    std::string status_;
    struct sigaction before_ = {};
};

}  // namespace weft::tools
