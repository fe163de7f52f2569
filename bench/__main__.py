"""Times Weft beside its peers and the floor.

`python -m bench prepare` compiles the Halide peers first; `python -m bench pack` copies it all for another machine;
`python -m bench chart` draws saved runs; `python -m bench ethosu` times the Ethos-U simulator.
"""

import argparse
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from . import chart, report
from .compare import ANYWHERE, COLUMNS, compare
from .peers import Settings
from .problem import PeerError
from .workloads import CASES, GROUPS, ROOT, bench_size, cpu_target

CORES = len(os.sched_getaffinity(0))
CACHE, WEFT = ROOT / "build" / "bench", ROOT / "build" / "bin" / "weft"


def make_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(program, description=description)
    parser.add_argument("workloads", nargs="*", help=f"names, or the groups {', '.join(GROUPS)} (default: all)")
    parser.add_argument(
        "--device", default="cpu", help="cpu (default), wasm, cuda, vulkan or webgpu; the last two take :INDEX"
    )
    parser.add_argument("--cache", type=Path, default=CACHE, help="where the Halide peers are kept")
    parser.add_argument(
        "--limit", type=float, default=120, metavar="SECONDS", help="for one peer's turn (default: 120)"
    )
    parser.add_argument("--schedules", default="*", metavar="PATTERN", help="only these of Halide's, such as 'hand-*'")
    return parser


def chosen_workloads(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[str]:
    if not re.fullmatch(r"cpu|wasm|cuda|(vulkan|webgpu)(:\d+)?", options.device):
        parser.error(f"unknown device '{options.device}'; choose from {', '.join(ANYWHERE)}, wasm")
    default = [group for group in GROUPS if group != "narrow" or options.device.startswith("webgpu")]
    names = [name for word in options.workloads or default for name in GROUPS.get(word, [word])]
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"unknown workload '{unknown[0]}'; choose from {', '.join([*GROUPS, *CASES])}")
    return list(dict.fromkeys(names))


def describe_machine(device: str) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{CORES} cores of {models[0] if models else 'an unnamed processor'}"
    if device == "cpu" and os.environ.get("WEFT_CPU_LEVEL") == "x86-64-v3":
        machine += ", held to AVX2"
    if device not in ("cpu", "wasm") and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
        machine += f" with {subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip()}"
    return f"Device `{device}` on {machine}"


def prepare_command(words: list[str]) -> int:
    parser = make_parser("python -m bench prepare", "Compiles the Halide peers, for this machine or for another.")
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
    parser = argparse.ArgumentParser("python -m bench pack", description="Copies all that a run needs to a new folder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, default=CACHE, help="where the Halide peers are kept")
    parser.add_argument("--weft", type=Path, metavar="PATH", help="a weft executable to take along")
    options = parser.parse_args(words)
    if options.folder.exists():
        parser.error(f"{options.folder} exists already")
    if options.weft and not options.weft.is_file():
        parser.error(f"{options.weft} is not a file")
    for part in ("bench", "tests/acceptance", "examples/workloads", "examples/images", "examples/tensors"):
        shutil.copytree(ROOT / part, options.folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    (options.folder / WEFT.parent.relative_to(ROOT)).mkdir(parents=True)
    if options.cache.is_dir():
        shutil.copytree(options.cache, options.folder / CACHE.relative_to(ROOT))
    if options.weft:
        shutil.copy(options.weft, options.folder / WEFT.relative_to(ROOT))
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


def compare_command(words: list[str]) -> int:
    parser = make_parser("python -m bench", __doc__)
    parser.add_argument("--weft", default=str(WEFT), metavar="PATH", help="default: build/bin/weft")
    parser.add_argument("--peers", default=",".join(COLUMNS), metavar="LIST", help=f"some of {','.join(COLUMNS)}")
    parser.add_argument("--warm", action="store_true", help="first compile and check everything, in parallel")
    parser.add_argument("--small", action="store_true", help="the CPU's sizes, for a software Vulkan or WebGPU driver")
    parser.add_argument("--json", action="store_true", help="print every variant's figures as JSON, not the tables")
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write that JSON to a file")
    options = parser.parse_intermixed_args(words)
    names, kind, asked = chosen_workloads(parser, options), options.device.partition(":")[0], options.peers.split(",")
    if unknown := [name for name in asked if name not in COLUMNS]:
        parser.error(f"unknown peer '{unknown[0]}'; choose from {', '.join(COLUMNS)}")
    if options.small and kind == "cuda":
        parser.error("--small is for vulkan and webgpu: the CUDA peers are compiled for the full sizes")
    if options.save and not options.save.parent.is_dir():
        parser.error(f"cannot save to {options.save}: its folder does not exist")

    columns = [name for name, column in COLUMNS.items() if name in asked and kind in column.devices]
    sizes = {name: bench_size(name, "cpu" if options.small or kind == "wasm" else kind) for name in names}
    settings = Settings(options.weft, options.cache.resolve(), CORES, options.schedules)
    rows = compare(sizes, options.device, columns, settings, options.limit, options.warm)
    machine = describe_machine(options.device)
    print((report.as_json if options.json else report.markdown)(machine, rows))
    if options.save:
        options.save.write_text(report.as_json(machine, rows))
    return int("weft" in columns and any(report.best(row, "weft") is None for row in rows))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Stop the workers, remove the data.
    verbs = {"prepare": prepare_command, "pack": pack_command, "chart": chart_command, "ethosu": ethosu_command}
    verb = verbs.get("".join(sys.argv[1:2]))
    sys.exit(verb(sys.argv[2:]) if verb else compare_command(sys.argv[1:]))
