"""libFuzzer targets for every parser that Weft has. `python -m tests.fuzz --help` says how to run them."""
