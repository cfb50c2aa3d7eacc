"""Other machines' Pythons, with cpugate cross-compiled for them."""

import importlib.util
import os
import shutil
from pathlib import Path

from support.tools import INCLUDE, ROOT, cli, lacking, run, tool


def python_root(name):
    root = Path(os.environ.get("CPUGATE_TEST_PYTHONS", "/absent"), name)
    if not root.is_dir():
        lacking("the folder that scripts/fetch_pythons fills, named by CPUGATE_TEST_PYTHONS")
    return root


def install(folder, cc, extension, *flags, samples=("simd", "quant")):
    """cpugate with its extension cross-compiled, its header libraries, and the samples."""
    site = folder / "site"
    shutil.copytree(
        ROOT / "loader/cpugate", site / "cpugate", ignore=shutil.ignore_patterns("*.so")
    )
    for name in ("elftools", "pefile", "ordlookup"):
        source = Path(importlib.util.find_spec(name).origin)
        if source.stem == "__init__":
            shutil.copytree(source.parent, site / name)
        else:
            shutil.copy(source, site)
    sources = sorted((ROOT / "loader/native").glob("*.c"))
    strict = ["-O1", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{INCLUDE}"]
    run(tool(cc), *strict, *sources, *flags, "-o", site / "cpugate" / extension)
    for sample in samples:
        tool(cc.replace("gcc", "g++") if sample == "quant" else cc)
        built = cli("build", ROOT / "plugins" / sample, "--cc", cc, "--out", folder / "plugins")
        assert built.returncode == 0, built.stderr
