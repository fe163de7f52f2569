// Each instruction as the PTX manual defines it, and not by way of Weft's own `evaluate`.
#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>

#include "simulator.h"

namespace weft::simulator {
namespace {

using Wide = __int128;

Wide whole(Type type, uint64_t bits) {
    const Scalar value = Scalar::of_bits(type, bits);
    return is_signed(type) ? Wide{value.as_int()} : Wide{value.bits};
}

double real(Type type, uint64_t bits) { return Scalar::of_bits(type, bits).as_float(); }

[[noreturn]] void unknown() { throw std::runtime_error("the simulator lacks this instruction"); }

template <typename Number>
bool compare(Word test, Number a, Number b) {
    if (test == "eq") return a == b;
    if (test == "ne") return a < b || b < a;
    if (test == "neu") return a != b;
    if (test == "lt") return a < b;
    if (test == "le") return a <= b;
    if (test == "gt") return a > b;
    if (test == "ge") return a >= b;
    unknown();
}

double integral(const Instruction& cvt, double x) {
    if (cvt.has("rmi")) return std::floor(x);
    if (cvt.has("rpi")) return std::ceil(x);
    if (cvt.has("rzi")) return std::trunc(x);
    return cvt.has("rni") ? std::rint(x) : x;
}

/// To an `f32`.
uint64_t rounded(const Instruction& instruction, long double exact) {
    const volatile long double x = exact;
    std::fesetround(instruction.has("rm")   ? FE_DOWNWARD
                    : instruction.has("rp") ? FE_UPWARD
                    : instruction.has("rz") ? FE_TOWARDZERO
                                            : FE_TONEAREST);
    const volatile auto result = static_cast<float>(x);
    std::fesetround(FE_TONEAREST);
    return std::bit_cast<uint32_t>(float{result});
}

uint64_t convert(const Instruction& cvt, uint64_t bits) {
    const Type to = cvt.types[0];
    const Type from = cvt.types[1];
    if (is_integer(from) && is_integer(to)) return Scalar::of_bits(to, static_cast<uint64_t>(whole(from, bits))).bits;
    if (is_integer(to)) {
        const double x = integral(cvt, real(from, bits));
        if (std::isnan(x) && (from == Type::F64 || bits_of(to) == 64)) return 1ULL << (bits_of(to) - 1);
        return Scalar::of_float(to, x).bits;
    }
    const long double x =
        is_float(from) ? integral(cvt, real(from, bits)) : static_cast<long double>(whole(from, bits));
    if (to != Type::F32) return Scalar::of_float(to, static_cast<double>(x)).bits;
    return rounded(cvt, x);
}

template <typename Real>
Real float_operation(Word name, Real a, Real b, Real c) {
    if (name == "add") return a + b;
    if (name == "mul") return a * b;
    if (name == "sub") return a - b;
    if (name == "fma") return std::fma(a, b, c);
    if (name == "div") return a / b;
    if (name == "min") return std::fmin(a, b);
    if (name == "max") return std::fmax(a, b);
    if (name == "neg") return -a;
    if (name == "abs") return std::fabs(a);
    if (name == "sqrt") return std::sqrt(a);
    if (name == "rsqrt") return 1 / std::sqrt(a);
    if (name == "rcp") return 1 / a;
    if (name == "ex2") return std::exp2(a);
    unknown();
}

uint64_t permute(uint64_t low, uint64_t high, uint64_t selectors) {
    const uint64_t bytes = high << 32U | static_cast<uint32_t>(low);
    uint64_t result = 0;
    for (unsigned i = 0; i < 4; ++i, selectors >>= 4U) {
        const uint64_t byte = bytes >> (8 * (selectors & 7U)) & 0xFFU;
        result |= ((selectors & 8U) != 0 ? (byte >> 7U) * 0xFFU : byte) << (8 * i);
    }
    return result;
}

Wide dot(const Instruction& instruction, int bits, std::array<uint64_t, 3> operands) {
    Wide sum = operands[2];
    for (int i = 0; i < 32 / bits; ++i) {
        sum += whole(integer_type(bits, is_signed(instruction.types[0])), operands[0] >> (bits * i)) *
               whole(integer_type(8, is_signed(instruction.types[1])), operands[1] >> (8 * i));
    }
    return sum;
}

Wide integer_operation(const Instruction& instruction, Word name, std::array<uint64_t, 3> operands) {
    const Type type = instruction.types[0];
    const Wide a = whole(type, operands[0]);
    const Wide b = whole(type, operands[1]);
    const uint32_t count = std::min<uint32_t>(operands[1], bits_of(type));
    const auto product = static_cast<unsigned __int128>(a) * static_cast<unsigned __int128>(b);
    if (name == "add") return a + b;
    if (name == "mul") return static_cast<Wide>(instruction.has("hi") ? product >> bits_of(type) : product);
    if (name == "mad") return static_cast<Wide>(product + operands[2]);
    if (name == "sub") return a - b;
    if (name == "and") return a & b;
    if (name == "or") return a | b;
    if (name == "xor") return a ^ b;
    if (name == "not") return type == Type::Bool ? a ^ 1 : ~a;
    if (name == "min") return std::min(a, b);
    if (name == "max") return std::max(a, b);
    if (name == "shl") return a << count;
    if (name == "shr") return a >> count;
    if (name == "prmt") return permute(operands[0], operands[1], operands[2]);
    if (name == "dp2a" || name == "dp4a") return dot(instruction, name == "dp2a" ? 16 : 8, operands);
    if (name == "div") return b == 0 ? -1 : a / b;
    if (name == "rem") return b == 0 ? -1 : a % b;
    if (name == "neg") return -a;
    if (name == "abs") return a < 0 ? -a : a;
    if (name == "popc") return std::popcount(static_cast<uint64_t>(a));
    if (name == "bfe") return a >> count & ((Wide{1} << operands[2]) - 1);
    unknown();
}

}  // namespace

uint64_t compute(const Instruction& instruction, Word name, std::array<uint64_t, 3> operands) {
    const Type type = instruction.types.at(0);
    const auto [a, b, c] = operands;
    if (name == "mov" || name == "cvta") return a;
    if (name == "lop3") return (a & operands[1]) | operands[2];  // The one table that Weft uses.
    if (name == "cvt") return convert(instruction, a);
    if (name == "selp") return c != 0 ? a : b;
    if (name == "setp") {
        const Word test = instruction.modifiers[1];
        const bool holds = is_float(type) ? compare(test, real(type, a), real(type, b))
                                          : compare(test, whole(type, a), whole(type, b));
        return holds && (!instruction.has("and") || c != 0) ? 1 : 0;
    }
    if (name == "testp")
        return (instruction.has("infinite") ? std::isinf(real(type, a)) : std::isnan(real(type, a))) ? 1 : 0;
    if (type == Type::F64)
        return std::bit_cast<uint64_t>(float_operation(name, real(type, a), real(type, b), real(type, c)));
    if (type == Type::F32) {
        const auto single = [](uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); };
        if (name == "mul" && instruction.has("rm")) return rounded(instruction, real(type, a) * real(type, b));
        return std::bit_cast<uint32_t>(float_operation(name, single(a), single(b), single(c)));
    }
    return static_cast<uint64_t>(integer_operation(instruction, name, operands));
}

}  // namespace weft::simulator
