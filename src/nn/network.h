// Writes a model as Weft source, one stage at a time.
#pragma once

#include <set>
#include <tuple>

#include "compiler/graph/shape_profile.h"
#include "nn/value.h"
#include "support/function_ref.h"

namespace weft::nn {

/// An input or an output, as the model has it.
struct Port {
    std::string name;
    float scale = 0;  ///< Unless it is 0, an element q stands for `scale * (q - zero_point)`.
    int32_t zero_point = 0;
};

struct Translation {
    std::string source;
    Tensors weights;
    std::vector<std::string> files;  ///< The model, and its external data.
    std::vector<Port> ports;         ///< The pipeline's parameters, whose names in the source are only like these.
};

/// What it is given is the user's, so its methods throw `Error`.
class Network {
  public:
    /// The dimensions that `shapes` gives one value become constants.
    Network(std::string_view entry, std::string weights_file, ShapeProfile shapes, bool is_strict);

    /// Whether each layer must be the sum that defines it.
    bool is_strict() const { return is_strict_; }

    /// An open dimension, by the model's name for it. An empty name makes a new one.
    Dim dimension(const std::string& name);
    Value input(const Port& port, Type type, const Dims& shape);
    /// An `inout` array that keeps values between runs. States follow the inputs.
    Value state(Type type, const Dims& shape);
    void output(const Port& port, const Value& value);
    void store(const Value& state, const Value& value);
    Translation finish();

    /// Names the stages that follow.
    void start_operator(std::string_view name);

    using Element = FunctionRef<std::string(const Dims& index)>;
    Value stage(Type type, const Dims& shape, Element element);
    /// Adds `stage[site] OPERATOR value` for each point of `shape`, where `statement` spells that from "[" on.
    void update(const Value& stage, const Dims& shape, Element statement);
    /// Calls a pipeline of the standard library. `results` have the types and shapes of its outputs.
    Values call(const std::string& pipeline, const std::vector<std::string>& arguments, Values results);
    Value call(const std::string& pipeline, const std::vector<std::string>& arguments, Type type, const Dims& shape);
    /// Makes the checker refuse a call's result that lacks the type and the shape which `value` claims for it.
    void insist_on(const Value& value);
    /// Keeps a name that an imported file declares from being used for anything else.
    void reserve(const std::string& name) { taken_.insert(name); }
    void note_file(const std::string& path) { made_.files.push_back(path); }
    void import_file(const std::string& path) { imports_.insert(path); }

    /// Returns another form of some weights, which is made once however many layers share them.
    SharedBytes derived(const SharedBytes& weights, int64_t form, FunctionRef<SharedBytes()> make);

    std::string read(const Value& value, const Dims& index);
    /// As NumPy broadcasts: `index` may have more axes, and an axis of one element takes any subscript.
    std::string read_broadcast(const Value& value, const Dims& index);
    /// The whole array, as an argument.
    std::string array(const Value& value);
    /// One line of it, along `axis`, as a `fn`'s argument.
    std::string line(const Value& value, const Dims& index, size_t axis);

    /// Returns the plainer of two sizes. If they may differ, calls in which they do are refused.
    Dim same(const Dim& a, const Dim& b);
    Dims broadcast(const std::vector<Dims>& shapes);

  private:
    std::string unique(std::string_view wanted);
    std::string numbered(std::string_view wanted);
    /// Gives it a name in the source.
    Value named(const Value& value);
    void add_line(const std::string& line);

    std::string weights_file_;
    ShapeProfile shapes_;
    bool is_strict_;
    std::set<std::string> taken_;
    std::string entry_;
    std::map<std::string, Dim> dimensions_;
    std::set<std::string> imports_ = {"std/nn.weft"};
    std::map<std::tuple<const void*, std::string>, std::string> constants_;  ///< By their bytes, and their type.
    std::map<std::tuple<const void*, size_t, int64_t>, std::pair<SharedBytes, SharedBytes>> derived_;
    std::vector<std::string> inputs_, outputs_, conditions_;
    std::string declarations_, body_;
    std::string operator_ = "value";
    int count_ = 0;
    int state_count_ = 0;
    Translation made_;
};

/// The variables of a reduction, and their ranges: "k0 in 0..A, k1 in 0..B".
struct Ranges {
    Dims variables;
    std::string text;

    explicit Ranges(const Dims& extents);
    /// "sum(term for ...)", or just the term if there is no range.
    std::string reduce(std::string_view reduction, const std::string& term) const;
};

}  // namespace weft::nn
