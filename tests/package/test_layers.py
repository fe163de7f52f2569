"""Data flows one way through the compiler: a folder includes only its own headers and those of the folders below it."""

import re

# Lowest first. The back ends and the front end know nothing of the middle.
LAYERS = """scalar ir passes graph syntax check targets index bounds machines analysis transform
schedule lower region gradient"""


def test_nothing_includes_the_command(root):
    sources = [*(root / "src").glob("*/**/*.[ch]*"), *(root / "python" / "native").iterdir()]
    assert {path.parent.name for path in sources if '#include "cli/' in path.read_text()} == {"cli"}


def test_no_include_goes_against_the_flow(root):
    rank = {folder: number for number, folder in enumerate([*LAYERS.split(), ""])}
    against = []
    for path in (root / "src" / "compiler").glob("*/**/*.[ch]*"):
        own = path.relative_to(root / "src" / "compiler").parts[0]
        for folder in re.findall(r'#include "compiler/(?:(\w+)/)?', path.read_text()):
            if rank[folder] > rank[own] or (own, folder) == ("schedule", "transform"):
                against.append((path.name, folder))
    assert not against
