import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from weft import _native
from weft._code import Code, Compiled, Compiling
from weft._entry import Entry
from weft._generic import generics_of_bundle, generics_of_source

Shape = str | Mapping[str, int]

_BUNDLE_MAGIC = b"\x89WFB"
_DEFAULT_TARGETS = ("cpu", "cuda")


class _Model(bytes):
    """Stands for the source of the model at a path."""


class Program:
    """The entries of a source or a bundle: `program.blur`, or `program["blur"]`. `compile` and `load` make one."""

    __module__ = "weft"

    def __init__(self, code: Code) -> None:
        entries: dict[str, Entry] = {}
        if isinstance(code, Compiled) or code.source.has_entries() or not code.source.generics():
            signatures = code.bundle_for("", "", 0)
            entries = {name: Entry(code, signatures, name) for name in signatures.entries() if "/" not in name}
        generics = generics_of_bundle(entries) if isinstance(code, Compiled) else generics_of_source(code)
        self._code = code
        self._entries: dict[str, Any] = {**entries, **{generic.name: generic for generic in generics}}
        for name, entry in self._entries.items():
            if not hasattr(self, name):
                setattr(self, name, entry)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Calls its only entry, such as a model's."""
        if len(self._entries) != 1:
            raise TypeError(f"call one of the program's entries: {', '.join(self._entries)}")
        return next(iter(self._entries.values()))(*arguments, **named)

    def __getattr__(self, name: str) -> Entry:
        raise AttributeError(self._lack(name))

    def __getitem__(self, name: str) -> Any:
        """An `Entry`, or a `Generic`."""
        if name not in self._entries:
            raise KeyError(self._lack(name))
        return self._entries[name]

    def _lack(self, name: str) -> str:
        return f"the program has no entry {name!r}; it has: {', '.join(vars(self).get('_entries', ()))}"

    def __iter__(self) -> Iterator[str]:
        """The entries' names."""
        return iter(self._entries)

    def __bytes__(self) -> bytes:
        """Its bundle, as `weft build` makes it."""
        return self._code.shipped()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes its bundle, which `load`, the `weft` command and the C runtime all take."""
        data = bytes(self)
        final = Path(path).resolve()
        partial = final.with_name(f".{final.name}.{os.urandom(4).hex()}")
        try:
            partial.write_bytes(data)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (bytes(self),)

    def __repr__(self) -> str:
        return f"<weft.Program: {'; '.join(map(str, self._entries.values()))}>"

    def _repr_html_(self) -> str:
        return "".join(entry._repr_html_() for entry in self._entries.values() if isinstance(entry, Entry))


def _spell(shape: Shape) -> str:
    return shape if isinstance(shape, str) else ",".join(f"{name}={value}" for name, value in shape.items())


def compile(
    source: str | bytes,
    *,
    path: str | os.PathLike[str] = "<source>",
    targets: str | Iterable[str] = _DEFAULT_TARGETS,
    shapes: Shape | Iterable[Shape] = (),
    types: str = "",
    specialise: bool = True,
    schedule: str = "",
    regions: bool = False,
    strict_float: bool = False,
    unchecked: bool = False,
) -> Program:
    """Checks a program's text. Each entry is compiled for a device when it first runs there, through the disk cache.

    `path` names the text in messages, and imports are found beside it. Each of `shapes`, such as {"H": 1080} or
    "W=64..4096", adds a specialised variant. Without any, calls get code for their own sizes, unless `specialise` is
    false. `schedule` is the text of a schedule file. `targets`, `types` (as "T=u8,f32", for generic entries) and
    `regions` say what a saved or pickled program holds.
    """
    if not isinstance(source, str | bytes):
        raise TypeError(f"compile() takes a program's text, not {type(source).__name__}; weft.load() takes a file")
    text = source.encode() if isinstance(source, str) else None if isinstance(source, _Model) else source
    profiles = [_spell(shape) for shape in ([shapes] if isinstance(shapes, str | Mapping) else shapes)]
    checked = _native.Source(text, os.fspath(path), profiles, schedule, bool(strict_float), bool(unchecked))
    if types:
        checked = checked.with_instances("", types)
    listed = targets if isinstance(targets, str) else ",".join(targets)
    return Program(Compiling(checked, listed, bool(regions), bool(specialise) and not profiles))


def load(file: str | os.PathLike[str] | bytes, **options: Any) -> Program:
    """Reads a `.weft` source or a model, with the options of `compile`; or a `.wfb` bundle, or the bytes of one.

    A path such as "std/image.weft" names a file of the standard library, unless there is such a file on disk. A bundle
    holds machine code: load only those that you trust.
    """
    if not isinstance(file, bytes) and not Path(file).exists() and (found := _native.built_in_file(os.fspath(file))):
        return compile(found[1], path=found[0], **options)
    is_file = not isinstance(file, bytes) and Path(file).is_file()
    if is_file and _native.is_model(os.fsdecode(file)):
        return compile(_Model(), path=os.fsdecode(file), **options)
    is_mapped = is_file and os.fsdecode(file).endswith(".wfb")  # Its weights stay in its file.
    data = file if isinstance(file, bytes) else b"" if is_mapped else Path(file).read_bytes()
    if not isinstance(file, bytes) and not data.startswith(_BUNDLE_MAGIC) and Path(file).suffix != ".wfb":
        return compile(data, path=file, **options)
    if options:
        raise TypeError(f"'{next(iter(options))}' is for source, and a bundle is compiled already")
    return Program(Compiled(_native.Bundle.from_file(os.fsdecode(file)) if is_mapped else _native.Bundle(data)))
