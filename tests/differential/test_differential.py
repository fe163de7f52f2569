import pytest

from .properties import judge_properties
from .running import LOWERED, Bench
from .trial import judge, random_case, shrink

# The runners, and the seeds that they try.
CAMPAIGNS = {
    "lowered": (LOWERED, range(300)),
    "cpu": (("cpu", "cpu x86-64-v2", "cpu x86-64-v3"), range(1000, 1050)),
    "strided": (("strided cpu",), range(5000, 5020)),
    "cuda": (("cuda",), range(2000, 2050)),
    "vulkan": (("vulkan",), range(3000, 3020)),
    "webgpu": (("webgpu",), range(4000, 4020)),
}


def hold_against_interpreter(bench, runners, seeds):
    agreed = 0
    for seed in seeds:
        verdict = judge(bench, random_case(seed, runners))
        if verdict.outcome == "failed":
            smallest = shrink(bench, verdict, attempts=100)
            pytest.fail(f"seed {seed}: {smallest.reason}\n{smallest.case}", pytrace=False)
        agreed += verdict.outcome == "agreed"
    assert agreed >= 0.7 * len(seeds)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in ("vulkan", "webgpu"))) for name in CAMPAIGNS]
)
def test_random_programs(build_dir, tmp_path, require_device, name):
    runners, seeds = CAMPAIGNS[name]
    if name not in ("lowered", "strided"):
        require_device(name)
    hold_against_interpreter(Bench(build_dir, tmp_path), runners, seeds)


@pytest.mark.parametrize(
    ("runner", "count"),
    [
        ("cpu", 20),
        ("cpu x86-64-v2", 6),
        ("cuda", 20),
        *(pytest.param(runner, 10, marks=pytest.mark.slow) for runner in ("vulkan", "webgpu")),
    ],
)
def test_exact_properties(build_dir, tmp_path, require_device, runner, count):
    require_device(runner.split()[0])
    verdicts = [judge_properties(Bench(build_dir, tmp_path), seed, (runner,)) for seed in range(count)]
    for seed, verdict in enumerate(verdicts):
        assert verdict.outcome != "failed", f"seed {seed}: {verdict.reason}\n{verdict.case}"
    assert sum(verdict.outcome == "agreed" for verdict in verdicts) >= 0.7 * count
