"""Imports go one way, as the table in docs/architecture.md says."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_module_imports_only_from_its_own_row_and_those_above():
    table = (ROOT / "docs" / "architecture.md").read_text().split("## Layout")[1].split("## ")[0]
    cells = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    row = {name: at for at, cell in enumerate(cells) for name in re.findall(r"`(\w+)", cell)}
    for path in (ROOT / "natjax").rglob("*.py"):
        own = path.relative_to(ROOT / "natjax").parts[0].removesuffix(".py")
        if own.startswith("__"):
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            names = [
                alias.name for alias in getattr(node, "names", []) if isinstance(alias, ast.alias)
            ]
            for name in (f"{getattr(node, 'module', '')}.{name}".lstrip(".") for name in names):
                if name.startswith("natjax.") and "__" not in name:
                    assert row[name.split(".")[1]] <= row[own], f"{path} imports {name}"


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in said.splitlines()}


def test_help_does_not_wait_for_the_heavy_libraries():
    found = imported_by("-m", "natjax", "--help")
    assert "typer" in found and not {"jax", "numpy"} & found


def test_no_optional_package_is_imported_until_it_is_used():
    found = imported_by("-m", "natjax", "list")
    optional = {"Stemmer", "tokenizers", "huggingface_hub", "spacy", "ctranslate2", "torch"}
    assert "jax" in found and not optional & found
