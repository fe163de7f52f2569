// Builds a pipeline that blurs an image and calls a kernel to count its grey levels, then compiles and runs it.
// Usage: builder_example [DEVICE]
#include <cstdio>
#include <weft/builder.hpp>

namespace {

using namespace weft::builder;

constexpr int kLevels = 256;

/// Each group counts its pixels in shared memory, then adds its counts to the result.
Kernel& add_histogram(Module& module) {
    Kernel& k = module.kernel("histogram");
    const Array pixels = k.input("pixels", Type::U8, {name("H"), name("W")});
    const Array bins = k.output("bins", Type::U32, {kLevels});
    const Expr x = k.bind(Axis::X, name("W"), 32);
    const Expr y = k.bind(Axis::Y, name("H"), 8);

    const Array counts = k.shared(Type::U32, {kLevels});
    const Expr level = k.let((local_id(Axis::Y) * 32) + local_id(Axis::X));
    k.store(counts(level), 0);
    k.barrier();
    k.when(k.in_range(), [&] { k.atomic(Atomic::Add, counts(pixels(y, x)), 1); });
    k.barrier();
    k.atomic(Atomic::Add, bins(level), counts(level));
    return k;
}

/// The blur's radius is an ordinary C++ value.
void add_blurred_levels(Module& module, const Kernel& histogram, int radius) {
    Pipeline& p = module.pipeline("blurred_levels");
    const Exprs shape = {name("H"), name("W")};
    const Array image = p.let(extend_edge(p.input("src", Type::U8, shape)));
    const Array levels = p.output("levels", Type::U32, {kLevels});

    const Expr x = name("x");
    const Expr y = name("y");
    const Expr i = name("i");
    const Expr total = sum(cast(Type::U32, image(y, x + i)), {{i, -radius, radius + 1}});
    const Array soft = p.stage("soft", {y, x}, cast(Type::U8, total / ((2 * radius) + 1)));
    const Array bins = p.call(histogram, {soft.cut(shape)})[0];
    p.define(levels(i), bins(i));
}

void run(const char* device_name) {
    Module module;
    add_blurred_levels(module, add_histogram(module), 1);

    const auto instance = weft::Instance::create();
    const weft::Device device(instance, device_name);
    const weft::Program program = module.load(instance, device);

    // The left half is black, the right half grey.
    constexpr int kHeight = 50;
    constexpr int kWidth = 100;
    std::vector<uint8_t> pixels(size_t{kHeight} * kWidth);
    for (size_t at = 0; at < pixels.size(); ++at) pixels[at] = at % kWidth < kWidth / 2 ? 0 : 90;
    const weft::View src(device, WEFT_U8, {kHeight, kWidth});
    const weft::View levels(device, WEFT_U32, {kLevels});
    src.write(pixels);
    weft::Invocation(program, "blurred_levels").bind(src, levels).run();

    const std::vector<uint32_t> counts = levels.read<uint32_t>();
    for (size_t level = 0; level < counts.size(); ++level) {
        if (counts[level] != 0) std::printf("level %zu: %u pixels\n", level, counts[level]);
    }
}

}  // namespace

int main(int argc, char** argv) {
    try {
        run(argc > 1 ? argv[1] : "cpu");
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
