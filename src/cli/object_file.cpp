#include "cli/object_file.h"

#include <elf.h>

#include <algorithm>
#include <cstddef>

#include "bundle/reader.h"
#include "support/check.h"

namespace weft::tools {
namespace {

namespace record = bundle::record;

enum Section : uint16_t { None, Text, Attributes, Symbols, Names, SectionCount };

template <typename Record>
std::string bytes_of(const Record& record) {
    return {reinterpret_cast<const char*>(&record), sizeof record};
}

/// What the code needs, in the tags of Arm's ABI. It passes no floats, so it links with either calling convention.
std::string attributes() {
    const std::string tags = {6,  21,   // Tag_CPU_arch: Armv8.1-M Mainline
                              7,  'M',  // Tag_CPU_arch_profile
                              9,  3,    // Tag_THUMB_ISA_use: as the architecture says
                              10, 8,    // Tag_FP_arch: Armv8, with 16 double registers
                              24, 1,    // Tag_ABI_align_needed: 8 bytes
                              25, 1,    // Tag_ABI_align_preserved
                              28, 3,    // Tag_ABI_VFP_args: compatible with both
                              48, 2};   // Tag_MVE_arch: integers and floats
    const std::string file = '\1' + bytes_of(static_cast<uint32_t>(5 + tags.size())) + tags;
    const std::string vendor = std::string("aeabi") + '\0' + file;
    return 'A' + bytes_of(static_cast<uint32_t>(4 + vendor.size())) + vendor;
}

class Writer {
  public:
    explicit Writer(const std::vector<uint8_t>& bytes) : bytes_(bytes) {
        const char* problem = reader_.open(bytes.data(), bytes.size());
        WEFT_CHECK(problem == nullptr);
    }

    std::string write(const std::string& symbol) {
        add_symbol("$d", 0, 0, STB_LOCAL, STT_NOTYPE);
        for (const record::Entry& entry : reader_.entries) {
            for (const record::Variant& variant : reader_.variants[entry.variants]) name_functions(variant);
        }
        const auto locals = static_cast<uint32_t>(symbols_.size() / sizeof(Elf32_Sym));
        add_symbol(symbol, 0, reader_.header->file_bytes, STB_GLOBAL, STT_OBJECT);
        add_symbol(symbol + "_bytes", offsetof(record::Header, file_bytes), sizeof(uint32_t), STB_GLOBAL, STT_OBJECT);

        add_section({add_name(".text." + symbol), SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR},
                    {bytes_.begin(), bytes_.end()}, record::kNpuAlignment);
        add_section({add_name(".ARM.attributes"), SHT_ARM_ATTRIBUTES}, attributes(), 1);
        add_section({.sh_name = add_name(".symtab"),
                     .sh_type = SHT_SYMTAB,
                     .sh_link = Names,
                     .sh_info = locals,
                     .sh_entsize = sizeof(Elf32_Sym)},
                    symbols_, 4);
        const uint32_t last_name = add_name(".strtab");
        add_section({last_name, SHT_STRTAB}, names_, 1);

        const Elf32_Ehdr header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
                                   .e_type = ET_REL,
                                   .e_machine = EM_ARM,
                                   .e_version = EV_CURRENT,
                                   .e_shoff = pad(4),
                                   .e_flags = EF_ARM_EABI_VER5,
                                   .e_ehsize = sizeof(Elf32_Ehdr),
                                   .e_shentsize = sizeof(Elf32_Shdr),
                                   .e_shnum = SectionCount,
                                   .e_shstrndx = Names};
        return file_.replace(0, sizeof header, bytes_of(header)) + sections_;
    }

  private:
    uint32_t add_name(const std::string& name) {
        const auto offset = static_cast<uint32_t>(names_.size());
        names_ += name + '\0';
        return offset;
    }

    void add_symbol(const std::string& name, uint32_t value, uint32_t size, uint8_t binding, uint8_t type) {
        symbols_ += bytes_of(
            Elf32_Sym{add_name(name), value, size, static_cast<uint8_t>(ELF32_ST_INFO(binding, type)), 0, Text});
    }

    /// "$t" and "$d" tell a disassembler where code and data begin. A function's size takes in its constants.
    void name_functions(const record::Variant& variant) {
        const bundle::Table<record::Function> functions = reader_.functions[variant.functions];
        for (const record::Function& function : functions) {
            const record::Module& module = reader_.modules[variant.modules][function.module];
            if (module.format != static_cast<uint32_t>(bundle::Format::Thumb)) continue;
            uint32_t end = module.bytes.count;
            for (const record::Function& other : functions) {
                if (other.code_offset > function.code_offset) end = std::min(end, other.code_offset);
            }
            const auto base = static_cast<uint32_t>(reader_.blobs.address(module.bytes.first) - bytes_.data());
            const uint32_t start = base + function.code_offset;
            add_symbol("$t", start, 0, STB_LOCAL, STT_NOTYPE);
            add_symbol(reader_.string(function.name), start | 1U, end - function.code_offset, STB_LOCAL, STT_FUNC);
            if (end == module.bytes.count) add_symbol("$d", base + end, 0, STB_LOCAL, STT_NOTYPE);
        }
    }

    uint32_t pad(uint32_t alignment) {
        file_.resize((file_.size() + alignment - 1) / alignment * alignment);
        return static_cast<uint32_t>(file_.size());
    }

    void add_section(Elf32_Shdr section, const std::string& contents, uint32_t alignment) {
        section.sh_offset = pad(alignment);
        section.sh_size = static_cast<uint32_t>(contents.size());
        section.sh_addralign = alignment;
        file_ += contents;
        sections_ += bytes_of(section);
    }

    const std::vector<uint8_t>& bytes_;
    bundle::Reader reader_;
    std::string file_ = bytes_of(Elf32_Ehdr{});
    std::string sections_ = bytes_of(Elf32_Shdr{});
    std::string symbols_ = bytes_of(Elf32_Sym{});
    std::string names_ = std::string(1, '\0');
};

}  // namespace

std::string object_file(const std::vector<uint8_t>& bytes, const std::string& symbol) {
    return Writer(bytes).write(symbol);
}

}  // namespace weft::tools
