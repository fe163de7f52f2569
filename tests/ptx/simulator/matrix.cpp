// The tensor cores' instructions, with the layouts that the PTX manual gives them.
#include <cstring>
#include <stdexcept>

#include "compiler/scalar/scalar.h"
#include "simulator.h"

namespace weft::simulator {
namespace {

/// Rows or columns, each with its 32 bytes of terms, or 64 of `f64`.
using Block = std::vector<std::array<uint8_t, 64>>;

void read(const std::vector<uint8_t>& shared, uint64_t address, void* to, size_t bytes) {
    if (address % bytes != 0 || address + bytes > shared.size()) throw std::runtime_error("a stray read of a matrix");
    std::memcpy(to, &shared[address], bytes);
}

/// A lane holds a word from each half of the terms of every eighth line.
void gather(std::span<const Thread> warp, const std::vector<Slot>& registers, Block& block, size_t word = 4) {
    const size_t eights = registers.size() / 2;
    const size_t first = block.size();
    block.resize(first + eights * 8);
    for (size_t lane = 0; lane < warp.size(); ++lane) {
        for (size_t i = 0; i < registers.size(); ++i)
            std::memcpy(&block[first + i % eights * 8 + lane / 4][(i / eights * 4 + lane % 4) * word],
                        &warp[lane].slots[registers[i]], word);
    }
}

Block follow_descriptor(const std::vector<uint8_t>& shared, uint64_t descriptor, size_t count, bool is_turned) {
    if (descriptor >> 46U != 1U << 16U) throw std::runtime_error("a descriptor that is not for 128-byte swizzling");
    const auto field = [&](unsigned shift) { return (descriptor >> shift & 0x3FFFU) * 16; };
    Block block(count);
    for (size_t i = 0; i < count; ++i) {
        for (size_t pair = 0; pair < 16; ++pair) {
            const uint64_t address =
                field(0) + (is_turned ? i / 64 * field(16) + pair / 8 * field(32) + pair % 8 * 128 + i % 64 * 2
                                      : i / 8 * field(32) + i % 8 * 128 + pair * 2);
            read(shared, address ^ (address >> 7U & 7U) << 4U, &block[i][pair * 2], 2);
        }
    }
    return block;
}

/// `from` may be empty, to start from zero.
void add_product(const Instruction& instruction, std::span<Thread> threads, const Block& left, const Block& right,
                 const std::vector<Slot>& from) {
    const Type total_type = instruction.types[0];
    const Type type = instruction.types[1];
    const auto widen = [&](const Block& block) {
        std::vector<std::vector<double>> lines;
        for (const auto& line : block) {
            std::vector<double>& terms = lines.emplace_back();
            for (size_t at = 0; at < (type == Type::F64 ? 64 : 32); at += bytes_of(type)) {
                uint64_t bits = 0;
                std::memcpy(&bits, &line[at], bytes_of(type));
                terms.push_back(Scalar::of_bits(type, bits).as_float());
            }
        }
        return lines;
    };
    const auto rows = widen(left);
    const auto columns = widen(right);
    const std::vector<Slot>& to = instruction.operands[0];
    for (size_t number = 0; number < threads.size(); ++number) {
        std::vector<uint64_t>& slots = threads[number].slots;
        for (size_t i = 0; i < to.size(); ++i) {
            const auto& row = rows[number / 32 * 16 + i / 2 % 2 * 8 + number % 32 / 4];
            const auto& column = columns[i / 4 * 8 + number % 4 * 2 + i % 2];
            double total = from.empty() ? 0 : Scalar::of_bits(total_type, slots[from[i]]).as_float();
            for (size_t k = 0; k < row.size(); ++k) total += row[k] * column[k];
            slots[to[i]] = (is_float(total_type) ? Scalar::of_float(total_type, total)
                                                 : Scalar::of_int(total_type, static_cast<int64_t>(total)))
                               .bits;
        }
    }
}

}  // namespace

void load_fragments(const Instruction& load, std::span<Thread> warp, const std::vector<uint8_t>& shared) {
    std::array<std::array<uint16_t, 8>, 32> lines = {};
    for (size_t lane = 0; lane < lines.size(); ++lane)
        read(shared, static_cast<uint32_t>(warp[lane].address(load, 1)), lines[lane].data(), 16);
    for (size_t lane = 0; lane < lines.size(); ++lane) {
        for (size_t block = 0; block < 4; ++block) {
            const auto element = [&](size_t i) -> uint64_t {
                return load.has("trans") ? lines[block * 8 + i][lane / 4] : lines[block * 8 + lane / 4][i];
            };
            warp[lane].slots[load.operands[0][block]] = element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16U;
        }
    }
}

void multiply_fragments(const Instruction& multiply, std::span<Thread> warp) {
    Block left;
    Block right;
    const size_t word = multiply.types[1] == Type::F64 ? 8 : 4;
    gather(warp, multiply.operands[1], left, word);
    gather(warp, multiply.operands[2], right, word);
    add_product(multiply, warp, left, right, multiply.operands[3]);
}

std::function<void()> start_multiplying_panels(const Instruction& multiply, std::span<Thread> threads,
                                               const std::vector<uint8_t>& shared) {
    const bool is_held = multiply.operands[1].size() == 4;
    Block held;
    for (size_t first = 0; is_held && first < threads.size(); first += 32)
        gather(threads.subspan(first, 32), multiply.operands[1], held);
    std::array<uint64_t, 8> options = {};
    for (size_t i = 1; i < options.size(); ++i) options[i] = threads[0].operand(multiply, i);
    return [=, &multiply, &shared] {
        const Block left = is_held ? held : follow_descriptor(shared, options[1], 64, options[6] != 0);
        const Block right =
            follow_descriptor(shared, options[2], multiply.operands[0].size() * 2, options[is_held ? 6 : 7] != 0);
        add_product(multiply, threads, left, right, options[3] != 0 ? multiply.operands[0] : std::vector<Slot>());
    };
}

}  // namespace weft::simulator
