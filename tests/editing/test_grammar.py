"""Tokenises with the TextMate grammar that the VS Code extension names."""

import json
import re

import pytest
from babi.highlight import Grammars, highlight_line


@pytest.fixture(scope="module")
def extension(root):
    return root / "editors/vscode"


@pytest.fixture(scope="module")
def scopes(extension, tmp_path_factory):
    """Returns each piece of a text with its innermost scope."""
    (grammar,) = json.loads((extension / "package.json").read_text())["contributes"]["grammars"]
    folder = tmp_path_factory.mktemp("grammars")
    (folder / f"{grammar['scopeName']}.json").symlink_to(extension / grammar["path"])
    compiler = Grammars(str(folder)).compiler_for_scope(grammar["scopeName"])

    def tokenise(text):
        state, pieces = compiler.root_state, []
        for number, line in enumerate(text.splitlines(keepends=True)):
            state, regions = highlight_line(compiler, state, line, number == 0)
            pieces += [(line[start:end].strip(), scope[-1].removesuffix(".weft")) for start, end, scope in regions]
        return [piece for piece in pieces if piece[0]]

    return tokenise


def test_the_manifest_names_files_that_exist(extension):
    manifest = json.loads((extension / "package.json").read_text())
    (language,) = manifest["contributes"]["languages"]
    assert json.loads((extension / language["configuration"]).read_text())["comments"] == {"lineComment": "//"}
    assert (extension / manifest["main"]).is_file()


def test_every_keyword_and_built_in_of_the_compiler_is_known(scopes, root):
    lexer = (root / "src/compiler/syntax/lexer.cpp").read_text()
    keywords = re.findall(r'"(\w+)"', re.search(r"kKeywords\[\] = \{(.*?)\}", lexer, re.DOTALL)[1])
    built_ins = re.findall(r'^    \{"(\w+)"', (root / "src/compiler/check/builtins.cpp").read_text(), re.MULTILINE)
    assert {"pipeline", "median"} < {*keywords, *built_ins}
    known = ("keyword.", "storage.", "constant.language")
    assert [word for word in keywords if not dict(scopes(f"{word}\n"))[word].startswith(known)] == []
    assert [word for word in built_ins if not dict(scopes(f"{word}(x)\n"))[word].startswith("support.")] == []


@pytest.mark.parametrize(
    ("text", "piece", "scope"),
    [
        ("pipeline größe<T>(a: T[N])", "größe", "entity.name.function"),
        ("a: bf16[N]", "bf16", "support.type"),
        ("for i in 0..10", "0", "constant.numeric"),
        ("for i in 0..10", "..", "keyword.operator"),
        ("for i in 0..N step 2", "step", "keyword.other"),
        ("let step = 2;", "step", "variable.other"),
        ("sum[i] = 1;", "sum", "variable.other"),
        ("x = 1_0.5e-3;", "1_0.5e-3", "constant.numeric"),
        ("x = 0xFF;", "0xFF", "constant.numeric"),
        ("x = t.0;", "0", "constant.numeric"),
        ("a[c...]", "...", "keyword.operator"),
        ("x = 1; // if", "// if", "comment.line.double-slash"),
        ('print("// a\\n");', "\\n", "constant.character.escape"),
        ('import "open\nlet', "let", "storage.type"),
        ("exact schedule p for cpu {\n compute a tile(y 4) { keep b }\n}", "keep", "keyword.other"),
        ("schedule { compute a { keep b } }\nkeep[i] = 1;", "keep", "variable.other"),
        ("schedule[i] = 1;", "schedule", "variable.other"),
    ],
)
def test_a_piece_has_its_scope(scopes, text, piece, scope):
    assert dict(scopes(text + "\n"))[piece] == scope


def test_only_punctuation_is_left_plain_in_the_examples(scopes, root):
    text = "".join(path.read_text() for path in (root / "examples").rglob("*.weft"))
    assert set("".join(piece for piece, scope in scopes(text) if scope == "source")) == set("()[]{},;:. ")
