#pragma once

#include <gtest/gtest.h>

#include <array>
#include <string>
#include <vector>

#include "compiler/targets/target.h"

namespace weft::cpu {

/// An array's elements, as a device holds them.
struct Array {
    Type type = Type::U8;
    std::string bytes;

    static Array of(Type type, const std::vector<Scalar>& elements);
    /// Any bits for integers; small whole numbers for floats, whose sums are then exact in any order.
    static Array random(Type type, size_t size, uint64_t seed);
    size_t size() const { return bytes.size() / bytes_of(type); }
    Scalar operator[](size_t index) const;
};

struct Call {
    std::array<int32_t, 3> grid = {1, 1, 1};
    std::vector<Array> arrays;
    std::vector<int64_t> parameters;
};

struct Outcome {
    std::vector<Array> arrays;
    std::string printed;  ///< A line for each `print`: the format, then "TYPE:BITS" for each value.
};

ir::Kernel parse_kernel(const std::string& text);
Target target_at(const std::string& level);

/// Runs each test on every instruction set, and skips those that this machine cannot run or emulate.
class OnEachLevel : public ::testing::TestWithParam<std::string> {
  protected:
    void SetUp() override;

    bundle::Code compiled(const ir::Kernel& kernel) const;
    /// Runs twice: with unmapped pages right before the arrays, and right after them.
    Outcome run(const bundle::Code& code, const Call& call) const;
    void expect_as_interpreted(const ir::Kernel& kernel, const std::vector<Call>& calls,
                               uint32_t subgroup_size = 32) const;

    Target target_;
    std::string runner_;
};

}  // namespace weft::cpu
