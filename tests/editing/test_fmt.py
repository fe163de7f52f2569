import os
import random
import re
import resource
import stat

import pytest

UNTIDY = "pipeline  p(a:f32[N])->(größe:f32[N]){\ngröße[i]=a[i]; // 😀\n}"
TIDY = "pipeline p(a: f32[N]) -> (größe: f32[N]) {\n    größe[i] = a[i];  // 😀\n}\n"

# Each form of the language, as it should be laid out.
EVERY_FORM = """\
// A heading.

import "std/image.weft";
const EDGE: i8[2, 3] = [
    [1, 0, -1],  // Right.
    [2, 0, -2],
];
const WAVE: f32[8] = [cos(f32(i)) for i in 0..8 if i != 3];

fn slope<T, U>(img: T[_, _], t: (f32, U)) -> (f32, f32) {
    let (a, b) = (-t.0 * -1.5e-3, !(t.1 < 2) && ~3 > -4);
    var v: f32[2] = [a, { let w = a - -b; w * w }];
    if a > b {
        return (a, [a, b][0]);
    } else if a < -b { v[0] <<= 1; } else {
        // Nothing.
    }
    return ({
        let w = a % 2;
        w
    }, b);
}

pipeline flip<T>(src: T[H, W, C...], acc: inout T[]) -> (dst: T[H, W, C...])
    where H % 2 == 0, W > 0
    version 2
{
    let part = extend_edge(src[1..H - 1, .., ..2, 3..]);
    (re[i], im[i]) = slope(part, (0.5, 1));
    step[x] = sum(src[x, i, c...] for i in -2..N step (1 + 1) if i > 0, c... in 0..C...)
        + step[x] - 1;
    const for l in rev(0..4) {
        level[l + 1][y] = level[l][2 * y];  // One.
        acc[] += 1 for y in 0..H;           // Two.

        while any(dst[y] > 0 for y in 0..H) { break; }
    }
}

kernel k(a: inout f32[N]) grid(ceil_div(N, 8)) group(8) extern("k.ptx", "k");
kernel empty() grid(1) group(1) {}
kernel say(a: f32[N]) grid(1) group(1) {
    shared row: f32[8];
    {
        print("a  //  b = {}", a[global_id.x]);
    }
    (x, y) = (y, x);
}

exact schedule flip for cpu:x86-64-v3, cuda where W >= -64, H < 9 {
    compute dst#2 tile(y 32, x 64) vector() {
        keep box#2.rows vector(x 16)
        inline level[0]
    }
    compute re { first im }
}
// The end.
"""


def formatted(weft, text):
    return weft("fmt", "-", input=text).stdout


def pieces(text):
    """Words and signs, with the comments whole."""
    return [piece.rstrip() for piece in re.findall(r'//.*|"(?:[^"\\]|\\.)*"|\w+|\S', text)]


def test_every_form_is_laid_out_whatever_its_spacing(weft):
    assert formatted(weft, EVERY_FORM) == EVERY_FORM
    program, schedule = re.sub(r"(?m)^ +", "", EVERY_FORM).split("exact")
    literal = r'(//.*|".*")'
    squeezed = re.sub(literal + r"| *([-+*=<>,:;{}()\[\]&%]) *", lambda found: found[1] or found[2], program)
    spread = re.sub(literal + r"|([,:;{}()\[\] ])", lambda found: found[1] or f" \t{found[2]}  ", program)
    for text in (squeezed, spread.replace("\n\n", "\n \n\n\n")):
        assert formatted(weft, text + "exact" + schedule.replace(", ", " ,").replace(" {", "{")) == EVERY_FORM


def test_statements_get_lines_and_strays_go_back(weft):
    text = "\n\nconst A = 1; fn f()\n{\n\nlet a = 1; let b = 2\n;\nif a\n{ b = 1;\n\n}\nelse\n{\n}\n}\n\n"
    assert formatted(weft, text) == (
        "const A = 1;\nfn f() {\n    let a = 1;\n    let b = 2;\n    if a {\n        b = 1;\n    } else {\n    }\n}\n"
    )


@pytest.mark.parametrize(
    "wrapped",
    [
        "pipeline p(@: f32[N], @: f32[N])\n    -> (@: f32[N]) {}",
        "kernel k(@: f32[N], @: f32[N])\n    where @ > 0\n    grid(1) group(1) {}",
        "fn f(\n    @: f32,\n    @: f32,\n    @: f32\n) -> f32 {}",
        "fn f() {\n    @[i] += @[i]\n        for i in 0..@;\n}",
        "fn f() {\n    @[i] =\n        @[i] + @[i];\n}",
        "fn f() {\n    a = @ * @\n        + @ * @;\n}",
        "fn f() {\n    a = sum(\n        @[i] * @[i]\n        for i in 0..@\n    );\n}",
        "fn f() {\n    if @ {\n        @ = 1;\n    } else {\n        @ = 2;\n    }\n}",
        "const T: u16[25] = [\n    " + "1000, " * 18 + "1000,\n    " + "1000, " * 5 + "1000\n];",
    ],
)
def test_a_long_line_breaks_at_its_loosest_joint(weft, wrapped):
    wrapped = wrapped.replace("@", "n" * 40)
    assert formatted(weft, re.sub(r"\s+", " ", wrapped)) == wrapped + "\n"


def test_tokens_that_would_join_stay_apart(weft):
    text = "const A = [0 for i in 1. ..2, j in 0.. .5, k in 1 .x..t. 0];\n"
    assert formatted(weft, text) == text


def test_every_file_of_the_project_keeps_its_meaning_and_settles(weft, root):
    folders = ("bench", "examples", "std", "tests", "web")
    paths = [path for top in folders for path in (root / top).rglob("*") if path.suffix in (".weft", ".schedule")]
    texts = {}
    for path in paths:
        for number, text in enumerate(path.read_text().split("// ---\n")):
            texts[f"{path.relative_to(root).with_suffix('')}{f'-{number}' if number else ''}{path.suffix}"] = text
    programs = [name for name in texts if name.startswith("examples/workloads")]
    for name, text in texts.items():
        weft.write(name, text)
    graphs = [weft("emit", "graph", name, "--after", "normalise").stdout for name in programs]

    complaints = weft("fmt", *texts, status=None).stderr
    refused = set(re.findall(r"^(\S+?):\d+:\d+: error", complaints, re.MULTILINE))
    assert "internal error" not in complaints
    assert all("// error" in texts[name] or name.startswith("tests/check/") for name in refused)
    assert len(texts) - len(refused) > 250
    weft("fmt", "--check", *(texts.keys() - refused))
    for name, text in texts.items():
        result = (weft.folder / name).read_text()
        assert result == text if name in refused else pieces(result) == pieces(text), name
        assert name in refused or all(len(line.split("//")[0].rstrip()) <= 120 for line in result.splitlines()), name
    assert graphs == [weft("emit", "graph", name, "--after", "normalise").stdout for name in programs]


def test_breaks_and_comments_anywhere_survive_and_settle(weft):
    tokens = re.findall(r'//.*\n|"[^"]*"|[\w.#]+(?:[-:]\w+|\[0\])*|[-+*/%&|^!<>=]+|\S', EVERY_FORM)
    texts = {}
    for seed in range(200):
        choose = random.Random(seed)
        gaps = [" "] * choose.choice([3, 30, 300]) + ["\n", "\n\n", " // After.\n", "\n// Above.\n"]
        text = "".join(token + choose.choice(gaps) for token in tokens).replace("src", "s" * choose.randrange(1, 90))
        texts[weft.write(f"{seed}.weft", text)] = text
    weft("fmt", *texts)
    weft("fmt", "--check", *texts)
    assert all(pieces((weft.folder / name).read_text()) == pieces(text) for name, text in texts.items())


def test_a_huge_line_takes_no_long_time(weft):
    result = formatted(weft, "const A = " + "+".join(["f(1,2)"] * 50_000) + ";")
    assert max(map(len, result.splitlines())) <= 120


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
def test_the_encoding_and_the_line_ending_stay(weft, mark, encoding, ending):
    weft("fmt", weft.write("p.weft", (mark + UNTIDY.replace("\n", ending)).encode(encoding)))
    assert (weft.folder / "p.weft").read_bytes() == (mark + TIDY.replace("\n", ending)).encode(encoding)


def test_check_names_what_would_change_and_changes_nothing(weft):
    message = weft.refuses("fmt", "--check", weft.write("a.weft", UNTIDY), weft.write("b.weft", TIDY))
    assert "'a.weft' is not formatted" in message and "b.weft" not in message
    assert (weft.folder / "a.weft").read_text() == UNTIDY
    assert weft("fmt", "--check", "-", input=TIDY).stdout == ""
    assert "<stdin>" in weft.refuses("fmt", "--check", "-", input=UNTIDY)


@pytest.mark.parametrize("bad", [b"fn  f( {", b"const  A = 1 ? 2;", b"//  \xe9\n", b"\x89WFB\0\0", b"\xff\xfea"])
def test_a_file_that_does_not_parse_is_left_and_the_others_are_done(weft, bad):
    message = weft.refuses("fmt", weft.write("bad.weft", bad), "absent.weft", weft.write("good.weft", UNTIDY))
    assert message.startswith("bad.weft:1:") and "cannot read 'absent.weft'" in message and "2 of 3" in message
    assert (weft.folder / "bad.weft").read_bytes() == bad
    assert (weft.folder / "good.weft").read_text() == TIDY
    assert weft("fmt", "-", input="fn f( {", status=1).stdout == ""


def test_links_and_permissions_stay_and_a_tidy_file_is_not_written(weft):
    target = weft.folder / weft.write("real/p.weft", UNTIDY)
    target.chmod(0o640)
    (weft.folder / "link.weft").symlink_to("real/p.weft")
    weft("fmt", "link.weft")
    assert (weft.folder / "link.weft").is_symlink() and target.read_text() == TIDY
    before = target.stat()
    assert stat.S_IMODE(before.st_mode) == 0o640
    weft("fmt", "link.weft")
    assert (target.stat().st_ino, target.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_a_failed_write_loses_nothing(weft):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    assert "cannot write 'p.weft'" in weft.refuses("fmt", weft.write("p.weft", UNTIDY), preexec_fn=limit_files)
    assert [path.read_text() for path in weft.folder.iterdir()] == [UNTIDY]


def test_folders_and_pipes_are_refused(weft):
    os.mkfifo(weft.folder / "pipe")
    assert "not an ordinary file" in weft.refuses("fmt", "pipe")
    assert "directory" in weft.refuses("fmt", ".")
