"""The typed header on host arrays, from C and C++, and on weft.hpp's objects."""

from native_tools import STRICT, run

SOURCE = """
pipeline blur(src: u16[H, W], bias: i8) -> (dst: u16[H - 2, W]) {
    dst[y, x] = u16(i32(src[y, x]) + i32(src[y + 2, x]) + i32(bias));
}
pipeline total(src: f32[N], keep: bool[N]) -> (dst: f32[], half: f16[1]) {
    dst[] = sum(select(keep[i], src[i], 0.0) for i in 0..N);
    half[i] = f16(1.5);
}
"""
C = r"""
#include <stdio.h>
#define H 3 /* Programs do this. */
#define W 2
#include "p.h"

int main(int count, char** words) {
    const uint16_t src[H * W] = {1, 2, 30, 40, 500, 600};
    uint16_t dst[W] = {0};
    p_blur_arrays arrays = {.h = H, .w = W, .src = src, .bias = -1, .dst = dst};
    weft_invocation* blur;
    weft_error error;
    if (p_blur_open(words[count - 1], &blur, &error) || p_blur_call(blur, &arrays, &error)) return !puts(error.message);
    arrays.h = 1;
    printf("%d %d; %s", dst[0], dst[1], weft_status_name(p_blur_call(blur, &arrays, &error)));
    weft_invocation_release(blur);
    return 0;
}
"""
CPP = r"""
#include <iostream>
#include "p.h"

int main(int count, char** words) {
    const weft::Program program = p_program(words[count - 1]);
    const std::array<uint16_t, 6> src = {1, 2, 30, 40, 500, 600};
    std::vector<uint16_t> dst(2);
    p_blur_entry blur(program);
    blur({src, {3, 2}}, -1, {dst.data(), {1, 2}});
    std::cout << program.device().info().driver << ": " << dst[0] << " " << dst[1];

    const weft::View source(program.device(), WEFT_U16, {3, 2}), result(program.device(), WEFT_U16, {1, 2});
    source.write(src.data(), sizeof src);
    blur(source, 5, result);
    std::cout << "; " << result.read<uint16_t>()[1];

    const float values[] = {1, 2, 4};
    float sum[1];
    uint16_t half[1];
    const auto instance = weft::Instance::create();
    p_total_entry total(p_program(instance, weft::Device(instance, "cpu")));
    total(values, std::vector<uint8_t>{1, 0, 1}, sum, half);
    std::cout << "; " << sum[0] << " " << std::hex << half[0];
    try {
        blur({src, {3, 2}}, 0, {dst, {2, 2}});
    } catch (const weft::Exception& exception) {
        std::cout << "; " << exception.what();
    }
}
"""


def compiled(weft, root, build_dir, compiler, name, text):
    weft("build", weft.write("p.weft", SOURCE), "-o", "p.wfb", "--header", "p.h", "--target", "cpu,vulkan")
    files = [weft.write(name, text), build_dir / "lib/libweft_runtime.a", "-pthread", "-ldl"]
    run(*compiler, *STRICT, f"-I{root}/include", *files, "-o", "app", cwd=weft.folder)
    return lambda device: run(weft.folder / "app", device, env={"XDG_RUNTIME_DIR": str(weft.folder)})


def test_from_c(weft, root, build_dir, require_device):
    app = compiled(weft, root, build_dir, ["cc", "-std=c99"], "main.c", C)
    assert "there is no device 'fastest'" in app("fastest")
    assert app("best") == "500 601; invalid argument"
    assert app(require_device("vulkan")) == "500 601; invalid argument"


def test_from_cpp(weft, root, build_dir, require_device):
    app = compiled(weft, root, build_dir, ["c++", "-std=c++17"], "main.cpp", CPP)
    for device in ("cpu", require_device("vulkan")):
        assert app(device) == f"{device}: 500 601; 607; 5 3e00; a range of 2 elements cannot have the shape [2, 2]"
