import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from weft import _native
from weft._code import Code, Compiled, Compiling, Variants
from weft._errors import ArgumentError, BundleError, CompileError, FollowedError
from weft._keys import enrol, is_compiling

Shape = tuple[int, ...]
Slices = tuple[slice, ...]
Index = slice | Slices


class Parameter(NamedTuple):
    name: str
    role: Literal["scalar", "input", "output", "inout"]
    type: str
    shape: tuple[str, ...]  # As the signature spells each extent.

    @property
    def is_float(self) -> bool:
        return self.type in ("f16", "bf16", "f32", "f64")

    def __str__(self) -> str:
        shape = "" if self.role == "scalar" else f"[{', '.join(self.shape)}]"
        return f"{self.name}: {'inout ' if self.role == 'inout' else ''}{self.type}{shape}"


def match(name: str, parameters: Sequence[Parameter], values: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    """One value for each parameter, in order."""
    rest = [parameter.name for parameter in parameters[len(values) :]]
    if len(values) > len(parameters) or set(named) != set(rest):
        given = f"{len(values)} by position" + "".join(f", '{key}'" for key in named)
        raise TypeError(f"{name}() takes ({', '.join(map(str, parameters))}), but was given {given}")
    return [*values, *(named[key] for key in rest)]


class Entry(_native.Callable):
    """A pipeline or a kernel. Call it with its inputs, by position or by name, and it returns its outputs.

    `out=` gives arrays to write instead of new ones. `device=` runs it elsewhere than where the arrays lie, and
    may be "best".
    """

    __module__ = "weft"

    def __init__(self, code: Code, signatures: _native.Bundle, name: str) -> None:
        self._code = code
        self._signatures = signatures
        self._signature = _native.Signature(signatures, name)
        self.name = name
        self._name = enrol(self)
        self.parameters = tuple(Parameter(*described) for described in self._signature.parameters())
        self._given = [parameter for parameter in self.parameters if parameter.role != "output"]
        self._outputs = [parameter for parameter in self.parameters if parameter.role == "output"]
        self._backward: dict[tuple[str, ...], Entry] = {}
        specialiser = code.specialiser(name)
        super().__init__(self._signature, Variants(code, name, specialiser), None, specialiser)

    def backward(self, *wanted: str) -> "Entry":
        """Returns the entry that gives the gradients of the inputs named, or of all the float ones.

        It takes this entry's inputs, its outputs, and the gradient of each float output.
        """
        if wanted not in self._backward:
            code, name = self._code.with_gradient(self.name, wanted), _native.backward_name(self.name)
            self._backward.setdefault(wanted, Entry(code, code.bundle_for(name, "", 0), name))
        return self._backward[wanted]

    def _backward_for(self, needs: Sequence[bool]) -> tuple["Entry", list[int | None]]:
        """Returns a backward entry, and for each input that is needed the place of its gradient among the outputs."""
        wanted = [parameter.name for parameter, is_needed in zip(self._given, needs, strict=True) if is_needed]
        backward = self.backward(*wanted)
        floats = [parameter.name for parameter in self._given if parameter.is_float]
        # One that is written by hand or built already has its own choice of outputs.
        if len(backward._outputs) == len(floats):
            names = floats
        elif isinstance(self._code, Compiling):
            names = wanted
        else:
            names = [parameter.name.removeprefix("d_") for parameter in backward._outputs]
        if lacking := [name for name in wanted if name not in names]:
            raise BundleError(f"this bundle's '{backward.name}' gives no gradient of '{lacking[0]}'")
        return backward, [names.index(p.name) if p.name in wanted else None for p in self._given]

    @functools.cached_property
    def _record(self) -> Callable[..., Any]:
        """The extension calls this for tensors that require gradients, in a call that has nothing else unusual."""
        from weft._autograd import recording

        return recording(self)

    def _hand_over(self, error: FollowedError, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Makes a call that PyTorch or JAX must record."""
        inputs = {key: value for key, value in named.items() if any(p.name == key for p in self._given)}
        others = {key: value for key, value in named.items() if key not in inputs and value is not None}
        if others.keys() - {"device"} or any(parameter.role == "inout" for parameter in self._given):
            raise ArgumentError(str(error))
        values = match(self.name, self._given, arguments, inputs)
        return importlib.import_module(error.module).record_call(self, values, others)

    def _without_data(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        described = match(self.name, self._given, arguments, named)
        for i, (parameter, value) in enumerate(zip(self._given, described, strict=True)):
            if parameter.role != "scalar":
                try:
                    described[i] = tuple(map(int, getattr(value, "shape", value)))
                except (TypeError, ValueError):
                    shape = getattr(value, "shape", value)
                    raise ArgumentError(f"'{parameter.name}' needs a known shape, not {shape!r}") from None
        return described

    def output_shapes(self, /, *arguments: Any, **named: Any) -> dict[str, Shape]:
        """Checks a call, in which a shape may stand for each array, and runs nothing."""
        shapes = self._signature.output_shapes(self._without_data(arguments, named))
        return {parameter.name: shape for parameter, shape in zip(self._outputs, shapes, strict=True)}

    def region(self, where: Index | Mapping[str, Index], /, *arguments: Any, **named: Any) -> "Region":
        """A part of the outputs of a call, in which a shape may stand for each array.

        `where` is slices, of every output; or slices by the name of each output that is wanted.
        """
        return Region(self, where, self._without_data(arguments, named))

    @functools.cached_property
    def _with_regions(self) -> _native.Bundle:
        bundle = self._code.bundle_for(self.name, "", 0, regions=True)
        if f"{self.name}/region" in bundle.entries():
            return bundle
        why = "kernels and inout arrays are seen whole, and so is any loop but a counted one around stencils"
        if isinstance(self._code, Compiling):
            raise CompileError(f"'{self.name}' cannot compute a part of its outputs: {why}")
        raise BundleError(f"this bundle has no regions for '{self.name}': build with --regions or regions=True ({why})")

    def __reduce__(self) -> tuple[Any, ...]:
        return load_entry, (self._code.shipped(self.name), self.name)

    def __str__(self) -> str:
        outputs = f" -> ({', '.join(map(str, self._outputs))})" if self._outputs else ""
        return f"{self.name}({', '.join(map(str, self._given))}){outputs}"

    def __repr__(self) -> str:
        return f"<weft.Entry {self}>"

    def _repr_html_(self) -> str:
        """The picture is an image, so that its styles and the notebook's stay apart."""
        import base64
        import contextlib
        import html

        text = f"<pre>{html.escape(str(self))}</pre>"
        if isinstance(self._code, Compiling):
            with contextlib.suppress(CompileError):  # Foreign code has no stages.
                picture = base64.b64encode(self._code.source.draw(self.name).encode()).decode()
                text += f'<img alt="The stage graph" src="data:image/svg+xml;base64,{picture}">'
        return text


def _call_as_traced(self: Entry, /, *arguments: Any, **named: Any) -> Any:
    if is_compiling() and self._outputs:
        from weft._dynamo import call_in_graph

        result = call_in_graph(self._name, (), arguments, named)
        if result is not None:
            return result
    return _native.Callable.__call__(self, *arguments, **named)


_native.show_call(Entry, _call_as_traced)


@functools.lru_cache(maxsize=16)
def load_entry(data: bytes, name: str) -> Entry:
    """A worker gets the same entry with each of its tasks, and loads its code once."""
    bundle = _native.Bundle(data)
    return Entry(Compiled(bundle), bundle, name)


def _box_of(name: str, index: Index, shape: Shape) -> tuple[Shape, Shape]:
    slices = index if isinstance(index, tuple) else (index,)
    if len(slices) > len(shape) or not all(isinstance(part, slice) and part.step in (None, 1) for part in slices):
        raise ArgumentError(f"a region of '{name}' is up to {len(shape)} slices with no step, not {index!r}")
    slices += (slice(None),) * (len(shape) - len(slices))
    ranges = [range(extent)[part] for extent, part in zip(shape, slices, strict=True)]
    return tuple(kept.start for kept in ranges), tuple(map(len, ranges))


class Region:
    """A part of a call. Call it with each input cut to its `slices`, and it returns the outputs cut to theirs."""

    __module__ = "weft"

    def __init__(self, entry: Entry, where: Index | Mapping[str, Index], arguments: list[Any]) -> None:
        bundle = entry._with_regions
        shapes = entry.output_shapes(*arguments)
        wanted = where if isinstance(where, Mapping) else dict.fromkeys(shapes, where)
        if unknown := wanted.keys() - shapes.keys():
            raise ArgumentError(f"'{entry.name}' has no output {unknown.pop()!r}; it has: {', '.join(shapes)}")
        boxes = [_box_of(name, wanted.get(name, (slice(0),) * len(shape)), shape) for name, shape in shapes.items()]
        cut = entry._signature.cut(bundle, arguments, boxes)
        self.slices: dict[str, Slices] = {
            parameter.name: tuple(slice(begin, begin + extent) for begin, extent in zip(*box, strict=True))
            for parameter, box in zip(entry.parameters, cut.boxes(), strict=True)
            if parameter.role != "scalar"
        }
        self._name = entry.name
        self._inputs = [parameter for parameter in entry._given if parameter.role == "input"]
        self._scalars = {p.name: value for p, value in zip(entry._given, arguments, strict=True) if p.role == "scalar"}
        self._run = _native.Callable(entry._signature, Variants(entry._code, entry.name, regions=True), cut, None)

    def __call__(self, /, *pieces: Any, **named: Any) -> Any:
        """Takes `out=` and `device=`, as its entry does."""
        if len(pieces) > len(self._inputs):
            raise TypeError(f"a region of {self._name}() takes {len(self._inputs)} arrays, not {len(pieces)}")
        given = {parameter.name: piece for parameter, piece in zip(self._inputs, pieces, strict=False)}
        return self._run(**given, **self._scalars, **named)

    def __repr__(self) -> str:
        parts = (f"{name}[{', '.join(f'{s.start}:{s.stop}' for s in box)}]" for name, box in self.slices.items())
        return f"<weft.Region of {self._name}: {', '.join(parts)}>"
