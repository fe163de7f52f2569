#pragma once

#include <type_traits>
#include <utility>

namespace weft {

template <typename Signature>
class FunctionRef;

/// A callback that is used only during the call that receives it. Far cheaper to compile than `std::function`.
template <typename Returned, typename... Arguments>
class FunctionRef<Returned(Arguments...)> {
  public:
    template <typename Callable>
        requires std::is_invocable_r_v<Returned, const Callable&, Arguments...>
    FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor)
        : callable_(&callable), call_([](const void* target, Arguments&&... arguments) -> Returned {
              return (*static_cast<const Callable*>(target))(std::forward<Arguments>(arguments)...);
          }) {}

    Returned operator()(Arguments... arguments) const {
        return call_(callable_, std::forward<Arguments>(arguments)...);
    }

  private:
    const void* callable_;
    Returned (*call_)(const void*, Arguments&&...);
};

}  // namespace weft
