// Running a part of a pipeline's outputs. docs/bundle.md gives the form of an entry "NAME/region".
#include "runtime/core/invocation.h"
#include "runtime/core/scalar.h"

using namespace weft::runtime;

namespace {

/// After the pipeline's own parameters come the whole extent of each axis of each array, and then pairs of scalars:
/// the region on each of those axes, and whatever else the compiler wants worked out. Each pair has a check, whose
/// first two values are what the pair must be or cover.
class RegionCall {
  public:
    RegionCall(const weft::bundle::Reader& reader, const record::Entry& entry, Call& call)
        : reader_(reader), entry_(entry), call_(call) {}

    /// Sets every scalar. With `needed`, the arrays' regions are worked out too, and left there.
    weft_status fill(const weft_shape* shapes, const weft_region* regions, weft_region* needed, weft_error* error) {
        if (!count()) {
            return weft_error_set(error, WEFT_INVALID_ARGUMENT,
                                  "'%s' is no entry for regions; build with --regions, and use '%s/region'",
                                  reader_.string(entry_.name), reader_.string(entry_.name));
        }
        weft_argument* const wholes = call_.arguments.data() + own_;
        weft_argument* const pairs = wholes + axes_;
        for (uint32_t i = 0, at = 0; i < own_; ++i) {
            weft_argument& argument = call_.arguments[i];
            const weft_shape& shape = shapes[i];
            WEFT_RETURN_IF_FAILED(
                argument.role == WEFT_SCALAR
                    ? convert_scalar(shape.type, shape.value, argument.type, call_.name(i), argument.scalar, error)
                    : call_.check_type(i, shape.type, shape.rank, shape.extents, error));
            const bool is_given = needed == nullptr || argument.role == WEFT_OUTPUT;
            for (uint32_t axis = 0; axis < argument.rank; ++axis, ++at) {
                wholes[at].scalar = shape.extents[axis];
                pairs[2 * at].scalar = is_given ? regions[i].begin[axis] : 0;
                pairs[2 * at + 1].scalar = is_given ? regions[i].extents[axis] : 0;
            }
        }
        call_.evaluate(entry_.steps, 1);
        for (uint32_t at = needed != nullptr ? 0 : 2 * axes_; at < 2 * pairs_; ++at)
            pairs[at].scalar = call_.value(reader_.words[check_of(at / 2).values][at % 2]);
        for (uint32_t i = 0, at = 0; needed != nullptr && i < own_; ++i) {
            for (uint32_t axis = 0; axis < call_.arguments[i].rank; ++axis) {
                needed[i].begin[axis] = pairs[at++].scalar;
                needed[i].extents[axis] = pairs[at++].scalar;
            }
        }
        return WEFT_OK;
    }

  private:
    const record::Check& check_of(uint32_t pair) const {
        return reader_.checks[entry_.checks][entry_.checks.count - pairs_ + pair];
    }

    /// False if the entry has another form.
    bool count() {
        const uint32_t all = entry_.parameters.count;
        for (; own_ < all && !is_derived(call_.name(own_)); ++own_) axes_ += call_.arguments[own_].rank;
        if (!is_derived(reader_.string(entry_.name)) || all - own_ < 3 * axes_) return false;
        pairs_ = (all - own_ - axes_) / 2;
        bool fits = pairs_ <= entry_.checks.count;
        for (uint32_t pair = 0; fits && pair < pairs_; ++pair) fits = check_of(pair).values.count >= 2;
        return fits;
    }

    const weft::bundle::Reader& reader_;
    const record::Entry& entry_;
    Call& call_;
    uint32_t own_ = 0, axes_ = 0, pairs_ = 0;
};

}  // namespace

weft_status weft_bundle_infer_regions(const weft_bundle* bundle, uint32_t entry, const weft_shape* shapes,
                                      weft_region* regions, weft_error* error) {
    if (bundle == nullptr || shapes == nullptr || regions == nullptr) return null_argument(__func__, error);
    WEFT_RETURN_IF_FAILED(check_entry_index(*bundle, entry, error));
    const record::Entry& found = bundle->reader.entries[entry];
    Call call(bundle->reader, found);
    if (!call.allocate(bundle->instance->allocator)) return out_of_memory(error);
    WEFT_RETURN_IF_FAILED(RegionCall(bundle->reader, found, call).fill(shapes, regions, regions, error));
    return call.check_family(Call::Given::Dimensions, error);
}

weft_status weft_invocation_set_regions(weft_invocation* invocation, const weft_shape* shapes,
                                        const weft_region* regions, weft_error* error) {
    if (invocation == nullptr || shapes == nullptr || regions == nullptr) return null_argument(__func__, error);
    invocation->stage = weft_invocation::Stage::Changed;
    Call& call = invocation->call;
    WEFT_RETURN_IF_FAILED(
        RegionCall(invocation->reader, invocation->entry, call).fill(shapes, regions, nullptr, error));
    for (size_t i = 0; i < call.arguments.size(); ++i) {
        if (call.arguments[i].role == WEFT_SCALAR) invocation->slots[i].is_set = true;
    }
    return WEFT_OK;
}
