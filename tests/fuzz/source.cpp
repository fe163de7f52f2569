// Source text, through the parser and the checker.
#include "compiler/check/check.h"
#include "compiler/ir/validate.h"
#include "fuzz.h"

void weft::fuzz::try_input(std::string_view bytes) {
    const auto read_file = [](const std::string& path) -> Result<std::string> {
        if (path != "library.weft") return Error{"no such file"};
        return std::string("const GAIN = 3; fn twice(x: f32) -> f32 { return x + x; }");
    };
    const Result<graph::Program> program = check_program("main.weft", std::string(bytes), read_file);
    if (!program) {
        WEFT_CHECK(!program.error().message.empty());
        return;
    }
    for (const graph::Entry& entry : program->entries) {
        for (const graph::Launch& launch : entry.launches) WEFT_CHECK(ir::validate(launch.kernel));
    }
}
