"""Where an entry's code comes from: a source, compiled for each device when it is first wanted, or a bundle."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from weft import _native
from weft._errors import BundleError, CompileError

_MOST_VIEWS = 4


@dataclass
class Compiling:
    source: _native.Source
    targets: str
    regions: bool
    specialises: bool
    _made: dict[tuple[str, str, int, bool], _native.Bundle] = field(default_factory=dict, init=False)

    def bundle_for(self, entry: str, target: str, features: int, *, regions: bool = False) -> _native.Bundle:
        """With no target it holds the signature, and no code."""
        key = (entry, target, features, regions)
        if key not in self._made:
            if target:
                made = self.source.build_for_device(entry, target, features, regions)
            else:
                made = self.source.build(entry, "", regions)
            self._made.setdefault(key, made)
        return self._made[key]

    def specialiser(self, entry: str) -> _native.Specialiser | None:
        return self.source.specialiser(entry) if self.specialises else None

    def with_gradient(self, entry: str, wanted: Sequence[str]) -> "Compiling":
        return replace(self, source=self.source.with_gradient(entry, wanted), regions=False)

    def shipped(self, entry: str = "", target: str | None = None) -> bytes:
        """What another process needs: for every use, or for computing regions on one target."""
        source = self.source if self.source.has_entries() else self.source.with_instances(entry, "")
        return source.build(entry, target or self.targets, self.regions or target is not None).data


@dataclass
class Compiled:
    bundle: _native.Bundle

    def bundle_for(self, entry: str, target: str, features: int, *, regions: bool = False) -> _native.Bundle:
        return self.bundle

    def specialiser(self, entry: str) -> None:
        return None

    def with_gradient(self, entry: str, wanted: Sequence[str]) -> "Compiled":
        if _native.backward_name(entry) not in self.bundle.entries():
            raise BundleError(f"this bundle has no gradient of '{entry}': build it with --gradient")
        return self

    def shipped(self, entry: str = "", target: str | None = None) -> bytes:
        return self.bundle.data


Code = Compiling | Compiled


@dataclass
class Variants:
    """Gives each call of an entry its code."""

    code: Code
    entry: str
    specialiser: _native.Specialiser | None = None
    regions: bool = False
    _made: dict[tuple[str, int, int], _native.Bundle] = field(default_factory=dict)
    _viewing: dict[str, _native.Bundle | None] = field(default_factory=dict)

    def for_views(
        self, target: str, features: int, sizes: list[int], views: list[tuple[int, list[int]]]
    ) -> _native.Bundle | None:
        """Returns code that reads inputs of just these strides in place, for the first few such calls."""
        key = repr((target, features, sizes, views))
        if (
            self.specialiser is None
            or isinstance(self.code, Compiled)
            or (key not in self._viewing and len(self._viewing) >= _MOST_VIEWS)
        ):
            return None
        if key not in self._viewing:
            made = None
            with contextlib.suppress(CompileError):
                made = self.code.source.build_for_views(self.entry, target, features, self.specialiser, sizes, views)
            self._viewing.setdefault(key, made)
        return self._viewing[key]

    def for_sizes(self, target: str, features: int, sizes: list[int]) -> _native.Bundle:
        code, specialiser = self.code, self.specialiser
        if not sizes or target == "interp" or specialiser is None or isinstance(code, Compiled):
            return code.bundle_for(self.entry, target, features, regions=self.regions)
        key = (target, features, specialiser.choose(sizes))
        if key not in self._made:
            try:
                made = code.source.build_for_shapes(self.entry, target, features, specialiser, key[2])
            except CompileError:  # A written schedule may not fit these sizes, and yet serve them.
                made = self.for_sizes(target, features, [])
            self._made.setdefault(key, made)  # Another thread's may be in use already.
        return self._made[key]
