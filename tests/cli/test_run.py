"""`weft run`: its arguments, its exit statuses, and what it leaves on disk."""

import os
import resource
import signal
import stat
import subprocess

import numpy as np
import pytest

SCALE = "pipeline scale(src: f32[N], gain: f32) -> (dst: f32[N]) { dst[i] = src[i] * gain; }\n"
TWO = "pipeline two(n: i32) -> (a: i32[n, n], b: i32[n, n]) { a[y, x] = x; b[y, x] = -y; }\n"
BUMP = "pipeline bump(acc: inout f32[N]) { acc[i] += 1.0; }\n"
RAMP = np.arange(4, dtype=np.float32)
GIVEN = ("run", "p.weft", "src=in.npy", "gain=2")


@pytest.fixture(autouse=True)
def files(weft):
    weft.write("p.weft", SCALE)
    weft.write("in.npy", RAMP)


def names(weft):
    return sorted(path.name for path in weft.folder.iterdir())


def test_help_and_version(weft):
    assert weft("--version").stdout.startswith("weft 0.")
    for command in ("run", "build", "bench", "check", "emit", "inspect", "devices"):
        assert f"\n  {command} " in weft("--help").stdout
        assert f"weft {command}" in weft(command, "--help").stdout


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ((), "Usage"),
        (("walk",), "no command 'walk'"),
        (("run",), "FILE"),
        (("run", "p.weft", "--fast"), "--fast"),
        (("run", "p.weft", "in.npy"), "NAME=FILE"),
        (("run", "p.weft", "src="), "NAME=FILE"),
        (("run", "p.weft", "--device"), "--device"),
        (("run", "p.weft", "--threads", "0"), "--threads"),
        (("build", "p.weft"), "--output"),
        (("bench", "p.weft", "--shape", "1080x1920"), "NAME=VALUE"),
        (("bench", "p.weft", "--shape", "N=9..3"), "empty"),
        (("bench", "p.weft", "--shape", "N=3,N=4"), "twice"),
        (("emit", "machine", "p.weft"), "schedule"),
    ],
)
def test_wrong_usage(weft, words, reason):
    assert reason in weft(*words, status=2).stderr


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("run", "none.weft"), "cannot read 'none.weft'"),
        (("run", "."), "Is a directory"),
        (("run", "p.weft", "src=in.npy"), "missing gain=VALUE, dst=FILE"),
        ((*GIVEN, "out=out.npy"), "scale(src: f32[N], gain: f32) -> (dst: f32[N])"),
        ((*GIVEN, "gain=3", "dst=out.npy"), "'gain' is given 2 times"),
        ((*GIVEN, "dst=no/out.npy"), "cannot write 'no/out.npy'"),
        ((*GIVEN, "dst=out.npy", "--device", "abacus"), "abacus"),
        ((*GIVEN, "dst=out.npy", "--device", "cpu:7"), "7"),
        ((*GIVEN, "dst=out.npy", "--entry", "other"), "it has: scale"),
        ((*GIVEN, "dst=out.npy", "--shape", "M=4"), "'M'"),
        ((*GIVEN, "dst=out.npy", "--shape", "N=8..16"), "make N 4, but --shape says 8..16"),
        ((*GIVEN, "dst=out.npy", "--schedule", "none.txt"), "none.txt"),
    ],
)
def test_refusals(weft, words, reason):
    assert reason in weft.refuses(*words)
    assert names(weft) == ["in.npy", "p.weft"]


def test_a_message_about_source_starts_with_its_place(weft):
    weft.write("my filter.weft", "\n" + SCALE.replace("* gain", "* gian"))
    for command in ("run", "check", "bench"):
        assert weft.refuses(command, "my filter.weft").startswith("my filter.weft:2:77: ")


def test_options_go_anywhere_and_paths_hold_anything(weft):
    program, source = weft.write("é t/P.WEFT", SCALE), weft.write("é t/a=b, [c].NPY", RAMP)
    weft("run", "--device=cpu", program, "--shape", "N=4", f"src={source}", "--general", "gain=-1", "dst=é t/O.NPY")
    assert np.load(weft.folder / "é t/O.NPY").tolist() == [0, -1, -2, -3]


def test_printing_and_discarding(weft):
    weft.write("two.weft", TWO)
    assert weft("run", "two.weft", "n=2", "a=-", "b=/dev/null").stdout == "a: i32[2, 2]\n0 1\n0 1\n"


def test_entries(weft):
    weft.write("p.weft", SCALE + TWO)
    assert "--entry: scale, two" in weft.refuses(*GIVEN, "dst=-")
    weft("build", "p.weft", "-o", "p.wfb")
    assert "--entry" in weft.refuses("run", "p.wfb", "n=1", "a=-", "b=-")
    for program in ("p.weft", "p.wfb"):
        assert "b: i32[1, 1]" in weft("run", program, "--entry", "two", "n=1", "a=-", "b=-").stdout


def echo(element):
    return f"pipeline echo(x: {element}) -> (dst: {element}[]) {{ dst[] = x; }}"


@pytest.mark.parametrize(
    ("element", "text", "value"),
    [
        ("i8", "-128", -128),
        ("i32", "+1_000", 1000),
        ("i32", "010", 10),
        ("u32", "0xFFffFFff", 2**32 - 1),
        ("u64", str(2**64 - 1), 2**64 - 1),
        ("i64", str(-(2**63)), -(2**63)),
        ("f32", "3", 3.0),
        ("f32", "\u22122.5E-1", -0.25),
        ("f64", ".1", 0.1),
        ("f16", "-inf", -np.inf),
        ("bool", "True", True),
        ("bool", "0", False),
    ],
)
def test_literals(weft, element, text, value):
    assert weft.compute(echo(element), {"x": text}, env={"LC_ALL": "de_DE.UTF-8"})["dst"].item() == value


@pytest.mark.parametrize(
    ("element", "text", "reason"),
    [
        ("u8", "256", "0 to 255"),
        ("u32", "-1", "does not fit"),
        ("i64", str(2**64), "does not fit"),
        ("i32", "1.5", "whole number"),
        ("i32", "--1", "whole number"),
        ("f32", "0,5", "decimal point"),
        ("f16", "70000", "does not fit"),
        ("f64", "1e999", "does not fit"),
        ("f32", "in.npy", "a number"),
        ("bool", "2", "true or false"),
    ],
)
def test_bad_literals(weft, element, text, reason):
    message = weft.refuses("run", weft.write("p.weft", echo(element)), f"x={text}", "dst=-")
    assert all(word in message for word in ("x: ", text, element, reason)), message


def test_inout(weft):
    weft("run", weft.write("p.weft", BUMP), "acc=in.npy", "acc=out.npy")
    assert [np.load(weft.folder / name)[0] for name in ("in.npy", "out.npy")] == [0, 1]
    weft("run", "p.weft", "acc=out.npy")
    assert np.load(weft.folder / "out.npy")[0] == 2


def test_an_image_is_not_changed_in_place(weft):
    weft.write("p.weft", "pipeline p(acc: inout u8[H, W]) { acc[y, x] += 1; }")
    weft("run", "p.weft", f"acc={weft.write('a.npy', np.zeros((2, 2), np.uint8))}", "acc=a.png")
    assert "name it again" in weft.refuses("run", "p.weft", "acc=a.png")


def test_outputs_are_all_or_nothing(weft):
    weft.write("p.weft", TWO)
    weft.write("a.npy", b"precious")
    assert "is -1" in weft.refuses("run", "p.weft", "n=2", "a=a.npy", "b=b.png")
    assert "goes to './a.npy' too" in weft.refuses("run", "p.weft", "n=2", "a=a.npy", "b=./a.npy")
    assert "No space left" in weft.refuses("run", "p.weft", "n=2", "a=a.npy", "b=/dev/full")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "too large" in weft.refuses("run", "p.weft", "n=99", "a=a.npy", "b=b.npy", preexec_fn=limit_files)
    assert (weft.folder / "a.npy").read_bytes() == b"precious"
    assert names(weft) == ["a.npy", "in.npy", "p.weft"]


def test_replacing_keeps_links_and_permissions(weft):
    (weft.folder / "link.npy").symlink_to("in.npy")
    (weft.folder / "in.npy").chmod(0o600)
    weft(*GIVEN, "dst=link.npy")
    assert (weft.folder / "link.npy").is_symlink()
    assert np.load(weft.folder / "in.npy").tolist() == [0, 2, 4, 6]
    assert stat.S_IMODE((weft.folder / "in.npy").stat().st_mode) == 0o600
    assert names(weft) == ["in.npy", "link.npy", "p.weft"]


def test_reads_a_pipe(weft):
    reader, writer = os.pipe()
    os.write(writer, (weft.folder / "in.npy").read_bytes())
    os.close(writer)
    weft("run", "p.weft", "src=/dev/stdin", "gain=3", "dst=out.npy", stdin=reader)
    os.close(reader)
    assert np.load(weft.folder / "out.npy").tolist() == [0, 3, 6, 9]


def test_out_of_memory(weft):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    words = ("run", weft.write("p.weft", TWO), "n=40000", "a=a.npy", "b=b.npy", "--threads", "1")
    assert "memory" in weft.refuses(*words, preexec_fn=limit_memory)
    assert names(weft) == ["in.npy", "p.weft"]


def test_an_interrupted_run_changes_no_file(weft):
    weft.write("a.npy", b"precious")
    os.mkfifo(weft.folder / "b.npy")
    command = [weft.binary, "run", weft.write("p.weft", TWO), "n=999", "a=a.npy", "b=b.npy"]
    with subprocess.Popen(command, cwd=weft.folder) as process, (weft.folder / "b.npy").open("rb") as pipe:
        assert pipe.read(6) == b"\x93NUMPY"  # It now waits in the middle of its second output.
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    assert (weft.folder / "a.npy").read_bytes() == b"precious"
    assert names(weft) == ["a.npy", "b.npy", "in.npy", "p.weft"]


@pytest.mark.parametrize("words", [("run", "dst=dst.npy"), ("bench",)], ids=["run", "bench"])
def test_ctrl_c_ends_an_endless_run(weft, words):
    source = """kernel spin(n: i32) -> (dst: i32[1]) grid(1) group(1) {
        for i in 0..n { print("{}", i); }
        while atomic_add(dst[0], 0) == 0 {}
    }"""
    command = [weft.binary, words[0], weft.write("p.weft", source), "n=5000", *words[1:]]
    with subprocess.Popen(command, cwd=weft.folder, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"0\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    assert names(weft) == ["in.npy", "p.weft"]


def test_best_device_is_never_an_emulated_one(weft, listed_devices):
    real = [
        name
        for name in ("cuda", "vulkan", "webgpu")
        if not any(word in listed_devices.get(name, "unavailable") for word in ("unavailable", "software"))
    ]
    assert f" a run on {[*real, 'cpu'][0]} (" in weft(*GIVEN, "dst=out.npy", "--device", "best", "--time").stdout


def verdicts(done):
    return dict(line.split(maxsplit=1) for line in done.stdout.splitlines() if not line.startswith(" "))


def test_all_devices_agree(weft, listed_devices):
    found = verdicts(weft(*GIVEN, "dst=out.npy", "--device", "all"))
    assert found.pop("interp") == "the reference"
    assert "cpu" in found
    for name, verdict in found.items():
        assert verdict.startswith("skipped" if listed_devices[name].startswith("unavailable") else "identical")
    assert np.load(weft.folder / "out.npy").tolist() == [0, 2, 4, 6]


def test_all_devices_reports_where_they_differ(weft):
    """A long sum of floats is reordered on the CPU, so it agrees only within the tolerance."""
    weft.write("p.weft", "pipeline p(src: f32[N]) -> (dst: f32[1]) { dst[o] = sum(src[i] for i in 0..N); }")
    weft.write("in.npy", np.full(20000, 0.7, np.float32))
    assert verdicts(weft("run", "p.weft", "src=in.npy", "--device", "all"))["cpu"] == "agrees within the tolerance"
    done = weft("run", "p.weft", "src=in.npy", "dst=out.npy", "--device", "all", "--tolerance", "0", status=1)
    assert verdicts(done)["cpu"] == "differs"
    assert "1 of 1 elements; dst[0] is " in done.stdout
    assert not (weft.folder / "out.npy").exists()
