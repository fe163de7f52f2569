"""Builds the targets with Clang and its sanitizers, and runs one."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .seeds import LARGEST, ROOT, seeds_for

FLAGS = "-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -gline-tables-only"


def clang(name):
    version = subprocess.check_output([ROOT / "scripts/llvm-version"], text=True).strip()
    return f"{name}-{version}" if version else name


@dataclass(frozen=True)
class Outcome:
    inputs: int
    finding: str  # The end of libFuzzer's report, if it made one.


@dataclass(frozen=True)
class Campaign:
    build: Path  # The ordinary one, whose `weft` makes some of the seeds.

    @property
    def folder(self):
        return self.build / "fuzz"

    def compile(self, targets):
        settings = [f"-DCMAKE_C_COMPILER={clang('clang')}", f"-DCMAKE_CXX_COMPILER={clang('clang++')}"]
        settings += [f"-DCMAKE_CXX_FLAGS={FLAGS}", "-DWEFT_PYTHON=OFF"]
        for command in (
            ["-S", ROOT, "-B", self.folder, "-G", "Ninja", *settings],
            ["--build", self.folder, "--target", *(f"fuzz_{target}" for target in targets)],
        ):
            done = subprocess.run(["cmake", *command], capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise RuntimeError(done.stdout[-8000:] + done.stderr[-8000:])

    def sow(self, target):
        """Adds the seeds to what earlier runs have learnt, and returns the folder of both."""
        corpus = self.folder / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds_for(target, self.build / "bin/weft")):
            (corpus / f"seed-{number}").write_bytes(seed)
        return corpus

    def run(self, corpus, *flags):
        program = self.folder / "bin" / f"fuzz_{corpus.name}"
        options = [f"-max_len={LARGEST}", "-timeout=60", "-print_final_stats=1", f"-artifact_prefix={program}-"]
        options += [f"-dict={path}" for path in Path(__file__).parent.glob(f"{corpus.name}.dict")]
        done = subprocess.run(
            # The sanitizers' frames are several times larger than those that the checker's limits are sized for.
            ["prlimit", f"--stack={256 << 20}", program, corpus, *options, *flags],
            env=os.environ | {"ASAN_OPTIONS": "allocator_may_return_null=1"},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        inputs = re.search(r"number_of_executed_units: (\d+)", done.stderr)
        report = re.sub(r"^(#\d+\t|\tNEW_FUNC).*\n", "", done.stderr, flags=re.MULTILINE)
        return Outcome(int(inputs[1]) if inputs else 0, report[-6000:] if done.returncode != 0 else "")
