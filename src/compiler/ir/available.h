#pragma once

#include "compiler/ir/kernel.h"

namespace weft::ir {

/// The pure instructions in scope, for a builder to reuse. Each pass fills one anew, so it allocates nothing for
/// an entry: they lie on a stack, chained by hash.
class Available {
  public:
    struct Key {
        Key(const Instruction& instruction, const std::vector<Type>& result_types);
        bool operator==(const Key&) const = default;

        uint64_t immediate = 0;
        std::array<Value, 3> operands = {};
        uint32_t kind = 0;  ///< The operation, its flags, and its results' type and number.
    };

    /// The first result. Any others follow it.
    std::optional<Value> find(const Key& key) const;
    void add(const Key& key, Value first_result);

    size_t size() const { return entries_.size(); }
    /// Forgets all but the first `count` entries.
    void shrink(size_t count);

  private:
    struct Entry {
        Key key;
        Value first_result = 0;
        uint32_t older = 0;  ///< The next in its chain, counting from 1.
    };

    size_t chain_of(const Key& key) const;
    void link(size_t entry);

    std::vector<Entry> entries_;
    std::vector<uint32_t> chains_ = std::vector<uint32_t>(64);  ///< The newest entry of each, counting from 1.
};

}  // namespace weft::ir
