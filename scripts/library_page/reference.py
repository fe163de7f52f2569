"""The reference's text, from the comments in std/."""

import re
from pathlib import Path

from weft._library import Declaration, declarations_in

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "library.md"
PICTURES = ROOT / "docs" / "library"
MARK = "<!-- The rest is written by scripts/library_page, from the comments in std/. -->\n"


def row(declaration: Declaration, has_pictures: bool) -> str:
    kind = "" if declaration.kind == "pipeline" else f"{declaration.kind} "
    cells = [f"**`{kind}{declaration.name}`**`{declaration.signature.removeprefix(declaration.name)}`"]
    cells[0] += f"<br>{' '.join(declaration.comment.split())}"
    if has_pictures:
        cells.insert(0, f"![]({PICTURES.name}/{declaration.name}.png)")
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def chapter(name: str) -> list[str]:
    """A comment such as "// ---- Colour" starts a section."""
    head, *sections = re.split(r"(?m)^// ---- (.*)\n", (ROOT / "std" / f"{name}.weft").read_text())
    has_pictures = name == "image"
    blocks = [f"## std/{name}.weft", "\n".join(re.findall(r"(?m)^// ?(.*)", head))]
    if has_pictures:
        blocks.append(f"The pictures are made from this one: ![A drawn landscape]({PICTURES.name}/input.png)")
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        header = ["| Result | Function |", "|---|---|"] if has_pictures else ["| Function |", "|---|"]
        blocks += [f"### {title}", "\n".join(header + [row(each, has_pictures) for each in declarations_in(text)])]
    return blocks


def current_page() -> str:
    by_hand, mark, _ = PAGE.read_text().partition(MARK)
    assert mark, f"{PAGE} has lost its mark"
    return by_hand + "\n\n".join([MARK.strip(), *chapter("image"), *chapter("array")]) + "\n"
