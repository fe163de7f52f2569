// Builds pipelines and kernels in C++17. It writes Weft source, which goes through the same checker as a file does,
// so it adds nothing to the ABI. Nothing is checked, names apart, until `Module::compile`.
#pragma once

#include <deque>
#include <memory>

#include "builder/expr.hpp"
#include "compiler.h"
#include "weft.hpp"

namespace weft::builder {

/// The C++ line of a call. Each statement carries it as a comment, which a message about that statement then shows.
struct Origin {
    explicit Origin(const char* path = __builtin_FILE(), int number = __builtin_LINE()) : file(path), line(number) {}

    const char* file;
    int line;
};

/// A scalar `var`. `Entry::store` changes it; `=` would only rebind the handle, so it does not compile.
class Variable : public Expr {
  public:
    explicit Variable(const Expr& named) : Expr(named) {}
    Variable(const Variable&) = default;
    Variable& operator=(const Variable&) = delete;
    ~Variable() = default;
};

/// An array or a scalar, for a call.
struct Argument {
    template <typename Value>
    Argument(const Value& value) {  // NOLINT(google-explicit-constructor)
        if constexpr (std::is_same_v<Value, Array>) {
            text = value.text();
        } else {
            text = Expr(value).text();
        }
    }

    std::string text;
};

/// What pipelines, kernels and `fn`s share. Parameters are numbered as they are added, the outputs after all the
/// others.
class Entry {
  public:
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

    /// Declares a type that the arguments bind.
    AnyType type_parameter(const std::string& label) {
        types_.push_back(builder::name(label));
        return AnyType::parameter(label);
    }
    Array input(const std::string& label, const AnyType& type, const Exprs& shape) {
        return array(inputs_, label, "", type, shape);
    }
    Array inout(const std::string& label, const AnyType& type, const Exprs& shape) {
        return array(inputs_, label, "inout ", type, shape);
    }
    Array output(const std::string& label, const AnyType& type, const Exprs& shape) {
        return array(outputs_, label, "", type, shape);
    }
    Expr scalar(const std::string& label, const AnyType& type) {
        inputs_.push_back(Expr::atom(detail::checked_name(label) + ": " + type.text()));
        return builder::name(label);
    }
    void where(const Expr& condition) { conditions_.push_back(condition); }
    void set_version(unsigned version) { version_ = version; }

    /// Computes a value here, once.
    Expr let(const Expr& value, Origin origin = Origin()) { return declare("let", " = " + value.text(), origin); }
    Variable var(const AnyType& type, const Expr& initial = 0, Origin origin = Origin()) {
        const std::string value = initial.text() == "0" ? "" : " = " + initial.text();
        return Variable(declare("var", ": " + type.text() + value, origin));
    }
    /// An array that starts at zero: a stage with a shape in a pipeline, and elsewhere the thread's own.
    Array local(const AnyType& type, const Exprs& shape, Origin origin = Origin()) {
        return Array(declare("var", ": " + array_type(type, shape), origin).text());
    }
    /// To an element or a `Variable`.
    void store(const Expr& target, const Expr& value, Origin origin = Origin()) {
        line(target.text() + " = " + value.text() + ";", origin);
    }

    /// Each callback runs once, now, to write its block.
    template <typename Then>
    void when(const Expr& condition, Then&& then, Origin origin = Origin()) {
        block("if " + condition.text(), std::forward<Then>(then), origin);
    }
    template <typename Then, typename Otherwise>
    void if_else(const Expr& condition, Then&& then, Otherwise&& otherwise, Origin origin = Origin()) {
        when(condition, std::forward<Then>(then), origin);
        block("else", std::forward<Otherwise>(otherwise), origin);
    }
    /// `body` receives the loop's variable.
    template <typename Body>
    void for_loop(const Expr& begin, const Expr& end, const Expr& step, Body&& body, Origin origin = Origin()) {
        const Expr i = fresh_name();
        for_loop(stepped({i, begin, end}, step), [&] { std::forward<Body>(body)(i); }, origin);
    }
    template <typename Body>
    void for_loop(const Range& range, Body&& body, Origin origin = Origin()) {
        block("for " + detail::spell(range), std::forward<Body>(body), origin);
    }
    /// `condition` is computed again before each turn.
    template <typename Body>
    void while_loop(const Expr& condition, Body&& body, Origin origin = Origin()) {
        block("while " + condition.text(), std::forward<Body>(body), origin);
    }
    void break_loop(Origin origin = Origin()) { line("break;", origin); }
    void continue_loop(Origin origin = Origin()) { line("continue;", origin); }

    const std::string& name() const { return name_; }
    size_t output_count() const { return outputs_.size(); }

  protected:
    explicit Entry(const std::string& label) : name_(detail::checked_name(label)) {}
    ~Entry() = default;

    static std::string array_type(const AnyType& type, const Exprs& shape) {
        return type.text() + "[" + detail::join(shape) + "]";
    }
    Expr fresh_name() { return Expr::atom("_" + std::to_string(++names_)); }
    Expr declare(const std::string& keyword, const std::string& rest, Origin origin) {
        Expr declared = fresh_name();
        line(keyword + " " + declared.text() + rest + ";", origin);
        return declared;
    }

    void line(const std::string& text, Origin origin) {
        const std::string path = origin.file;
        body_ += std::string(4 * depth_, ' ') + text + "  // " + path.substr(path.find_last_of("/\\") + 1) + ":" +
                 std::to_string(origin.line) + "\n";
    }
    template <typename Body>
    void block(const std::string& head, Body&& body, Origin origin) {
        line(head + " {", origin);
        ++depth_;
        std::forward<Body>(body)();
        body_ += std::string(4 * --depth_, ' ') + "}\n";
    }

    std::string write(const std::string& keyword, const std::string& clauses) const {
        std::string text = keyword + " " + name_ + (types_.empty() ? "" : "<" + detail::join(types_) + ">") + "(" +
                           detail::join(inputs_) + ")";
        if (!outputs_.empty()) text += " -> (" + detail::join(outputs_) + ")";
        if (!conditions_.empty()) text += "\n    where " + detail::join(conditions_);
        if (version_ != 1) text += "\n    version " + std::to_string(version_);
        return text + clauses + "\n{\n" + body_ + "}\n";
    }

  private:
    static Array array(Exprs& list, const std::string& label, const std::string& mode, const AnyType& type,
                       const Exprs& shape) {
        list.push_back(Expr::atom(detail::checked_name(label) + ": " + mode + array_type(type, shape)));
        return Array(label);
    }

    std::string name_;
    Exprs types_;
    Exprs inputs_;
    Exprs outputs_;
    Exprs conditions_;
    unsigned version_ = 1;
    std::string body_;
    size_t depth_ = 1;
    int names_ = 0;
};

class Pipeline : public Entry {
  public:
    explicit Pipeline(const std::string& label) : Entry(label) {}

    /// A new stage, with an index variable for each axis.
    Array stage(const std::string& label, const Exprs& variables, const Expr& value, Origin origin = Origin()) {
        Array defined(detail::checked_name(label));
        define(defined.at(variables), value, origin);
        return defined;
    }
    /// New stages, one for each item of a tuple.
    std::vector<Array> stages(const std::vector<std::string>& labels, const Exprs& variables, const Expr& value,
                              Origin origin = Origin()) {
        std::vector<Array> defined;
        Exprs elements;
        for (const std::string& label : labels)
            elements.push_back(defined.emplace_back(detail::checked_name(label)).at(variables));
        define(tuple(elements), value, origin);
        return defined;
    }
    /// An output's first definition: `define(dst(y, x), ...)`.
    void define(const Expr& element, const Expr& value, Origin origin = Origin()) {
        update(element, value, {}, origin);
    }
    /// `element = value` at each point of the ranges, in order. `value` may read the element. Both may be tuples.
    void update(const Expr& element, const Expr& value, const Ranges& ranges = {}, Origin origin = Origin()) {
        line(element.text() + " = " + value.text() + detail::spell(ranges) + ";", origin);
    }

    /// Gives an output, an `inout` array or a `local` the values of a whole array.
    void assign(const Array& target, const Array& array, Origin origin = Origin()) {
        store(pass(target), pass(array), origin);
    }

    using Entry::let;
    /// Names an array, an extended one say, as it is now.
    Array let(const Array& array, Origin origin = Origin()) {
        return Array(declare("let", " = " + array.text(), origin).text());
    }

    /// Uses another pipeline or a kernel as a stage, and returns its outputs.
    std::vector<Array> call(const Entry& callee, const std::vector<Argument>& arguments, Origin origin = Origin()) {
        return call(callee.name(), arguments, callee.output_count(), origin);
    }
    /// The same for one that was imported.
    std::vector<Array> call(const std::string& callee, const std::vector<Argument>& arguments, size_t outputs,
                            Origin origin = Origin()) {
        Exprs names;
        std::vector<Array> results;
        while (results.size() < outputs) results.emplace_back(names.emplace_back(fresh_name()).text());
        Exprs passed;
        for (const Argument& argument : arguments) passed.push_back(Expr::atom(argument.text));
        const std::string head = outputs == 0 ? "" : "let (" + detail::join(names) + ") = ";
        line(head + builder::call(callee, passed).text() + ";", origin);
        return results;
    }

    std::string source() const { return write("pipeline", ""); }
};

enum class Atomic { Add, Min, Max, And, Or, Xor, Exchange };
enum class Subgroup { Sum, Min, Max, PrefixSum, Ballot };

/// Each call adds a statement, in the block that is being written. An axis that is not bound has one thread.
class Kernel : public Entry {
  public:
    explicit Kernel(const std::string& label) : Entry(label) {}

    /// Gives each index below `extent` a thread, in groups of `group`. The last group may run past it: see `in_range`.
    Expr bind(Axis axis, const Expr& extent, int group) {
        bind_groups(axis, ceil_div(extent, group));
        bind_threads(axis, group);
        in_range_.at(static_cast<size_t>(axis)) = global_id(axis) < extent;
        return global_id(axis);
    }
    /// Sets how many groups run along an axis, and returns this group's number.
    Expr bind_groups(Axis axis, const Expr& count) {
        grid_.at(static_cast<size_t>(axis)) = count;
        return group_id(axis);
    }
    /// Sets a group's size along an axis, and returns this thread's number in it.
    Expr bind_threads(Axis axis, int count) {
        group_.at(static_cast<size_t>(axis)) = count;
        return local_id(axis);
    }
    /// Whether this thread is within the extents given to `bind`.
    Expr in_range() const { return in_range_[0] && in_range_[1] && in_range_[2]; }

    /// The group's array, which starts undefined.
    Array shared(const AnyType& type, const Exprs& shape, Origin origin = Origin()) {
        return Array(declare("shared", ": " + array_type(type, shape), origin).text());
    }

    /// These return the old value.
    Expr atomic(Atomic which, const Expr& element, const Expr& value, Origin origin = Origin()) {
        constexpr std::array kNames = {"add", "min", "max", "and", "or", "xor", "exchange"};
        return let(call(std::string("atomic_") + kNames.at(static_cast<size_t>(which)), {element, value}), origin);
    }
    Expr compare_exchange(const Expr& element, const Expr& expected, const Expr& value, Origin origin = Origin()) {
        return let(call("atomic_compare_exchange", {element, expected, value}), origin);
    }

    Expr subgroup(Subgroup which, const Expr& value, Origin origin = Origin()) {
        constexpr std::array kNames = {"sum", "min", "max", "prefix_sum", "ballot"};
        return let(call(std::string("subgroup_") + kNames.at(static_cast<size_t>(which)), {value}), origin);
    }
    Expr shuffle(const Expr& value, const Expr& lane, Origin origin = Origin()) {
        return let(call("subgroup_shuffle", {value, lane}), origin);
    }
    void barrier(Origin origin = Origin()) { line("barrier();", origin); }
    void print(const std::string& format, Exprs values = {}, Origin origin = Origin()) {
        values.insert(values.begin(), Expr::atom(detail::quote(format)));
        line(call("print", values).text() + ";", origin);
    }

    void exit_thread(Origin origin = Origin()) { line("return;", origin); }

    std::string source() const {
        return write("kernel", "\n    grid(" + detail::join(grid_) + ") group(" + detail::join(group_) + ")");
    }

  private:
    Exprs grid_ = {1, 1, 1};
    Exprs group_ = {1, 1, 1};
    Exprs in_range_ = {true, true, true};
};

/// A `fn`. Its parameters are its `input`s and `scalar`s.
class Function : public Entry {
  public:
    explicit Function(const std::string& label) : Entry(label) {}

    void set_result(const AnyType& type) { result_ = " -> " + type.text(); }
    void return_value(const Expr& value, Origin origin = Origin()) { line("return " + value.text() + ";", origin); }

    std::string source() const { return write("fn", result_); }

  private:
    std::string result_;
};

/// Owns its entries, which stay where they are as more are added. Its source has the pipelines before the kernels.
class Module {
  public:
    Pipeline& pipeline(const std::string& label) { return pipelines_.emplace_back(label); }
    Kernel& kernel(const std::string& label) { return kernels_.emplace_back(label); }
    Function& function(const std::string& label) { return functions_.emplace_back(label); }

    /// A constant array of one axis.
    template <typename Number>
    Array table(const std::string& label, Type type, const std::vector<Number>& values) {
        head_ += "const " + detail::checked_name(label) + ": " + detail::spell(type) + "[" +
                 std::to_string(values.size()) + "] = [" + detail::join(Exprs(values.begin(), values.end())) + "];\n";
        return Array(label);
    }
    /// A constant array that holds `value` at each point of the ranges, worked out while compiling.
    Array table(const std::string& label, Type type, const Exprs& shape, const Expr& value, const Ranges& ranges) {
        head_ += "const " + detail::checked_name(label) + ": " + detail::spell(type) + "[" + detail::join(shape) +
                 "] = [" + value.text() + detail::spell(ranges) + "];\n";
        return Array(label);
    }
    /// Makes a file's declarations available to `name` and `call`.
    void import_file(const std::string& path) { head_ += "import " + detail::quote(path) + ";\n"; }

    /// A `.weft` file's text.
    std::string source() const {
        std::string text = head_;
        for (const Function& entry : functions_) text += "\n" + entry.source();
        for (const Pipeline& entry : pipelines_) text += "\n" + entry.source();
        for (const Kernel& entry : kernels_) text += "\n" + entry.source();
        return text;
    }

    /// The bytes of a bundle, for `weft_bundle_create`. `options` is as for `weft_compile`, less its size and source.
    /// A refused program throws `weft::Exception`, which shows the line of `source` and the C++ line that wrote it.
    std::vector<unsigned char> compile(weft_compile_desc options = {}) const {
        const std::string text = source();
        options.size = sizeof options;
        options.source = text.c_str();
        options.source_bytes = text.size();
        weft_compilation* raw = nullptr;
        checked(weft_compile, &options, &raw);
        const std::unique_ptr<weft_compilation, void (*)(weft_compilation*)> compilation(raw, weft_compilation_release);
        auto info = sized<weft_compilation_info>();
        weft_compilation_get_info(raw, &info);
        const auto* bytes = static_cast<const unsigned char*>(info.bytes);
        return {bytes, bytes + info.byte_count};
    }

    /// Compiles for exactly this device, and loads the result.
    Program load(const Instance& instance, const Device& device, weft_compile_desc options = {}) const {
        const weft_device_info info = device.info();
        options.device = &info;
        const std::vector<unsigned char> bytes = compile(options);
        return {device, Bundle(instance, bytes.data(), bytes.size())};
    }

  private:
    std::string head_;
    std::deque<Function> functions_;
    std::deque<Pipeline> pipelines_;
    std::deque<Kernel> kernels_;
};

}  // namespace weft::builder
