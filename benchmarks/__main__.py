"""Run benchmarks and print their tables: `python -m benchmarks [suite[:case,case] ...]`."""

import importlib
import os
import platform
import sys
import warnings
from importlib.metadata import version

SUITES = (
    "speed",
    "accuracy",
    "stress",
    "oob",
    "repeats",
    "features",
    "explaining",
    "distribution",
    "reports",
)

if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "numba", "numpy"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {libraries}", flush=True)
    for argument in sys.argv[1:] or SUITES:
        suite, _, cases = argument.partition(":")
        if suite not in SUITES:
            sys.exit(f"Unknown suite {suite!r}; choose from {', '.join(SUITES)}.")
        module = importlib.import_module(f"benchmarks.{suite}")
        module.run(cases.split(",") if cases else list(module.CASES))
