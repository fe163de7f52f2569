#include "interpreter/machine.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/elements.h"
#include "interpreter/fault.h"
#include "interpreter/subgroup.h"

namespace weft::interpreter {
namespace {

/// Fills memory that starts undefined, so that code which counts on zeros is found out.
constexpr uint8_t kJunk = 0xCD;

Touch touch_of(Op op) { return op == Op::Load ? Touch::Read : op == Op::Store ? Touch::Write : Touch::Atomic; }

const char* verb_of(Op op) { return op == Op::Load ? "reads" : op == Op::Store ? "writes" : "atomically updates"; }

bool is_subgroup_op(Op op) { return info_of(op).op_class == OpClass::Subgroup; }

std::array<uint32_t, 3> coordinates(uint32_t number, const std::array<uint32_t, 3>& sizes) {
    return {number % sizes[0], number / sizes[0] % sizes[1], number / sizes[0] / sizes[1]};
}

/// "5", or "(5, 1)" when there are two axes.
std::string spelled(uint32_t number, const std::array<uint32_t, 3>& sizes) {
    const auto [x, y, z] = coordinates(number, sizes);
    if (sizes[2] > 1) return fmt::format("({}, {}, {})", x, y, z);
    return sizes[1] > 1 ? fmt::format("({}, {})", x, y) : std::to_string(x);
}

uint64_t atomic_outcome(const ir::Instruction& atomic, Scalar old, const uint64_t* registers) {
    const Scalar value{old.type, registers[atomic.operands.back()]};
    if (atomic.op == Op::AtomicExchange) return value.bits;
    if (atomic.op == Op::AtomicCompareExchange)
        return old.bits == registers[atomic.operands[2]] ? value.bits : old.bits;
    constexpr std::array kOps = {Op::Add, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor};
    const Op op = kOps.at(static_cast<size_t>(atomic.op) - static_cast<size_t>(Op::AtomicAdd));
    return evaluate(op, old.type, std::array{old, value}).bits;
}

}  // namespace

Machine::Machine(const ir::Kernel& kernel, const KernelCall& call, const Options& options)
    : kernel_(kernel), options_(options), code_(kernel, call) {
    for (size_t axis = 0; axis < 3; ++axis) grid_[axis] = std::max(call.grid[axis], 0);
    for (uint32_t number = 0; number < kernel.group[0] * kernel.group[1] * kernel.group[2]; ++number) {
        threads_.push_back({.number = number, .cursor = code_.tape.start()});
        std::vector<uint64_t>& registers = threads_.back().cursor.registers;
        for (size_t axis = 0; axis < 3; ++axis)
            registers[code_.local_id[axis]] = coordinates(number, kernel.group)[axis];
        registers[code_.subgroup_lane] = number % options.subgroup_size;
        registers[code_.subgroup_size] = options.subgroup_size;
    }
    size_t copies = threads_.size();
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        if (instruction.op == Op::Lanes) copies = std::max<size_t>(copies, instruction.immediate);
    });
    size_t arrays = 0;
    for (const ir::Buffer& buffer : kernel.buffers) {
        Memory& memory = memories_.emplace_back(allocate(buffer, call, copies));
        if (buffer.space == ir::Space::Global) {
            const Array& array = call.arrays.at(arrays++);
            memory.data = array.data;
            memory.size = array.size;
        }
        if (options.debug && buffer.written && buffer.space != ir::Space::Private) memory.history.emplace(memory.size);
    }
}

Machine::Memory Machine::allocate(const ir::Buffer& buffer, const KernelCall& call, size_t copies) const {
    Memory memory{.size = buffer.size};
    if (const auto parameter = buffer.size_parameter) {
        memory.size = std::max(static_cast<int32_t>(call.parameters.at(*parameter).bits), 0);
    }
    memory.storage.assign(memory.size * bytes_of(buffer.type) * (buffer.space == ir::Space::Private ? copies : 1),
                          kJunk);
    memory.data = memory.storage.data();
    for (size_t i = 0; i < buffer.data.size(); ++i) store_element(buffer.type, memory.data, i, buffer.data[i]);
    if (options_.debug && buffer.space == ir::Space::Shared) memory.written.resize(memory.size);
    return memory;
}

void Machine::run_grid() {
    if (grid_[0] == 0 || grid_[1] == 0 || grid_[2] == 0) return;
    const uint64_t plane = uint64_t{grid_[0]} * grid_[1];
    if (plane > UINT32_MAX / grid_[2]) throw Fault("the interpreter runs at most 4294967295 groups");
    try {
        for (group_ = 0; group_ < plane * grid_[2]; ++group_) run_group();
    } catch (const Fault&) {
        // A race explains an unwritten read. Any other fault came after it.
        if (!unwritten_read_) throw;
        throw Fault(unwritten_read_->message, unwritten_read_->location, unwritten_read_->remedy);
    }
}

void Machine::run_group() {
    for (size_t i = 0; i < memories_.size(); ++i) {
        if (kernel_.buffers[i].space != ir::Space::Shared) continue;
        Memory& memory = memories_[i];
        std::fill(memory.storage.begin(), memory.storage.end(), kJunk);
        std::fill(memory.written.begin(), memory.written.end(), false);
        if (memory.history) memory.history->clear();
    }
    const std::array<uint32_t, 3> id = coordinates(group_, grid_);
    for (Thread& thread : threads_) {
        thread.cursor.next = 0;
        for (size_t axis = 0; axis < 3; ++axis) thread.cursor.registers[code_.group_id[axis]] = id[axis];
    }
    for (phase_ = 0;;) {
        for (Thread& thread : threads_) run_thread(thread);
        for (size_t first = 0; options_.subgroups_run_alone && first < threads_.size(); first += options_.subgroup_size)
            run_subgroup(first);
        if (unwritten_read_) throw Fault(unwritten_read_->message);
        const auto by_request = [](const Thread& a, const Thread& b) { return a.request < b.request; };
        const auto [least, most] = std::minmax_element(threads_.begin(), threads_.end(), by_request);
        if (most->request == KernelTape::kEnd) return;
        const ir::Instruction& instruction = *code_.requests[most->request];
        if (least->request != most->request) {
            throw Fault(fmt::format("{} reaches this {}, but thread {} does not", who(group_, most->number),
                                    info_of(instruction.op).name, spelled(least->number, kernel_.group)),
                        instruction.location);
        }
        synchronise(instruction);
    }
}

/// Takes a subgroup through the operations that all its threads reach.
void Machine::run_subgroup(size_t first) {
    const auto own =
        std::span(threads_).subspan(first, std::min<size_t>(options_.subgroup_size, threads_.size() - first));
    const auto waits_with_first = [&](const Thread& thread) { return thread.request == own[0].request; };
    while (own[0].request != KernelTape::kEnd && is_subgroup_op(code_.requests[own[0].request]->op) &&
           std::ranges::all_of(own, waits_with_first)) {
        std::vector<uint64_t*> lanes(options_.subgroup_size);
        for (size_t i = 0; i < own.size(); ++i) lanes[i] = own[i].cursor.registers.data();
        run_subgroup_op(kernel_, *code_.requests[own[0].request], lanes);
        for (Thread& thread : own) run_thread(thread);
    }
}

void Machine::synchronise(const ir::Instruction& instruction) {
    if (instruction.op == Op::Barrier) {
        ++phase_;
        return;
    }
    std::vector<uint64_t*> lanes(options_.subgroup_size);
    for (size_t first = 0; first < threads_.size(); first += lanes.size()) {
        for (size_t i = 0; i < lanes.size(); ++i) {
            lanes[i] = first + i < threads_.size() ? threads_[first + i].cursor.registers.data() : nullptr;
        }
        run_subgroup_op(kernel_, instruction, lanes);
    }
}

void Machine::run_thread(Thread& thread) {
    do thread.request = code_.tape.advance(thread.cursor, options_.interrupt);
    while (thread.request != KernelTape::kEnd && perform(thread));
}

/// The lanes that are furthest behind go first, which keeps them in step as a SIMD unit with masks would.
void Machine::run_lanes(const ir::Instruction& lanes, Thread& thread) {
    const uint64_t count = thread.cursor.registers[lanes.operands[0]];
    if (count == 0 || count > lanes.immediate) {
        throw Fault(fmt::format("{} lanes in a region of width {}", static_cast<int64_t>(count), lanes.immediate));
    }
    lanes_.assign(count, thread);
    for (uint32_t i = 0; i < count; ++i) {
        std::vector<uint64_t>& registers = lanes_[i].cursor.registers;
        registers[lanes.regions[0].arguments[0]] = registers[code_.subgroup_lane] = lanes_[i].lane = i;
        registers[code_.subgroup_size] = lanes.immediate;
        lanes_[i].request = code_.tape.advance(lanes_[i].cursor, options_.interrupt);
    }
    const auto is_behind = [](const Thread& a, const Thread& b) { return a.cursor.next < b.cursor.next; };
    std::vector<uint64_t*> active(lanes.immediate);
    for (;;) {
        const Thread& last = *std::min_element(lanes_.begin(), lanes_.end(), is_behind);
        if (last.request == KernelTape::kEnd) break;
        const ir::Instruction* instruction = code_.requests[last.request];
        for (Thread& lane : lanes_) {
            active[lane.lane] = lane.cursor.next == last.cursor.next ? lane.cursor.registers.data() : nullptr;
            if (active[lane.lane] != nullptr && instruction != nullptr) perform(lane);
        }
        if (instruction != nullptr && is_subgroup_op(instruction->op)) run_subgroup_op(kernel_, *instruction, active);
        for (Thread& lane : lanes_) {
            if (active[lane.lane] != nullptr) lane.request = code_.tape.advance(lane.cursor, options_.interrupt);
        }
    }
    thread.cursor.next = lanes_[0].cursor.next;
    for (size_t i = 0; i < lanes.results.size(); ++i) {
        thread.cursor.registers[lanes.results[i]] = lanes_[0].cursor.registers[lanes.regions[0].yields[i]];
    }
}

bool Machine::perform(Thread& thread) {
    const ir::Instruction& instruction = *code_.requests[thread.request];
    if (is_access(instruction.op)) return access(instruction, thread);
    switch (instruction.op) {
        case Op::InBounds: check_bounds(instruction, thread); return true;
        case Op::Print: print(instruction, thread); return true;
        case Op::Lanes: run_lanes(instruction, thread); return true;
        default: return false;
    }
}

bool Machine::access(const ir::Instruction& instruction, Thread& thread) {
    uint64_t* registers = thread.cursor.registers.data();
    if (registers[instruction.operands[1]] == 0) {
        for (const ir::Value result : instruction.results) registers[result] = 0;
        return true;
    }
    const ir::Buffer& buffer = kernel_.buffers[instruction.buffer()];
    const Memory& memory = memories_[instruction.buffer()];
    const size_t count = instruction.op == Op::Store ? instruction.operands.size() - 2 : instruction.results.size();
    size_t first = registers[instruction.operands[0]];
    if (first > memory.size || count > memory.size - first) {
        throw Fault(fmt::format("{} {} {} element(s) at offset {} of '{}', which holds {}", who(group_, thread.number),
                                verb_of(instruction.op), count, static_cast<int64_t>(first), buffer.name, memory.size),
                    instruction.location);
    }
    if (buffer.space == ir::Space::Private) first += (thread.number + thread.lane) * memory.size;
    for (size_t i = 0; i < count; ++i) {
        if (options_.debug && !watch(instruction, thread, first + i)) return false;
        if (instruction.op == Op::Store) {
            store_element(buffer.type, memory.data, first + i, registers[instruction.operands[2 + i]]);
            continue;
        }
        const Scalar old{buffer.type, load_element(buffer.type, memory.data, first + i)};
        if (instruction.op != Op::Load) {
            store_element(buffer.type, memory.data, first, atomic_outcome(instruction, old, registers));
        }
        registers[instruction.results[i]] = old.bits;
    }
    return true;
}

bool Machine::watch(const ir::Instruction& instruction, const Thread& thread, size_t element) {
    Memory& memory = memories_[instruction.buffer()];
    const std::string& name = kernel_.buffers[instruction.buffer()].name;
    const Access access{thread.request, group_, thread.number, phase_};
    const Access* rival = memory.history ? memory.history->record(element, touch_of(instruction.op), access) : nullptr;
    if (rival != nullptr) {
        unwritten_read_.reset();
        throw Fault(fmt::format("data race on element {} of '{}': {}, and {}", element, name, describe(*rival),
                                describe(access)),
                    instruction.location,
                    rival->group == group_ ? "put a barrier() between the two, or make both atomic"
                                           : "nothing orders two groups: use atomics, or a second kernel");
    }
    if (memory.written.empty() || memory.written[element]) return true;
    if (instruction.op == Op::Store || instruction.op == Op::AtomicExchange) {
        memory.written[element] = true;
        return true;
    }
    if (!unwritten_read_) {
        unwritten_read_ = Error{fmt::format("{} reads element {} of shared array '{}', which is still unwritten",
                                            who(group_, thread.number), element, name),
                                instruction.location, "shared memory starts undefined: store to it first"};
    }
    return false;
}

void Machine::check_bounds(const ir::Instruction& instruction, Thread& thread) const {
    std::vector<uint64_t>& registers = thread.cursor.registers;
    const auto index = static_cast<int64_t>(registers[instruction.operands[0]]);
    const auto extent = static_cast<int64_t>(registers[instruction.operands[1]]);
    const bool inside = index >= 0 && index < extent;
    registers[instruction.result()] = inside ? 1 : 0;
    if (inside || !options_.debug) return;
    const ir::Place place = ir::Place::of(instruction.immediate);
    const bool is_function = !kernel_.body.yields.empty();
    throw Fault(fmt::format("index {} is out of bounds on axis {} of '{}', whose extent is {}{}", index, place.axis,
                            kernel_.buffers[place.buffer].name, extent,
                            is_function ? "" : ", in " + who(group_, thread.number)),
                instruction.location, "on other devices such a load gives zero, and such a store does nothing");
}

void Machine::print(const ir::Instruction& instruction, const Thread& thread) const {
    if (!options_.print) return;
    std::string_view rest = kernel_.formats[instruction.immediate];
    std::string line;
    for (const ir::Value value : instruction.operands) {
        const size_t hole = rest.find("{}");
        if (hole == std::string_view::npos) break;
        line += rest.substr(0, hole);
        line += Scalar{kernel_.type_of(value), thread.cursor.registers[value]}.to_string();
        rest.remove_prefix(hole + 2);
    }
    options_.print(line += rest);
}

std::string Machine::who(uint32_t group, uint32_t thread) const {
    return fmt::format("thread {} of group {}", spelled(thread, kernel_.group), spelled(group, grid_));
}

std::string Machine::describe(const Access& access) const {
    const ir::Instruction& instruction = *code_.requests[access.request];
    const bool has_place = options_.sources != nullptr && instruction.location;
    return fmt::format("{} {} it{}", who(access.group, access.thread), verb_of(instruction.op),
                       has_place ? " at " + options_.sources->where(instruction.location) : "");
}

Status run_kernel(const ir::Kernel& kernel, const KernelCall& call, const Options& options) {
    try {
        Machine(kernel, call, options).run_grid();
    } catch (const Fault& fault) {
        return fault.error;
    }
    return Ok{};
}

Result<std::vector<Scalar>> call_function(const ir::Kernel& function, const std::vector<Scalar>& arguments) {
    const Options options;
    Machine machine(function, {}, options);
    for (size_t i = 0; i < arguments.size(); ++i)
        machine.registers()[function.body.arguments.at(i)] = arguments[i].bits;
    try {
        machine.run_grid();
    } catch (const Fault& fault) {
        return fault.error;
    }
    std::vector<Scalar> results;
    for (const ir::Value value : function.body.yields)
        results.push_back({function.type_of(value), machine.registers()[value]});
    return results;
}

}  // namespace weft::interpreter
