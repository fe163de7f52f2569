// The same from C++. Usage: brighten_cpp [DEVICE]
#include <cstdio>
#include <span>
#include <vector>

#include "brighten.h"  // Written by weft_add_bundle.

int main(int count, char** words) try {
    const std::vector<uint8_t> dark = {0, 10, 20, 50, 100, 200};
    std::vector<uint8_t> bright(6);

    brighten_entry brighten(brighten_program(count > 1 ? words[1] : "best"));
    brighten({dark, {2, 3}}, 1.5F, {std::span(bright), {2, 3}});

    for (size_t i = 0; i < 6; ++i) std::printf("%d%c", bright[i], i < 5 ? ' ' : '\n');
    return 0;
} catch (const weft::Exception& exception) {
    std::fprintf(stderr, "%s\n", exception.what());
    return 1;
}
