"""Drives `weft lsp` with pygls's client, as an editor would."""

import asyncio
import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

CURSOR = "‸"

SOFTEN = """\
import "parts/gain.weft";
import "std/image.weft";
const N = 3;

// Blurs in
// two passes.
pipeline soften(src: f32[H, W], t: f32[N]) -> (dst: f32[H, W]) {
    let img = extend_edge(src);
    // Along each row.
    rows[y, x] = sum(t[i] * img[y, x + i] for i in 0..N);
    let peak = max(src[y, x] for y in 0..H, x in 0..W);
    level[0][y, x] = u8(rows[y, x]);
    const for l in 0..2 {
        level[l + 1][y, x] = level[l][y + 1, x];
    }
    spare[i] = i;
    (a[y, x], b[y, x]) = (rows[y - 1, x], f32(level[2][y, x]));
    dst[y, x] = gain(a[y, x] + b[y, x]) / peak + sample_linear(img, 0.5, 0.5);
}

pipeline flip<T>(src: T[H, C...]) -> (dst: T[H, C...]) {
    turned[y, c...] = src[H - 1 - y, c...];
    dst[y, c...] = turned[y, c...];
}

kernel count(data: inout i32[M]) grid(1) group(1) {
    let n = 1;
    for k in 0..M {
        let n = n + k;
        data[k] = n;
    }
    data[global_id.x] = n;
}
"""
GAIN = "const HALF = 0.5;\n\n// Doubles it.\nfn gain(v: f32) -> f32 { return v / HALF; }\n"


def units(text):
    return len(text.encode("utf-16-le")) // 2


def text_in(text, span):
    line = text.splitlines()[span.start.line].encode("utf-16-le")
    return line[2 * span.start.character : 2 * span.end.character].decode("utf-16-le")


class Editor:
    """Waits for each answer. Documents are named by their paths in `folder`."""

    def __init__(self, runner, folder):
        self.runner, self.folder = runner, folder
        self.client = LanguageClient("test", "1")
        self.versions = {}
        self.published = asyncio.Queue()

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def keep(news):
            self.published.put_nowait(news)

    def wait(self, start):
        async def within_time():
            return await asyncio.wait_for(start(), 60)

        return self.runner.run(within_time())

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def type(self, text, name="main.weft"):
        uri = self.uri(name)
        version = self.versions[uri] = self.versions.get(uri, 0) + 1
        if version == 1:
            item = types.TextDocumentItem(uri, "weft", version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        else:
            document = types.VersionedTextDocumentIdentifier(version=version, uri=uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def close(self, name):
        document = types.TextDocumentIdentifier(self.uri(name))
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(document))

    def diagnostics(self, name="main.weft"):
        while True:
            news = self.wait(self.published.get)
            if news.uri == self.uri(name) and news.version in (None, self.versions[news.uri]):
                return list(news.diagnostics)

    def ask(self, method, text, name="main.weft"):
        """Types the text, and asks about the place of its cursor."""
        self.type(text.replace(CURSOR, ""), name)
        lines = text[: text.index(CURSOR)].split("\n")
        position = types.Position(len(lines) - 1, units(lines[-1]))
        question = getattr(types, f"{method.title()}Params")(types.TextDocumentIdentifier(self.uri(name)), position)
        return self.wait(lambda: self.client.protocol.send_request_async(f"textDocument/{method}", question))

    def completions(self, text):
        return {item.label: item for item in self.ask("completion", text)}

    def format(self, text):
        self.type(text)
        document = types.TextDocumentIdentifier(self.uri("main.weft"))
        question = types.DocumentFormattingParams(document, types.FormattingOptions(4, True))
        return list(self.wait(lambda: self.client.text_document_formatting_async(question)))


@pytest.fixture
def editor(weft):
    weft.write("my größe/parts/gain.weft", GAIN)
    with asyncio.Runner() as runner:
        editor = Editor(runner, weft.folder / "my größe")
        client = editor.client
        editor.wait(lambda: client.start_io(str(weft.binary), "lsp", "--stdio"))
        offered = editor.wait(lambda: client.initialize_async(types.InitializeParams(types.ClientCapabilities())))
        assert offered.capabilities.hover_provider and offered.capabilities.document_formatting_provider
        client.initialized(types.InitializedParams())
        yield editor
        editor.wait(lambda: client.shutdown_async(None))
        client.exit(None)
        editor.wait(client.stop)


def at(fragment):
    """Returns SOFTEN with the cursor where the fragment has it."""
    assert fragment.replace(CURSOR, "") in SOFTEN
    return SOFTEN.replace(fragment.replace(CURSOR, ""), fragment, 1)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_several_mistakes_come_at_their_places_and_go(editor, ending):
    text = """\
pipeline one(src: f32[N]) -> (dst: f32[N]) {
    𠀀é[i] = src[i]; a[i] = 𠀀é[i] + 𠀁;
    dst[i] = sqr(src[i]);
}
pipeline two(𠀂: f32[N]) -> (dst: f32[N]) { dst[i] = 𠀂[i + 1]; }
""".replace("\n", ending)
    editor.type(text)
    found = editor.diagnostics()
    assert [text_in(text, each.range) for each in found] == ["𠀁", "sqr", "𠀂"]
    assert "help: did you mean 'sqrt'?" in found[1].message and "outside its shape" in found[2].message
    editor.type(SOFTEN)
    assert editor.diagnostics() == []


def test_mistakes_of_syntax_and_of_schedules_have_places(editor):
    for text, piece, words in [
        ("fn f() { let a = 1 ? 2; }", "?", "Weft has no '?'"),
        ("fn f() { let = 1; }", "=", "expected a name"),
        (SOFTEN + "schedule soften { compute rowz }", "rowz", "help: did you mean 'rows'?"),
    ]:
        editor.type(text)
        (found,) = editor.diagnostics()
        assert text_in(text, found.range) == piece and words in found.message


def test_an_unsaved_import_counts_until_it_is_closed(editor):
    editor.type(SOFTEN)
    assert editor.diagnostics() == []
    editor.type(GAIN.replace("v / HALF", "w / HALF"), "parts/gain.weft")
    (found,) = editor.diagnostics()
    assert text_in(SOFTEN, found.range) == "parts/gain.weft" and found.message.startswith("gain.weft:4: 'w'")
    origin = found.related_information[0].location
    assert (origin.uri, origin.range.start.line) == (editor.uri("parts/gain.weft"), 3)
    editor.close("parts/gain.weft")
    assert editor.diagnostics("parts/gain.weft") == []
    assert editor.diagnostics() == []


def test_a_mistake_deep_in_the_imports_marks_the_one_that_leads_there(editor):
    (editor.folder / "outer.weft").write_text('import "inner.weft";')
    (editor.folder / "inner.weft").write_text("const A = ;")
    os.mkfifo(editor.folder / "pipe")
    for name, words in [("outer.weft", "inner.weft:1:"), ("absent.weft", "cannot import"), ("pipe", "ordinary")]:
        text = f'import "parts/gain.weft";\nimport "{name}";\nimport "std/image.weft";'
        editor.type(text)
        (found,) = editor.diagnostics()
        assert text_in(text, found.range).strip('"') == name and words in found.message


def test_a_document_with_no_file_is_checked(editor):
    editor.type('import "std/image.weft";\nconst A = B;', "untitled:Untitled-1")
    assert ["'B'" in found.message for found in editor.diagnostics("untitled:Untitled-1")] == [True]


def test_hover_gives_types_bounds_signatures_and_comments(editor):
    for fragment, expected in {
        "(ro‸ws[y - 1": ["rows: f32[-1..H + 2, 0..W]", "Along each row."],
        "‸rows[y, x] =": ["rows: f32[-1..H + 2, 0..W]"],
        "f32(level‸[2]": ["level[0]: u8[2..H + 2, 0..W]\nlevel[1]: u8[1..H + 1, 0..W]\nlevel[2]: u8[0..H, 0..W]"],
        "+ ‸b[y": ["b: f32[0..H, 0..W]"],
        "/ pe‸ak": ["peak: f32\n"],
        "* ‸img": ["img: f32[_, _]", "any index"],
        "edge(‸src": ["src: f32[0..H, 0..W]"],
        "sp‸are": ["spare: i32[_]", "No output depends"],
        "sum(‸t[": ["t: f32[N]", "t: f32[0..3]"],
        "= ‸turned": ["turned: f32[0..H, 0..C", "flip<f32,1>"],
        "pipeline ‸soften": ["pipeline soften(src: f32[H, W], t: f32[N]) -> (dst: f32[H, W])\n", "in\ntwo passes."],
        "= ‸gain(": ["fn gain(v: f32) -> f32\n", "Doubles it."],
        "‸sample_linear": ["fn sample_linear<"],
        "‸sum(": ["sum(term for i in a..b)"],
        "0..‸W": ["W: i32"],
        "f32[‸N]": ["const N = 3"],
    }.items():
        shown = editor.ask("hover", at(fragment)).contents.value
        assert all(part in shown for part in expected), shown
    assert editor.ask("hover", at("two ‸passes")) is None
    assert "rows[y, x] = sum(" in editor.ask("hover", at("(ro‸ws[y - 1") + "fn (").contents.value


def test_a_definition_is_the_one_in_scope(editor):
    for use, declaration in {
        "(ro‸ws[y - 1": "‸rows[y, x] =",
        "img[y, x + ‸i]": "for ‸i in 0..N",
        "img[‸y, x + i]": "rows[‸y, x] =",
        "max(src[‸y": "for ‸y in 0..H",
        "level[‸l][y + 1": "for ‸l in",
        "f32(‸level[2]": "‸level[0]",
        "0..‸W": "f32[H, ‸W]",
        "f32[‸N]": "const ‸N",
        "= ‸src[H - 1": "<T>(‸src",
        "(dst: ‸T[": "<‸T>",
        "‸dst[y, x] = gain": "(‸dst: f32",
        "let n = ‸n + k": "let ‸n = 1",
        "data[k] = ‸n": "let ‸n = n + k",
        "x] = ‸n;": "let ‸n = 1",
    }.items():
        found = editor.ask("definition", at(use))
        lines = at(declaration).split(CURSOR)[0].split("\n")
        assert found.uri == editor.uri("main.weft")
        assert (found.range.start.line, found.range.start.character) == (len(lines) - 1, len(lines[-1])), use
    assert editor.ask("definition", at("global_id.‸x")) is None


def test_definitions_lead_into_imports_and_the_standard_library(editor):
    found = editor.ask("definition", at("= ‸gain("))
    assert (found.uri, text_in(GAIN, found.range)) == (editor.uri("parts/gain.weft"), "gain")
    assert editor.ask("definition", at("parts/‸gain")).uri == found.uri

    found = editor.ask("definition", at("‸sample_linear"))
    library = Path(to_fs_path(found.uri)).read_text()
    assert text_in(library, found.range) == "sample_linear"
    editor.type(library, found.uri)
    assert editor.diagnostics(found.uri) == []


def test_completion_works_in_a_half_typed_file(editor):
    head = SOFTEN[: SOFTEN.index("    spare")]
    for tail in ["", "\n}\nfn later(z: f32) {}", '\n"open\nfn later(z: f32) {']:
        offered = editor.completions(head + "    next[u, v] = min(sum(k + ro‸ for k in 0..2" + tail)
        wanted = {"rows", "img", "level", "src", "H", "u", "k", "N", "gain", "sample_linear", "median", "f16", "while"}
        assert wanted <= offered.keys() and not {"i", "l", "y", "z"} & offered.keys()
        assert ("later" in offered) == bool(tail)
    assert (offered["gain"].detail, offered["gain"].documentation) == ("fn gain(v: f32) -> f32", "Doubles it.")
    assert offered["clamp"].detail == "clamp(x, low, high)"
    assert offered["rows"].sort_text < offered["gain"].sort_text < offered["clamp"].sort_text
    assert {"a", "b"} <= editor.completions("fn f(a: f32, b: f32 {\n  return ‸").keys()
    assert "rows" not in editor.completions(SOFTEN + CURSOR)
    assert list(editor.completions(at("global_id.‸x"))) == ["x", "y", "z"]
    assert editor.completions(at("two ‸passes")) == {}


def test_formatting_replaces_the_text_unless_it_is_tidy_or_broken(editor):
    (edit,) = editor.format("const 𠀀=1;\r\nconst B=2;")
    assert edit.new_text == "const 𠀀 = 1;\r\nconst B = 2;\r\n"
    assert edit.range == types.Range(types.Position(0, 0), types.Position(2, 0))
    assert editor.format(SOFTEN) == editor.format("const A=") == []


def test_no_damaged_program_stops_it(editor):
    choose = random.Random(1)
    tokens = re.findall(r"\s+|\w+|.", SOFTEN)
    for _ in range(150):
        damaged = tokens[: choose.choice([len(tokens), choose.randrange(1, len(tokens))])]
        for _ in range(choose.choice([1, 3, 100])):
            damaged[choose.randrange(len(damaged))] = choose.choice([*tokens, "", "😀", "\0", "'"])
        damaged.insert(choose.randrange(len(damaged)), CURSOR)
        editor.ask(choose.choice(["hover", "definition", "completion"]), "".join(damaged))
        assert all("internal error" not in found.message for found in editor.diagnostics())
    for text in ["(" * 100_000, "fn f() {" + "{" * 100_000, "//" + "x" * 3_000_000 + "\n", "}])" * 1000]:
        assert "select" in editor.completions(text + CURSOR)
        assert editor.diagnostics()


def frame(message):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return b"content-length: %d\r\nContent-Type: text\r\n\r\n%s" % (len(body), body)


def converse(weft, stream):
    """Returns the exit status, and each response's id with its error's code."""
    done = subprocess.run([weft.binary, "lsp"], input=stream, capture_output=True, timeout=60, check=False)
    messages = [json.loads(body) for body in re.split(rb"Content-Length: \d+\r\n\r\n", done.stdout)[1:]]
    return done.returncode, [(each["id"], each.get("error", {}).get("code")) for each in messages if "id" in each]


def test_bad_messages_get_errors_and_the_server_goes_on(weft):
    document = {"textDocument": {"uri": "untitled:a", "version": 1, "text": "const A=1;"}}
    far = {"position": {"line": 99, "character": -1}}
    exchanges = [
        ({"id": 1, "method": "textDocument/hover"}, (1, -32002)),
        ({"id": 2, "method": "initialize"}, (2, None)),
        ({"id": "x", "method": "absent"}, ("x", -32601)),
        ({"method": "$/absent"}, None),
        ({"method": "textDocument/didOpen", "params": 7}, None),
        ({"id": 3, "method": "textDocument/hover", "params": document | far}, (3, -32602)),
        ({"method": "textDocument/didOpen", "params": document}, None),
        ({"id": 4, "method": "textDocument/hover", "params": document | far}, (4, None)),
        ({"id": 5, "method": "textDocument/hover", "params": document | {"position": "here"}}, (5, -32602)),
        ({"id": 6, "method": "textDocument/formatting", "params": document}, (6, None)),
        (b'{"method": "\xff', (None, -32700)),
        # That may have been a change, which an edit of the old text would undo.
        ({"id": 7, "method": "textDocument/formatting", "params": document}, (7, -32803)),
        (b"[" * 100_000 + b"]" * 100_000, (None, -32600)),
        ({"id": [], "method": "shutdown"}, (None, -32600)),
        ({"id": 8, "method": 8}, (8, -32600)),
        ({"id": 9, "method": "shutdown"}, (9, None)),
        ({"id": 10, "method": "textDocument/hover"}, (10, -32600)),
        ({"method": "exit"}, None),
    ]
    noise = b"noise\r\n\r\nContent-Length: 99999999999999999999\r\n\r\nmore"
    stream = b"".join(noise + frame(message) for message, _ in exchanges)
    assert converse(weft, stream) == (0, [response for _, response in exchanges if response])


def test_it_ends_with_its_input(weft):
    assert converse(weft, frame({"id": 1, "method": "initialize"}) + b"Content-Length: 9\r\n\r\n{") == (1, [(1, None)])
