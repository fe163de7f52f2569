// Writes LLVM IR as text. Where an operation mixes scalars and vectors, the scalars are broadcast.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/scalar/scalar.h"
#include "support/function_ref.h"

namespace weft::cpu {

enum class Element : uint8_t { Void, I1, I8, I16, I32, I64, Half, Float, Double, Pointer };

/// How a value is held in registers. `f16` and `bf16` are held as their bits.
Element element_of(Type type);
Element integer_element(uint32_t bytes);
uint32_t bytes_of(Element element);

/// An LLVM type.
struct Form {
    Element element = Element::Void;
    uint32_t lanes = 0;  ///< 0 for a scalar.

    Form of(Element other) const { return {other, lanes}; }
    Form as_integer() const { return of(integer_element(bytes_of(element))); }
    uint32_t bytes() const { return bytes_of(element) * (lanes == 0 ? 1 : lanes); }
    std::string text() const;
    std::string mangled() const;

    bool operator==(const Form&) const = default;
};

/// An LLVM value: a register or a constant.
struct Term {
    Form form;
    std::string text;

    std::string typed() const { return form.text() + ' ' + text; }
    uint32_t lanes() const { return form.lanes; }
    Element element() const { return form.element; }
};

using Terms = std::vector<Term>;

Term integer(Form form, int64_t value);
Term real(Form form, double value);
Term zeros(Form form);
Term constant(Scalar value);
Term constant_vector(Form form, FunctionRef<int64_t(int64_t lane)> value_at);
inline Term i32(int64_t value) { return integer({Element::I32}, value); }
inline Term i64(int64_t value) { return integer({Element::I64}, value); }

class Module {
  public:
    Module(bool is_thumb, bool is_wasm) : is_thumb_(is_thumb), is_wasm_(is_wasm) {}

    bool is_thumb() const { return is_thumb_; }
    bool is_wasm() const { return is_wasm_; }
    /// Of constants and large stack slots. A microcontroller's image is aligned only as a bundle is.
    uint32_t alignment() const { return is_thumb_ ? 8 : 64; }

    /// No array lies below this address, so a shorter step to an element of one cannot wrap. WebAssembly needs that
    /// promise to make the step part of the access.
    uint32_t unused_low_bytes = 0;

    /// True only for the first call with this name. That caller defines it.
    bool claim(const std::string& name) { return names_.insert(name).second; }
    void add(std::string_view definition);
    /// Adds a metadata node, and returns its name.
    std::string node(std::string_view contents);
    /// Returns the address of constant bytes.
    Term add_bytes(const std::string& bytes);
    std::string finish() const;

  private:
    bool is_thumb_;
    bool is_wasm_;
    std::set<std::string> names_;
    std::vector<std::string> constants_;
    std::string text_;
    uint32_t nodes_ = 0;
};

enum class Odds : uint8_t { Even, Likely };

/// A slot that LLVM turns into SSA values.
struct Variable {
    Form form;
    Term pointer;
};

class Function {
  public:
    explicit Function(Module& module) : module_(module) {}

    Module& module() const { return module_; }
    Term parameter(Form form);
    /// Adds the function to its module. `result` is `Term{}` for none.
    void finish(std::string_view linkage, std::string_view name, const Term& result, std::string_view attributes);

    Term instruction(Form form, std::string_view text);
    void statement(std::string_view text);

    /// `opcode` includes any flags: "add nsw", "icmp ult".
    Term binary(std::string_view opcode, const Term& a, const Term& b);
    Term binary(std::string_view opcode, const Term& a, int64_t b) { return binary(opcode, a, integer(a.form, b)); }
    Term invert(const Term& a) { return binary("xor", a, -1); }
    Term select(const Term& condition, const Term& a, const Term& b);
    Term convert(std::string_view opcode, const Term& a, Element element);
    /// Truncates or extends an integer.
    Term resize(const Term& a, Element element, bool with_sign);
    /// The bits of `words` from `shift` on, as a narrower integer. Widening it again takes them straight from `words`.
    Term field(const Term& words, int64_t shift, Element element);
    Term bitcast(const Term& a, Form form);
    /// The same scalar, of which LLVM then knows nothing.
    Term opaque(const Term& a);

    /// `callee` is a function of this module.
    Term call(Form form, std::string_view callee, const Terms& arguments, std::string_view suffix = "");
    /// `name` follows "llvm.", and is complete.
    Term intrinsic(Form form, std::string_view name, const Terms& arguments, std::string_view suffix = "");
    /// An intrinsic whose operands and result have one type.
    Term elementwise(std::string_view name, Terms arguments);

    Term splat(const Term& a, uint32_t lanes);
    Term extract(const Term& vector, const Term& lane);
    Term insert(const Term& vector, const Term& value, const Term& lane);
    /// Lane i is lane `source(i)` of `a` followed by `b`; or anything, where that is negative.
    Term shuffle(const Term& a, const Term& b, uint32_t lanes, FunctionRef<int64_t(int64_t)> source);
    Term shuffle(const Term& a, uint32_t lanes, FunctionRef<int64_t(int64_t)> source);
    /// Lanes past the end of `a` hold anything.
    Term slice(const Term& a, uint32_t first, uint32_t lanes);
    /// Joins vectors of one type.
    Term concatenate(Terms parts);
    /// Applies `operation` to pieces of exactly `lanes` lanes, as a machine's own intrinsics need.
    Term in_pieces(const Term& a, uint32_t lanes, FunctionRef<Term(const Term&)> operation);

    /// Of a vector of `i1`: lane i as bit i of an `i64`.
    Term lane_bits(const Term& mask);
    Term any(const Term& mask);
    Term all(const Term& mask);

    Term advance(const Term& pointer, Element element, const Term& count);
    Term load(Form form, const Term& pointer, std::string_view suffix = "");
    void store(const Term& value, const Term& pointer, std::string_view suffix = "");
    /// One lane of a vector that was stored, in a way that LLVM does not turn back into an extraction.
    Term reload(Element element, const Term& vector_pointer, const Term& lane);
    Term stack_bytes(uint64_t bytes);
    Variable variable(const Term& initial);
    Term get(const Variable& variable) { return load(variable.form, variable.pointer); }
    void set(const Variable& variable, const Term& value) { store(value, variable.pointer); }

    Terms either(const Term& condition, FunctionRef<Terms()> then, FunctionRef<Terms()> otherwise,
                 Odds odds = Odds::Even);
    void when(const Term& condition, FunctionRef<void()> then, Odds odds = Odds::Even);
    /// Runs `body`, and returns whether it holds a `leave_unless`.
    bool leavable(FunctionRef<void()> body);
    /// Jumps to the end of the `leavable` around it, unless `condition` holds, as it nearly always does.
    void leave_unless(const Term& condition);
    /// Runs `body` until it returns false.
    void do_while(FunctionRef<Term()> body);
    void while_loop(FunctionRef<Term()> test, FunctionRef<void()> body);
    /// Calls `body` in a loop with the number of each bit that is set in an `i64`, lowest first.
    void for_each_bit(const Term& bits, FunctionRef<void(const Term&)> body);

  private:
    std::string fresh(char prefix);
    Term helium_predicate(const Term& mask, std::string_view opcode);
    void start_block(const std::string& label);
    void jump(const std::string& label);
    void branch(const Term& condition, const std::string& then, const std::string& otherwise, Odds odds);

    struct Field {
        Term words;
        int64_t shift = 0;
    };

    Module& module_;
    std::map<std::string, Field> fields_;  ///< By name. LLVM would see this only within a block.
    std::string parameters_;
    std::string stack_;
    std::string body_;
    std::string block_ = "%entry";
    std::string way_out_;  ///< The label after `leavable`, once something jumps there.
    uint32_t names_ = 0;
};

}  // namespace weft::cpu
