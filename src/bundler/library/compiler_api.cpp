#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <new>

#include "bundler/bundler.h"
#include "bundler/options.h"
#include "interpreter/driver.h"
#include "weft/compiler.h"

struct weft_compilation {
    weft::BuiltBundle built;
    std::atomic<uint32_t> references = 1;
};

namespace weft {
namespace {

constexpr uint32_t kKnownFlags = WEFT_COMPILE_STRICT_FLOAT | WEFT_COMPILE_UNCHECKED | WEFT_COMPILE_SHAPES_ONLY |
                                 WEFT_COMPILE_NO_CACHE | WEFT_COMPILE_REGIONS;

std::string text_or(const char* text, const char* otherwise) { return text != nullptr ? text : otherwise; }

/// A caller built against an older header passes a shorter struct, whose missing fields count as zero.
Result<weft_compile_desc> read_desc(const weft_compile_desc* given) {
    if (given == nullptr || given->size < offsetof(weft_compile_desc, source_bytes)) {
        return Error{"weft_compile needs a description whose 'size' is set"};
    }
    weft_compile_desc desc{};
    std::memcpy(&desc, given, std::min<size_t>(given->size, sizeof desc));
    if (desc.source == nullptr) return Error{"weft_compile needs a 'source'"};
    if ((desc.flags & ~kKnownFlags) != 0) return Error{"weft_compile was given a flag that it does not know"};
    if ((desc.flags & WEFT_COMPILE_SHAPES_ONLY) != 0 && desc.shape_count == 0) {
        return Error{"WEFT_COMPILE_SHAPES_ONLY needs at least one shape"};
    }
    if (desc.shapes == nullptr && desc.shape_count != 0) return Error{"'shape_count' is set, but 'shapes' is NULL"};
    return desc;
}

Result<CompileOptions> options_of(const weft_compile_desc& desc) {
    CompileOptions options{.general = (desc.flags & WEFT_COMPILE_SHAPES_ONLY) == 0,
                           .strict_float = (desc.flags & WEFT_COMPILE_STRICT_FLOAT) != 0,
                           .unchecked = (desc.flags & WEFT_COMPILE_UNCHECKED) != 0,
                           .regions = (desc.flags & WEFT_COMPILE_REGIONS) != 0,
                           .schedule = text_or(desc.schedule, "")};
    if (desc.targets != nullptr || desc.device == nullptr) {
        options.targets = WEFT_TRY(parse_targets(text_or(desc.targets, "cpu")));
    }
    if (desc.device != nullptr) {
        const Target exact = WEFT_TRY(target_for_device(text_or(desc.device->target, ""), desc.device->features));
        options.targets.insert(options.targets.begin(), exact);
    }
    for (size_t i = 0; i < desc.shape_count; ++i) {
        options.profiles.push_back(WEFT_TRY(parse_profile(text_or(desc.shapes[i], ""))));
    }
    return options;
}

Result<BuiltBundle> compile(const weft_compile_desc* given) {
    const weft_compile_desc desc = WEFT_TRY(read_desc(given));
    const CompileOptions options = WEFT_TRY(options_of(desc));
    const std::string text(desc.source, desc.source_bytes != 0 ? desc.source_bytes : std::strlen(desc.source));
    const graph::Program program = WEFT_TRY(check_source(text_or(desc.path, "<source>"), text));
    const DiskCache cache =
        (desc.flags & WEFT_COMPILE_NO_CACHE) != 0 ? DiskCache::disabled() : DiskCache::from_environment();
    return build_bundle(program, WEFT_TRY(entries_named(program, text_or(desc.entry, ""))), options, cache);
}

weft_status fail(weft_status status, std::string_view message, weft_error* error) {
    if (error == nullptr) return status;
    size_t length = std::min(message.size(), sizeof error->message - 1);
    const auto continues_character = [&](size_t at) { return (static_cast<uint8_t>(message[at]) & 0xC0U) == 0x80U; };
    while (length > 0 && length < message.size() && continues_character(length)) --length;
    error->message[message.copy(error->message, length)] = '\0';
    return status;
}

}  // namespace
}  // namespace weft

const char* weft_compiler_get_version() { return WEFT_VERSION; }

weft_status weft_compile(const weft_compile_desc* desc, weft_compilation** compilation, weft_error* error) {
    if (compilation == nullptr) return weft::fail(WEFT_INVALID_ARGUMENT, "'compilation' is NULL", error);
    *compilation = nullptr;
    try {
        weft::Result<weft::BuiltBundle> built = weft::compile(desc);
        if (!built) return weft::fail(WEFT_INVALID_ARGUMENT, built.error().message, error);
        *compilation = new weft_compilation{std::move(*built)};
        return WEFT_OK;
    } catch (const std::bad_alloc&) {
        return weft::fail(WEFT_OUT_OF_MEMORY, "out of memory", error);
    } catch (const std::exception& fault) {
        return weft::fail(WEFT_UNSUPPORTED, fault.what(), error);
    }
}

void weft_compilation_retain(weft_compilation* compilation) {
    if (compilation != nullptr) ++compilation->references;
}

void weft_compilation_release(weft_compilation* compilation) {
    if (compilation != nullptr && --compilation->references == 0) delete compilation;
}

void weft_compilation_get_info(const weft_compilation* compilation, weft_compilation_info* info) {
    const weft::BuiltBundle& built = compilation->built;
    const weft_compilation_info all{info->size, static_cast<uint32_t>(built.compiled), built.bytes.data(),
                                    built.bytes.size()};
    std::memcpy(info, &all, std::min<size_t>(info->size, sizeof all));
}

const weft_driver* weft_compiler_get_interpreter() { return weft::interpreter::driver(); }
