"""`weft tune`. Nothing here depends on which of two similar schedules is the faster."""

import os
import pty
import re
import signal
import subprocess

import numpy as np
import pytest

from control.programs import BLUR, IMAGE, KERNEL, SCAN, blurred, scanned

EXACT = "exact schedule blur { compute dst tile(y 8) { keep rows } }"


def start_long_search(weft, *flags, **streams):
    words = ["tune", weft.write("p.weft", BLUR), "--shape", "H=64,W=64", "--seconds", "600", "-o", "best.txt", *flags]
    return subprocess.Popen([weft.binary, *words], cwd=weft.folder, stdout=subprocess.PIPE, text=True, **streams)


def check_saved(weft, source, expected, image=IMAGE, **options):
    weft.write("program.weft", source)
    shape = "H={},W={}".format(*image.shape)
    target = options.get("device", "cpu")
    followed = weft("emit", "schedule", "program.weft", "--shape", shape, "--target", target, "--schedule", "best.txt")
    assert not followed.stderr
    assert (weft.folder / "best.txt").read_text().endswith(followed.stdout)
    result = weft.compute(source, {"src": image}, flags=("--schedule", "best.txt"), **options)
    np.testing.assert_array_equal(result["dst"], expected(image))


@pytest.mark.parametrize(
    ("source", "expected", "name"),
    [(BLUR, blurred, "cpu"), (SCAN, scanned, "cpu"), (BLUR, blurred, "vulkan"), (BLUR + EXACT, blurred, "cpu")],
    ids=["stencil", "scan", "gpu", "from_exact"],
)
def test_an_interrupted_search_saves_a_schedule_that_works(weft, require_device, source, expected, name):
    words = ["tune", weft.write("p.weft", source), f"src={weft.write('in.npy', IMAGE)}", "-o", "best.txt", "-v"]
    command = [weft.binary, *words, "--seconds", "600", "--device", require_device(name)]
    with subprocess.Popen(command, cwd=weft.folder, stdout=subprocess.PIPE, text=True) as search:
        timed = (line for line in search.stdout if re.match(r" *[\d.]+ [mu]s +[+-]\d+%  \w+ \w+", line))
        for _ in range(5):
            next(timed)
        search.send_signal(signal.SIGINT)
        rest = search.stdout.read()
    assert search.returncode == 0
    assert "(interrupted)" in rest
    assert "results differed" not in rest
    check_saved(weft, source, expected, device=name)


def test_with_no_time_it_saves_the_schedule_that_it_started_from(weft):
    source = BLUR + "schedule blur { compute wide tile(y 3) }"
    done = weft("tune", weft.write("p.weft", source), "--shape", "H=37,W=83", "--seconds", "0", "-o", "best.txt")
    assert "none of 0 candidates was faster" in done.stdout
    assert not done.stderr
    assert "compute wide tile(y 3)" in (weft.folder / "best.txt").read_text()
    check_saved(weft, BLUR, blurred)


def test_a_candidate_whose_results_differ_is_left_out(weft):
    source = "pipeline p(src: f32[H, W]) -> (dst: f32[H]) { dst[y] = sum(src[y, x] for x in 0..W); }"
    words = ["tune", weft.write("p.weft", source), "--shape", "H=64,W=999", "--tolerance", "0", "-o", "best.txt", "-v"]
    with subprocess.Popen([weft.binary, *words], cwd=weft.folder, stdout=subprocess.PIPE, text=True) as search:
        assert any(re.search(r"left out .* elements differ; dst\[", line) for line in search.stdout)
        search.send_signal(signal.SIGINT)
        assert "results differed" in search.stdout.read()


def test_a_terminal_gets_a_progress_bar(weft):
    screen, terminal = pty.openpty()
    with start_long_search(weft, stderr=terminal) as search:
        os.close(terminal)
        shown = b""
        while b"measured" not in shown:
            shown += os.read(screen, 4096)
        search.send_signal(signal.SIGINT)
        search.stdout.read()
    os.close(screen)
    assert re.search(rb"\r\[#*\.+\] \d+/600 s", shown)


def test_a_killed_search_leaves_the_old_file(weft):
    weft.write("best.txt", "// Mine.\n")
    with start_long_search(weft, "-v") as search:
        assert any("the start" in line for line in search.stdout)
        search.kill()
    assert (weft.folder / "best.txt").read_text() == "// Mine.\n"


@pytest.mark.parametrize("command", ["tune", "explain"])
def test_refusals(weft, command):
    def refusal(path, *flags, output="out.txt"):
        return weft.refuses(command, path, "--shape", "H=8,W=8", "-o", output, *flags)

    weft("build", weft.write("p.weft", BLUR), "-o", "p.wfb", "--target", "interp")
    assert "takes source" in refusal("p.wfb")
    assert "interpreter" in refusal("p.weft", "--device", "interp")
    assert "is a source" in refusal("p.weft", output="p.weft")
    assert "nowhere" in refusal("p.weft", output="nowhere/out.txt")
    assert not (weft.folder / "out.txt").exists()
    assert (weft.folder / "p.weft").read_text() == BLUR


def test_a_kernel_has_nothing_to_tune(weft):
    assert "no stages" in weft.refuses("tune", weft.write("p.weft", KERNEL), "--shape", "N=8", "-o", "best.txt")


def test_ctrl_c_does_not_wait_for_the_first_run(weft):
    source = "pipeline p(n: i32) -> (dst: u32[]) { dst[] = sum(u32(i) ^ u32(j) for i in 0..n, j in 0..n); }"
    command = [weft.binary, "tune", weft.write("p.weft", source), "n=2000000000", "--threads", "2", "-o", "best.txt"]
    with subprocess.Popen(command, cwd=weft.folder) as search:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                search.wait(timeout=1)
            search.send_signal(signal.SIGINT)
            assert search.wait(timeout=60) == -signal.SIGINT
        finally:
            search.kill()
    assert not (weft.folder / "best.txt").exists()
