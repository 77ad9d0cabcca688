"""Print pip constraints that hold each declared dependency at its lower bound, and the test tools at their pins."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]

project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
extras = [each for extra, listed in project["optional-dependencies"].items() if extra != "dev" for each in listed]
for requirement in [*project["dependencies"], *extras]:
    if found := re.match(r"([\w-]+).*>=([\w.]+)", requirement):
        print(f"{found[1]}=={found[2]}")
print(*(pin for pin in (ROOT / "constraints.txt").read_text().split() if pin.startswith(("pytest", "mypy"))), sep="\n")
