#include "compiler/targets/cpu/link_image.h"

#include <elf.h>

#include <cstring>
#include <string>

#include "support/check.h"

namespace weft::cpu {
namespace {

constexpr uint64_t kNotPlaced = UINT64_MAX;

int64_t signed_bits(int64_t value, unsigned first, unsigned count) {
    return value << (64 - first - count) >> (64 - count);
}

struct Elf64 {
    using Header = Elf64_Ehdr;
    using Section = Elf64_Shdr;
    using Symbol = Elf64_Sym;
    using Relocation = Elf64_Rela;
    static constexpr uint32_t kRelocations = SHT_RELA;
    static constexpr uint64_t kImageAlignment = 64;
};

/// For Thumb, whose images run where their bundle lies.
struct Elf32 {
    using Header = Elf32_Ehdr;
    using Section = Elf32_Shdr;
    using Symbol = Elf32_Sym;
    using Relocation = Elf32_Rel;
    static constexpr uint32_t kRelocations = SHT_REL;
    static constexpr uint64_t kImageAlignment = 8;
};

template <typename Elf>
class Linker {
    using Section = typename Elf::Section;
    using Symbol = typename Elf::Symbol;
    using Relocation = typename Elf::Relocation;

  public:
    Linker(std::vector<uint8_t>& image, std::string_view object) : image_(image), object_(object) {
        const auto header = read<typename Elf::Header>(0);
        machine_ = header.e_machine;
        sections_ = table<Section>(header.e_shoff, header.e_shnum * sizeof(Section));
    }

    uint32_t link() {
        for (const Section& section : sections_) {
            places_.push_back(place(section));
            if (section.sh_type != SHT_SYMTAB) continue;
            symbols_ = table<Symbol>(section.sh_offset, section.sh_size);
            names_ = sections_[section.sh_link].sh_offset;
        }
        for (const Section& section : sections_) {
            if (section.sh_type != Elf::kRelocations || places_[section.sh_info] == kNotPlaced) continue;
            for (const Relocation& relocation : table<Relocation>(section.sh_offset, section.sh_size)) {
                relocate(relocation, places_[section.sh_info] + relocation.r_offset);
            }
        }
        for (const Symbol& symbol : symbols_) {
            if (symbol.st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC)) return static_cast<uint32_t>(address_of(symbol));
        }
        WEFT_UNREACHABLE("the object has no entry point");
    }

  private:
    template <typename Record>
    Record read(uint64_t offset) const {
        WEFT_CHECK(offset + sizeof(Record) <= object_.size());
        Record record;
        std::memcpy(&record, object_.data() + offset, sizeof record);
        return record;
    }

    template <typename Record>
    std::vector<Record> table(uint64_t offset, uint64_t bytes) const {
        std::vector<Record> records;
        for (uint64_t at = 0; at < bytes; at += sizeof(Record)) records.push_back(read<Record>(offset + at));
        return records;
    }

    uint64_t place(const Section& section) {
        if ((section.sh_flags & SHF_ALLOC) == 0 || section.sh_type != SHT_PROGBITS) return kNotPlaced;
        WEFT_CHECK((section.sh_flags & SHF_WRITE) == 0);
        image_.resize((image_.size() + Elf::kImageAlignment - 1) / Elf::kImageAlignment * Elf::kImageAlignment);
        const uint64_t start = image_.size();
        const std::string_view bytes = object_.substr(section.sh_offset, section.sh_size);
        image_.insert(image_.end(), bytes.begin(), bytes.end());
        return start;
    }

    uint64_t address_of(const Symbol& symbol) const {
        if (symbol.st_shndx >= places_.size() || places_[symbol.st_shndx] == kNotPlaced) {
            const std::string name(object_.substr(names_ + symbol.st_name));
            WEFT_UNREACHABLE(("CPU code imports " + name).c_str());
        }
        const bool has_thumb_bit = machine_ == EM_ARM && ELF32_ST_TYPE(symbol.st_info) == STT_FUNC;
        return places_[symbol.st_shndx] + symbol.st_value - (has_thumb_bit ? 1 : 0);
    }

    /// Sets `bits` bits of the word at `at`, from bit `shift` up, to a signed value.
    void patch(uint64_t at, int64_t value, unsigned bits, unsigned shift) {
        WEFT_CHECK(value >= -(int64_t{1} << (bits - 1)) && value < (int64_t{1} << (bits - 1)));
        const auto field = static_cast<uint32_t>(((uint64_t{1} << bits) - 1) << shift);
        uint32_t word = 0;
        std::memcpy(&word, &image_[at], sizeof word);
        word = (word & ~field) | ((static_cast<uint32_t>(value) << shift) & field);
        std::memcpy(&image_[at], &word, sizeof word);
    }

    void relocate(const Elf64_Rela& relocation, uint64_t at) {
        const uint64_t target = address_of(symbols_[ELF64_R_SYM(relocation.r_info)]);
        const int64_t distance = static_cast<int64_t>(target - at) + relocation.r_addend;
        const uint64_t type = ELF64_R_TYPE(relocation.r_info);
        const bool is_x86 = machine_ == EM_X86_64;
        if (is_x86 ? type == R_X86_64_PC32 || type == R_X86_64_PLT32 : type == R_AARCH64_PREL32) {
            patch(at, distance, 32, 0);
        } else if (!is_x86 && (type == R_AARCH64_CALL26 || type == R_AARCH64_JUMP26)) {
            patch(at, distance >> 2, 26, 0);
        } else if (!is_x86 && type == R_AARCH64_LD_PREL_LO19) {
            patch(at, distance >> 2, 19, 5);
        } else if (!is_x86 && type == R_AARCH64_ADR_PREL_LO21) {
            patch(at, distance >> 2, 19, 5);
            patch(at, (distance & 1) - (distance & 2), 2, 29);
        } else {
            WEFT_UNREACHABLE(("CPU code has a relocation of type " + std::to_string(type)).c_str());
        }
    }

    /// The addends are in the image. That of a branch to a symbol is always the pipeline's 4 bytes.
    void relocate(const Elf32_Rel& relocation, uint64_t at) {
        const auto distance = static_cast<int64_t>(address_of(symbols_[ELF32_R_SYM(relocation.r_info)]) - at);
        const uint32_t type = ELF32_R_TYPE(relocation.r_info);
        if (type == R_ARM_THM_MOVW_PREL_NC || type == R_ARM_THM_MOVT_PREL) {
            patch_thumb_move(at, distance, type == R_ARM_THM_MOVT_PREL ? 16 : 0);
        } else if (type == R_ARM_THM_PC22 || type == R_ARM_THM_JUMP24) {
            patch_thumb_branch(at, (distance - 4) >> 1);
        } else {
            WEFT_UNREACHABLE(("Thumb code has a relocation of type " + std::to_string(type)).c_str());
        }
    }

    /// Gives a `movw` or `movt` its half of the distance plus the addend. The 16 bits lie in four fields.
    void patch_thumb_move(uint64_t at, int64_t distance, unsigned shift) {
        uint32_t word = 0;
        std::memcpy(&word, &image_[at], sizeof word);
        const auto addend = static_cast<int16_t>((word & 15) << 12 | (word >> 10 & 1) << 11 | (word >> 28 & 7) << 8 |
                                                 (word >> 16 & 255));
        const int64_t half = (distance + addend) >> shift;
        patch(at, signed_bits(half, 12, 4), 4, 0);
        patch(at, signed_bits(half, 11, 1), 1, 10);
        patch(at, signed_bits(half, 8, 3), 3, 28);
        patch(at, signed_bits(half, 0, 8), 8, 16);
    }

    /// The 24 bits are spread over two halfwords, and the two below the sign say whether they equal it.
    void patch_thumb_branch(uint64_t at, int64_t halfwords) {
        const auto bits = [&](unsigned first, unsigned count) { return signed_bits(halfwords, first, count); };
        const int64_t sign = halfwords >> 23;
        patch(at, sign, 1, 10);
        patch(at, bits(11, 10), 10, 0);
        patch(at, ~(bits(22, 1) ^ sign), 1, 29);
        patch(at, ~(bits(21, 1) ^ sign), 1, 27);
        patch(at, bits(0, 11), 11, 16);
    }

    std::vector<uint8_t>& image_;
    std::string_view object_;
    uint16_t machine_ = EM_NONE;
    std::vector<Section> sections_;
    std::vector<uint64_t> places_;  ///< Of each section in the image.
    std::vector<Symbol> symbols_;
    uint64_t names_ = 0;
};

}  // namespace

uint32_t link_into(std::vector<uint8_t>& image, std::string_view object) {
    return object.at(EI_CLASS) == ELFCLASS32 ? Linker<Elf32>(image, object).link()
                                             : Linker<Elf64>(image, object).link();
}

}  // namespace weft::cpu
