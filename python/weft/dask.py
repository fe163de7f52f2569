"""Pipelines over chunked arrays. The compiler's bounds tell each chunk of an output what it needs of the inputs."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from weft._entry import Entry, Parameter, Shape, Slices, load_entry, match
from weft._errors import ArgumentError
from weft._frameworks import numpy_type

__all__ = ["apply"]

Chunks = tuple[tuple[int, ...], ...]


def apply(
    entry: Entry,
    /,
    *arguments: Any,
    chunks: Any = None,
    device: str | None = None,
    allow_whole_axes: bool = False,
    **named: Any,
) -> Any:
    """Gives a pipeline's outputs as Dask arrays, with the values of a run on the whole inputs.

    An input is a Dask array, or anything that can be sliced, such as a Zarr array. `chunks` cuts the outputs: as Dask
    spells it, or that by the name of each output. By default they follow the inputs'. `device` is where each task
    runs. It refuses a pipeline that needs all of an axis that is in several chunks, unless `allow_whole_axes`.
    """
    if not isinstance(entry, Entry):
        raise TypeError(f"apply() takes one entry of a program, such as program.blur, not {type(entry).__name__}")
    given = match(entry.name, entry._given, arguments, named)
    given = [v if p.role == "scalar" else _as_dask(p, v) for p, v in zip(entry._given, given, strict=True)]
    call = _Call(entry, given, device)
    by_name = isinstance(chunks, dict) and all(isinstance(key, str) for key in chunks)
    if by_name and (unknown := chunks.keys() - call.shapes.keys()):
        raise ArgumentError(f"'{entry.name}' has no output {unknown.pop()!r}; it has: {', '.join(call.shapes)}")

    # Outputs that are cut alike are computed together, and share their work.
    groups: dict[Chunks, list[Parameter]] = {}
    for output in entry._outputs:
        groups.setdefault(call.chunks_of(output, chunks.get(output.name) if by_name else chunks), []).append(output)
    results = {}
    for cuts, outputs in groups.items():
        if not allow_whole_axes:
            call.refuse_whole_axes(outputs)
        results.update(call.build(outputs, cuts))
    ordered = tuple(results[name] for name in call.shapes)
    return ordered[0] if len(ordered) == 1 else ordered


def _as_dask(parameter: Parameter, array: Any) -> Any:
    if not hasattr(array, "shape") or not hasattr(array, "dtype"):
        raise ArgumentError(f"'{parameter.name}' must be an array, but {type(array).__name__} was given")
    if np.dtype(array.dtype).name != numpy_type(parameter.type).name:
        raise ArgumentError(f"'{parameter.name}' must be {parameter.type}, but {array.dtype} was given")
    if isinstance(array, da.Array):
        return array
    return da.from_array(array, chunks=getattr(array, "chunks", None) or "auto")


class _Call:
    def __init__(self, entry: Entry, given: list[Any], device: str | None) -> None:
        self.entry = entry
        self.device = device
        self.inputs = {p.name: value for p, value in zip(entry._given, given, strict=True) if p.role != "scalar"}
        self.arguments = entry._without_data(given, {})
        self.shapes = entry.output_shapes(*self.arguments)
        self.empty = entry.region({}, *self.arguments).slices  # An axis that cannot be cut is whole even here.
        self.like = next((array._meta for array in self.inputs.values()), np.empty(0))
        target = (device or ("cpu" if isinstance(self.like, np.ndarray) else "cuda")).partition(":")[0]
        # Each worker finds its own best device, among the targets that the program was given.
        self.bundle = entry._code.shipped(entry.name, "" if target == "best" else target)

    def chunks_of(self, output: Parameter, wanted: Any) -> Chunks:
        shape = self.shapes[output.name]
        if wanted is None:
            wanted = tuple(self._natural_chunk(output, axis) for axis in range(len(shape)))
        cuts = normalize_chunks(wanted, shape, dtype=numpy_type(output.type))
        uncut = [part.stop > 0 for part in self.empty[output.name]]
        return tuple((extent,) if whole else cut for extent, cut, whole in zip(shape, cuts, uncut, strict=True))

    def _natural_chunk(self, output: Parameter, axis: int) -> Any:
        """Follows the input's axis whose dimension the extent names, or else the one in the same place."""
        extent = self.shapes[output.name][axis]
        words = set(re.findall(r"[^\W\d]\w*", output.shape[axis]))
        axes = [
            (self.entry.parameters[i].name, at) for name, i, at in self.entry._signature.dimensions() if name in words
        ]
        axes += [(name, axis) for name, array in self.inputs.items() if array.ndim == len(output.shape)]
        if not axes:
            return "auto"
        array, at = self.inputs[axes[0][0]], axes[0][1]
        if array.shape[at] == extent:
            return array.chunks[at]
        longest = max(array.chunks[at])
        return max(1, min(longest, -(-longest * extent // max(array.shape[at], 1))))

    def refuse_whole_axes(self, outputs: list[Parameter]) -> None:
        """An axis is needed whole if the first, the middle and the last element each need all of it."""
        shape = self.shapes[outputs[0].name]
        points = [tuple(slice(at := (n - 1) * half // 2, at + 1) for n in shape) for half in range(3)]
        needs = [self._needs(outputs, point) for point in points]
        for name, array in self.inputs.items():
            for axis, extent in enumerate(array.shape):
                is_needed = all(need[name][axis] == slice(0, extent) for need in needs)
                if is_needed and array.numblocks[axis] > 1 and self.empty[name][axis].stop != extent > 1:
                    raise ArgumentError(
                        f"'{self.entry.name}' needs the whole of axis {axis} of '{name}' for each element of "
                        f"'{outputs[0].name}', and that axis is in {array.numblocks[axis]} chunks: use "
                        f"{name}.rechunk({{{axis}: -1}}), or pass allow_whole_axes=True to gather it for each task"
                    )

    def _needs(self, outputs: list[Parameter], where: Slices) -> dict[str, Slices]:
        return self.entry.region({output.name: where for output in outputs}, *self.arguments).slices

    def build(self, outputs: list[Parameter], cuts: Chunks) -> dict[str, Any]:
        names = [output.name for output in outputs]
        token = tokenize(self.bundle, self.entry.name, self.arguments, self.inputs, names, cuts, self.device)
        run = f"{self.entry.name}-{token}"
        code = f"weft_bundle-{tokenize(self.bundle)}"
        layer: dict[Any, Any] = {code: DataNode(code, self.bundle)}
        sources = {name: _Source(array, f"{self.entry.name}_{name}-{token}") for name, array in self.inputs.items()}
        blocks = dict(_blocks(cuts))
        for index, where in blocks.items():
            needs = self._needs(outputs, where)
            pieces = List(*(source.piece(needs[name], layer) for name, source in sources.items()))
            fixed = DataNode(None, (self.entry.name, dict.fromkeys(names, where), self.arguments, self.device))
            layer[(run, *index)] = Task((run, *index), _compute, TaskRef(code), fixed, pieces)
        graph = HighLevelGraph.from_collections(run, layer, list(self.inputs.values()))

        results = {}
        for number, output in enumerate(outputs):
            meta = np.empty_like(self.like, numpy_type(output.type), shape=(0,) * len(cuts))
            if len(outputs) == 1:
                return {output.name: da.Array(graph, run, cuts, meta=meta)}
            name = f"{self.entry.name}_{output.name}-{token}"
            picks = {(name, *i): Task((name, *i), _pick, TaskRef((run, *i)), number) for i in blocks}
            picked = HighLevelGraph({**graph.layers, name: picks}, {**graph.dependencies, name: {run}})
            results[output.name] = da.Array(picked, name, cuts, meta=meta)
        return results


def _blocks(cuts: Chunks) -> Iterator[tuple[Shape, Slices]]:
    axes = [[slice(*ends) for ends in itertools.pairwise(itertools.accumulate(cut, initial=0))] for cut in cuts]
    return zip(np.ndindex(*map(len, cuts)), itertools.product(*axes), strict=True)


class _Source:
    """An input, from whose chunks the pieces are gathered."""

    def __init__(self, array: Any, name: str) -> None:
        self.array = array
        self.name = name
        self.starts = [list(itertools.accumulate(cut, initial=0)) for cut in array.chunks]
        self.parts: dict[Any, Any] = {}

    def piece(self, box: Slices, layer: dict[Any, Any]) -> Any:
        """A task's argument. A halo is cut out by a task of its own, so that only it travels between workers."""
        places, parts = [], []
        for overlaps in itertools.product(*map(_overlaps, self.starts, box)):
            index = tuple(overlap[0] for overlap in overlaps)
            inside = tuple(overlap[1] for overlap in overlaps)
            place = tuple(overlap[2] for overlap in overlaps)
            key = (self.array.name, *index)
            if any(s.stop - s.start != cut[i] for s, cut, i in zip(inside, self.array.chunks, index, strict=True)):
                identity = (index, tuple((s.start, s.stop) for s in inside))
                whole, key = key, self.parts.setdefault(identity, (self.name, *index, len(self.parts)))
                layer[key] = Task(key, _cut, TaskRef(whole), DataNode(None, inside))
            places.append(place)
            parts.append(TaskRef(key))
        shape = tuple(part.stop - part.start for part in box)
        return Task(None, _gather, DataNode(None, (self.array._meta, shape, places)), List(*parts))


def _overlaps(starts: list[int], wanted: slice) -> list[tuple[int, slice, slice]]:
    """For each chunk that `wanted` meets: its number, and where they meet within it and within `wanted`."""
    found = []
    for number in range(bisect.bisect_right(starts, wanted.start) - 1, bisect.bisect_left(starts, wanted.stop)):
        start = starts[number]
        begin, end = max(wanted.start, start), min(wanted.stop, starts[number + 1])
        if begin < end:
            found.append((number, slice(begin - start, end - start), slice(begin - wanted.start, end - wanted.start)))
    return found


def _cut(chunk: Any, inside: Slices) -> Any:
    """A copy, which does not keep the whole chunk in memory."""
    return chunk[inside].copy()


def _gather(layout: tuple[Any, Shape, list[Slices]], parts: Sequence[Any]) -> Any:
    like, shape, places = layout
    if len(parts) == 1:
        return parts[0]
    is_masked = any(map(np.ma.isMaskedArray, parts))  # The entry must see the mask, in order to refuse it.
    piece = np.ma.empty(shape, like.dtype) if is_masked else np.empty_like(like, shape=shape)
    for place, part in zip(places, parts, strict=True):
        piece[place] = part
    return piece


def _compute(bundle: bytes, fixed: tuple[str, dict[str, Slices], list[Any], str | None], pieces: Sequence[Any]) -> Any:
    name, where, arguments, device = fixed
    entry = load_entry(bundle, name)
    results = entry.region(where, *arguments)(*pieces, **({"device": device} if device else {}))
    if len(entry._outputs) == 1:
        return results
    wanted = tuple(result for output, result in zip(entry._outputs, results, strict=True) if output.name in where)
    return wanted[0] if len(wanted) == 1 else wanted


def _pick(results: tuple[Any, ...], number: int) -> Any:
    return results[number]
