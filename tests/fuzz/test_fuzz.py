"""A short, seeded run of each target. It also puts every parser under the sanitizers."""

import shutil

import pytest

pytest.importorskip("ai_edge_litert")

from .campaign import Campaign, clang
from .seeds import MAKERS

RUNS = 3000


@pytest.mark.slow
def test_nothing_is_found(build_dir, absent):
    if not shutil.which(clang("clang++")):
        absent("this needs Clang")
    campaign = Campaign(build_dir)
    campaign.compile(MAKERS)
    for target in MAKERS:
        outcome = campaign.run(campaign.sow(target), f"-runs={RUNS}", "-seed=1")
        assert not outcome.finding, f"{target}: {outcome.finding}"
        assert outcome.inputs >= RUNS
