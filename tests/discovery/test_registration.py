"""Clashes are found from stamps, and registration is all or nothing."""

import re

from support.specimens import failure, library, plugin, plugin_source, with_plugins
from support.tools import cli

CALL = "cpugate.ops.demo.value()"


def test_two_families_that_define_one_operator_are_both_refused(tmp_path):
    plugin(tmp_path / "one.so", 1, names=["demo::value", "demo::own"])
    plugin(tmp_path / "two.so", 2)
    plugin(tmp_path / "other.so", 3, names=["demo::other"])
    for call in (CALL, "cpugate.ops.demo.own()"):
        message = failure(tmp_path, call)
        assert re.search(
            r"SchemaError demo::value is defined twice.*one\.so\.c:5.*two\.so\.c:4", message
        )
    assert (
        with_plugins(tmp_path, "print(cpugate.ops.demo.other(), *mapped(folder))").stdout
        == "3 other.so\n"
    )
    done = cli("check", tmp_path)
    assert (done.returncode, "defined twice" in done.stdout) == (1, True)


def test_builds_that_disagree_show_both_signatures(tmp_path):
    plugin(tmp_path / "demo.x86-64.so", 1)
    source = plugin_source({"demo::value() -> f64": "r->f64 = 1"})
    library(tmp_path / "demo.x86-64-v4.so", "x86-64-v4", code=source)
    for text in (failure(tmp_path, CALL), " ".join(cli("check", tmp_path).stdout.split())):
        assert re.search(
            r"-> f64 at \S+\.c:4 in demo\.x86-64-v4\.so, and .* -> i32 at \S+\.c:4", text
        )


def test_one_plugin_reached_by_two_paths_is_no_clash(tmp_path):
    real = plugin(tmp_path / "plugins/demo.so", 1)
    (tmp_path / "plugins/alias.so").symlink_to(real)
    (tmp_path / "plugins/hard.so").hardlink_to(real)
    (tmp_path / "again").symlink_to("plugins")
    path = f"{tmp_path}/plugins:{tmp_path}/again"
    assert (
        with_plugins(path, f"print({CALL}, *cpugate.ops.demo.value.kernels)").stdout
        == "1 demo.so\n"
    )
    assert cli("check", tmp_path).returncode == 0


def test_a_later_abi_is_refused_by_name(tmp_path):
    path = plugin(tmp_path / "demo.so", 1)
    path.write_bytes(path.read_bytes().replace(b"CPUGATE_ABI=2", b"CPUGATE_ABI=3"))
    assert "demo.so  built for plugin ABI 3" in failure(tmp_path, CALL)
    assert cli("check", path).returncode == 1


def test_one_wrong_schema_refuses_the_whole_plugin(tmp_path):
    source = plugin_source({"demo::value() -> i32": "r->i32 = 1", "demo::bad(f33 x)": ""})
    library(tmp_path / "demo.so", code=source)
    assert re.search(r"demo\.so\.c:6 is wrong: unknown type 'f33'", failure(tmp_path, CALL))


def test_a_failed_entry_point_leaves_the_operator_to_the_next_build(tmp_path):
    source = plugin_source(
        {"demo::value() -> i32": "r->i32 = 2"}, 'cpugate_fail(registry, "no licence")'
    )
    library(tmp_path / "demo.x86-64-v2.so", "x86-64-v2", code=source)
    assert "no licence" in failure(tmp_path, CALL)
    plugin(tmp_path / "demo.x86-64.so", 1)
    assert with_plugins(tmp_path, f"print({CALL})").stdout == "1\n"


def test_an_operator_that_the_best_build_lacks_comes_from_the_next(tmp_path):
    plugin(tmp_path / "demo.x86-64-v2.so", 2, "x86-64-v2")
    plugin(tmp_path / "demo.x86-64.so", 1, names=["demo::value", "demo::old"])
    assert with_plugins(tmp_path, f"print({CALL}, cpugate.ops.demo.old())").stdout == "2 1\n"


def test_a_source_whose_builds_fail_to_load_gives_way_to_the_next(tmp_path):
    plugin(tmp_path / "bad/demo.x86-64.so", "absent()", extra="int absent(void);\n")
    plugin(tmp_path / "good/demo.x86-64.so", 2)
    message = failure(tmp_path / "bad", CALL)
    assert "undefined symbol" in message and "To add a build" not in message
    assert (
        with_plugins(f"{tmp_path}/bad:{tmp_path}/good", f"print({CALL}, {CALL})").stdout == "2 2\n"
    )


def test_a_plugin_for_another_c_library_is_no_duplicate(tmp_path):
    plugin(tmp_path / "demo.so", 1)
    plugin(tmp_path / "alpine.so", 2, cc="musl-gcc")
    assert with_plugins(tmp_path, f"print({CALL})").stdout == "1\n"
