// The ABI's enumerations: their names, and that they agree with the format's.
#include <bit>

#include "bundle/cpu_launch.h"
#include "bundle/format.h"
#include "weft/weft.h"

namespace {

using weft::bundle::ElementType;
using weft::bundle::Format;
using weft::bundle::Role;
namespace feature = weft::bundle::feature;

template <typename Enumeration>
constexpr bool agree(Enumeration stored, uint32_t exported) {
    return static_cast<uint32_t>(stored) == exported;
}

static_assert(weft::bundle::record::kMaxRank == WEFT_MAX_RANK);
static_assert(agree(ElementType::Bool, WEFT_BOOL) && agree(ElementType::I8, WEFT_I8) &&
              agree(ElementType::I16, WEFT_I16) && agree(ElementType::I32, WEFT_I32) &&
              agree(ElementType::I64, WEFT_I64) && agree(ElementType::U8, WEFT_U8) &&
              agree(ElementType::U16, WEFT_U16) && agree(ElementType::U32, WEFT_U32) &&
              agree(ElementType::U64, WEFT_U64) && agree(ElementType::F16, WEFT_F16) &&
              agree(ElementType::BF16, WEFT_BF16) && agree(ElementType::F32, WEFT_F32) &&
              agree(ElementType::F64, WEFT_F64));
static_assert(agree(Role::Scalar, WEFT_SCALAR) && agree(Role::Input, WEFT_INPUT) && agree(Role::Output, WEFT_OUTPUT) &&
              agree(Role::InOut, WEFT_INOUT));
static_assert(agree(Format::Source, WEFT_FORMAT_SOURCE) && agree(Format::X86_64, WEFT_FORMAT_X86_64) &&
              agree(Format::AArch64, WEFT_FORMAT_AARCH64) && agree(Format::Ptx, WEFT_FORMAT_PTX) &&
              agree(Format::SpirV, WEFT_FORMAT_SPIRV) && agree(Format::Wgsl, WEFT_FORMAT_WGSL) &&
              agree(Format::Wasm, WEFT_FORMAT_WASM) && agree(Format::Thumb, WEFT_FORMAT_THUMB) &&
              agree(Format::EthosU, WEFT_FORMAT_ETHOSU));

struct FeatureName {
    weft_features exported;
    weft::bundle::Features stored;
    const char* name;
};

constexpr FeatureName kFeatures[] = {
    {WEFT_FEATURE_FLOAT16, feature::kFloat16, "f16"},
    {WEFT_FEATURE_FLOAT64, feature::kFloat64, "f64"},
    {WEFT_FEATURE_INT64, feature::kInt64, "i64"},
    {WEFT_FEATURE_NARROW_STORAGE, feature::kNarrowStorage, "narrow-storage"},
    {WEFT_FEATURE_FLOAT_ATOMIC_ADD, feature::kFloatAtomicAdd, "float-atomic-add"},
    {WEFT_FEATURE_SUBGROUPS, feature::kSubgroups, "subgroups"},
    {WEFT_FEATURE_STRICT_FLOAT, feature::kStrictFloat, "strict-float"},
    {WEFT_FEATURE_BUFFER_ADDRESSES, feature::kBufferAddresses, "buffer-addresses"},
    {WEFT_FEATURE_COOPERATIVE_MATRICES, feature::kCooperativeMatrices, "cooperative-matrices"},
    {WEFT_FEATURE_LARGE_GROUPS, feature::kLargeGroups, "large-groups"},
    {WEFT_FEATURE_FULL_SUBGROUPS, feature::kFullSubgroups, "full-subgroups"},
    {WEFT_FEATURE_X86_V2, feature::kX86V2, "x86-64-v2"},
    {WEFT_FEATURE_X86_V3, feature::kX86V3, "x86-64-v3"},
    {WEFT_FEATURE_X86_V4, feature::kX86V4, "x86-64-v4"},
    {WEFT_FEATURE_X86_VNNI, feature::kX86Vnni, "vnni"},
    {WEFT_FEATURE_NEON, feature::kNeon, "neon"},
    {WEFT_FEATURE_HELIUM, feature::kHelium, "helium"},
    {WEFT_FEATURE_INTERRUPT, weft::bundle::kCpuInterrupt, "interrupt"},
    {WEFT_FEATURE_SM70, feature::kSm70, "sm_70"},
    {WEFT_FEATURE_SM80, feature::kSm80, "sm_80"},
    {WEFT_FEATURE_SM90, feature::kSm90, "sm_90"},
    {WEFT_FEATURE_SM90A, feature::kSm90a, "sm_90a"},
};

constexpr bool features_agree() {
    bool agreed = true;
    for (const FeatureName& feature : kFeatures) agreed = agreed && feature.exported == feature.stored;
    return agreed;
}
static_assert(features_agree());

struct BitName {
    uint32_t bit;
    const char* name;
};

/// All of `kFeatures` that the library keeps.
struct BitNames {
    BitName items[sizeof kFeatures / sizeof *kFeatures] = {};

    constexpr BitNames() {
        BitName* next = items;
        for (const FeatureName& known : kFeatures) *next++ = {uint32_t(std::countr_zero(known.exported)), known.name};
    }
};
constexpr BitNames kBitNames;

template <typename Item, size_t kCount>
Item look_up(const Item (&items)[kCount], uint32_t index) {
    return index < kCount ? items[index] : Item{};
}

}  // namespace

uint32_t weft_get_version() { return WEFT_ABI_VERSION; }

const char* weft_status_name(weft_status status) {
    static constexpr const char* kNames[] = {"ok",           "invalid argument", "invalid bundle", "not found",
                                             "unsupported",  "out of memory",    "destroyed",      "timeout",
                                             "device error", "interrupted"};
    return look_up(kNames, status);
}

const char* weft_type_name(weft_type type) {
    static constexpr const char* kNames[] = {"bool", "i8",  "i16", "i32",  "i64", "u8", "u16",
                                             "u32",  "u64", "f16", "bf16", "f32", "f64"};
    return look_up(kNames, type);
}

uint32_t weft_type_size(weft_type type) {
    return type <= WEFT_F64 ? weft::bundle::element_bytes(static_cast<weft::bundle::ElementType>(type)) : 0;
}

const char* weft_format_name(weft_format format) {
    static constexpr const char* kNames[] = {"source", "x86-64", "aarch64", "ptx",   "spir-v",
                                             "wgsl",   "wasm",   "thumb",   "ethosu"};
    return look_up(kNames, format);
}

const char* weft_feature_name(weft_features feature) {
    for (const BitName& known : kBitNames.items) {
        if (weft_features{1} << known.bit == feature) return known.name;
    }
    return nullptr;
}
