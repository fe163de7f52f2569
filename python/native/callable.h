#pragma once

#include <memory>

#include "lane.h"

namespace weft::python {

/// An entry as a Python function. The GIL guards it.
class Callable {
  public:
    /// `variants` is a `weft._code.Variants`, which gives each call its `LoadedBundle`. With `cut`, the arrays are its
    /// pieces.
    Callable(Signature signature, nb::object variants, std::optional<Cut> cut, const Specialiser* specialiser);
    Callable(const Callable&) = delete;
    Callable& operator=(const Callable&) = delete;
    ~Callable();

    /// `keywords` may be null. Returns null, having done nothing, if the arguments are all by position and autograd
    /// can take them as they are.
    nb::object call(nb::handle positional, nb::handle keywords);

  private:
    /// Returns the value of `device=`, if there is one.
    nb::object match(nb::handle positional, nb::handle keywords, std::vector<Argument>& arguments) const;
    OpenDevice& choose_device(OpenDevice& home, nb::handle wanted);
    void give(uint32_t index, nb::handle value, std::vector<Argument>& arguments) const;
    void give_outputs(nb::handle outputs, std::vector<Argument>& arguments) const;
    /// Returns where the arrays lie; or nothing, if `may_record` and autograd is following one.
    std::optional<int> borrow(std::vector<Argument>& arguments, bool in_own_stream, bool may_record) const;
    std::unique_ptr<Lane> take_lane(OpenDevice& home, OpenDevice& device, const std::vector<Argument>& arguments);

    Signature signature_;
    nb::object variants_;
    std::optional<Cut> cut_;
    bool can_record_ = false;     ///< Whether it is a whole entry that changes no argument.
    OpenDevice* best_ = nullptr;  ///< Found when it is first asked for.
    std::vector<SizeSource> sources_;
    std::vector<std::unique_ptr<Lane>> idle_;
};

}  // namespace weft::python
