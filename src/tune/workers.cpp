#include "tune/workers.h"

#include <fmt/core.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <exception>
#include <list>

#include "job/timing.h"

namespace weft::tools {
namespace {

constexpr int kPollMs = 50;

/// Its exit status says whether what it sends is a result or an error's message.
[[noreturn]] void serve(int pipe, FunctionRef<Result<std::string>()> task) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Result<std::string> result = Error{};
    try {
        result = task();
    } catch (const std::exception& error) {
        result = Error{error.what()};
    }
    for (std::string_view rest = result ? *result : result.error().message; !rest.empty();) {
        const ssize_t sent = write(pipe, rest.data(), rest.size());
        if (sent < 0 && errno != EINTR) _exit(1);
        rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
    _exit(result ? 0 : 1);
}

class Worker {
  public:
    Worker(size_t number, FunctionRef<Result<std::string>()> task) : number_(number) {
        std::array<int, 2> ends = {-1, -1};
        if (pipe(ends.data()) == 0) process_ = fork();
        if (process_ == 0) serve(ends[1], task);
        if (process_ < 0) received_ = fmt::format("cannot start a process: {}", std::strerror(errno));
        pipe_ = ends[0];
        if (ends[1] >= 0) close(ends[1]);
    }
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    ~Worker() {
        if (process_ > 0) kill(process_, SIGKILL);
        if (process_ > 0) reap();
        if (pipe_ >= 0) close(pipe_);
    }

    size_t number() const { return number_; }
    pollfd watch() const { return {.fd = pipe_, .events = POLLIN}; }
    double seconds() const { return stopwatch_.milliseconds() / 1000; }

    /// Takes what has arrived, and gives the outcome once that is all.
    std::optional<Result<std::string>> collect() {
        if (process_ < 0) return Error{received_};
        std::string buffer(size_t{1} << 16U, '\0');
        for (pollfd ready = watch(); poll(&ready, 1, 0) > 0;) {
            const ssize_t count = read(pipe_, buffer.data(), buffer.size());
            if (count <= 0) return finish();
            received_.append(buffer.data(), count);
        }
        return std::nullopt;
    }

  private:
    Result<std::string> finish() {
        const int status = reap();
        if (WIFSIGNALED(status)) return Error{fmt::format("the compiler ended: {}", strsignal(WTERMSIG(status)))};
        if (WEXITSTATUS(status) != 0) return Error{received_};
        return std::move(received_);
    }

    int reap() {
        int status = 0;
        while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
        }
        process_ = -1;
        return status;
    }

    size_t number_;
    pid_t process_ = -1;
    int pipe_ = -1;
    std::string received_;
    Stopwatch stopwatch_;
};

}  // namespace

size_t count_cores() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::vector<Result<std::string>> run_in_workers(size_t count, double most_seconds_each,
                                                FunctionRef<Result<std::string>(size_t)> task,
                                                FunctionRef<bool()> go_on) {
    std::vector<Result<std::string>> results(count, Error{"the search ended first"});
    std::list<Worker> workers;
    for (size_t next = 0; (next < count || !workers.empty()) && go_on();) {
        for (; next < count && workers.size() < count_cores(); ++next) {
            const auto own_task = [&] { return task(next); };
            workers.emplace_back(next, own_task);
        }
        std::vector<pollfd> watched;
        for (const Worker& worker : workers) watched.push_back(worker.watch());
        poll(watched.data(), watched.size(), kPollMs);
        workers.remove_if([&](Worker& worker) {
            auto outcome = worker.collect();
            if (!outcome && worker.seconds() > most_seconds_each) outcome = Error{"it takes too long to compile"};
            if (outcome) results[worker.number()] = std::move(*outcome);
            return outcome.has_value();
        });
    }
    return results;
}

}  // namespace weft::tools
