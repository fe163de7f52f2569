#include "compiler/targets/cpu/llvm_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "support/check.h"

namespace weft::cpu {
namespace {

struct ElementInfo {
    const char* text;
    const char* mangled;
    uint32_t bytes;
};

const ElementInfo& info_of(Element element) {
    static constexpr ElementInfo kInfo[] = {
        {"void", "", 0},   {"i1", "i1", 1},    {"i8", "i8", 1},     {"i16", "i16", 2},    {"i32", "i32", 4},
        {"i64", "i64", 8}, {"half", "f16", 2}, {"float", "f32", 4}, {"double", "f64", 8}, {"ptr", "p0", 8},
    };
    return kInfo[static_cast<int>(element)];
}

Term broadcast_constant(const Term& scalar, uint32_t lanes) {
    if (lanes == 0) return scalar;
    return {{scalar.element(), lanes}, fmt::format("splat ({})", scalar.typed())};
}

std::string listed(const Terms& terms, FunctionRef<std::string(const Term&)> spell) {
    std::string text;
    for (const Term& term : terms) text += (text.empty() ? "" : ", ") + spell(term);
    return text;
}

std::string call_text(Form form, std::string_view callee, const Terms& arguments, std::string_view suffix) {
    const std::string list = listed(arguments, [](const Term& term) { return term.typed(); });
    return fmt::format("{} @{}({}){}", form.text(), callee, list, suffix);
}

}  // namespace

Element element_of(Type type) {
    if (type == Type::Bool) return Element::I1;
    if (type == Type::F32) return Element::Float;
    return type == Type::F64 ? Element::Double : integer_element(weft::bytes_of(type));
}

Element integer_element(uint32_t bytes) {
    return static_cast<Element>(static_cast<int>(Element::I8) + std::countr_zero(bytes));
}

uint32_t bytes_of(Element element) { return info_of(element).bytes; }

std::string Form::text() const {
    return lanes == 0 ? info_of(element).text : fmt::format("<{} x {}>", lanes, info_of(element).text);
}

std::string Form::mangled() const {
    return lanes == 0 ? info_of(element).mangled : fmt::format("v{}{}", lanes, info_of(element).mangled);
}

Term integer(Form form, int64_t value) {
    if (form.element == Element::I1) {
        return broadcast_constant({{Element::I1}, (value & 1) != 0 ? "true" : "false"}, form.lanes);
    }
    const Scalar wrapped = Scalar::of_int(integer_type(8 * static_cast<int>(bytes_of(form.element)), true), value);
    return broadcast_constant({{form.element}, std::to_string(wrapped.as_int())}, form.lanes);
}

Term real(Form form, double value) {
    const Type type = form.element == Element::Float ? Type::F32 : Type::F64;
    return broadcast_constant(constant(Scalar::of_float(type, value)), form.lanes);
}

Term zeros(Form form) { return {form, "zeroinitializer"}; }

Term constant(Scalar value) {
    const Form form = {element_of(value.type)};
    if (!is_float(value.type) || is_half(value.type)) return integer(form, value.as_int());
    return {form, fmt::format("bitcast ({} to {})", integer(form.as_integer(), value.as_int()).typed(), form.text())};
}

Term constant_vector(Form form, FunctionRef<int64_t(int64_t)> value_at) {
    std::string text;
    for (uint32_t lane = 0; lane < form.lanes; ++lane) {
        text += (lane == 0 ? "<" : ", ") + integer({form.element}, value_at(lane)).typed();
    }
    return {form, text + '>'};
}

void Module::add(std::string_view definition) {
    text_ += definition;
    text_ += '\n';
}

std::string Module::node(std::string_view contents) {
    std::string name = fmt::format("!{}", nodes_++);
    add(fmt::format("{} = !{{{}}}", name, contents));
    return name;
}

Term Module::add_bytes(const std::string& bytes) {
    const auto found = std::find(constants_.begin(), constants_.end(), bytes);
    Term pointer = {{Element::Pointer}, fmt::format("@.constant{}", found - constants_.begin())};
    if (found != constants_.end()) return pointer;
    constants_.push_back(bytes);
    std::string escaped;
    for (const char byte : bytes) escaped += fmt::format("\\{:02X}", static_cast<uint8_t>(byte));
    add(fmt::format("{} = private constant [{} x i8] c\"{}\", align {}", pointer.text, bytes.size(), escaped,
                    alignment()));
    return pointer;
}

std::string Module::finish() const {
    return text_ + R"(attributes #0 = { nounwind "no-builtins" "no-jump-tables"="true" "prefer-vector-width"="512" })";
}

std::string Function::fresh(char prefix) { return fmt::format("%{}{}", prefix, names_++); }

Term Function::parameter(Form form) {
    Term term = {form, fresh('p')};
    parameters_ += (parameters_.empty() ? "" : ", ") + term.typed();
    return term;
}

void Function::finish(std::string_view linkage, std::string_view name, const Term& result,
                      std::string_view attributes) {
    module_.add(fmt::format("define {} {} @\"{}\"({}) {} #0 {{\nentry:\n{}{}  ret {}\n}}", linkage, result.form.text(),
                            name, parameters_, attributes, stack_, body_, result.typed()));
}

Term Function::instruction(Form form, std::string_view text) {
    if (form.element == Element::Void) {
        statement(text);
        return {};
    }
    Term term = {form, fresh('v')};
    body_.append("  ").append(term.text).append(" = ").append(text) += '\n';
    return term;
}

void Function::statement(std::string_view text) { body_.append("  ").append(text) += '\n'; }

Term Function::binary(std::string_view opcode, const Term& a, const Term& b) {
    const uint32_t lanes = std::max(a.lanes(), b.lanes());
    const Term left = splat(a, lanes);
    const Term right = splat(b, lanes);
    const bool compares = opcode.substr(1, 3) == "cmp";
    return instruction(compares ? left.form.of(Element::I1) : left.form,
                       fmt::format("{} {}, {}", opcode, left.typed(), right.text));
}

Term Function::select(const Term& condition, const Term& a, const Term& b) {
    const uint32_t lanes = std::max({condition.lanes(), a.lanes(), b.lanes()});
    const Term then = splat(a, lanes);
    const Term otherwise = splat(b, lanes);
    return instruction(then.form, fmt::format("select {}, {}, {}", condition.typed(), then.typed(), otherwise.typed()));
}

Term Function::convert(std::string_view opcode, const Term& a, Element element) {
    if (a.element() == element) return a;
    const auto found = opcode == "zext" ? fields_.find(a.text) : fields_.end();
    if (found != fields_.end() && found->second.words.element() == element) {
        const auto& [words, shift] = found->second;
        return binary("and", binary("lshr", words, shift), (int64_t{1} << 8 * bytes_of(a.element())) - 1);
    }
    const Form form = a.form.of(element);
    return instruction(form, fmt::format("{} {} to {}", opcode, a.typed(), form.text()));
}

Term Function::resize(const Term& a, Element element, bool with_sign) {
    return convert(element < a.element() ? "trunc" : with_sign ? "sext" : "zext", a, element);
}

Term Function::field(const Term& words, int64_t shift, Element element) {
    if (words.element() == element) return words;
    Term narrow = convert("trunc", shift == 0 ? words : binary("lshr", words, shift), element);
    fields_[narrow.text] = {words, shift};
    return narrow;
}

Term Function::bitcast(const Term& a, Form form) {
    return a.form == form ? a : instruction(form, fmt::format("bitcast {} to {}", a.typed(), form.text()));
}

Term Function::opaque(const Term& a) {
    return instruction(a.form, fmt::format(R"(call {} asm "", "=r,0"({}) nounwind willreturn memory(none))",
                                           a.form.text(), a.typed()));
}

Term Function::call(Form form, std::string_view callee, const Terms& arguments, std::string_view suffix) {
    return instruction(form, "call fastcc " + call_text(form, callee, arguments, suffix));
}

Term Function::intrinsic(Form form, std::string_view name, const Terms& arguments, std::string_view suffix) {
    const std::string callee = fmt::format("llvm.{}", name);
    if (module_.claim(callee)) {
        const std::string types = listed(arguments, [](const Term& term) { return term.form.text(); });
        module_.add(fmt::format("declare {} @{}({})", form.text(), callee, types));
    }
    return instruction(form, "call " + call_text(form, callee, arguments, suffix));
}

Term Function::elementwise(std::string_view name, Terms arguments) {
    uint32_t lanes = 0;
    for (const Term& argument : arguments) lanes = std::max(lanes, argument.lanes());
    for (Term& argument : arguments) argument = splat(argument, lanes);
    return intrinsic(arguments[0].form, fmt::format("{}.{}", name, arguments[0].form.mangled()), arguments);
}

Term Function::splat(const Term& a, uint32_t lanes) {
    if (a.lanes() == lanes) return a;
    WEFT_CHECK(a.lanes() == 0);
    if (a.text[0] != '%') return broadcast_constant(a, lanes);
    const Form form = {a.element(), lanes};
    const Term first = insert({form, "poison"}, a, i32(0));
    return instruction(form, fmt::format("shufflevector {}, {} poison, <{} x i32> zeroinitializer", first.typed(),
                                         form.text(), lanes));
}

Term Function::extract(const Term& vector, const Term& lane) {
    if (vector.lanes() == 0) return vector;
    return instruction({vector.element()}, fmt::format("extractelement {}, {}", vector.typed(), lane.typed()));
}

Term Function::insert(const Term& vector, const Term& value, const Term& lane) {
    return instruction(vector.form,
                       fmt::format("insertelement {}, {}, {}", vector.typed(), value.typed(), lane.typed()));
}

Term Function::shuffle(const Term& a, const Term& b, uint32_t lanes, FunctionRef<int64_t(int64_t)> source) {
    std::string order;
    bool is_identity = lanes == a.lanes();
    for (uint32_t lane = 0; lane < lanes; ++lane) {
        const int64_t from = source(lane);
        is_identity = is_identity && from == lane;
        order += (lane == 0 ? "i32 " : ", i32 ") + (from < 0 ? "poison" : std::to_string(from));
    }
    if (is_identity) return a;
    return instruction({a.element(), lanes},
                       fmt::format("shufflevector {}, {}, <{} x i32> <{}>", a.typed(), b.typed(), lanes, order));
}

Term Function::shuffle(const Term& a, uint32_t lanes, FunctionRef<int64_t(int64_t)> source) {
    return shuffle(a, {a.form, "poison"}, lanes, source);
}

Term Function::slice(const Term& a, uint32_t first, uint32_t lanes) {
    return shuffle(a, lanes, [&](int64_t lane) { return first + lane < a.lanes() ? first + lane : -1; });
}

Term Function::concatenate(Terms parts) {
    const auto lanes = static_cast<uint32_t>(parts.size()) * parts[0].lanes();
    while (parts.size() > 1) {
        if (parts.size() % 2 != 0) parts.push_back({parts[0].form, "poison"});
        const uint32_t joined = std::min(2 * parts[0].lanes(), lanes);
        for (size_t i = 0; i < parts.size() / 2; ++i) {
            parts[i] = shuffle(parts[2 * i], parts[2 * i + 1], joined, [](int64_t lane) { return lane; });
        }
        parts.resize(parts.size() / 2);
    }
    return parts[0];
}

Term Function::in_pieces(const Term& a, uint32_t lanes, FunctionRef<Term(const Term&)> operation) {
    Terms pieces;
    for (uint32_t first = 0; first < a.lanes(); first += lanes) pieces.push_back(operation(slice(a, first, lanes)));
    return slice(concatenate(pieces), 0, a.lanes());
}

Term Function::lane_bits(const Term& mask) {
    // LLVM's wasm back end misplaces the bits of a mask that is longer than one vector of bytes.
    if (const uint32_t half = mask.lanes() / 2; module_.is_wasm() && half >= 16) {
        const Term low = lane_bits(slice(mask, 0, half));
        return binary("or", low, binary("shl", lane_bits(slice(mask, half, half)), half));
    }
    Term packed = instruction({Element::I64}, fmt::format("bitcast {} to i{}", mask.typed(), mask.lanes()));
    if (mask.lanes() == 64) return packed;
    return instruction({Element::I64}, fmt::format("zext i{} {} to i64", mask.lanes(), packed.text));
}

/// Joins a mask's groups of four lanes, and reads the predicate register: four bits for each lane.
Term Function::helium_predicate(const Term& mask, std::string_view opcode) {
    Term joined = slice(mask, 0, 4);
    for (uint32_t first = 4; first < mask.lanes(); first += 4) joined = binary(opcode, joined, slice(mask, first, 4));
    return intrinsic({Element::I32}, "arm.mve.pred.v2i.v4i1", {joined});
}

Term Function::any(const Term& mask) {
    return binary("icmp ne", module_.is_thumb() && mask.lanes() >= 4 ? helium_predicate(mask, "or") : lane_bits(mask),
                  0);
}

Term Function::all(const Term& mask) {
    if (module_.is_thumb() && mask.lanes() >= 4) return binary("icmp eq", helium_predicate(mask, "and"), 0xFFFF);
    return binary("icmp eq", lane_bits(mask), static_cast<int64_t>(UINT64_MAX >> (64 - mask.lanes())));
}

Term Function::advance(const Term& pointer, Element element, const Term& count) {
    if (count.text == "0") return pointer;
    const bool is_positive = count.text[0] >= '1' && count.text[0] <= '9';
    const bool is_short = is_positive && std::stoll(count.text) < module_.unused_low_bytes / bytes_of(element);
    return instruction(count.form.of(Element::Pointer),
                       fmt::format("getelementptr {}{}, {}, {}", is_short ? "nuw " : "", Form{element}.text(),
                                   pointer.typed(), count.typed()));
}

Term Function::load(Form form, const Term& pointer, std::string_view suffix) {
    // Only the machine knows a pointer's size.
    const std::string alignment =
        form.element == Element::Pointer ? "" : fmt::format(", align {}", bytes_of(form.element));
    return instruction(form, fmt::format("load {}, {}{}{}", form.text(), pointer.typed(), alignment, suffix));
}

void Function::store(const Term& value, const Term& pointer, std::string_view suffix) {
    statement(
        fmt::format("store {}, {}, align {}{}", value.typed(), pointer.typed(), bytes_of(value.element()), suffix));
}

Term Function::reload(Element element, const Term& vector_pointer, const Term& lane) {
    const Term address = advance(vector_pointer, element, lane);
    return instruction({element}, fmt::format("load volatile {}, {}", Form{element}.text(), address.typed()));
}

Term Function::stack_bytes(uint64_t bytes) {
    Term pointer = {{Element::Pointer}, fresh('s')};
    stack_ += fmt::format("  {} = alloca [{} x i8], align {}\n", pointer.text, bytes,
                          std::min(bytes < 64 ? 16U : 64U, module_.alignment()));
    return pointer;
}

Variable Function::variable(const Term& initial) {
    Variable variable = {initial.form, {{Element::Pointer}, fresh('s')}};
    stack_ += fmt::format("  {} = alloca {}\n", variable.pointer.text, initial.form.text());
    set(variable, initial);
    return variable;
}

void Function::start_block(const std::string& label) {
    block_ = label;
    body_.append(label, 1).append(":\n");
}

void Function::jump(const std::string& label) { statement("br label " + label); }

void Function::branch(const Term& condition, const std::string& then, const std::string& otherwise, Odds odds) {
    const std::string weights = odds == Odds::Even ? "" : R"(, !prof !{!"branch_weights", i32 64, i32 1})";
    statement(fmt::format("br {}, label {}, label {}{}", condition.typed(), then, otherwise, weights));
}

Terms Function::either(const Term& condition, FunctionRef<Terms()> then, FunctionRef<Terms()> otherwise, Odds odds) {
    const std::string then_label = fresh('b');
    const std::string otherwise_label = fresh('b');
    const std::string join = fresh('b');
    branch(condition, then_label, otherwise_label, odds);

    start_block(then_label);
    Terms results = then();
    const std::string then_end = block_;
    jump(join);

    start_block(otherwise_label);
    const Terms others = otherwise();
    const std::string otherwise_end = block_;
    jump(join);

    start_block(join);
    for (size_t i = 0; i < results.size(); ++i) {
        results[i] =
            instruction(results[i].form, fmt::format("phi {} [{}, {}], [{}, {}]", results[i].form.text(),
                                                     results[i].text, then_end, others[i].text, otherwise_end));
    }
    return results;
}

void Function::when(const Term& condition, FunctionRef<void()> then, Odds odds) {
    const std::string then_label = fresh('b');
    const std::string join = fresh('b');
    branch(condition, then_label, join, odds);
    start_block(then_label);
    then();
    jump(join);
    start_block(join);
}

bool Function::leavable(FunctionRef<void()> body) {
    body();
    if (way_out_.empty()) return false;
    jump(way_out_);
    start_block(way_out_);
    way_out_.clear();
    return true;
}

void Function::leave_unless(const Term& condition) {
    if (way_out_.empty()) way_out_ = fresh('b');
    const std::string rest = fresh('b');
    branch(condition, rest, way_out_, Odds::Likely);
    start_block(rest);
}

void Function::do_while(FunctionRef<Term()> body) {
    const std::string head = fresh('b');
    const std::string exit = fresh('b');
    jump(head);
    start_block(head);
    branch(body(), head, exit, Odds::Even);
    start_block(exit);
}

void Function::while_loop(FunctionRef<Term()> test, FunctionRef<void()> body) {
    const std::string head = fresh('b');
    const std::string rest = fresh('b');
    const std::string exit = fresh('b');
    jump(head);
    start_block(head);
    branch(test(), rest, exit, Odds::Even);
    start_block(rest);
    body();
    jump(head);
    start_block(exit);
}

void Function::for_each_bit(const Term& bits, FunctionRef<void(const Term&)> body) {
    when(binary("icmp ne", bits, 0), [&] {
        const Variable remaining = variable(bits);
        do_while([&] {
            const Term before = get(remaining);
            body(intrinsic(bits.form, "cttz.i64", {before, integer({Element::I1}, 1)}));
            const Term after = binary("and", before, binary("sub", before, 1));
            set(remaining, after);
            return binary("icmp ne", after, 0);
        });
    });
}

}  // namespace weft::cpu
