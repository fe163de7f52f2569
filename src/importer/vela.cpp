#include "importer/vela.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "importer/estimate.h"
#include "importer/flat.h"
#include "importer/model.h"
#include "support/files.h"

namespace weft::importer {
namespace {

namespace fs = std::filesystem;

constexpr int kStopSignals[] = {SIGHUP, SIGINT, SIGTERM};

/// Holds back the signals that ask the process to stop, so that it can tidy up first. They arrive when this ends.
class HeldSignals {
  public:
    HeldSignals() {
        sigemptyset(&held_);
        for (const int stop : kStopSignals) {
            struct sigaction action{};
            if (sigaction(stop, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&held_, stop);
        }
        pthread_sigmask(SIG_BLOCK, &held_, &before_);
    }
    HeldSignals(const HeldSignals&) = delete;
    HeldSignals& operator=(const HeldSignals&) = delete;
    ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

    const sigset_t& before() const { return before_; }

    /// Waits a moment for one.
    bool await() const {
        constexpr timespec kMoment = {.tv_nsec = 10'000'000};
        const int stop = sigtimedwait(&held_, nullptr, &kMoment);
        return stop > 0 && raise(stop) == 0;
    }

  private:
    sigset_t held_{};
    sigset_t before_{};
};

class TemporaryFolder {
  public:
    TemporaryFolder() : path_(fs::absolute(fs::temp_directory_path()) / "weft-vela-XXXXXX") {
        if (mkdtemp(path_.data()) == nullptr) refuse("cannot make the folder '{}': {}", path_, std::strerror(errno));
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() {
        std::error_code ignored;
        fs::remove_all(path_, ignored);
    }

    std::string operator/(const char* name) const { return path_ + "/" + name; }

  private:
    std::string path_;
};

/// A bare name is left for PATH.
std::string find_vela() {
    if (const char* chosen = std::getenv("WEFT_VELA"); chosen != nullptr && *chosen != 0) return chosen;
    std::error_code ignored;
    const std::string beside = fs::read_symlink("/proc/self/exe", ignored).replace_filename("vela");
    return access(beside.c_str(), X_OK) == 0 ? beside : "vela";
}

/// Gives the status of `waitpid`. No shell sees the words.
int run(std::vector<std::string> words, const std::string& log, const HeldSignals& signals) {
    std::vector<char*> pointers;
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC,
                                     S_IRUSR | S_IWUSR);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &signals.before());
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t child = 0;
    const int failure = posix_spawnp(&child, pointers[0], &actions, &attributes, pointers.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (failure != 0) {
        throw Error{
            fmt::format("it has yet to be compiled, and '{}' does not start: {}", words[0], std::strerror(failure)),
            {},
            "install Arm's Vela with 'pip install ethos-u-vela', or set WEFT_VELA to it"};
    }
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(child, &status, WNOHANG)) != child;) {
        if (ended < 0) refuse("cannot wait for Vela: {}", std::strerror(errno));
        if (signals.await()) kill(child, SIGKILL);
    }
    return status;
}

std::string last_lines(const std::string& log) {
    constexpr int kLines = 8;
    const Result<std::string> read = read_file(log);
    std::string_view text = read ? std::string_view(*read) : "";
    std::string lines;
    for (int count = 0; count < kLines && !text.empty(); text.remove_suffix(text.empty() ? 0 : 1)) {
        const std::string_view line = text.substr(text.rfind('\n') + 1);
        text.remove_suffix(line.size());
        if (line.empty()) continue;
        lines.insert(0, fmt::format("\n  {}", line));
        ++count;
    }
    return lines;
}

std::map<std::string, std::string> reasons_in(const std::string& log) {
    constexpr std::string_view kOperator = "Warning (supported operators) operator: ", kReason = "\nReason: ";
    const Result<std::string> read = read_file(log);
    const std::string_view text = read ? std::string_view(*read) : "";
    const auto up_to = [&](size_t start, const char* ends) {
        return printable(text.substr(start, text.find_first_of(ends, start) - start));
    };
    std::map<std::string, std::string> reasons;
    for (size_t at = text.find(kOperator); at != std::string_view::npos; at = text.find(kOperator, at + 1)) {
        const size_t reason = text.find(kReason, at);
        if (reason == std::string_view::npos) break;
        reasons.try_emplace(up_to(at + kOperator.size(), ", \n"), "Vela says: " + up_to(reason + kReason.size(), "\n"));
    }
    return reasons;
}

/// Vela heeds only the last list of operators to ignore, so the user's joins Weft's.
std::vector<std::string> with_ignored(const std::vector<std::string>& flags, std::vector<std::string> withheld) {
    constexpr std::string_view kFlag = "--ignore-ops";
    std::vector<std::string> words;
    for (size_t i = 0; i < flags.size(); ++i) {
        if (flags[i] == kFlag && i + 1 < flags.size()) {
            withheld.push_back(flags[++i]);
        } else if (flags[i].starts_with(fmt::format("{}=", kFlag))) {
            withheld.push_back(flags[i].substr(kFlag.size() + 1));
        } else {
            words.push_back(flags[i]);
        }
    }
    if (!withheld.empty()) words.push_back(fmt::format("{}={}", kFlag, fmt::join(withheld, ",")));
    return words;
}

}  // namespace

Compiled compile_with_vela(std::string_view model, const std::string& npu, const std::vector<std::string>& flags,
                           const std::vector<std::string>& withheld) {
    const HeldSignals signals;  // First, so that the folder has gone when they arrive.
    const TemporaryFolder folder;
    const std::string source = folder / (identifier_of(model) == "TOSA" ? "model.tosa" : "model.tflite");
    if (const Status written = write_file(source, model); !written) throw Error(written.error());
    std::vector<std::string> words = with_ignored(flags, withheld);
    words.insert(words.begin(), {find_vela(), source});
    words.insert(words.end(), {"--accelerator-config", npu, "--output-format", "tflite", "--output-dir", folder / "out",
                               kEstimateFlag});
    int status = run(words, folder / "log", signals);
    words.pop_back();  // Writing the estimate fails on some models that compile, such as those with names not in UTF-8.
    if (status != 0) status = run(words, folder / "log", signals);
    Result<std::string> compiled = read_file(folder / "out/model_vela.tflite");
    if (status == 0 && compiled)
        return {std::move(*compiled), reasons_in(folder / "log"), estimate_in_folder(folder / "out")};
    refuse("Vela {}{}",
           WIFSIGNALED(status) ? fmt::format("ended with signal {}", WTERMSIG(status)) : "cannot compile it",
           last_lines(folder / "log"));
}

}  // namespace weft::importer
