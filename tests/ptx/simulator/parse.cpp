#include <algorithm>
#include <cstring>
#include <sstream>

#include "simulator.h"

namespace weft::simulator {
namespace {

constexpr uint64_t kPoison = 0xCDCDCDCDCDCDCDCD;

std::vector<std::string> split(std::string text, std::string_view separators) {
    std::replace_if(
        text.begin(), text.end(), [&](char c) { return separators.find(c) != std::string_view::npos; }, ' ');
    std::istringstream stream(text);
    std::vector<std::string> words;
    for (std::string word; stream >> word;) words.push_back(word);
    return words;
}

std::optional<Type> type_of(std::string suffix) {
    if (suffix == "pred") return Type::Bool;
    if (suffix[0] == 's') suffix[0] = 'i';
    if (suffix[0] == 'b' && suffix != "bf16") suffix[0] = 'u';
    return type_named(suffix);
}

uint64_t number(const std::string& text) {
    if (text.starts_with("0f") || text.starts_with("0d")) return std::stoull(text.substr(2), nullptr, 16);
    return std::stoull(text, nullptr, 0);
}

class Parser {
  public:
    explicit Parser(Module& module) : module_(module) {}

    void line(const std::string& text) {
        const std::vector<std::string> words = split(text, ",;()[]{}=");
        if (words.empty()) return;
        if (words[0] == ".visible") function_ = &module_.functions[words[2]];
        if (words[0] == ".global" || words[0] == ".const") return table(words);
        if (words[0] == ".local") {
            function_->initial[slot(words[4])] = function_->local_bytes;
            function_->local_bytes += (number(words[5]) + 15) / 16 * 16;
        }
        for (size_t i = 0; i < words.size(); ++i) {
            if (words[i] != ".param") continue;
            if (words[i + 1] == ".align") {
                parameter(words[i + 4], number(words[i + 5]));
            } else {
                parameter(words[i + 2], number(words[i + 1].substr(2)) / 8);
            }
        }
        if (words[0].back() == ':') {
            function_->initial[slot(words[0].substr(0, words[0].size() - 1))] = function_->code.size();
        } else if (words[0][0] != '.') {
            instruction(text);
        }
    }

  private:
    void table(const std::vector<std::string>& words) {
        const size_t bytes = number(words[3].substr(2)) / 8;
        std::vector<uint8_t>& data = module_.tables.emplace_back((words.size() - 5) * bytes);
        for (size_t i = 5; i < words.size(); ++i) {
            const uint64_t value = number(words[i]);
            std::memcpy(&data[(i - 5) * bytes], &value, bytes);
        }
        symbols_[words[4]] = reinterpret_cast<uint64_t>(data.data());
    }

    void parameter(const std::string& name, size_t bytes) {
        auto& all = function_->parameters;
        all.emplace_back(all.empty() ? 0 : (all.back().first + all.back().second + 7) / 8 * 8, bytes);
        function_->initial[slot(name)] = all.back().first;
    }

    Slot slot(const std::string& name) {
        const auto [entry, added] = function_->slots.emplace(name, function_->initial.size());
        const bool numeric = name[0] == '-' || (name[0] >= '0' && name[0] <= '9');
        if (added)
            function_->initial.push_back(numeric ? number(name) : symbols_.contains(name) ? symbols_[name] : kPoison);
        return entry->second;
    }

    void instruction(const std::string& text) {
        Instruction made{.text = text};
        const std::vector<std::string> words = split(text, ",;[]");
        auto word = words.begin();
        if (word->front() == '@') {
            made.guard_value = (*word)[1] != '!';
            made.guard = slot(word++->substr(made.guard_value ? 1 : 2));
        }
        for (const std::string& modifier : split(*word++, ".")) {
            made.modifiers.emplace_back(modifier);
            if (const auto type = type_of(modifier)) made.types.push_back(*type);
        }
        made.name = made.modifiers[0];
        for (bool in_braces = false; word != words.end(); ++word) {
            if (!in_braces) made.operands.emplace_back();
            in_braces = (in_braces || word->front() == '{') && word->back() != '}';
            const std::vector<std::string> parts = split(*word, "{}+");
            made.operands.back().push_back(slot(parts[0]));
            made.displacements.resize(made.operands.size(), parts.size() > 1 ? std::stoi(parts[1]) : 0);
        }
        function_->code.push_back(std::move(made));
    }

    Module& module_;
    Function* function_ = nullptr;
    std::map<std::string, uint64_t> symbols_ = {{"$shared", 0}};
};

}  // namespace

Module::Module(const std::string& text) {
    Parser parser(*this);
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) parser.line(line);
}

}  // namespace weft::simulator
