#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <unordered_map>

#include "compiler/ir/text.h"

namespace weft::ir {
namespace {

struct Token {
    std::string text;  ///< A word, one punctuation mark, "\n", or '"' and a string's contents. Empty at the end.
    Location location;
};

bool is_word_part(unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_.+-%@$").find(static_cast<char>(c)) != std::string_view::npos;
}

std::vector<Token> tokens_of(std::string_view text) {
    std::vector<Token> tokens;
    Location location{.line = 1};
    size_t line_start = 0;
    for (size_t i = 0; i < text.size();) {
        location.column = static_cast<uint32_t>(i - line_start + 1);
        if (text.substr(i).starts_with("//")) {
            i = std::min(text.find('\n', i), text.size());
            continue;
        }
        std::string token(1, text[i++]);
        if (token == "\"") {
            for (; i < text.size() && text[i] != '"'; ++i) {
                const bool escaped = text[i] == '\\' && i + 1 < text.size();
                if (escaped) ++i;
                token += escaped && text[i] == 'n' ? '\n' : text[i];
            }
            ++i;
        } else if (is_word_part(token[0])) {
            while (i < text.size() && is_word_part(text[i])) token += text[i++];
        }
        if (token != " ") tokens.push_back({token, location});
        if (token == "\n") {
            ++location.line;
            line_start = i;
        }
    }
    tokens.push_back({"", location});
    return tokens;
}

template <typename Number, typename... Base>
bool read_number(std::string_view text, Number& number, Base... base) {
    const char* end = std::to_address(text.end());
    const auto parsed = std::from_chars(std::to_address(text.begin()), end, number, base...);
    return parsed.ec == std::errc() && parsed.ptr == end;
}

/// Keeps the first error and then stands at the end of the text, which ends every loop.
class Parser {
  public:
    explicit Parser(std::string_view text) : tokens_(tokens_of(text)) {}

    Result<Kernel> parse() {
        skip_lines();
        header();
        Region body = region();
        skip_lines();
        if (!peek().empty()) fail("the end of the text");
        if (error_) return *error_;
        body.body.insert(body.body.begin(), constants_.begin(), constants_.end());
        kernel_.body = std::move(body);
        return std::move(kernel_);
    }

  private:
    const std::string& peek() const { return tokens_[next_].text; }

    std::string take() { return peek().empty() ? "" : tokens_[next_++].text; }

    bool accept(std::string_view text) {
        if (peek() != text) return false;
        ++next_;
        return true;
    }

    void fail(std::string_view wanted) {
        if (!error_) error_ = Error{fmt::format("expected {}, not '{}'", wanted, peek()), tokens_[next_].location};
        next_ = tokens_.size() - 1;
    }

    void expect(std::string_view text) {
        if (!accept(text)) fail(text == "\n" ? "the end of the line" : fmt::format("'{}'", text));
    }

    void skip_lines() {
        while (peek() == "\n") ++next_;
    }

    /// Takes the token that `value` was read from, or fails if there is no value.
    template <typename T>
    T taken(std::optional<T> value, std::string_view wanted) {
        if (!value) fail(wanted);
        take();
        return value.value_or(T{});
    }

    template <typename Number>
    Number number() {
        Number value{};
        return taken(read_number(peek(), value) ? std::optional(value) : std::nullopt, "a number");
    }

    Type type() { return taken(type_named(peek()), "a type"); }

    std::string string_or(const std::string& absent) { return peek().starts_with('"') ? take().substr(1) : absent; }

    /// A value, buffer or parameter that is already declared.
    uint32_t known(char sigil) {
        const auto found = names_.find(peek());
        const bool usable = peek().starts_with(sigil) && found != names_.end();
        return taken(usable ? std::optional(found->second) : std::nullopt, fmt::format("a known {}name", sigil));
    }

    std::string declare(char sigil, size_t number) {
        if (!peek().starts_with(sigil)) {
            fail(fmt::format("a {}name", sigil));
            return "";
        }
        names_[peek()] = static_cast<uint32_t>(number);
        return take().substr(1);
    }

    Scalar literal(Type type) {
        uint64_t bits = 0;
        if (peek().starts_with("0x") && read_number(peek().substr(2), bits, 16)) {
            take();
            return Scalar::of_bits(type, bits);
        }
        if (type == Type::F64) return Scalar::of_float(type, number<double>());
        if (is_float(type)) return Scalar::of_float(type, number<float>());
        if (is_signed(type)) return Scalar::of_int(type, number<int64_t>());
        if (is_unsigned(type)) return Scalar::of_bits(type, number<uint64_t>());
        if (accept("true")) return Scalar::of_bool(true);
        expect("false");
        return Scalar::of_bool(false);
    }

    std::array<uint32_t, 3> triple() {
        std::array<uint32_t, 3> sizes = {};
        for (size_t axis = 0; axis < 3; ++axis) {
            expect(axis == 0 ? "(" : ",");
            sizes.at(axis) = number<uint32_t>();
        }
        expect(")");
        return sizes;
    }

    void header() {
        expect("kernel");
        kernel_.name = peek().starts_with('"') ? take().substr(1) : take();
        kernel_.label = string_or("");
        if (accept("group")) kernel_.group = triple();
        if (accept("grid_limit")) kernel_.grid_limit = triple();
        kernel_.strict_float = accept("strict_float");
        kernel_.small_indices = accept("small_indices");
        if (accept("resident")) kernel_.least_resident = number<uint32_t>();
    }

    Space space() {
        for (const Space space : {Space::Global, Space::Shared, Space::Private, Space::Constant}) {
            if (accept(name_of(space))) return space;
        }
        fail("global, shared, private or constant");
        return Space::Global;
    }

    void buffer() {
        Buffer buffer{.name = string_or(declare('@', kernel_.buffers.size()))};
        expect(":");
        buffer.type = type();
        buffer.space = space();
        buffer.written = accept("written");
        if (accept("align")) buffer.alignment = number<uint32_t>();
        while (accept("size")) {
            if (peek().starts_with('$')) {
                size_parameters_.emplace_back(kernel_.buffers.size(), next_++);
            } else {
                buffer.size = number<uint32_t>();
            }
        }
        if (accept("data")) {
            expect("(");
            do buffer.data.push_back(literal(buffer.type).bits);
            while (accept(","));
            expect(")");
            buffer.size = static_cast<uint32_t>(buffer.data.size());
        }
        kernel_.buffers.push_back(std::move(buffer));
    }

    void parameter() {
        Parameter parameter{.name = string_or(declare('$', kernel_.parameters.size()))};
        expect(":");
        parameter.type = type();
        if (accept("low")) parameter.low = number<int64_t>();
        if (accept("high")) parameter.high = number<int64_t>();
        if (accept("multiple_of")) parameter.multiple_of = number<uint32_t>();
        kernel_.parameters.push_back(std::move(parameter));
    }

    void declarations() {
        for (skip_lines(); peek() == "buffer" || peek() == "parameter"; skip_lines()) {
            take() == "buffer" ? buffer() : parameter();
            expect("\n");
        }
        // A buffer's size may name a parameter that is declared below it.
        const size_t resume = next_;
        for (const auto& [buffer, token] : std::exchange(size_parameters_, {})) {
            next_ = token;
            kernel_.buffers[buffer].size_parameter = known('$');
        }
        next_ = error_ ? tokens_.size() - 1 : resume;
    }

    Values definitions() {
        Values values;
        do {
            declare('%', kernel_.types.size());
            expect(":");
            values.push_back(kernel_.new_value(type()));
        } while (accept(","));
        return values;
    }

    Value constant(Scalar value) {
        for (const Instruction& made : constants_) {
            if (Scalar{kernel_.type_of(made.result()), made.immediate} == value) return made.result();
        }
        constants_.push_back({.op = Op::Const, .immediate = value.bits, .results = {kernel_.new_value(value.type)}});
        return constants_.back().result();
    }

    Value operand() {
        if (peek() == "true" || peek() == "false") return constant(literal(Type::Bool));
        if (!type_named(peek())) return known('%');
        const Type literal_type = type();
        expect("(");
        const Scalar value = literal(literal_type);
        expect(")");
        return constant(value);
    }

    Values operands() {
        Values values;
        if (peek() == "\n" || peek() == "{") return values;
        do values.push_back(operand());
        while (accept(","));
        return values;
    }

    uint64_t immediate(const Instruction& instruction) {
        if (is_access(instruction.op)) return known('@');
        if (is_matrix(instruction.op)) return number<uint64_t>();
        switch (instruction.op) {
            case Op::Const:
                return literal(instruction.results.empty() ? Type::I32 : kernel_.type_of(instruction.result())).bits;
            case Op::Parameter: return known('$');
            case Op::LocalId:
            case Op::GroupId:
            case Op::GridSize:
                if (accept("x")) return 0;
                if (accept("y")) return 1;
                expect("z");
                return 2;
            case Op::Stride:
            case Op::InBounds: return Place{known('@'), number<uint32_t>()}.immediate();
            case Op::Print: kernel_.formats.push_back(string_or("")); return kernel_.formats.size() - 1;
            case Op::DotProduct:
            case Op::Lanes: return number<uint32_t>();
            default: return 0;
        }
    }

    void operation(Instruction& instruction) {
        std::string_view word = peek();
        for (const auto& [suffix, bit] :
             {std::pair{".deferred", flag::kDeferred}, {".streaming", flag::kStreaming}, {".plain", flag::kPlain}}) {
            if (!word.ends_with(suffix)) continue;
            word.remove_suffix(std::string_view(suffix).size());
            instruction.flags |= bit;
        }
        instruction.op = taken(op_named(word), "an operation");
    }

    Instruction instruction() {
        Instruction instruction;
        if (peek().starts_with('%')) {
            instruction.results = definitions();
            expect("=");
        }
        operation(instruction);
        instruction.immediate = immediate(instruction);
        instruction.operands = operands();
        while (peek() == "{") instruction.regions.push_back(region());
        if (instruction.op == Op::If && instruction.regions.size() == 1) instruction.regions.emplace_back();
        expect("\n");
        return instruction;
    }

    Region region() {
        Region region;
        expect("{");
        if (accept("(")) {
            region.arguments = definitions();
            expect(")");
        }
        declarations();
        for (; !peek().empty() && peek() != "}" && peek() != "yield"; skip_lines()) {
            region.body.push_back(instruction());
        }
        if (accept("yield")) region.yields = operands();
        skip_lines();
        expect("}");
        return region;
    }

    std::vector<Token> tokens_;
    size_t next_ = 0;
    std::optional<Error> error_;
    Kernel kernel_;
    std::unordered_map<std::string, uint32_t> names_;  ///< With their sigils.
    std::vector<Instruction> constants_;
    std::vector<std::pair<size_t, size_t>> size_parameters_;  ///< A buffer, and the token that names its size.
};

}  // namespace

Result<Kernel> parse(std::string_view text) { return Parser(text).parse(); }

}  // namespace weft::ir
