#include <elf.h>

#include <algorithm>
#include <cstddef>

#include "bundle/reader.h"
#include "cli/object_writers.h"
#include "support/check.h"

namespace weft::tools {
namespace {

namespace record = bundle::record;

using bundle::Format;

enum Section : uint16_t { None, Text, Attributes, Symbols, Names, SectionCount };

struct Elf32 {
    using Header = Elf32_Ehdr;
    using SectionHeader = Elf32_Shdr;
    using Symbol = Elf32_Sym;
    static constexpr uint8_t kClass = ELFCLASS32;
};

struct Elf64 {
    using Header = Elf64_Ehdr;
    using SectionHeader = Elf64_Shdr;
    using Symbol = Elf64_Sym;
    static constexpr uint8_t kClass = ELFCLASS64;
};

/// What Thumb code needs, in the tags of Arm's ABI. It passes no floats, so it links with either calling convention.
std::string arm_attributes() {
    const std::string tags = {6,  21,   // Tag_CPU_arch: Armv8.1-M Mainline
                              7,  'M',  // Tag_CPU_arch_profile
                              9,  3,    // Tag_THUMB_ISA_use: as the architecture says
                              10, 8,    // Tag_FP_arch: Armv8, with 16 double registers
                              24, 1,    // Tag_ABI_align_needed: 8 bytes
                              25, 1,    // Tag_ABI_align_preserved
                              28, 3,    // Tag_ABI_VFP_args: compatible with both
                              48, 2};   // Tag_MVE_arch: integers and floats
    const std::string file = '\1' + packed(static_cast<uint32_t>(5 + tags.size())) + tags;
    const std::string vendor = std::string("aeabi") + '\0' + file;
    return 'A' + packed(static_cast<uint32_t>(4 + vendor.size())) + vendor;
}

template <typename Elf>
class Writer {
    using SectionHeader = typename Elf::SectionHeader;
    using Symbol = typename Elf::Symbol;

  public:
    Writer(const std::vector<uint8_t>& bytes, Format architecture) : bytes_(bytes), architecture_(architecture) {
        const char* problem = reader_.open(bytes.data(), bytes.size());
        WEFT_CHECK(problem == nullptr);
    }

    std::string write(const std::string& symbol) {
        mark("$d", 0);
        for (const record::Entry& entry : reader_.entries) {
            for (const record::Variant& variant : reader_.variants[entry.variants]) name_functions(variant);
        }
        const auto locals = static_cast<uint32_t>(symbols_.size() / sizeof(Symbol));
        add_symbol(symbol, 0, reader_.header->file_bytes, STB_GLOBAL, STT_OBJECT);
        add_symbol(symbol + "_bytes", offsetof(record::Header, file_bytes), sizeof(uint32_t), STB_GLOBAL, STT_OBJECT);

        add_section({add_name(".text." + symbol), SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR},
                    {bytes_.begin(), bytes_.end()}, is_thumb() ? record::kNpuAlignment : record::kImageAlignment);
        if (is_thumb()) {
            add_section({add_name(".ARM.attributes"), SHT_ARM_ATTRIBUTES}, arm_attributes(), 1);
        } else {
            add_section({add_name(".note.GNU-stack"), SHT_PROGBITS}, "", 1);  // Or the stack becomes executable.
        }
        add_section({.sh_name = add_name(".symtab"),
                     .sh_type = SHT_SYMTAB,
                     .sh_link = Names,
                     .sh_info = locals,
                     .sh_entsize = sizeof(Symbol)},
                    symbols_, alignof(Symbol));
        const uint32_t last_name = add_name(".strtab");
        add_section({last_name, SHT_STRTAB}, names_, 1);

        const uint16_t machine = is_thumb() ? EM_ARM : architecture_ == Format::AArch64 ? EM_AARCH64 : EM_X86_64;
        const typename Elf::Header header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', Elf::kClass, ELFDATA2LSB, EV_CURRENT},
                                             .e_type = ET_REL,
                                             .e_machine = machine,
                                             .e_version = EV_CURRENT,
                                             .e_shoff = pad(file_, alignof(SectionHeader)),
                                             .e_flags = is_thumb() ? EF_ARM_EABI_VER5 : 0U,
                                             .e_ehsize = sizeof header,
                                             .e_shentsize = sizeof(SectionHeader),
                                             .e_shnum = SectionCount,
                                             .e_shstrndx = Names};
        return file_.replace(0, sizeof header, packed(header)) + sections_;
    }

  private:
    bool is_thumb() const { return architecture_ == Format::Thumb; }

    uint32_t add_name(const std::string& name) {
        const auto offset = static_cast<uint32_t>(names_.size());
        names_ += name + '\0';
        return offset;
    }

    void add_symbol(const std::string& name, uint32_t value, uint32_t size, uint8_t binding, uint8_t type) {
        Symbol symbol = {};
        symbol.st_name = add_name(name);
        symbol.st_value = value;
        symbol.st_size = size;
        symbol.st_info = static_cast<uint8_t>(ELF32_ST_INFO(binding, type));
        // A program that took it from a shared library would get a copy, in memory that is not executable.
        symbol.st_other = binding == STB_GLOBAL ? STV_HIDDEN : STV_DEFAULT;
        symbol.st_shndx = Text;
        symbols_ += packed(symbol);
    }

    /// Tells a disassembler for Arm that code ("$t", "$x") or data ("$d") begins.
    void mark(const char* name, uint32_t offset) {
        if (architecture_ != Format::X86_64) add_symbol(name, offset, 0, STB_LOCAL, STT_NOTYPE);
    }

    /// A function's size takes in its constants.
    void name_functions(const record::Variant& variant) {
        const bundle::Table<record::Function> functions = reader_.functions[variant.functions];
        for (const record::Function& function : functions) {
            const record::Module& module = reader_.modules[variant.modules][function.module];
            if (module.format != static_cast<uint32_t>(architecture_)) continue;
            uint32_t end = module.bytes.count;
            for (const record::Function& other : functions) {
                if (other.module == function.module && other.code_offset > function.code_offset)
                    end = std::min(end, other.code_offset);
            }
            const auto base = static_cast<uint32_t>(reader_.blobs.address(module.bytes.first) - bytes_.data());
            const uint32_t start = base + function.code_offset;
            mark(is_thumb() ? "$t" : "$x", start);
            add_symbol(reader_.string(function.name), start | (is_thumb() ? 1U : 0U), end - function.code_offset,
                       STB_LOCAL, STT_FUNC);
            if (end == module.bytes.count) mark("$d", base + end);
        }
    }

    void add_section(SectionHeader section, const std::string& contents, uint32_t alignment) {
        section.sh_offset = pad(file_, alignment);
        section.sh_size = static_cast<uint32_t>(contents.size());
        section.sh_addralign = alignment;
        file_ += contents;
        sections_ += packed(section);
    }

    const std::vector<uint8_t>& bytes_;
    Format architecture_;
    bundle::Reader reader_;
    std::string file_ = packed(typename Elf::Header{});
    std::string sections_ = packed(SectionHeader{});
    std::string symbols_ = packed(Symbol{});
    std::string names_ = std::string(1, '\0');
};

}  // namespace

std::string elf_object(const std::vector<uint8_t>& bytes, const std::string& symbol, Format architecture) {
    return architecture == Format::Thumb ? Writer<Elf32>(bytes, architecture).write(symbol)
                                         : Writer<Elf64>(bytes, architecture).write(symbol);
}

}  // namespace weft::tools
