"""A folder of machines as a target."""

import json

import pytest

from cpugate.errors import ConfigError
from cpugate.targets.named import named_target
from cpugate.targets.recorded import record
from cpugate.targets.resolve import resolve_targets
from support.tools import write_files


def recorded(name):
    return json.dumps(record(named_target(name)))


def test_no_machine_is_left_out_for_its_name(tmp_path):
    files = {"new.json": recorded("haswell"), "README.md": "Ours.", ".DS_Store": ""}
    files |= dict.fromkeys(("old.json.txt", "older", "OLDEST.JSON"), recorded("core2"))
    write_files(tmp_path, files)
    has_avx = ["avx" in target.features for target in resolve_targets(str(tmp_path))]
    assert sorted(has_avx) == [False, False, False, True]


def test_a_file_that_is_no_machine_is_an_error(tmp_path):
    write_files(tmp_path, {"new.json": recorded("haswell"), "old.txt": "ask Kim"})
    with pytest.raises(ConfigError, match=r"old\.txt"):
        resolve_targets(str(tmp_path))
