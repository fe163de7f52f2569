// The format, reflection and plans: all that needs no device.
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "bundle/format.h"
#include "sample.h"
#include "support/sha256.h"

namespace weft::test {
namespace {

namespace record = bundle::record;
using Bytes = std::vector<uint8_t>;

/// Uses every section and every field.
bundle::Entry full_entry() {
    bundle::Variant variant = sample_variant("gpu", "fancy");
    variant.code.needs = {bundle::feature::kFloat16, 32};
    variant.code.functions[0].group = {8, 4, 2};
    variant.code.functions[0].static_shared_bytes = 100;
    variant.code.functions[0].dynamic_shared = {{1, 4}};
    variant.code.functions[0].driver_data = {1, 2, 3};
    variant.guards = {{kWidth, "W is {0}", {kWidth}}};
    variant.scratch = {kHeight};
    variant.dispatches.push_back(variant.dispatches[0]);
    variant.dispatches[0].buffers[1] = {bundle::BufferRef::Kind::Scratch, 0};
    bundle::Entry entry = sample_entry({variant, sample_variant("gpu")});
    entry.version = 3;
    entry.family.bounds_checks = {{2, "never", {}}};
    return entry;
}

template <typename Record>
Record& at(Bytes& bytes, size_t offset) {
    return *reinterpret_cast<Record*>(&bytes[offset]);
}

void reseal(Bytes& bytes) {
    at<record::Header>(bytes, 0).file_bytes = bytes.size();
    at<record::Header>(bytes, 0).checksum =
        record::checksum(&bytes[record::kChecksumStart], bytes.size() - record::kChecksumStart);
}

record::Section& section(Bytes& bytes, record::SectionKind kind) {
    return at<record::Section>(bytes, sizeof(record::Header) + uint32_t(kind) * sizeof(record::Section));
}

Bundle open(const Bytes& bytes) { return {Instance::create(), bytes.data(), bytes.size()}; }

std::string hex(const uint8_t* bytes) {
    std::string text;
    for (int i = 0; i < 32; ++i) text += {"0123456789abcdef"[bytes[i] / 16], "0123456789abcdef"[bytes[i] % 16]};
    return text;
}

TEST(Digests, MatchTheirStandards) {
    const auto digest = [](const std::string& text) { return hex(sha256(text.data(), text.size()).data()); };
    EXPECT_EQ(digest(""), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    EXPECT_EQ(digest(std::string(55, 'a')), "9f4390f8d30c2dd92ec9f095b65e2b9ae9b0a925a5258e241c9f1e910f734318");
    EXPECT_EQ(digest(std::string(120, 'a')), "2f3d335432c70b580af0e8e1b3674a7c020d683aa5f73aaaedfdc55af904c21c");
    EXPECT_EQ(record::checksum(reinterpret_cast<const uint8_t*>("123456789"), 9), 0xCBF43926U);
}

TEST(Format, ReadsBackWhatItWrote) {
    const Bytes bytes = bytes_of(full_entry());
    const auto read = bundle::read(bytes);
    ASSERT_TRUE(read);
    EXPECT_EQ(bytes_of(read->entries.at(0)), bytes);
    EXPECT_EQ(read->entries[0].variants[0].dispatches[0].buffers, full_entry().variants[0].dispatches[0].buffers);
    EXPECT_TRUE(bundle::read(*bundle::write({}))->entries.empty());
}

TEST(Format, RefusesEveryTruncationAndEveryFlippedBit) {
    const Bytes bytes = bytes_of(full_entry());
    for (size_t size = 0; size < bytes.size(); ++size) {
        EXPECT_REFUSED(open(Bytes(bytes.begin(), bytes.begin() + size)), WEFT_INVALID_BUNDLE, "cut short");
    }
    for (size_t bit = 0; bit < bytes.size() * 8; ++bit) {
        Bytes altered = bytes;
        altered[bit / 8] ^= 1U << (bit % 8);
        EXPECT_REFUSED(open(altered), WEFT_INVALID_BUNDLE, "cannot read this bundle: it");
    }
    Bytes longer = bytes;
    longer.push_back(0);
    EXPECT_REFUSED(open(longer), WEFT_INVALID_BUNDLE, "longer");
}

/// The checksum is no defence against a faulty writer. The sanitizers see any read that validation let through.
TEST(Format, RefusesOrSurvivesAnyWordUnderAGoodChecksum) {
    const Bytes bytes = bytes_of(full_entry());
    const Instance instance = Instance::create();
    Recorder recorder;
    recorder.pose.features = WEFT_FEATURE_FLOAT16;
    recorder.pose.max_buffer_bytes = 1U << 20U;
    const Device device = recorder.open(instance);
    const View source(device, WEFT_I32, {2, 3});
    const View destination(device, WEFT_I32, {2, 3});
    int refused = 0;
    int ran = 0;
    for (size_t offset = offsetof(record::Header, section_count); offset < bytes.size(); offset += 4) {
        for (const uint32_t word : {0U, 1U, 2U, 5U, 8U, 9U, 64U, 0x7FFFFFFFU, 0x80000000U, 0xFFFFFFFFU}) {
            Bytes altered = bytes;
            at<uint32_t>(altered, offset) = word;
            reseal(altered);
            try {
                const Bundle opened(instance, altered.data(), altered.size(), WEFT_BUNDLE_BORROW);
                EXPECT_TRUE(bundle::read(altered));
                Invocation(Program(device, opened)).bind(source, 1, destination).run();
                ++ran;
            } catch (const Exception& exception) {
                EXPECT_STRNE(exception.what(), "");
                refused += exception.status() == WEFT_INVALID_BUNDLE ? 1 : 0;
            }
            device.finish();
        }
    }
    EXPECT_GT(refused, 1000);
    EXPECT_GT(ran, 1000);
}

TEST(Format, SkipsAnUnknownSectionUnlessItIsRequired) {
    Bytes bytes = bytes_of(full_entry());
    const size_t count = at<record::Header>(bytes, 0).section_count++;
    const size_t end = sizeof(record::Header) + count * sizeof(record::Section);
    bytes.insert(bytes.begin() + end, sizeof(record::Section), 0);
    for (uint32_t i = 0; i < count; ++i) section(bytes, record::SectionKind(i)).offset += sizeof(record::Section);
    at<record::Section>(bytes, end) = {.kind = record::SectionKind(1000)};
    reseal(bytes);
    EXPECT_EQ(bytes_of(bundle::read(bytes)->entries.at(0)), bytes_of(full_entry()));
    at<record::Section>(bytes, end).flags = record::kRequired;
    reseal(bytes);
    EXPECT_REFUSED(open(bytes), WEFT_INVALID_BUNDLE, "later runtime");
}

TEST(Format, ReadsRecordsThatHaveGrown) {
    Bytes bytes = bytes_of(full_entry());
    const Bytes original = bytes;
    const record::Section old = section(bytes, record::SectionKind::Steps);
    section(bytes, old.kind).offset = bytes.size();
    section(bytes, old.kind).record_bytes += 8;
    for (uint32_t i = 0; i < old.count; ++i) {
        const uint8_t* step = &original[old.offset + i * old.record_bytes];
        bytes.insert(bytes.end(), step, step + old.record_bytes);
        bytes.insert(bytes.end(), 8, 0xFF);
    }
    reseal(bytes);
    EXPECT_EQ(bytes_of(bundle::read(bytes)->entries.at(0)), original);
}

TEST(Format, WriterRefusesWhatTheReaderWould) {
    bundle::Entry entry = full_entry();
    EXPECT_EQ(bundle::write({{entry, entry}}).error().message, "a bundle cannot hold two entries named 'sample'");
    entry.variants[0].code.functions[0].buffer_written[0] = 1;
    EXPECT_EQ(bundle::write({{entry}}).error().message, "cannot write this bundle: a dispatch writes an input");
}

TEST(Reflection, FingerprintsChangeWithTheirOwnPartAlone) {
    const auto fingerprints = [](const bundle::Entry& entry) {
        const Bundle opened = open(bytes_of(entry));
        auto whole = sized<weft_bundle_info>();
        auto family = sized<weft_entry_info>();
        auto first = sized<weft_variant_info>();
        auto second = sized<weft_variant_info>();
        weft_bundle_get_info(opened.get(), &whole);
        weft_bundle_get_entry(opened.get(), 0, &family);
        weft_bundle_get_variant(opened.get(), 0, 0, &first);
        weft_bundle_get_variant(opened.get(), 0, 1, &second);
        return std::vector{hex(whole.fingerprint.bytes), hex(family.fingerprint.bytes), hex(first.fingerprint.bytes),
                           hex(second.fingerprint.bytes)};
    };
    bundle::Entry entry = full_entry();
    const auto before = fingerprints(entry);
    entry.variants[0].code.modules[0].bytes.resize(100);
    const auto after = fingerprints(entry);
    EXPECT_NE(before[0], after[0]);
    EXPECT_EQ(before[1], after[1]);
    EXPECT_NE(before[2], after[2]);
    EXPECT_EQ(before[3], after[3]);
    entry.family.plan[2].value = 14;
    EXPECT_NE(fingerprints(entry)[1], before[1]);
}

TEST(Reflection, DescribesParametersAndCode) {
    bundle::Entry entry = full_entry();
    entry.family.parameters[2].shape[0] = {2, "13"};
    const Bundle opened = open(bytes_of(entry));
    auto parameter = sized<weft_parameter_info>();
    ASSERT_EQ(weft_bundle_get_parameter(opened.get(), 0, opened.find_parameter(0, "dst"), &parameter), WEFT_OK);
    EXPECT_EQ(std::tuple(parameter.role, parameter.type, parameter.rank), std::tuple(WEFT_OUTPUT, WEFT_I32, 2));
    EXPECT_EQ(std::tuple(parameter.extents[0].constant, parameter.extents[0].dimension), std::tuple(13, WEFT_NONE));
    EXPECT_EQ(std::tuple(parameter.extents[1].constant, parameter.extents[1].dimension), std::tuple(-1, 1));
    auto dimension = sized<weft_dimension_info>();
    ASSERT_EQ(weft_bundle_get_dimension(opened.get(), 0, 1, &dimension), WEFT_OK);
    EXPECT_STREQ(dimension.name, "W");
    auto module = sized<weft_module_info>();
    ASSERT_EQ(weft_bundle_get_module(opened.get(), 0, 0, 0, &module), WEFT_OK);
    EXPECT_STREQ(static_cast<const char*>(module.bytes), "code");
    auto function = sized<weft_function_info>();
    ASSERT_EQ(weft_bundle_get_function(opened.get(), 0, 0, 0, &function), WEFT_OK);
    EXPECT_EQ(std::tuple(function.group[1], function.dynamic_shared[1], function.driver_data_bytes),
              std::tuple(4, 4, 3));
    EXPECT_EQ(weft_bundle_get_function(opened.get(), 0, 2, 0, &function), WEFT_NOT_FOUND);
    EXPECT_REFUSED(opened.find_entry("simple"), WEFT_NOT_FOUND, "'simple'", "'sample'");
    EXPECT_REFUSED(opened.find_parameter(0, "scr"), WEFT_NOT_FOUND, "'scr'", "'src', 'knob', 'dst'");
}

TEST(Reflection, FillsOnlyAsMuchAsAnOlderCallerHas) {
    weft_entry_info info = {.size = offsetof(weft_entry_info, name), .parameter_count = 99};
    ASSERT_EQ(weft_bundle_get_entry(open(bytes_of(full_entry())).get(), 0, &info), WEFT_OK);
    EXPECT_EQ(std::tuple(info.size, info.version, info.parameter_count), std::tuple(8, 3, 99));
}

TEST(Shapes, AreInferredFromInputsOrFromDimensions) {
    const Bundle opened = open(bytes_of(full_entry()));
    weft_shape shapes[3] = {{WEFT_I32, 2, {4, 0}}, {WEFT_I32}};
    const auto infer = [&](const int64_t* dimensions) {
        checked(weft_bundle_infer_shapes, opened.get(), 0, dimensions, shapes);
    };
    infer(nullptr);
    EXPECT_EQ(std::tuple(shapes[2].type, shapes[2].rank, shapes[2].extents[0], shapes[2].extents[1]),
              std::tuple(WEFT_I32, 2, 4, 0));
    infer(Extents{5, 6}.data());
    EXPECT_EQ(std::tuple(shapes[0].extents[0], shapes[2].extents[1]), std::tuple(5, 6));
    EXPECT_REFUSED(infer(Extents{5, 13}.data()), WEFT_INVALID_ARGUMENT, "W != 13 fails, since W is 13");
    EXPECT_REFUSED(infer(Extents{1LL << 31, 1}.data()), WEFT_INVALID_ARGUMENT, "H (axis 0 of 'src') is 2147483648");
    shapes[0].type = WEFT_F64;
    EXPECT_REFUSED(infer(nullptr), WEFT_INVALID_ARGUMENT, "'src' must be i32[H, W], but f64[5, 6] was given");
}

/// The message of a check that always fails, and shows the plan's last value.
std::string show(std::vector<bundle::PlanStep> plan, const char* message = "{0}", weft_type type = WEFT_I64,
                 weft_shape scalar = {WEFT_I64}) {
    bundle::Entry entry = {.name = "show"};
    entry.family.parameters = {{"x", bundle::Role::Scalar, bundle::ElementType(type)}};
    const bundle::Register zero = add_constant(plan, 0);
    entry.family.plan = plan;
    entry.family.checks = {{zero, message, {zero - 1}}};
    weft_error error;
    EXPECT_EQ(weft_bundle_infer_shapes(open(bytes_of(entry)).get(), 0, nullptr, &scalar, &error),
              WEFT_INVALID_ARGUMENT);
    return error.message;
}

TEST(Plans, RoundDownAndSaturate) {
    struct Case {
        PlanOp op;
        int64_t a, b, result;
    };
    constexpr int64_t kMin = INT64_MIN, kMax = INT64_MAX;
    using enum PlanOp;
    const Case cases[] = {
        {Add, 2, 3, 5},    {Add, kMax, 1, kMax},  {Add, kMin, -1, kMin}, {Sub, 0, kMin, kMax}, {Sub, -2, kMax, kMin},
        {Mul, -3, 4, -12}, {Mul, kMax, -2, kMin}, {Mul, kMin, -1, kMax}, {Div, -7, 2, -4},     {Div, 7, -2, -4},
        {Div, -6, 2, -3},  {Div, 7, 0, 0},        {Div, kMin, -1, kMax}, {Rem, -7, 2, 1},      {Rem, 7, -2, -1},
        {Rem, 7, 0, 0},    {Rem, kMin, -1, 0},    {Shl, -3, 2, -12},     {Shl, 1, 63, kMax},   {Shl, -2, 63, kMin},
        {Shl, 1, 64, 0},   {Shl, 1, -1, 0},       {Shr, -7, 1, -4},      {Shr, -7, 64, -1},    {Shr, 7, -1, 0},
        {And, 6, 3, 2},    {Or, 6, 3, 7},         {Xor, 6, 3, 5},        {Min, -1, 1, -1},     {Max, -1, 1, 1},
        {Eq, 2, 2, 1},     {Lt, 2, 2, 0},         {Le, 2, 2, 1},         {Select, 5, 6, 6},    {Select, 0, 6, 0}};
    for (const auto& [op, a, b, result] : cases) {
        EXPECT_EQ(show({{.value = a}, {.value = b}, {op, 0, 1, 0}}), std::to_string(result))
            << int(op) << " " << a << " " << b;
    }
}

TEST(Plans, MessagesKeepWhatIsNoPlaceholder) {
    EXPECT_EQ(show({{.value = 7}}, "{{0} {0}% {1} {} {99999999999999999999999} {"),
              "{0} 7% {1} {} {99999999999999999999999} {");
    EXPECT_EQ(show({{}}, std::string(5000, 'x').c_str()).size(), sizeof(weft_error) - 1);
}

template <typename T>
std::string convert(T value, weft_type type) {
    return show({{PlanOp::Scalar, 0}}, "{0}", type, {.type = type_of<T>(), .value = value_of(value)});
}

TEST(Scalars, IntegersMustFit) {
    EXPECT_EQ(convert(-128, WEFT_I8), "-128");
    EXPECT_EQ(convert(INT64_MIN, WEFT_I64), std::to_string(INT64_MIN));
    EXPECT_EQ(convert(UINT64_MAX, WEFT_U64), "-1");
    EXPECT_EQ(convert(true, WEFT_BOOL), "1");
    EXPECT_EQ(convert(128, WEFT_I8), "'x' must be i8, which cannot hold 128");
    EXPECT_EQ(convert(-1, WEFT_U64), "'x' must be u64, which cannot hold -1");
    EXPECT_EQ(convert(2, WEFT_BOOL), "'x' must be bool, which cannot hold 2");
    EXPECT_EQ(convert(1.0, WEFT_I32), "'x' must be i32, but f64 was given");
}

TEST(Scalars, FloatsRoundOnceToNearestEven) {
    const double infinity = std::numeric_limits<double>::infinity();
    for (const double value :
         {0.0, -0.0, 0.1, -3.5, 1e-40, 7e-46, 7.1e-46, 5e-324, 3.4028235e38, 1 + 0x1p-24, 1 + 0x3p-24, -infinity}) {
        EXPECT_EQ(convert(value, WEFT_F32), std::to_string(std::bit_cast<uint32_t>(float(value)))) << value;
        EXPECT_EQ(convert(value, WEFT_F64), std::to_string(std::bit_cast<int64_t>(value))) << value;
    }
    EXPECT_EQ(convert(-16777217, WEFT_F32), std::to_string(std::bit_cast<uint32_t>(-16777216.0F)));
    EXPECT_EQ(convert(UINT64_MAX, WEFT_F32), std::to_string(std::bit_cast<uint32_t>(0x1p64F)));
    EXPECT_EQ(convert(1 + 0x1p-11 + 0x1p-40, WEFT_F16), std::to_string(0x3C01));  // Through f32 it would be 0x3C00.
    EXPECT_EQ(convert(65519.0, WEFT_F16), std::to_string(0x7BFF));
    EXPECT_EQ(convert(1e300, WEFT_F16), std::to_string(0x7C00));
    EXPECT_EQ(convert(0x1p-24, WEFT_F16), "1");
    EXPECT_EQ(convert(std::nan(""), WEFT_BF16), std::to_string(0x7FC0));
}

}  // namespace
}  // namespace weft::test
