#include "compiler/targets/cpu/shuffles.h"

namespace weft::cpu {

Term pack(Function& code, const Terms& values) {
    Term word = code.resize(values[0], Element::I32, false);
    for (size_t i = 1; i < values.size(); ++i) {
        const auto place = static_cast<int64_t>(8 * i * bytes_of(values[i].element()));
        word = code.binary("or", word, code.binary("shl", code.resize(values[i], Element::I32, false), place));
    }
    return word;
}

Terms unpack(Function& code, const Term& words, Element element, uint32_t count) {
    const uint32_t bytes = bytes_of(element);
    Terms values;
    for (int64_t i = 0; i < count; ++i)
        values.push_back(
            code.bitcast(code.field(words, 8 * i * bytes, integer_element(bytes)), words.form.of(element)));
    return values;
}

Term zip(Function& code, Terms values) {
    const int64_t width = values[0].lanes();
    const size_t half = values.size() / 2;
    for (size_t round = 1; round < values.size(); round *= 2) {
        const Terms before = values;
        for (size_t i = 0; i < values.size(); ++i) {
            const int64_t first = i % 2 == 0 ? 0 : width;
            values[i] = code.shuffle(before[i / 2], before[half + i / 2], values[i].lanes(),
                                     [&](int64_t lane) { return (first + lane) / 2 + (first + lane) % 2 * width; });
        }
    }
    return code.concatenate(values);
}

Terms transpose_squares(Function& code, Terms rows) {
    const auto side = std::ssize(rows);
    const int64_t width = rows[0].lanes();
    for (int64_t round = 1; round < side; round *= 2) {
        const Terms before = rows;
        for (int64_t i = 0; i < side; ++i) {
            rows[i] = code.shuffle(before[i / 2], before[(side + i) / 2], rows[i].lanes(), [&](int64_t lane) {
                return lane / side * side + (i % 2 * side + lane % side) / 2 + lane % 2 * width;
            });
        }
    }
    return rows;
}

Terms unzip(Function& code, const Term& zipped, uint32_t count) {
    const uint32_t width = zipped.lanes() / count;
    const uint32_t half = count / 2;
    Terms values;
    for (uint32_t i = 0; i < count; ++i) values.push_back(code.slice(zipped, i * width, width));
    for (uint32_t round = 1; round < count; round *= 2) {
        const Terms before = values;
        for (uint32_t i = 0; i < count; ++i) {
            const size_t pair = size_t{2} * (i % half);
            values[i] =
                code.shuffle(before[pair], before[pair + 1], width, [&](int64_t lane) { return 2 * lane + i / half; });
        }
    }
    return values;
}

}  // namespace weft::cpu
