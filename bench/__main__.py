"""Times Weft beside its peers and the floor, or against another build of itself.

The other verbs: `check` holds the workloads to their references; `prepare` compiles the Halide peers; `pack` copies it
all for another machine; `chart` draws saved runs; `model` tests the cost model; `ethosu` times the Ethos-U simulator;
`web` times wasm on one worker and on all.
"""

import argparse
import dataclasses
import importlib.util
import os
import re
import shutil
import signal
import sys
from pathlib import Path

from . import against, chart, machine, model, pack, report, web
from .acceptance import ROOT, check_cases
from .compare import ANYWHERE, COLUMNS, OWN, compare
from .machine import CORES
from .peers import Settings
from .problem import SEED, PeerError
from .timing import CPU_BUDGET_MS
from .workloads import CASES, GROUPS, bench_size, cpu_target

CACHE, WEFT = ROOT / pack.CACHE, ROOT / pack.WEFT


def make_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(program, description=description)
    parser.add_argument("workloads", nargs="*", help=f"names, or the groups {', '.join(GROUPS)} (default: all)")
    parser.add_argument(
        "--device", default="cpu", help="cpu (default), wasm, cuda, vulkan or webgpu; the last two take :INDEX"
    )
    return parser


def add_peer_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cache", type=Path, default=CACHE, help="where the Halide peers are kept")
    parser.add_argument(
        "--limit", type=float, default=120, metavar="SECONDS", help="for one peer's turn (default: 120)"
    )
    parser.add_argument("--schedules", default="*", metavar="PATTERN", help="only these of Halide's, such as 'hand-*'")


def chosen_workloads(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[str]:
    """A group gives those of its workloads that are meant for the device."""
    if not re.fullmatch(r"cpu|wasm|cuda|(vulkan|webgpu)(:\d+)?", options.device):
        parser.error(f"unknown device '{options.device}'; choose from {', '.join(ANYWHERE)}, wasm")
    kind = options.device.partition(":")[0]
    groups = {
        group: [name for name in names if kind in (CASES[name].devices or [kind])] for group, names in GROUPS.items()
    }
    default = [group for group in GROUPS if group != "narrow" or kind == "webgpu"]
    names = [name for word in options.workloads or default for name in groups.get(word, [word])]
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"unknown workload '{unknown[0]}'; choose from {', '.join([*GROUPS, *CASES])}")
    if unfit := [name for name in names if kind not in (CASES[name].devices or [kind])]:
        parser.error(f"'{unfit[0]}' is only for {', '.join(CASES[unfit[0]].devices)}, not for {kind}")
    if not names:
        parser.error(f"no workload of {', '.join(options.workloads)} is for {kind}")
    return list(dict.fromkeys(names))


def require_executables(parser: argparse.ArgumentParser, *paths: str) -> None:
    for path in paths:
        if not shutil.which(path):
            parser.error(f"{path} is not an executable")


def check_command(words: list[str]) -> int:
    parser = make_parser("python -m bench check", "Holds each workload, at its test sizes, to its whole reference.")
    parser.add_argument("--weft", default=str(WEFT), metavar="PATH", help="default: build/bin/weft")
    parser.add_argument("--general", action="store_true", help="check the code for any shape")
    options = parser.parse_intermixed_args(words)
    cases = [CASES[name] for name in chosen_workloads(parser, options)]
    if options.device == "wasm":
        parser.error("`weft run` has no device wasm; a timed run checks that one")
    require_executables(parser, options.weft)
    cases = [dataclasses.replace(case, flags=(*case.flags, *["--general"] * options.general)) for case in cases]
    try:
        return int(not check_cases(cases, options.weft, options.device, SEED))
    except ModuleNotFoundError as error:
        parser.exit(1, f"a reference needs {error.name}: pip install -r requirements-bench.txt\n")


def prepare_command(words: list[str]) -> int:
    parser = make_parser("python -m bench prepare", "Compiles the Halide peers, for this machine or for another.")
    add_peer_options(parser)
    parser.add_argument("--isa", choices=("avx2", "avx512"), default=cpu_target(), help="default: this machine's")
    parser.add_argument(
        "--cores", type=int, default=CORES, help="what the autoschedulers aim for (default: this machine's)"
    )
    options = parser.parse_intermixed_args(words)
    names = chosen_workloads(parser, options)
    if options.device not in ("cpu", "cuda"):
        return 0  # The other devices have no compiled peers.
    if importlib.util.find_spec("halide") is None:
        parser.exit(1, "Halide is not installed: pip install -r requirements-bench.txt\n")
    from .prepare import prepare

    target = options.isa if options.device == "cpu" else "cuda"
    prepare(names, target, options.cores, options.cache.resolve(), options.limit, CORES, options.schedules)
    return 0


def pack_command(words: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench pack", description=pack.__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, default=CACHE, help="where the Halide peers are kept")
    parser.add_argument("--weft", metavar="PATH", help=f"a weft executable to take along, as {pack.WEFT}")
    parser.add_argument("--against", metavar="PATH", help=f"a second one, as {pack.OTHER_WEFT}")
    parser.add_argument("--webgpu", action="store_true", help="take wgpu-native along too")
    options = parser.parse_args(words)
    if options.folder.exists():
        parser.error(f"{options.folder} exists already")
    given = {place: path for place, path in ((pack.WEFT, options.weft), (pack.OTHER_WEFT, options.against)) if path}
    require_executables(parser, *given.values())
    binaries = {place: Path(shutil.which(path) or path) for place, path in given.items()}
    if options.webgpu:
        if importlib.util.find_spec("wgpu") is None:
            parser.exit(1, "wgpu is not installed: pip install -r requirements.txt\n")
        binaries[pack.WEBGPU_LIBRARY] = pack.webgpu_library()
    pack.pack(options.folder, options.cache, binaries)
    return 0


def chart_command(words: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench chart", description=chart.__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN.json", help="written by --save")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.svg")
    options = parser.parse_args(words)
    runs = []
    for path in options.runs:
        try:
            runs.append(report.from_json(path.read_text()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"cannot read {path} as a saved run: {error}")
    try:
        options.output.write_text(chart.draw(chart.panels_of(runs)))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return 0


def model_command(words: list[str]) -> int:
    parser = make_parser("python -m bench model", model.__doc__)
    parser.add_argument("--weft", default=str(WEFT), metavar="PATH", help="default: build/bin/weft")
    parser.add_argument("--candidates", type=int, default=16, metavar="N", help="the most for each (default: 16)")
    parser.add_argument("--times", type=Path, metavar="FILE", help="add to the times of earlier runs, kept there")
    parser.add_argument("--fit", action="store_true", help="print the rates that fit the times best")
    options = parser.parse_intermixed_args(words)
    if options.device not in model.TABLES:
        parser.error(f"the rates are fitted only on {' and '.join(model.TABLES)}")
    require_executables(parser, options.weft)
    names = [name for name in chosen_workloads(parser, options) if "pipeline" in CASES[name].source]
    model.report(names, options.device, options.weft, options.candidates, options.times, options.fit)
    return 0


def ethosu_command(words: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench ethosu", description="Times the simulator beside TFLite.")
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.tflite", help="quantised, and not yet compiled")
    parser.add_argument("--target", default="ethos-u55-128", help="default: ethos-u55-128")
    parser.add_argument("--weft", default=str(WEFT), metavar="PATH", help="default: build/bin/weft")
    options = parser.parse_intermixed_args(words)
    if importlib.util.find_spec("ai_edge_litert") is None:
        parser.exit(1, "TFLite is not installed: pip install -r requirements.txt\n")
    from . import ethosu

    try:
        print(ethosu.compare(options.models, options.target, options.weft))
    except (OSError, ValueError, PeerError) as error:
        parser.exit(1, f"{error}\n")
    return 0


def web_command(words: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench web", description=web.__doc__)
    parser.add_argument("workloads", nargs="*", default=web.WORKLOADS, help=f"default: {' '.join(web.WORKLOADS)}")
    parser.add_argument("--weft", default=str(WEFT), metavar="PATH", help="default: build/bin/weft")
    options = parser.parse_intermixed_args(words, argparse.Namespace(device="wasm"))
    require_executables(parser, options.weft)
    try:
        print(web.compare(chosen_workloads(parser, options), options.weft, CORES))
    except PeerError as error:
        parser.exit(1, f"{error}\n")
    return 0


def timing_parser() -> argparse.ArgumentParser:
    parser = make_parser("python -m bench", __doc__)
    add_peer_options(parser)
    parser.add_argument("--weft", default=str(WEFT), metavar="PATH", help="default: build/bin/weft")
    rivals = parser.add_mutually_exclusive_group()
    rivals.add_argument("--peers", default=",".join(COLUMNS), metavar="LIST", help=f"some of {','.join(COLUMNS)}")
    rivals.add_argument("--no-peers", dest="peers", action="store_const", const=",".join(OWN), help="Weft alone")
    rivals.add_argument("--against", metavar="PATH", help="time another weft executable in turn, and no peers")
    parser.add_argument("--rounds", type=int, metavar="N", help="default: 5 on the CPU, else 3, or 1 with --against")
    parser.add_argument("--warm", action="store_true", help="first compile and check everything, in parallel")
    parser.add_argument("--small", action="store_true", help="the CPU's sizes, for a software Vulkan or WebGPU driver")
    parser.add_argument("--json", action="store_true", help="print every variant's figures as JSON, not the tables")
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write that JSON to a file")
    return parser


def time_against(options: argparse.Namespace, sizes: dict[str, tuple[int, ...]], settings: Settings) -> int:
    matches = against.compare(sizes, options.device, settings, options.against)
    print(against.markdown(machine.describe(options.device), matches))
    return int(any(match.verdict() in ("lost", "failed") for match in matches))


def time_with_peers(options: argparse.Namespace, sizes: dict[str, tuple[int, ...]], settings: Settings) -> int:
    kind, asked = options.device.partition(":")[0], options.peers.split(",")
    columns = [name for name, column in COLUMNS.items() if name in asked and kind in column.devices]
    description = machine.describe(options.device)
    if {"blas", "libraries"} & {*columns} and kind == "cpu":
        description += f"; {machine.describe_blas()}"
    rows = compare(sizes, options.device, columns, settings, options.warm)
    if options.save:
        options.save.write_text(report.as_json(description, rows))
    print((report.as_json if options.json else report.markdown)(description, rows))
    return int(any(report.best(row, column) is None for row in rows for column in OWN if column in columns))


def time_command(words: list[str]) -> int:
    parser = timing_parser()
    options = parser.parse_intermixed_args(words)
    names, kind = chosen_workloads(parser, options), options.device.partition(":")[0]
    if unknown := [name for name in options.peers.split(",") if name not in COLUMNS]:
        parser.error(f"unknown peer '{unknown[0]}'; choose from {', '.join(COLUMNS)}")
    if options.small and kind == "cuda":
        parser.error("--small is for vulkan and webgpu: the CUDA peers are compiled for the full sizes")
    if options.save and not options.save.parent.is_dir():
        parser.error(f"cannot save to {options.save}: its folder does not exist")
    if options.rounds is not None and options.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {options.rounds}")
    if options.against:
        if options.json or options.save:
            parser.error("--against prints a table, and takes neither --json nor --save")
        require_executables(parser, options.weft, options.against)

    rounds = options.rounds or (5 if kind == "cpu" else 1 if options.against else 3)
    sizes = {name: bench_size(name, "cpu" if options.small or kind == "wasm" else kind) for name in names}
    settings = Settings(
        options.weft, options.cache.resolve(), CORES, options.schedules, options.limit, rounds, CPU_BUDGET_MS / 1000
    )
    return (time_against if options.against else time_with_peers)(options, sizes, settings)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Stop the workers, remove the data.
    if (ROOT / pack.WEBGPU_LIBRARY).exists():
        os.environ.setdefault("WEFT_WEBGPU_LIBRARY", str(ROOT / pack.WEBGPU_LIBRARY))
    verbs = {
        "check": check_command,
        "prepare": prepare_command,
        "pack": pack_command,
        "chart": chart_command,
        "model": model_command,
        "ethosu": ethosu_command,
        "web": web_command,
    }
    verb = verbs.get("".join(sys.argv[1:2]))
    sys.exit(verb(sys.argv[2:]) if verb else time_command(sys.argv[1:]))
