"""Ctrl-C during a run. Each program here would take hours, so one that ends has been stopped."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import weft

# But for the two loops, each sets `cells[0]` once it has started.
SOURCE = """
kernel many_groups(n: i32, cells: inout u32[2]) grid(n, 1000000) group(1) { atomic_exchange(cells[0], 1); }
kernel nested(n: i32, cells: inout u32[2]) grid(1) group(1) {
    atomic_exchange(cells[0], 1);
    var x = u32(1);
    for i in 0..n { for j in 0..n { x = x * x + u32(j); } }
    cells[1] = x;
}
kernel divergent(n: i32, cells: inout u32[2]) grid(4) group(16) {
    atomic_exchange(cells[0], 1);
    var x = 0.5;
    for i in 0..n - local_id.x { for j in local_id.x..n { x = x * x - 1.0; } }
    atomic_add(cells[1], u32(x));
}
kernel wait(n: i32, cells: inout u32[2]) grid(3) group(1) {
    atomic_exchange(cells[0], 1);
    while n > 1 && atomic_add(cells[1], 0) == 0 {}
}
pipeline reduce(n: i32, cells: inout u32[2]) {
    cells[0] = 1;
    cells[1] = sum((u32(i) * cells[0]) ^ u32(j) for i in 0..n, j in 0..n);
}
pipeline forever(n: i32, cells: inout u32[2]) {
    while n > 1 { cells[1] += 1; }
}
pipeline counted(n: i32, cells: inout u32[2]) {
    for i in 0..n { for j in 0..n { cells[1] += u32(j) + 1; } }
}
kernel steps(n: i32) -> (dst: u64[2]) grid(1) group(1) {
    for i in 0..n { dst[0] += u64(i); dst[1] += 1; }
}
"""
LONG = 2_000_000_000


@pytest.fixture(scope="module")
def program():
    return weft.compile(SOURCE)


@pytest.fixture
def handle_interrupts():
    before = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, before)


def interrupt_once_started(cells, then=lambda: None):
    def watch():
        while cells[0] == 0:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)
        then()

    threading.Thread(target=watch, daemon=True).start()


@pytest.mark.parametrize("name", ["many_groups", "nested", "divergent", "wait", "reduce"])
def test_ends_a_run_and_leaves_the_device_usable(program, handle_interrupts, name):
    for _ in range(2):
        handle_interrupts(signal.default_int_handler)  # As a notebook does before each cell.
        cells = np.zeros(2, np.uint32)
        interrupt_once_started(cells)
        with pytest.raises(KeyboardInterrupt):
            program[name](LONG, cells)
        cells[:] = 0
        program[name](1, cells)
        assert cells[0] == 1


@pytest.mark.parametrize("name", ["forever", "counted"])
def test_ends_the_loop_of_a_pipeline(program, handle_interrupts, name):
    handle_interrupts(signal.default_int_handler)
    cells = np.zeros(2, np.uint32)
    for n in range(-5, 2):  # After these no size compiles again, which would put the signal off.
        program[name](n, cells)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        program[name](LONG, cells)


def test_a_handler_that_does_not_raise_gets_the_whole_run(program, handle_interrupts):
    heard = []
    handle_interrupts(lambda *_: heard.append(True))
    cells = np.zeros(2, np.uint32)
    interrupt_once_started(cells, then=lambda: (time.sleep(0.05), cells.fill(7)))
    program.wait(LONG, cells)
    assert cells[1] == 7
    assert heard == [True]


def test_other_threads_runs_go_on(program, handle_interrupts):
    handle_interrupts(signal.default_int_handler)
    theirs, ours, ended = np.zeros(2, np.uint32), np.zeros(2, np.uint32), []
    other = threading.Thread(target=lambda: ended.append(program.wait(LONG, theirs)))
    other.start()
    while theirs[0] == 0:
        time.sleep(0.001)
    interrupt_once_started(ours)
    with pytest.raises(KeyboardInterrupt):
        program.wait(LONG, ours)
    theirs[1] = 1
    other.join()
    assert ended == [None]


def test_a_loop_that_polls_takes_every_turn(program):
    n = 50_000_003
    assert program.steps(n).tolist() == [n * (n - 1) // 2, n]
