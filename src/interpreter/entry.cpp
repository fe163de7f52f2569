// Evaluates a stage graph on demand: a value is computed when it is first read, so no bounds are needed.
#include <fmt/core.h>

#include <algorithm>

#include <span>
#include "interpreter/elements.h"
#include "interpreter/fault.h"
#include "interpreter/machine.h"
#include "interpreter/memo.h"
#include "interpreter/stage_tape.h"

namespace weft::interpreter {
namespace {

using graph::StageId;
using graph::StageKind;
using Bytes = std::vector<uint8_t>;

size_t elements_in(const std::vector<int64_t>& shape) {
    if (std::count(shape.begin(), shape.end(), 0) != 0) return 0;
    size_t count = 1;
    for (const int64_t extent : shape) {
        if (__builtin_mul_overflow(count, extent, &count) || count > SIZE_MAX / 8) throw std::bad_alloc();
    }
    return count;
}

std::vector<int64_t> strides_of(const std::vector<int64_t>& shape) {
    std::vector<int64_t> strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis > 1; --axis) {
        strides[axis - 2] = static_cast<int64_t>(static_cast<uint64_t>(strides[axis - 1]) * shape[axis - 1]);
    }
    return strides;
}

/// A stage reads only earlier ones, so it is never at work twice at once, and one cursor will do.
struct StageState {
    explicit StageState(const graph::Stage& stage)
        : values(stage.rank), started(static_cast<uint32_t>(stage.variables.size())) {}

    std::vector<int64_t> shape;
    const void* dense = nullptr;  ///< An input, a table, or what a launch left.
    Bytes storage;

    Memo values;                      ///< For an update, what it wrote: an overlay on its source.
    Memo started;                     ///< The values of an update's free variables for which it has run, or is running.
    std::vector<uint32_t> free_axes;  ///< Where each of those variables stands.
    std::optional<StageTape> code;
    Cursor cursor;
    const StageRequest* waiting = nullptr;  ///< A read to try again.
};

class Evaluator {
  public:
    Evaluator(const graph::Entry& entry, const EntryCall& call, const Options& options)
        : entry_(entry), call_(call), options_(options), signature_(entry, call) {
        states_.reserve(entry.stages.size());
        for (const graph::Stage& stage : entry.stages) prepare(stage, states_.emplace_back(stage));
        functions_.resize(entry.functions.size());
    }

    void run() {
        run_block(std::nullopt, 0, entry_.launches.size());
        // An `inout` array is read to the end, so nothing is written before then.
        std::vector<Bytes> results;
        for (const graph::Parameter& parameter : entry_.parameters) {
            std::vector<int64_t> shape;
            for (const graph::Extent& extent : parameter.shape) shape.push_back(signature_.integer(extent.value));
            results.push_back(parameter.result ? materialise(*parameter.result, shape) : Bytes());
        }
        for (size_t i = 0; i < results.size(); ++i) {
            std::copy(results[i].begin(), results[i].end(), static_cast<uint8_t*>(call_.arrays.at(i)));
        }
    }

  private:
    void prepare(const graph::Stage& stage, StageState& state) {
        state.shape = signature_.shape_of(stage);
        if (stage.kind == StageKind::Input) state.dense = call_.arrays.at(stage.parameter);
        if (stage.stored) {
            state.dense = call_.constants.at(constants_taken_++);
        } else if (stage.kind == StageKind::Table) {
            state.storage.resize(stage.data.size() * bytes_of(stage.type));
            for (size_t i = 0; i < stage.data.size(); ++i)
                store_element(stage.type, state.storage.data(), i, stage.data[i]);
            state.dense = state.storage.data();
        }
        if (stage.kind != StageKind::Update) return;
        for (const graph::Expr variable : stage.variables) {
            const auto place = std::find(stage.site.begin(), stage.site.end(), variable);
            state.free_axes.push_back(static_cast<uint32_t>(place - stage.site.begin()));
        }
    }

    /// Runs the launches and the loops of one body, in the order written. All else waits until it is read.
    void run_block(std::optional<uint32_t> body, size_t next_launch, size_t end_launch) {
        for (uint32_t number = body ? *body + 1 : 0; number < entry_.loops.size(); ++number) {
            const graph::Loop& loop = entry_.loops[number];
            if (loop.parent != body) continue;
            while (next_launch < loop.first_launch) launch(entry_.launches[next_launch++]);
            run_loop(number);
            next_launch = loop.end_launch;
        }
        while (next_launch < end_launch) launch(entry_.launches[next_launch++]);
    }

    void run_loop(uint32_t number) {
        const graph::Loop& loop = entry_.loops[number];
        const auto sources_of = [&](bool is_first) {
            std::vector<Bytes> values;
            for (const StageId result : loop.results) {
                const StageId end = is_first ? entry_.stages[result].carried : result;
                values.push_back(materialise(entry_.stages[end].source, states_[result].shape));
            }
            return values;
        };
        const auto hand_to = [&](std::vector<Bytes>& values, bool is_body) {
            for (size_t i = 0; i < values.size(); ++i) {
                StageState& state = states_[is_body ? entry_.stages[loop.results[i]].carried : loop.results[i]];
                state.storage = std::move(values[i]);
                state.dense = state.storage.data();
            }
        };
        std::vector<Bytes> values = sources_of(true);
        const int64_t count = signature_.integer(loop.count);
        for (int64_t turn = 0; turn < count && (!loop.is_gated || values.back()[0] != 0); ++turn) {
            signature_.set_turn(number, turn);
            forget_from(entry_.stages[loop.results[0]].carried);
            hand_to(values, true);
            run_block(number, loop.first_launch, loop.end_launch);
            values = sources_of(false);
        }
        hand_to(values, false);
    }

    /// Forgets what a turn has computed, and the code in which its number is a constant.
    void forget_from(StageId first) {
        for (StageState& state : std::span(states_).subspan(first)) {
            if (!state.code) continue;
            state.values.clear();
            state.started.clear();
            state.code.reset();
        }
    }

    void launch(const graph::Launch& launch) {
        KernelCall call;
        for (size_t axis = 0; axis < 3; ++axis)
            call.grid[axis] = static_cast<int32_t>(signature_.integer(launch.grid[axis]));
        call.parameters = closed_values(launch.arguments);
        std::vector<Bytes> inputs;
        for (const graph::Binding& binding : launch.bindings) {
            if (!binding.before) continue;
            const std::vector<int64_t>& shape = states_[*binding.before].shape;
            Bytes& bytes = binding.after ? states_[*binding.after].storage : inputs.emplace_back();
            bytes = materialise(*binding.before, shape);
            call.arrays.push_back({bytes.data(), elements_in(shape), strides_of(shape)});
            if (!binding.after) continue;
            states_[*binding.after].shape = shape;
            states_[*binding.after].dense = bytes.data();
        }
        Machine(launch.kernel, call, options_).run_grid();
        for (size_t i = 0; i < functions_.size(); ++i) {
            if (!entry_.functions[i].arrays.empty()) functions_[i].reset();  // Its arrays may have moved.
        }
    }

    std::vector<Scalar> closed_values(const graph::ExprList& exprs) {
        const StageTape code = StageTape::of_values(entry_, signature_, exprs);
        Cursor cursor = code.tape.start();
        const StageRequest* request = &code.requests[code.tape.advance(cursor, options_.interrupt)];
        for (; request->kind == StageRequest::Kind::Call;
             request = &code.requests[code.tape.advance(cursor, options_.interrupt)]) {
            call_function(*request, cursor);
        }
        std::vector<Scalar> values;
        for (size_t i = 0; i < exprs.size(); ++i) {
            values.push_back({entry_.exprs.type_of(exprs[i]), cursor.registers[request->operands[i]]});
        }
        return values;
    }

    Bytes materialise(StageId id, const std::vector<int64_t>& shape) {
        const Type type = entry_.stages[id].type;
        const size_t count = elements_in(shape);
        Bytes bytes(count * bytes_of(type));
        Point point = {};
        for (size_t i = 0; i < count; ++i) {
            uint64_t bits = 0;
            while (!read(id, point, {}, bits)) work();
            store_element(type, bytes.data(), i, bits);
            for (size_t axis = shape.size(); axis > 0 && ++point[axis - 1] == shape[axis - 1]; --axis)
                point[axis - 1] = 0;
            if (i % kElementsBetweenTrims == kElementsBetweenTrims - 1) trim();
        }
        return bytes;
    }

    /// Forgets the pure stages when they take too much memory. They are computed again where they are still needed.
    void trim() {
        size_t bytes = 0;
        for (size_t id = 0; id < states_.size(); ++id) {
            if (entry_.stages[id].kind != StageKind::Update) bytes += states_[id].values.bytes();
        }
        if (std::exchange(just_trimmed_, false)) memo_budget_ = std::max(memo_budget_, 4 * bytes);
        if (bytes <= memo_budget_) return;
        for (size_t id = 0; id < states_.size(); ++id) {
            if (entry_.stages[id].kind != StageKind::Update) states_[id].values.clear();
        }
        just_trimmed_ = true;
    }

    /// Gives the value if it is known. Otherwise starts the stage that must run first, and returns false.
    bool read(StageId id, const Point& point, Location location, uint64_t& bits) {
        for (;; id = entry_.stages[id].source) {
            const StageKind kind = entry_.stages[id].kind;
            StageState& state = states_[id];
            if (kind == StageKind::Blank) {
                bits = 0;
                return true;
            }
            if (kind == StageKind::Input || kind == StageKind::Table || kind >= StageKind::Launched) {
                bits = load_element(entry_.stages[id].type, state.dense, offset_of(id, point, location));
                return true;
            }
            if (kind == StageKind::Update && start_update(id, point)) return false;
            if (const uint64_t* known = state.values.find(point)) {
                bits = *known;
                return true;
            }
            if (kind == StageKind::Update) continue;
            start(id, point);
            return false;
        }
    }

    size_t offset_of(StageId id, const Point& point, Location location) const {
        const graph::Stage& stage = entry_.stages[id];
        const std::vector<int64_t>& shape = states_[id].shape;
        size_t offset = 0;
        for (size_t axis = 0; axis < stage.rank; ++axis) {
            if (point[axis] < 0 || point[axis] >= shape.at(axis)) {
                throw Fault(fmt::format("index {} is out of bounds on axis {} of '{}', whose extent is {}", point[axis],
                                        axis, stage.name, shape[axis]),
                            location);
            }
            offset = offset * shape[axis] + point[axis];
        }
        return offset;
    }

    bool start_update(StageId id, const Point& point) {
        StageState& state = states_[id];
        Point variables = {};
        for (size_t i = 0; i < state.free_axes.size(); ++i) variables[i] = point[state.free_axes[i]];
        if (state.started.find(variables) != nullptr) return false;
        state.started.set(variables, 1);
        start(id, variables);
        return true;
    }

    void start(StageId id, const Point& variables) {
        StageState& state = states_[id];
        if (!state.code) {
            state.code = StageTape::of_stage(entry_, signature_, entry_.stages[id]);
            state.cursor = state.code->tape.start();
        }
        state.cursor.next = 0;
        const Registers& registers = state.code->variables;
        for (size_t i = 0; i < registers.size(); ++i) state.cursor.registers[registers[i]] = variables[i];
        at_work_.push_back(id);
    }

    /// Runs the started stages, latest first, until none is left.
    void work() {
        while (!at_work_.empty()) {
            StageState& state = states_[at_work_.back()];
            const StageRequest* request = std::exchange(state.waiting, nullptr);
            if (request == nullptr)
                request = &state.code->requests[state.code->tape.advance(state.cursor, options_.interrupt)];
            uint64_t* registers = state.cursor.registers.data();
            switch (request->kind) {
                case StageRequest::Kind::Read:
                    if (!read(request->target, point_of(*request, registers), request->location,
                              registers[request->value])) {
                        state.waiting = request;
                    }
                    break;
                case StageRequest::Kind::Write:
                    state.values.set(point_of(*request, registers), registers[request->value]);
                    break;
                case StageRequest::Kind::Call: call_function(*request, state.cursor); break;
                case StageRequest::Kind::End: at_work_.pop_back(); break;
            }
        }
    }

    static Point point_of(const StageRequest& request, const uint64_t* registers) {
        Point point = {};
        for (size_t axis = 0; axis < request.operands.size(); ++axis) {
            const auto index = static_cast<int64_t>(registers[request.operands[axis]]);
            point[axis] = static_cast<int32_t>(index);
            if (point[axis] != index) throw Fault(fmt::format("index {} overflows i32", index), request.location);
        }
        return point;
    }

    void call_function(const StageRequest& request, Cursor& cursor) {
        const auto& [code, arrays] = entry_.functions[request.target];
        const ir::Region& body = code.body;
        std::unique_ptr<Machine>& made = functions_[request.target];
        if (!made) {
            KernelCall call;
            for (const StageId id : arrays)
                call.arrays.push_back(
                    {states_[id].storage.data(), elements_in(states_[id].shape), strides_of(states_[id].shape)});
            made = std::make_unique<Machine>(code, call, options_);
        }
        Machine& machine = *made;
        for (size_t i = 0; i < body.arguments.size(); ++i) {
            machine.registers()[body.arguments[i]] = cursor.registers[request.operands[i]];
        }
        machine.run_grid();
        cursor.registers[request.value] = machine.registers()[body.yields[0]];
    }

    static constexpr size_t kElementsBetweenTrims = 16384;

    const graph::Entry& entry_;
    const EntryCall& call_;
    const Options& options_;
    Signature signature_;
    std::vector<StageState> states_;
    std::vector<std::unique_ptr<Machine>> functions_;
    std::vector<StageId> at_work_;
    size_t constants_taken_ = 0;
    size_t memo_budget_ = size_t{256} << 20U;  ///< Grows if the work that follows a trim fills much of it at once.
    bool just_trimmed_ = false;
};

}  // namespace

Status run_entry(const graph::Entry& entry, const EntryCall& call, const Options& options) {
    try {
        Evaluator(entry, call, options).run();
    } catch (const Fault& fault) {
        return fault.error;
    }
    return Ok{};
}

}  // namespace weft::interpreter
