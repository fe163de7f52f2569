// The objects follow WebAssembly's tool conventions, and are position-independent.
#include "compiler/targets/cpu/link_module.h"

#include <array>
#include <string>

#include "support/check.h"

namespace weft::cpu {
namespace {

using namespace std::string_literals;

enum class Section : uint8_t { Custom, Type, Import, Function, Export = 7, Code = 10, Data };
enum class External : uint8_t { Function, Table, Memory, Global };
enum class SymbolKind : uint8_t { Function, Data, Global, Section };
enum class Relocation : uint8_t { FunctionIndex = 0, GlobalIndex = 7, RelativeAddress = 11 };

constexpr uint8_t kSymbolTable = 8;
constexpr uint32_t kLocalSymbol = 0x2;
constexpr uint32_t kUndefinedSymbol = 0x10;
constexpr uint32_t kExplicitName = 0x40;
constexpr size_t kDataAlignment = 64;

// The module's imports, by their indices.
constexpr uint32_t kPrint = 0;
constexpr uint32_t kMemoryBase = 0;
constexpr uint32_t kStackPointer = 1;

class Reader {
  public:
    explicit Reader(std::string_view bytes = {}) : rest_(bytes) {}

    std::string_view rest() const { return rest_; }

    std::string_view take(size_t count) {
        WEFT_CHECK(count <= rest_.size());
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(count);
        return taken;
    }

    uint8_t byte() { return take(1)[0]; }

    /// A signed one comes out modulo 2^32.
    uint32_t number(bool is_signed = false) {
        uint64_t value = 0;
        for (unsigned shift = 0;; shift += 7) {
            const uint64_t next = byte();
            value |= (next & 0x7FU) << shift;
            if (next < 0x80) return value - (is_signed ? (next & 0x40U) << (shift + 1) : 0);
        }
    }

    std::string_view sized() { return take(number()); }

  private:
    std::string_view rest_;
};

std::string number(size_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
    return bytes + static_cast<char>(value);
}

std::string sized(std::string_view bytes) { return number(bytes.size()).append(bytes); }

/// The contents of a section.
struct List {
    uint32_t count = 0;
    std::string items;

    void add(std::string_view bytes, uint32_t how_many = 1) {
        count += how_many;
        items += bytes;
    }

    std::string as(Section section) const { return static_cast<char>(section) + sized(number(count) + items); }
};

struct Linked {
    List types, functions, exports, code;
    std::string data;
};

/// Adds one object to the module.
class Linker {
  public:
    Linker(Linked& module, std::string_view object) : module_(module) {
        Reader file(object.substr(8));
        while (!file.rest().empty()) {
            const auto section = static_cast<Section>(file.byte());
            Reader contents(file.sized());
            if (section != Section::Custom) {
                sections_.at(static_cast<size_t>(section)) = contents.rest();
            } else if (const std::string_view name = contents.sized(); name == "linking") {
                linking_ = contents;
            } else if (name.starts_with("reloc.")) {
                WEFT_CHECK(name == "reloc.CODE");
                relocations_ = contents;
            }
        }
    }

    void link() {
        read_imports();
        add_data();
        read_symbols();
        add_functions();
    }

  private:
    /// One that is missing is an empty list.
    std::string_view contents(Section section) const {
        const std::string_view bytes = sections_[static_cast<size_t>(section)];
        return bytes.empty() ? std::string_view("\0", 1) : bytes;
    }

    void read_imports() {
        Reader imports(contents(Section::Import));
        for (uint32_t left = imports.number(); left > 0; --left) {
            imports.sized();
            const std::string_view name = imports.sized();
            const auto kind = static_cast<External>(imports.byte());
            if (kind == External::Function && name == "weft.print") {
                imports.number();
                ++imported_functions_;
            } else if (kind == External::Global && (name == "__memory_base" || name == "__stack_pointer")) {
                imports.take(2);
                globals_.push_back(name == "__memory_base" ? kMemoryBase : kStackPointer);
            } else if (kind == External::Memory || kind == External::Table) {
                if (kind == External::Table) imports.byte();
                for (unsigned limits = 1 + (imports.byte() & 1U); limits > 0; --limits) imports.number();
            } else {
                WEFT_UNREACHABLE(("WebAssembly code imports " + std::string(name)).c_str());
            }
        }
    }

    void add_data() {
        Reader segments(contents(Section::Data));
        for (uint32_t left = segments.number(); left > 0; --left) {
            segments.take(2);  // Active, at an `i32.const`.
            segments.number();
            segments.byte();
            module_.data.resize((module_.data.size() + kDataAlignment - 1) / kDataAlignment * kDataAlignment);
            segments_.push_back(module_.data.size());
            module_.data += segments.sized();
        }
    }

    void read_symbols() {
        linking_.number();  // The version.
        while (linking_.byte() != kSymbolTable) linking_.sized();
        Reader table(linking_.sized());
        for (uint32_t left = table.number(); left > 0; --left) symbols_.push_back(read_symbol(table));
    }

    /// Returns its index or address in the module, and exports it if it is a global function.
    uint32_t read_symbol(Reader& table) {
        const auto kind = static_cast<SymbolKind>(table.byte());
        const uint32_t flags = table.number();
        const bool is_defined = (flags & kUndefinedSymbol) == 0;
        if (kind == SymbolKind::Data) {
            WEFT_CHECK(is_defined);
            table.sized();
            const uint32_t segment = segments_[table.number()];
            const uint32_t address = segment + table.number();
            table.number();
            return address;
        }
        const uint32_t index = table.number();
        const bool is_named = kind != SymbolKind::Section && (is_defined || (flags & kExplicitName) != 0);
        const std::string_view name = is_named ? table.sized() : "";
        if (kind != SymbolKind::Function) return kind == SymbolKind::Global ? globals_[index] : 0;
        if (!is_defined) return kPrint;
        const uint32_t function = kPrint + 1 + module_.functions.count + index - imported_functions_;
        if ((flags & kLocalSymbol) == 0)
            module_.exports.add(sized(name) + static_cast<char>(External::Function) + number(function));
        return function;
    }

    void add_functions() {
        Reader functions(contents(Section::Function));
        for (uint32_t left = functions.number(); left > 0; --left)
            module_.functions.add(number(module_.types.count + functions.number()));
        append(module_.types, contents(Section::Type));
        append(module_.code, relocated_code());
    }

    static void append(List& list, std::string_view section) {
        Reader items(section);
        const uint32_t count = items.number();
        list.add(items.rest(), count);
    }

    std::string relocated_code() {
        std::string code(contents(Section::Code));
        if (relocations_.rest().empty()) return code;
        relocations_.number();  // The section.
        for (uint32_t left = relocations_.number(); left > 0; --left) {
            const auto type = static_cast<Relocation>(relocations_.byte());
            const uint32_t at = relocations_.number();
            int64_t value = symbols_[relocations_.number()];
            if (type == Relocation::RelativeAddress) {
                value += static_cast<int32_t>(relocations_.number(true));
            } else if (type != Relocation::FunctionIndex && type != Relocation::GlobalIndex) {
                WEFT_UNREACHABLE(
                    ("WebAssembly code has a relocation of type " + std::to_string(static_cast<int>(type))).c_str());
            }
            // The object leaves five bytes for each.
            for (unsigned i = 0; i < 5; ++i)
                code[at + i] = static_cast<char>(((value >> (7 * i)) & 0x7F) | (i < 4 ? 0x80 : 0));
        }
        return code;
    }

    Linked& module_;
    std::array<std::string_view, 16> sections_;
    Reader linking_;
    Reader relocations_;
    uint32_t imported_functions_ = 0;
    std::vector<uint32_t> globals_;   ///< Each one's index in the module.
    std::vector<uint32_t> segments_;  ///< Each one's place in the module's data.
    std::vector<uint32_t> symbols_;
};

List imports() {
    List list;
    const auto add = [&](std::string_view name, External kind, const std::string& type) {
        list.add(sized("env") + sized(name) + static_cast<char>(kind) + type);
    };
    add("memory", External::Memory, "\0\0"s);            // Of any size.
    add("__memory_base", External::Global, "\x7F\0"s);   // A constant i32.
    add("__stack_pointer", External::Global, "\x7F\1");  // A mutable one.
    add("print", External::Function, number(0));
    return list;
}

}  // namespace

std::vector<uint8_t> link_module(const std::vector<std::string_view>& objects) {
    Linked module;
    module.types.add("\x60\5\x7F\x7F\x7F\x7F\x7F\0"s);  // That of `print`: five i32, and no result.
    for (const std::string_view object : objects) Linker(module, object).link();

    List data;
    data.add("\0\x23"s + number(kMemoryBase) + '\x0B' + sized(module.data));  // Active, at a `global.get`.
    const std::string bytes = "\0asm\1\0\0\0"s + module.types.as(Section::Type) + imports().as(Section::Import) +
                              module.functions.as(Section::Function) + module.exports.as(Section::Export) +
                              module.code.as(Section::Code) + data.as(Section::Data);
    return {bytes.begin(), bytes.end()};
}

}  // namespace weft::cpu
