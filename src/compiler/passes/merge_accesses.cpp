#include "compiler/passes/merge_accesses.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "compiler/ir/rewriter.h"
#include "compiler/passes/linear_form.h"
#include "compiler/passes/remove_dead_code.h"

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Value;
using ir::Values;

constexpr uint64_t kWidestPiece = 16;
constexpr int64_t kLongestInterleave = 8;
constexpr int64_t kLongestRun = 16;

size_t element_count(const Instruction& access) {
    return access.op == Op::Load ? access.results.size() : access.operands.size() - 2;
}

/// One value of a load or store.
struct Element {
    int64_t position = 0;  ///< The constant part of its offset.
    const Instruction* access = nullptr;
    size_t slot = 0;
};

/// One access of the result. A load happens at its first element, a store at its last.
struct Piece {
    size_t elements_left = 0;
    Values values;
    bool loaded = false;
};

struct Seat {
    size_t piece = 0;
    int64_t slot = 0;
};

struct Plan {
    std::vector<Piece> pieces;
    std::unordered_map<const Instruction*, std::vector<Seat>> seats;
};

/// Accesses that differ only in a constant, and that may all move to one place.
struct Group {
    std::vector<uint64_t> terms;
    std::vector<Element> elements;
    std::set<int64_t> stored;  ///< Since the group began: by its own stores, or by any others if it loads.
};

class Planner {
  public:
    Planner(const ir::Kernel& kernel, Merge mode)
        : kernel_(kernel), mode_(mode), facts_(ir::analyse(kernel)), forms_(kernel) {}

    Plan run() {
        visit(kernel_.body, mode_ != Merge::InterleavedLanes);
        return std::move(plan_);
    }

  private:
    using Groups = std::map<std::vector<uint64_t>, Group>;
    using GroupsOfBuffers = std::map<ir::BufferId, Groups>;

    void visit(const ir::Region& region, bool merging) {
        GroupsOfBuffers open;
        for (const Instruction& instruction : region.body) {
            for (const ir::Region& inner : instruction.regions) visit(inner, merging || instruction.op == Op::Lanes);
            if (!merging) continue;
            if (instruction.op == Op::Load || instruction.op == Op::Store) {
                visit_access(instruction, open[instruction.buffer()]);
            } else if (!instruction.regions.empty() || instruction.op == Op::Barrier || is_atomic(instruction.op) ||
                       is_matrix(instruction.op)) {
                for (auto& [buffer, groups] : open) {
                    if (kernel_.buffers[buffer].written) close_all(groups);
                }
            }
        }
        for (auto& [buffer, groups] : open) close_all(groups);
    }

    bool can_merge(const Instruction& access) const {
        const ir::Space space = kernel_.buffers[access.buffer()].space;
        if (space == ir::Space::Private) return false;
        if (mode_ != Merge::InterleavedLanes) return space != ir::Space::Constant;
        const ir::Facts& offset = facts_[access.operands[0]];
        if (element_count(access) == 1 && offset.spread == ir::Spread::Varying)
            return access.op == Op::Load || (access.flags & ir::flag::kPlain) != 0;
        return element_count(access) == 1 && offset.spread == ir::Spread::Linear && offset.stride > 1;
    }

    void visit_access(const Instruction& access, Groups& groups) {
        const LinearForm offset = forms_[access.operands[0]];
        const std::vector<uint64_t> terms = offset.terms_key();
        std::vector<uint64_t> key = terms;
        key.insert(key.end(), {static_cast<uint64_t>(access.op), access.flags, access.operands[1]});
        if (kernel_.buffers[access.buffer()].written) {
            for (auto at = groups.begin(); at != groups.end();) {
                const bool ends = must_end(at->second, at->first == key, access, offset, terms);
                if (ends) close(at->second);
                at = ends ? groups.erase(at) : std::next(at);
            }
        }
        if (!can_merge(access)) return;
        Group& group = groups[key];
        group.terms = terms;
        for (size_t slot = 0; slot < element_count(access); ++slot) {
            group.elements.push_back({offset.constant + static_cast<int64_t>(slot), &access, slot});
        }
        if (!kernel_.buffers[access.buffer()].written) return;
        for (auto& [other_key, other] : groups) {
            const bool other_stores = other.elements[0].access->op == Op::Store;
            if (access.op == Op::Load) {
                // A pending store may sink below this group's first load.
                if (other_stores) group.stored.insert(other.stored.begin(), other.stored.end());
            } else if (&other == &group || !other_stores) {
                for (size_t slot = 0; slot < element_count(access); ++slot) {
                    other.stored.insert(offset.constant + static_cast<int64_t>(slot));
                }
            }
        }
    }

    /// Whether the group's accesses could not move past this one, or it past them.
    bool must_end(const Group& group, bool joins, const Instruction& access, const LinearForm& offset,
                  const std::vector<uint64_t>& terms) const {
        const bool group_loads = group.elements[0].access->op == Op::Load;
        if (group_loads && access.op == Op::Load && !joins) return false;
        if (mode_ == Merge::InterleavedLanes) {
            // Lanes run in step, so one lane's element may be another's at a different constant.
            if (!joins || !can_merge(access)) return true;
            if ((access.flags & ir::flag::kPlain) != 0) return group.stored.contains(offset.constant);
            const int64_t stride = std::max<int64_t>(facts_[access.operands[0]].stride, 1);
            return std::any_of(group.stored.begin(), group.stored.end(),
                               [&](int64_t position) { return (position - offset.constant) % stride == 0; });
        }
        if (terms != group.terms) return true;
        if (group_loads && !joins) return false;
        const auto next = group.stored.lower_bound(offset.constant);
        return next != group.stored.end() && *next < offset.constant + static_cast<int64_t>(element_count(access));
    }

    void close_all(Groups& groups) {
        for (auto& [key, group] : groups) close(group);
        groups.clear();
    }

    void close(Group& group) {
        std::vector<Element>& elements = group.elements;
        std::stable_sort(elements.begin(), elements.end(),
                         [](const Element& a, const Element& b) { return a.position < b.position; });
        const ir::Facts& offset = facts_[elements[0].access->operands[0]];
        if (mode_ != Merge::InterleavedLanes) {
            cut_aligned(elements);
        } else if (offset.spread == ir::Spread::Varying || offset.stride > kLongestInterleave) {
            cut_runs(elements,
                     offset.spread == ir::Spread::Varying ? kLongestRun : std::min(kLongestRun, offset.stride));
        } else {
            cut_interleaved(elements);
        }
    }

    static std::span<const Element> before(std::span<const Element> elements, int64_t end) {
        return {elements.begin(), std::partition_point(elements.begin(), elements.end(),
                                                       [&](const Element& element) { return element.position < end; })};
    }

    void cut_aligned(std::span<const Element> elements) {
        // The same sum can be reached by different instructions, of which some keep more of its alignment.
        const Element& witness =
            *std::max_element(elements.begin(), elements.end(), [&](const Element& a, const Element& b) {
                return facts_[a.access->operands[0]].modulus < facts_[b.access->operands[0]].modulus;
            });
        const ir::Facts& offset = facts_[witness.access->operands[0]];
        const ir::Buffer& buffer = kernel_.buffers[witness.access->buffer()];
        const uint64_t bytes =
            buffer.space == ir::Space::Global ? std::min<uint64_t>(buffer.alignment, kWidestPiece) : kWidestPiece;
        const auto width = static_cast<int64_t>(std::clamp<uint64_t>(bytes / bytes_of(buffer.type), 1, offset.modulus));
        if (mode_ == Merge::PiecesAndNarrowRuns && buffer.space == ir::Space::Global &&
            width * bytes_of(buffer.type) < 4) {
            return cut_unbroken(elements);
        }
        const int64_t aligned = witness.position - static_cast<int64_t>(witness.slot + offset.remainder);
        while (!elements.empty()) {
            const int64_t start = elements[0].position - ((elements[0].position - aligned) & (width - 1));
            const std::span<const Element> inside = before(elements, start + width);
            cut_window(inside, start, width);
            elements = elements.subspan(inside.size());
        }
    }

    /// A store must fill its piece. A load takes the smallest one that holds its elements.
    void cut_window(std::span<const Element> elements, int64_t start, int64_t width) {
        if (elements.empty()) return;
        const std::span<const Element> left = before(elements, start + width / 2);
        const bool whole = elements[0].access->op == Op::Store ? std::ssize(elements) == width
                                                               : !left.empty() && left.size() < elements.size();
        if (whole || width == 1) return add_piece(elements, start, width);
        cut_window(left, start, width / 2);
        cut_window(elements.subspan(left.size()), start + width / 2, width / 2);
    }

    void cut_unbroken(std::span<const Element> elements) {
        while (!elements.empty()) {
            size_t count = 1;
            while (count < elements.size() && elements[count].position <= elements[count - 1].position + 1) ++count;
            const int64_t start = elements[0].position;
            add_piece(elements.first(count), start, elements[count - 1].position - start + 1);
            elements = elements.subspan(count);
        }
    }

    void cut_interleaved(std::span<const Element> elements) {
        const int64_t stride = facts_[elements[0].access->operands[0]].stride;
        while (!elements.empty()) {
            const int64_t start = elements[0].position;
            const std::span<const Element> run = before(elements, start + stride);
            int64_t next = start;
            for (const Element& element : run) next += element.position == next ? 1 : 0;
            const bool full = next == start + stride;
            if (full) add_piece(run, start, stride);
            elements = elements.subspan(full ? run.size() : 1);
        }
    }

    void cut_runs(std::span<const Element> elements, int64_t longest) {
        while (!elements.empty()) {
            const int64_t start = elements[0].position;
            int64_t next = start;
            for (const Element& element : before(elements, start + longest)) {
                next += element.position == next ? 1 : 0;
            }
            const std::span<const Element> run = before(elements, next);
            if (next - start > 1) add_piece(run, start, next - start);
            elements = elements.subspan(run.size());
        }
    }

    void add_piece(std::span<const Element> elements, int64_t start, int64_t width) {
        for (const Element& element : elements) {
            std::vector<Seat>& seats = plan_.seats[element.access];
            seats.resize(element_count(*element.access));
            seats[element.slot] = {plan_.pieces.size(), element.position - start};
        }
        plan_.pieces.push_back({elements.size(), Values(width)});
    }

    const ir::Kernel& kernel_;
    const Merge mode_;
    const std::vector<ir::Facts> facts_;
    const LinearForms forms_;
    Plan plan_;
};

/// Emits the pieces that fall due at this access, and returns what it loads.
Values emit_pieces(ir::Builder& builder, Plan& plan, const Instruction& access, const Values& operands) {
    const std::vector<Seat>& seats = plan.seats[&access];
    Values results;
    for (size_t slot = 0; slot < seats.size(); ++slot) {
        Piece& piece = plan.pieces[seats[slot].piece];
        const auto whole_piece = [&] {
            const Value distance = builder.integer(Type::Index, static_cast<int64_t>(slot) - seats[slot].slot);
            return Instruction{.op = access.op,
                               .flags = access.flags,
                               .immediate = access.immediate,
                               .operands = {builder.op(Op::Add, {operands[0], distance}), operands[1]}};
        };
        if (access.op == Op::Load) {
            const Type type = builder.kernel().buffers[access.buffer()].type;
            if (!piece.loaded) piece.values = builder.emit(whole_piece(), std::vector(piece.values.size(), type));
            piece.loaded = true;
            results.push_back(piece.values[seats[slot].slot]);
            continue;
        }
        piece.values[seats[slot].slot] = operands[2 + slot];
        if (--piece.elements_left > 0) continue;
        Instruction store = whole_piece();
        store.operands.insert(store.operands.end(), piece.values.begin(), piece.values.end());
        builder.emit(std::move(store), {});
    }
    return results;
}

}  // namespace

void merge_accesses(ir::Kernel& kernel, Merge mode) {
    Plan plan = Planner(kernel, mode).run();
    if (plan.seats.empty()) return;
    // The plan names instructions by address: `rewrite` moves the body, which leaves them where they are.
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
        return plan.seats.contains(&instruction)
                   ? std::optional(emit_pieces(rewriter.builder, plan, instruction, operands))
                   : std::nullopt;
    });
    remove_dead_code(kernel);
}

}  // namespace weft::passes
