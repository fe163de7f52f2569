"""An image that is far larger than its cluster's memory."""

import os
import signal
import time

import numpy as np
import pytest

import weft

pytestmark = pytest.mark.slow

WORKERS, MEMORY_LIMIT = 2, 256 << 20
SIDE, CHUNK = 32768, 2048
SOURCE = """pipeline soften(src: u16[H, W]) -> (dst: u16[H, W]) {
    let img = extend_mirror(src);
    dst[y, x] = img[y - 2, x - 1] / 2 + img[y + 1, x + 2] / 2;
}"""


def pixels(rows, columns):
    return np.uint16(rows * 31 + rows // 256)[:, None] ^ np.uint16(columns * 17 + columns // 128)


def test_survives_a_killed_worker(tmp_path, monkeypatch):
    import dask
    import dask.array as da
    import zarr
    from dask.distributed import Client, LocalCluster

    source, result = (
        zarr.create_array(tmp_path / name, shape=(SIDE, SIDE), chunks=(CHUNK, CHUNK), dtype="u2", compressors=None)
        for name in ("source", "result")
    )
    assert source.nbytes >= 4 * WORKERS * MEMORY_LIMIT
    starts = range(0, SIDE, CHUNK)
    for y in starts:
        source[y : y + CHUNK] = pixels(np.arange(y, y + CHUNK), np.arange(SIDE))
    soften = weft.compile(SOURCE).soften
    writing = da.store(weft.dask.apply(soften, source), result, lock=False, compute=False)

    monkeypatch.setenv("WEFT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("WEFT_THREADS", "1")
    options = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": MEMORY_LIMIT, "host": "127.0.0.1"}
    with (
        dask.config.set(temporary_directory=str(tmp_path)),
        LocalCluster(**options, dashboard_address="127.0.0.1:0", worker_dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        before = set(client.run(os.getpid).values())
        future = client.compute(writing)
        while result.nchunks_initialized < result.nchunks // 3 and not future.done():
            time.sleep(0.05)
        os.kill(min(before), signal.SIGKILL)
        assert result.nchunks_initialized < result.nchunks, "the kill came too late to test anything"
        future.result(timeout=600)
        client.wait_for_workers(WORKERS)
        assert min(before) not in client.run(os.getpid).values()
    assert not (tmp_path / "cache").exists(), "a worker compiled"

    for y in starts:
        top, bottom = max(y - 2, 0), min(y + CHUNK + 2, SIDE)
        tile = soften(pixels(np.arange(top, bottom), np.arange(SIDE)))
        assert np.array_equal(result[y : y + CHUNK], tile[y - top :][:CHUNK]), y
