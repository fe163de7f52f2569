"""Times the standard library from Python, beside the libraries that people call today. See docs/library.md."""
