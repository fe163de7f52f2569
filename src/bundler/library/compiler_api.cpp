#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <new>

#include "bundler/bundler.h"
#include "bundler/instances.h"
#include "bundler/options.h"
#include "bundler/specialiser.h"
#include "bundler/weights.h"
#include "interpreter/driver.h"
#include "weft/compiler.h"

struct weft_compilation {
    weft::BuiltBundle built;
    std::atomic<uint32_t> references = 1;
};

namespace weft {

/// A checked program, and what to make of it.
struct Request {
    graph::Program program;
    std::string entry;
    CompileOptions options;
    DiskCache cache;

    Result<BuiltBundle> build(const CompileOptions& with) const {
        BuiltBundle built = WEFT_TRY(build_bundle(program, WEFT_TRY(entries_named(program, entry)), with, cache));
        return BuiltBundle{{built.whole()}, built.compiled};
    }
};

}  // namespace weft

struct weft_specialiser {
    weft::Request request;
    weft::Specialiser shapes;
    std::map<size_t, std::unique_ptr<weft_compilation, decltype(&weft_compilation_release)>> made;  ///< By profile.
    std::mutex mutex;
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

Result<Request> read_request(const weft_compile_desc* given) {
    const weft_compile_desc desc = WEFT_TRY(read_desc(given));
    CompileOptions options = WEFT_TRY(options_of(desc));
    const std::string text(desc.source, desc.source_bytes != 0 ? desc.source_bytes : std::strlen(desc.source));
    graph::Program program = WEFT_TRY(check_source(text_or(desc.path, "<source>"), text));
    const std::vector<std::string> instances =
        WEFT_TRY(instances_listed(program, text_or(desc.entry, ""), text_or(desc.types, "")));
    program = WEFT_TRY(instantiate(std::move(program), instances));
    DiskCache cache = (desc.flags & WEFT_COMPILE_NO_CACHE) != 0 ? DiskCache::disabled() : DiskCache::from_environment();
    return Request{std::move(program), text_or(desc.entry, ""), std::move(options), std::move(cache)};
}

Result<weft_compilation*> compile(const weft_compile_desc* desc) {
    const Request request = WEFT_TRY(read_request(desc));
    BuiltBundle built = WEFT_TRY(request.build(request.options));
    return new weft_compilation{std::move(built)};
}

Result<weft_specialiser*> make_specialiser(const weft_compile_desc* desc) {
    Request request = WEFT_TRY(read_request(desc));
    request.program.sources.weights->keep_copies();
    for (const graph::Entry& entry : request.program.entries)
        WEFT_TRY(request.program.sources.weights->check(request.program.sources, entry));
    if (!request.options.profiles.empty())
        return Error{"a specialiser chooses the shapes itself, so 'shapes' must be NULL"};
    const Specialiser shapes(*WEFT_TRY(entry_named(request.program, request.entry)));
    return new weft_specialiser{std::move(request), shapes};
}

Result<weft_compilation*> specialise(weft_specialiser* self, const weft_shape* shapes) {
    if (self == nullptr || shapes == nullptr) return Error{"weft_specialiser_get needs a specialiser and shapes"};
    std::vector<int64_t> sizes;
    for (const SizeSource& source : self->shapes.sources) {
        const weft_shape& shape = shapes[source.parameter];
        if (source.axis ? *source.axis >= shape.rank : shape.type >= WEFT_F16)
            return Error{"the shapes give no integer for '" + source.name + "'"};
        sizes.push_back(source.axis ? shape.extents[*source.axis] : shape.value.i);
    }
    const std::scoped_lock lock(self->mutex);
    const size_t profile = self->shapes.choose(sizes);
    if (!self->made.contains(profile)) {
        CompileOptions options = self->request.options;
        options.profiles = {self->shapes.profile(profile)};
        options.general = false;
        Result<BuiltBundle> built = self->request.build(options);
        // A written schedule may not fit these sizes. If the signature refuses them, the run will say why.
        BuiltBundle bundle = built ? std::move(*built) : WEFT_TRY(self->request.build(self->request.options));
        self->made.try_emplace(profile, new weft_compilation{std::move(bundle)}, weft_compilation_release);
    }
    return self->made.at(profile).get();
}

weft_status fail(weft_status status, std::string_view message, weft_error* error) {
    if (error == nullptr) return status;
    size_t length = std::min(message.size(), sizeof error->message - 1);
    const auto continues_character = [&](size_t at) { return (static_cast<uint8_t>(message[at]) & 0xC0U) == 0x80U; };
    while (length > 0 && length < message.size() && continues_character(length)) --length;
    error->message[message.copy(error->message, length)] = '\0';
    return status;
}

/// Sets `*result` to what `make` returns, or to null.
template <typename T, typename Make>
weft_status deliver(T** result, const std::string& name, weft_error* error, Make make) {
    if (result == nullptr) return fail(WEFT_INVALID_ARGUMENT, "'" + name + "' is NULL", error);
    *result = nullptr;
    try {
        const Result<T*> made = make();
        if (!made) return fail(WEFT_INVALID_ARGUMENT, made.error().message, error);
        *result = *made;
        return WEFT_OK;
    } catch (const std::bad_alloc&) {
        return fail(WEFT_OUT_OF_MEMORY, "out of memory", error);
    } catch (const std::exception& fault) {
        return fail(WEFT_UNSUPPORTED, fault.what(), error);
    }
}

}  // namespace
}  // namespace weft

const char* weft_compiler_get_version() { return WEFT_VERSION; }

weft_status weft_compile(const weft_compile_desc* desc, weft_compilation** compilation, weft_error* error) {
    return weft::deliver(compilation, "compilation", error, [&] { return weft::compile(desc); });
}

weft_status weft_specialiser_create(const weft_compile_desc* desc, weft_specialiser** specialiser, weft_error* error) {
    return weft::deliver(specialiser, "specialiser", error, [&] { return weft::make_specialiser(desc); });
}

void weft_specialiser_retain(weft_specialiser* specialiser) {
    if (specialiser != nullptr) ++specialiser->references;
}

void weft_specialiser_release(weft_specialiser* specialiser) {
    if (specialiser != nullptr && --specialiser->references == 0) delete specialiser;
}

weft_status weft_specialiser_get(weft_specialiser* specialiser, const weft_shape* shapes,
                                 weft_compilation** compilation, weft_error* error) {
    return weft::deliver(compilation, "compilation", error, [&] { return weft::specialise(specialiser, shapes); });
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
