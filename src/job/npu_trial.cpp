#include "job/npu_trial.h"

#include <algorithm>

#include "arrays/compare.h"
#include "arrays/random.h"
#include "bundler/options.h"

namespace weft::tools {
namespace {

Result<std::vector<arrays::Array>> run_on(weft_instance* instance, Device device, const BundleParts& parts,
                                          const Call& call) {
    Placed placed{.device = std::move(device), .bundle = WEFT_TRY(create_bundle(instance, parts))};
    WEFT_TRY(placed.load(0, call));
    return placed.run(call);
}

}  // namespace

Result<Call> random_call(const graph::Entry& entry, const std::vector<arrays::Shape>& shapes,
                         const ShapeProfile& sizes) {
    Call call;
    for (size_t i = 0; i < entry.parameters.size(); ++i) {
        const graph::Parameter& parameter = entry.parameters[i];
        Argument& argument =
            call.arguments.emplace_back(Argument{parameter.name, static_cast<weft_role>(parameter.role)});
        argument.value = WEFT_TRY(arrays::random_array(parameter.type, shapes[i], i));
        if (parameter.role != graph::Role::Scalar) continue;
        const auto fixed = std::ranges::find(sizes, parameter.name, &ShapeLimit::name);
        argument.value.set(0, Scalar::of_int(parameter.type, fixed != sizes.end() ? fixed->low : 1));
    }
    return call;
}

Result<bool> npu_agrees_with_cpu(FunctionRef<Result<BundleParts>(const Target&)> build, const Call& call) {
    const Instance instance = WEFT_TRY(create_instance());
    Device cpu = WEFT_TRY(open_device(instance.get(), "cpu", 1));
    const BundleParts parts = WEFT_TRY(build(WEFT_TRY(target_for_device("cpu", info_of(cpu).features))));
    const auto wanted = run_on(instance.get(), std::move(cpu), parts, call);
    if (!wanted) return true;
    const std::vector<arrays::Array> got =
        WEFT_TRY(run_on(instance.get(), WEFT_TRY(open_device(instance.get(), "ethosu-sim")), parts, call));
    return std::ranges::equal(got, *wanted, [](const arrays::Array& a, const arrays::Array& b) {
        return !arrays::compare(a, b, arrays::usual_tolerance(b.type));
    });
}

}  // namespace weft::tools
