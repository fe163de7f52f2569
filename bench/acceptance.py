"""What the harness takes from tests/acceptance, whose modules import each other by their bare names."""

import importlib
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests" / "acceptance"))

references = importlib.import_module("references")
_case = importlib.import_module("case")
Case, mismatch, run_case, check_cases = _case.Case, _case.mismatch, _case.run, _case.report
