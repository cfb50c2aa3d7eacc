"""The copy of the project in which `wheel --test` starts each run."""

import zipfile
from types import SimpleNamespace

from cpugate.wheel.trial import _copy_without_packages
from support.tools import write_files


def fresh_copy(folder, sources):
    write_files(folder / "source", dict.fromkeys(sources, ""))
    with zipfile.ZipFile(folder / "demo.whl", "w") as archive:
        for name in ("fast.abi3.so", "slow.abi3.so"):
            archive.writestr(name, "")
    project = SimpleNamespace(copy=folder / "source", subfolder=".")
    return _copy_without_packages(project, folder / "demo.whl", folder / "copy")


def test_a_folder_with_a_modules_name_goes_only_if_it_would_hide_the_module(tmp_path):
    copy = fresh_copy(tmp_path, ["fast/tests/check.py", "fast.py", "slow/__init__.py"])
    assert [path.name for path in copy.iterdir()] == ["fast"]


def test_a_run_may_leave_a_read_only_folder(tmp_path):
    """Go's cache of modules is one. It never stops root."""
    copy = fresh_copy(tmp_path, ["check.py"])
    write_files(copy, {"cache/file": ""})
    (copy / "cache").chmod(0o555)
    assert [path.name for path in fresh_copy(tmp_path, ["check.py"]).iterdir()] == ["check.py"]
