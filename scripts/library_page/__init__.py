"""Writes docs/library.md's reference and pictures: `PYTHONPATH=build/python python -m scripts.library_page`."""
