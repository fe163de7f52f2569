// The IR's text. A valid kernel must print as text that reads back the same.
#include "compiler/ir/text.h"
#include "compiler/ir/validate.h"
#include "fuzz.h"

void weft::fuzz::try_input(std::string_view bytes) {
    const Result<ir::Kernel> kernel = ir::parse(bytes);
    if (!kernel || !ir::validate(*kernel)) return;
    const std::string text = ir::print(*kernel);
    const Result<ir::Kernel> again = ir::parse(text);
    WEFT_CHECK(again && ir::print(*again) == text);
}
