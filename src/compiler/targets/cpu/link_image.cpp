#include "compiler/targets/cpu/link_image.h"

#include <elf.h>

#include <cstring>
#include <string>

#include "support/check.h"

namespace weft::cpu {
namespace {

constexpr uint64_t kImageAlignment = 64;
constexpr uint64_t kNotPlaced = UINT64_MAX;

class Linker {
  public:
    Linker(std::vector<uint8_t>& image, std::string_view object) : image_(image), object_(object) {
        const auto header = read<Elf64_Ehdr>(0);
        is_x86_ = header.e_machine == EM_X86_64;
        sections_ = table<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    }

    uint32_t link() {
        for (const Elf64_Shdr& section : sections_) {
            places_.push_back(place(section));
            if (section.sh_type != SHT_SYMTAB) continue;
            symbols_ = table<Elf64_Sym>(section.sh_offset, section.sh_size);
            names_ = sections_[section.sh_link].sh_offset;
        }
        for (const Elf64_Shdr& section : sections_) {
            if (section.sh_type != SHT_RELA || places_[section.sh_info] == kNotPlaced) continue;
            for (const Elf64_Rela& relocation : table<Elf64_Rela>(section.sh_offset, section.sh_size)) {
                relocate(relocation, places_[section.sh_info] + relocation.r_offset);
            }
        }
        for (const Elf64_Sym& symbol : symbols_) {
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

    uint64_t place(const Elf64_Shdr& section) {
        if ((section.sh_flags & SHF_ALLOC) == 0 || section.sh_type != SHT_PROGBITS) return kNotPlaced;
        WEFT_CHECK((section.sh_flags & SHF_WRITE) == 0);
        image_.resize((image_.size() + kImageAlignment - 1) / kImageAlignment * kImageAlignment);
        const uint64_t start = image_.size();
        const std::string_view bytes = object_.substr(section.sh_offset, section.sh_size);
        image_.insert(image_.end(), bytes.begin(), bytes.end());
        return start;
    }

    uint64_t address_of(const Elf64_Sym& symbol) const {
        if (symbol.st_shndx >= places_.size() || places_[symbol.st_shndx] == kNotPlaced) {
            const std::string name(object_.substr(names_ + symbol.st_name));
            WEFT_UNREACHABLE(("CPU code imports " + name).c_str());
        }
        return places_[symbol.st_shndx] + symbol.st_value;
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
        if (is_x86_ ? type == R_X86_64_PC32 || type == R_X86_64_PLT32 : type == R_AARCH64_PREL32) {
            patch(at, distance, 32, 0);
        } else if (!is_x86_ && (type == R_AARCH64_CALL26 || type == R_AARCH64_JUMP26)) {
            patch(at, distance >> 2, 26, 0);
        } else if (!is_x86_ && type == R_AARCH64_LD_PREL_LO19) {
            patch(at, distance >> 2, 19, 5);
        } else if (!is_x86_ && type == R_AARCH64_ADR_PREL_LO21) {
            patch(at, distance >> 2, 19, 5);
            patch(at, (distance & 1) - (distance & 2), 2, 29);
        } else {
            WEFT_UNREACHABLE(("CPU code has a relocation of type " + std::to_string(type)).c_str());
        }
    }

    std::vector<uint8_t>& image_;
    std::string_view object_;
    bool is_x86_ = true;
    std::vector<Elf64_Shdr> sections_;
    std::vector<uint64_t> places_;  ///< Of each section in the image.
    std::vector<Elf64_Sym> symbols_;
    uint64_t names_ = 0;
};

}  // namespace

uint32_t link_into(std::vector<uint8_t>& image, std::string_view object) { return Linker(image, object).link(); }

}  // namespace weft::cpu
