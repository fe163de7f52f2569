#include "harness.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>
#include <stdexcept>

#include "compiler/ir/text.h"
#include "compiler/ir/validate.h"
#include "compiler/targets/cpu/cpu.h"
#include "interpreter/interpreter.h"

namespace weft::cpu {
namespace {

template <typename T>
T value_of(Result<T> result) {
    if (!result) throw std::runtime_error(std::to_string(result.error().location.line) + ": " + result.error().message);
    return std::move(*result);
}

std::string runner_for(const Target& target) {
#if defined(__x86_64__)
    if (target.format == bundle::Format::X86_64) {
        const bool is_supported = target.vector_bytes == 64   ? __builtin_cpu_supports("avx512bw")
                                  : target.vector_bytes == 32 ? __builtin_cpu_supports("avx2")
                                                              : __builtin_cpu_supports("sse4.2");
        return is_supported ? RUN_IMAGE : "";
    }
#else
    if (target.format == bundle::Format::AArch64) return RUN_IMAGE;
#endif
#ifdef RUN_IMAGE_AARCH64
    if (target.format == bundle::Format::AArch64) return RUN_IMAGE_AARCH64;
#endif
#ifdef RUN_MODULE
    if (target.format == bundle::Format::Wasm) return RUN_MODULE;
#endif
    return "";
}

std::string job_of(const bundle::Code& code, const Call& call, bool ends_at_fence) {
    const bundle::Function& function = code.functions[0];
    uint64_t shared_bytes = function.static_shared_bytes;
    for (const bundle::DynamicShared& array : function.dynamic_shared) {
        shared_bytes += (call.parameters[array.scalar] * array.element_bytes + 63) / 64 * 64;
    }
    std::string job;
    const auto word = [&](uint64_t value) { job.append(reinterpret_cast<const char*>(&value), sizeof value); };
    word(code.modules[0].bytes.size());
    job.append(code.modules[0].bytes.begin(), code.modules[0].bytes.end());
    word(function.code_offset);
    for (const int32_t groups : call.grid) word(groups);
    word(ends_at_fence ? 1 : 0);
    word(shared_bytes);
    word(call.parameters.size());
    word(call.arrays.size());
    for (const int64_t parameter : call.parameters) word(parameter);
    for (const Array& array : call.arrays) {
        word(array.bytes.size());
        job += array.bytes;
    }
    return job;
}

std::string output_of(const std::string& runner, const std::string& job) {
    const std::string path = ::testing::TempDir() + "weft_cpu_job" + std::to_string(getpid());
    std::ofstream(path, std::ios::binary) << job;
    FILE* pipe = popen((runner + " < " + path).c_str(), "r");  // NOLINT(bugprone-command-processor)
    if (pipe == nullptr) throw std::runtime_error("cannot start " + runner);
    std::string output;
    std::array<char, 65536> block = {};
    while (std::feof(pipe) == 0 && std::ferror(pipe) == 0)
        output.append(block.data(), std::fread(block.data(), 1, block.size(), pipe));
    const int status = pclose(pipe);
    std::remove(path.c_str());
    if (status != 0) throw std::runtime_error("the kernel crashed");
    return output;
}

std::vector<Array> interpreted(const ir::Kernel& kernel, Call call, uint32_t subgroup_size) {
    interpreter::KernelCall reference{.grid = call.grid};
    for (Array& array : call.arrays) reference.arrays.push_back({array.bytes.data(), array.size()});
    for (size_t i = 0; i < call.parameters.size(); ++i) {
        reference.parameters.push_back(Scalar::of_bits(kernel.parameters[i].type, call.parameters[i]));
    }
    value_of(interpreter::run_kernel(kernel, reference, {.debug = false, .subgroup_size = subgroup_size}));
    return call.arrays;
}

}  // namespace

Array Array::of(Type type, const std::vector<Scalar>& elements) {
    Array array{type};
    for (const Scalar& element : elements)
        array.bytes.append(reinterpret_cast<const char*>(&element.bits), bytes_of(type));
    return array;
}

Array Array::random(Type type, size_t size, uint64_t seed) {
    std::mt19937_64 next(seed);
    std::vector<Scalar> elements(size);
    for (Scalar& element : elements) {
        const uint64_t bits = type == Type::Bool ? next() % 2 : next();
        element =
            is_float(type) ? Scalar::of_int(type, static_cast<int64_t>(bits % 201) - 100) : Scalar::of_bits(type, bits);
    }
    return of(type, elements);
}

Scalar Array::operator[](size_t index) const {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[index * bytes_of(type)], bytes_of(type));
    return Scalar::of_bits(type, bits);
}

ir::Kernel parse_kernel(const std::string& text) {
    ir::Kernel kernel = value_of(ir::parse(text));
    value_of(ir::validate(kernel));
    return kernel;
}

Target target_at(const std::string& level) {
    return value_of(targets_named(level == "wasm" ? level : "cpu:" + level))[0];
}

void OnEachLevel::SetUp() {
    target_ = target_at(GetParam());
    runner_ = runner_for(target_);
    if (runner_.empty()) GTEST_SKIP() << "this machine cannot run " << GetParam();
}

bundle::Code OnEachLevel::compiled(const ir::Kernel& kernel) const { return value_of(compile({kernel}, target_)); }

Outcome OnEachLevel::run(const bundle::Code& code, const Call& call) const {
    const std::string output = output_of(runner_, job_of(code, call, false));
    EXPECT_TRUE(output == output_of(runner_, job_of(code, call, true))) << "the result depends on the addresses";
    Outcome outcome{call.arrays, output.substr(0, output.find('\0'))};
    size_t next = outcome.printed.size() + 1;
    for (Array& array : outcome.arrays) {
        array.bytes = output.substr(next, array.bytes.size());
        next += array.bytes.size();
    }
    return outcome;
}

void OnEachLevel::expect_as_interpreted(const ir::Kernel& kernel, const std::vector<Call>& calls,
                                        uint32_t subgroup_size) const {
    const bundle::Code code = compiled(kernel);
    for (const Call& call : calls) {
        const std::vector<Array> expected = interpreted(kernel, call, subgroup_size);
        const std::vector<Array> actual = run(code, call).arrays;
        for (size_t array = 0; array < expected.size(); ++array) {
            if (actual[array].bytes == expected[array].bytes) continue;
            const std::string& bytes = expected[array].bytes;
            const auto first =
                std::mismatch(bytes.begin(), bytes.end(), actual[array].bytes.begin()).first - bytes.begin();
            const size_t index = first / bytes_of(expected[array].type);
            FAIL() << "array " << array << '[' << index << "] is " << actual[array][index].to_string() << ", not "
                   << expected[array][index].to_string() << ", with " << ::testing::PrintToString(call.parameters);
        }
    }
}

INSTANTIATE_TEST_SUITE_P(Cpu, OnEachLevel, ::testing::Values("x86-64-v4", "x86-64-v3", "x86-64-v2", "aarch64", "wasm"),
                         [](const auto& level) { return level.param.substr(level.param.rfind('-') + 1); });

}  // namespace weft::cpu
