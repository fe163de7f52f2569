from pathlib import Path


def test_streams_and_capture_on_the_simulator(run_python, build_dir):
    script = Path(__file__).with_name("simulated_cuda.py")
    assert run_python(script, LD_LIBRARY_PATH=str(build_dir / "lib" / "ptx_simulator")) == "done\n"
