"""The disk cache, seen through `weft build --verbose`."""

import re
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

SOURCE = """import "gain.weft";
pipeline first(src: f32[N]) -> (dst: f32[N]) { dst[i] = src[i] * GAIN; }
pipeline second(src: f32[N]) -> (dst: f32[N]) { dst[i] = src[i] + 1.0; }
"""


@pytest.fixture(autouse=True)
def cache(weft, monkeypatch):
    weft.write("p.weft", SOURCE)
    weft.write("gain.weft", "const GAIN = 2.0;")
    monkeypatch.setenv("WEFT_CACHE_DIR", str(weft.folder / "my caches" / "weft"))
    return weft.folder / "my caches" / "weft"


def compiled(weft, *flags, output="p.wfb", **options):
    report = weft("build", "p.weft", "-o", output, "--target", "cuda:sm_80", "-v", *flags, **options).stdout
    return int(re.search(r"(\d+) compiled", report)[1])


def stored(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


def test_only_changed_entries_are_compiled_again(weft):
    assert compiled(weft) == 2
    fresh = (weft.folder / "p.wfb").read_bytes()
    assert compiled(weft) == 0
    assert (weft.folder / "p.wfb").read_bytes() == fresh
    weft.write("p.weft", SOURCE + "// A remark.\n")
    assert compiled(weft) == 0
    weft.write("p.weft", SOURCE.replace("1.0", "3.0"))
    assert compiled(weft) == 1
    weft.write("gain.weft", "const GAIN = 5.0;")
    assert compiled(weft) == 1


@pytest.mark.parametrize("flags", [(), ("--regions",)])
def test_an_entry_that_moves_keeps_its_code_and_quotes_its_new_line(weft, flags):
    entry = "pipeline pick(src: f32[N], k: i32) -> (dst: f32[N]) where k != 7 { dst[i] = src[i + k]; }"
    weft.write("p.weft", entry)
    assert compiled(weft, *flags) == 1
    for text in (entry + "  // A remark.", "\n\n  " + entry):
        weft.write("p.weft", text)
        assert compiled(weft, *flags) == 0
        compiled(weft, *flags, output="fresh.wfb", env={"WEFT_CACHE": "0"})
        assert (weft.folder / "p.wfb").read_bytes() == (weft.folder / "fresh.wfb").read_bytes()
    assert b"p.weft:3:" in (weft.folder / "p.wfb").read_bytes()


@pytest.mark.parametrize("flags", [("--strict-float",), ("--unchecked",), ("--shape", "N=8"), ("--target", "vulkan")])
def test_options_are_part_of_the_key(weft, flags):
    assert [compiled(weft), compiled(weft, *flags), compiled(weft, *flags)] == [2, 2, 0]


def test_it_can_be_switched_off(weft, cache):
    assert compiled(weft, env={"WEFT_CACHE": "0"}) == 2
    assert not cache.exists()
    assert [compiled(weft), compiled(weft, env={"WEFT_CACHE": "0"})] == [2, 2]


def test_its_usual_place(weft):
    compiled(weft, env={"WEFT_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": str(weft.folder)})
    assert len(stored(weft.folder / ".cache" / "weft")) == 2


@pytest.mark.parametrize("damage", ["emptied", "cut", "altered", "swapped"])
def test_damage_is_a_miss_and_is_mended(weft, cache, damage):
    compiled(weft)
    fresh = (weft.folder / "p.wfb").read_bytes()
    victim, other = stored(cache)
    old = victim.read_bytes()
    altered = old[:-99] + bytes([old[-99] ^ 1]) + old[-98:]
    victim.write_bytes({"emptied": b"", "cut": old[:-1], "altered": altered, "swapped": other.read_bytes()}[damage])
    assert compiled(weft) == 1
    assert (weft.folder / "p.wfb").read_bytes() == fresh
    assert compiled(weft) == 0


def test_a_cache_that_cannot_be_written_is_no_error(weft, cache):
    assert compiled(weft, env={"WEFT_CACHE_DIR": str(weft.folder / "p.weft" / "below")}) == 2

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert compiled(weft, output="/dev/null", preexec_fn=fill_the_disk) == 2
    assert stored(cache) == []


def test_it_stays_under_its_limit_and_drops_only_its_own_files(weft, cache):
    entry = "pipeline p{0}(src: f32[N]) -> (dst: f32[N]) {{ dst[i] = src[i] * {0}.5; }}\n"
    weft.write("p.weft", "".join(entry.format(k) for k in range(400)))
    bystander = weft.folder / weft.write("my caches/weft/0/notes.txt", "mine")
    assert compiled(weft, env={"WEFT_CACHE_MB": "1"}) == 400
    assert 1 << 19 < sum(path.stat().st_size for path in stored(cache)) <= 1 << 20
    assert len(stored(cache)) < 400
    assert bystander.exists()


def test_processes_share_it(weft, cache):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda k: compiled(weft, output=f"{k}.wfb"), range(16)))
    assert len({(weft.folder / f"{k}.wfb").read_bytes() for k in range(16)}) == 1
    assert len(stored(cache)) == 2
