#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compiler/ir/text.h"

namespace weft::ir {
namespace {

std::string quoted(std::string_view text) {
    std::string out = "\"";
    for (const char c : text) {
        if (c == '"' || c == '\\' || c == '\n') out += '\\';
        out += c == '\n' ? 'n' : c;
    }
    return out + '"';
}

bool is_identifier(std::string_view name) {
    const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    return !name.empty() && (name[0] < '0' || name[0] > '9') && std::all_of(name.begin(), name.end(), is_word);
}

/// What the text calls each buffer or parameter: its name where that is the first such identifier, else its number.
template <typename Named>
std::vector<std::string> handles_of(const std::vector<Named>& items) {
    std::vector<std::string> handles;
    for (const Named& item : items) {
        const bool usable = is_identifier(item.name) && std::count(handles.begin(), handles.end(), item.name) == 0;
        handles.push_back(usable ? item.name : std::to_string(handles.size()));
    }
    return handles;
}

/// Invalid kernels are printed too, since those are the ones that people need to see.
std::string item_of(const std::vector<std::string>& items, uint64_t index) {
    return index < items.size() ? items[index] : "?";
}

std::string literal(Scalar value) {
    return is_float(value.type) && std::isnan(value.as_float()) ? fmt::format("{:#x}", value.bits) : value.to_string();
}

class Printer {
  public:
    explicit Printer(const Kernel& kernel)
        : kernel_(kernel), buffers_(handles_of(kernel.buffers)), parameters_(handles_of(kernel.parameters)) {}

    std::string print() {
        header();
        arguments(kernel_.body);
        for (size_t i = 0; i < buffers_.size(); ++i) declare(kernel_.buffers[i], buffers_[i]);
        for (size_t i = 0; i < parameters_.size(); ++i) declare(kernel_.parameters[i], parameters_[i]);
        body(kernel_.body, "");
        return out_ + '\n';
    }

  private:
    void header() {
        const auto triple = [&](std::string_view word, const std::array<uint32_t, 3>& sizes) {
            out_ += fmt::format(" {}({}, {}, {})", word, sizes[0], sizes[1], sizes[2]);
        };
        out_ = "kernel " + (is_identifier(kernel_.name) ? kernel_.name : quoted(kernel_.name));
        if (!kernel_.label.empty()) out_ += ' ' + quoted(kernel_.label);
        triple("group", kernel_.group);
        if (kernel_.grid_limit != Kernel().grid_limit) triple("grid_limit", kernel_.grid_limit);
        if (kernel_.strict_float) out_ += " strict_float";
        if (kernel_.small_indices) out_ += " small_indices";
        if (kernel_.least_resident > 0) out_ += fmt::format(" resident {}", kernel_.least_resident);
    }

    void declaration(std::string_view start, const std::string& handle, const std::string& name, Type type) {
        out_ += fmt::format("    {}{}{}: {}", start, handle, handle == name ? "" : ' ' + quoted(name), name_of(type));
    }

    void declare(const Buffer& buffer, const std::string& handle) {
        declaration("buffer @", handle, buffer.name, buffer.type);
        out_ += fmt::format(" {}{}", name_of(buffer.space), buffer.written ? " written" : "");
        if (buffer.alignment != 1) out_ += fmt::format(" align {}", buffer.alignment);
        if (buffer.size_parameter) out_ += " size $" + item_of(parameters_, *buffer.size_parameter);
        if (buffer.size != buffer.data.size()) out_ += fmt::format(" size {}", buffer.size);
        for (size_t i = 0; i < buffer.data.size(); ++i) {
            out_ += (i == 0 ? " data(" : ", ") + literal({buffer.type, buffer.data[i]});
        }
        out_ += buffer.data.empty() ? "\n" : ")\n";
    }

    void declare(const Parameter& parameter, const std::string& handle) {
        declaration("parameter $", handle, parameter.name, parameter.type);
        if (parameter.low != INT64_MIN) out_ += fmt::format(" low {}", parameter.low);
        if (parameter.high != INT64_MAX) out_ += fmt::format(" high {}", parameter.high);
        if (parameter.multiple_of != 1) out_ += fmt::format(" multiple_of {}", parameter.multiple_of);
        out_ += '\n';
    }

    std::string define(const Values& values) {
        std::string text;
        for (const Value value : values) {
            const std::string& name = names_[value] = fmt::format("%{}", defined_++);
            text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", name, name_of(kernel_.types.at(value)));
        }
        return text;
    }

    void uses(const Values& values) {
        const char* separator = " ";
        for (const Value value : values) {
            const auto found = names_.find(value);
            out_ += separator + (found == names_.end() ? fmt::format("%undefined_{}", value) : found->second);
            separator = ", ";
        }
    }

    std::string immediate(const Instruction& instruction) const {
        const uint64_t value = instruction.immediate;
        if (is_access(instruction.op)) return " @" + item_of(buffers_, value);
        if (is_matrix(instruction.op)) return fmt::format(" {}", value);
        switch (instruction.op) {
            case Op::Parameter: return " $" + item_of(parameters_, value);
            case Op::LocalId:
            case Op::GroupId:
            case Op::GridSize: return ' ' + item_of({"x", "y", "z"}, value);
            case Op::Stride:
            case Op::InBounds:
                return fmt::format(" @{} {}", item_of(buffers_, Place::of(value).buffer), Place::of(value).axis);
            case Op::Print: return ' ' + quoted(item_of(kernel_.formats, value));
            case Op::DotProduct:
            case Op::Lanes: return fmt::format(" {}", value);
            default: return "";
        }
    }

    void arguments(const Region& region) {
        out_ += region.arguments.empty() ? " {\n" : " { (" + define(region.arguments) + ")\n";
    }

    void body(const Region& region, const std::string& outer) {
        const std::string indent = outer + "    ";
        for (const Instruction& instruction : region.body) line(instruction, indent);
        if (!region.yields.empty()) {
            out_ += indent + "yield";
            uses(region.yields);
            out_ += '\n';
        }
        out_ += outer + '}';
    }

    void line(const Instruction& instruction, const std::string& indent) {
        if (instruction.op == Op::Const) {
            const Scalar value{kernel_.types.at(instruction.result()), instruction.immediate};
            names_[instruction.result()] =
                value.type == Type::Bool ? literal(value) : fmt::format("{}({})", name_of(value.type), literal(value));
            return;
        }
        out_ += indent + (instruction.results.empty() ? "" : define(instruction.results) + " = ");
        out_ += info_of(instruction.op).name;
        if ((instruction.flags & flag::kPlain) != 0) out_ += ".plain";
        if ((instruction.flags & flag::kStreaming) != 0) out_ += ".streaming";
        if ((instruction.flags & flag::kDeferred) != 0) out_ += ".deferred";
        out_ += immediate(instruction);
        uses(instruction.operands);
        for (const Region& region : instruction.regions) {
            const bool is_else = instruction.op == Op::If && &region != instruction.regions.data();
            if (is_else && region.body.empty() && region.yields.empty()) break;
            arguments(region);
            body(region, indent);
        }
        out_ += '\n';
    }

    const Kernel& kernel_;
    std::vector<std::string> buffers_;
    std::vector<std::string> parameters_;
    std::unordered_map<Value, std::string> names_;
    uint32_t defined_ = 0;
    std::string out_;
};

}  // namespace

std::string_view name_of(Space space) {
    constexpr std::array<std::string_view, 4> kNames = {"global", "shared", "private", "constant"};
    return kNames.at(static_cast<size_t>(space));
}

std::string print(const Kernel& kernel) { return Printer(kernel).print(); }

}  // namespace weft::ir
