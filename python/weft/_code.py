"""Where an entry's code comes from: a source, compiled for each device when it is first wanted, or a bundle."""

from dataclasses import dataclass, field

from weft import _native


@dataclass
class Compiling:
    source: _native.Source
    targets: str
    regions: bool
    _made: dict[tuple[str, str, int, bool], _native.Bundle] = field(default_factory=dict)

    def bundle_for(self, entry: str, target: str, features: int, *, regions: bool = False) -> _native.Bundle:
        """With no target it holds the signature, and no code."""
        key = (entry, target, features, regions)
        if key not in self._made:
            if target:
                data = self.source.build_for_device(entry, target, features, regions)
            else:
                data = self.source.build(entry, "", regions)
            self._made[key] = _native.Bundle(data)
        return self._made[key]

    def shipped(self, entry: str = "", target: str | None = None) -> bytes:
        """What another process needs: for every use, or for computing regions on one target."""
        return self.source.build(entry, target or self.targets, self.regions or target is not None)


@dataclass
class Compiled:
    bundle: _native.Bundle

    def bundle_for(self, entry: str, target: str, features: int, *, regions: bool = False) -> _native.Bundle:
        return self.bundle

    def shipped(self, entry: str = "", target: str | None = None) -> bytes:
        return self.bundle.data


Code = Compiling | Compiled
