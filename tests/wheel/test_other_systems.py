"""A wheel's libraries and programs on aarch64, with musl, on Windows and on macOS."""

import re

import cpugate
from support.foreign import python_root
from support.specimens import MAC, VECTORS, dylib, library, wheel
from support.tools import cli, compile_to, run, tool, write_files
from support.wheels import (
    BESIDE,
    PROGRAM,
    compiled,
    merged,
    names_in,
    repaired,
    unpacked,
)

BASE, FAST = "x86-64", "x86-64-v3"
ARM = {"armv8a": "-march=armv8-a", "armv8.2a-sve": "-march=armv8.2-a+sve"}
MINGW = {"cc": "x86_64-w64-mingw32-gcc"}
INNER = "int calls, outside(void); char *inner(void) { calls += outside(); return LEVEL; }"
OUTER = """#include <string.h>
extern int calls; char *inner(void);
char *outer(void) { return !strcmp(inner(), LEVEL) && calls == 1 ? LEVEL : "mixed"; }"""
LINKING_PROGRAM = "char *outer(void);\n" + PROGRAM.replace("words[0]", "outer()")


def test_aarch64_with_musl_after_repair(tmp_path):
    """A program links a library, which links another, which links one that the wheel lacks."""
    root = python_root("aarch64-musl")
    cc = root / "gcc"
    code = "int outside(void) { return 1; }"
    outside = compile_to(tmp_path / "libout.so", code, "-Wl,-soname,libout.so", cc=cc, stamp=False)
    wheels = []
    for label, flag in ARM.items():
        folder = tmp_path / label
        flags = f'-DLEVEL="{label}"', flag, BESIDE, f"-Wl,-rpath-link,{tmp_path}:{folder}"
        inner, outer, program = folder / "libinner.so", folder / "libouter.so", folder / "tool"
        compile_to(inner, INNER, *flags, "-Wl,-soname,libinner.so", outside, cc=cc)
        compile_to(outer, OUTER, *flags, "-Wl,-soname,libouter.so", inner, cc=cc)
        compile_to(program, LINKING_PROGRAM, *flags, outer, cc=cc, shared=False)
        members = {f"pkg/{file.name}": file for file in (inner, outer, program)}
        members["demo-1.0.dist-info/METADATA"] = b"Metadata-Version: 2.1\nName: demo\nVersion: 1\n"
        wheels.append(wheel(folder, "musllinux_1_2_aarch64", members))
    libraries = "--ldpaths", f"{tmp_path}:{root}/usr/lib/aarch64-linux-musl"
    path = repaired(merged(tmp_path, wheels), tmp_path / "repaired", libraries)
    site = unpacked(path, tmp_path / "site")
    outside.unlink()
    for file in site.glob("pkg/tool*"):
        file.chmod(0o755)
    for label in ARM:
        # Unlike QEMU alone, this also emulates the build that the chooser starts.
        command = "run", "--emulate", "--target", label, "--", site / "pkg/tool", "a b"
        done = cli(*command, input="x", env={"QEMU_LD_PREFIX": root})
        assert (done.stdout, done.returncode) == (f"{label} {label} a b x", 42), done.stderr


def test_with_musl_a_library_stays_only_if_its_user_links_what_it_needs(tmp_path):
    musl = {"cc": "musl-gcc"}
    code = "int found(void) { return 1; }"
    outside = library(tmp_path / "libout.so", BASE, "-Wl,-soname,libout.so", code=code, **musl)
    wheels = []
    for level in (BASE, FAST):
        members = {}
        for name, callee in (("under", "found"), ("whole", "rand")):
            code = f"int {callee}(void); int {name}(void) {{ return {callee}(); }}"
            code += VECTORS.replace("add", f"add_{name}")
            file = f"lib{name}.so"
            own = compiled(tmp_path, level, file, code, f"-Wl,-soname,{file}", **musl)
            members[f"pkg/{file}"] = own
        flags = "-Wl,--no-as-needed", *members.values(), outside, BESIDE
        members["pkg/libuser.so"] = compiled(tmp_path, level, "user", VECTORS, *flags, **musl)
        wheels.append(wheel(tmp_path / level, "linux_x86_64", members))
    done = cli("merge", *wheels, "--out", tmp_path / "dist")
    assert re.search("pkg/libunder.so stays at .* may take found from libout.so", done.stderr)
    assert f"pkg/libwhole.{FAST}.so" in names_in(*tmp_path.glob("dist/*"))


def test_a_program_for_macos_is_built_and_judged(tmp_path):
    wheels = []
    for level in (BASE, FAST):
        code = "int main(void) { return sizeof LEVEL; }"
        flags = "-target", "x86_64-apple-macos11", *MAC
        program = compiled(tmp_path, level, "tool", code, *flags, cc="clang-19", shared=False)
        wheels.append(wheel(program.parent, "macosx_11_0_x86_64", {"pkg/tool": program}))
    path = merged(tmp_path, wheels)
    chooser = unpacked(path, tmp_path / "site") / "pkg/tool"
    assert "U _execv" in run(tool("llvm-nm-19"), chooser).stdout
    assert "libSystem.B.dylib" in run(tool("llvm-otool-19"), "-L", chooser).stdout
    report = cpugate.scan(path, target="haswell")
    assert (report.exit_code, len(report.files)) == (0, 3)


def test_a_library_for_macos_links_what_its_builds_do(tmp_path):
    wheels = []
    for level in (BASE, FAST):

        def built(name, install_name, *flags, level=level):
            flags += "-install_name", install_name, "-Wl,-undefined,dynamic_lookup"
            code = VECTORS.replace("add", f"add_{name}")
            path = tmp_path / level / f"lib{name}.dylib"
            return dylib(path, "x86_64", f"-march={level}", *flags, code=code)

        inner = built("inner", "@rpath/libinner.dylib")
        weak = built("weak", "@rpath/libweak.dylib")
        flags = inner, f"-Wl,-weak_library,{weak}", "-Wl,-rpath,@loader_path"
        outer = built("outer", "/DLC/pkg/libouter.dylib", *flags)
        flags = f"-Wl,-reexport_library,{inner}", "-Wl,-rpath,@loader_path"
        umbrella = built("umbrella", "@rpath/libumbrella.dylib", *flags)
        members = {f"pkg/{file.name}": file for file in (inner, weak, outer, umbrella)}
        wheels.append(wheel(inner.parent, "macosx_11_0_x86_64", members))
    done = cli("merge", *wheels, "--out", tmp_path / "dist")
    assert re.search("libumbrella.dylib stays at .* re-exports @rpath/libinner.dylib", done.stderr)
    site = unpacked(*tmp_path.glob("dist/*"), tmp_path / "site")
    commands = run(tool("llvm-otool-19"), "-l", site / "pkg/libouter.dylib").stdout
    # With its builds' absolute name, macOS 11 would take the chooser for them.
    assert sorted(re.findall(r"(?:name|path) (\S+) \(offset", commands)) == [
        "/usr/lib/libSystem.B.dylib",
        "@loader_path",
        "@rpath/libinner.dylib",
        "@rpath/libouter.dylib",
    ]


def test_windows(tmp_path, wine):
    wheels = []
    for level in (BASE, "x86-64-v2"):
        dll = compiled(tmp_path, level, "k.dll", "char *level(void) { return LEVEL; }", **MINGW)
        code = "char *level(void);\n" + PROGRAM.replace("LEVEL, words[0]", "LEVEL, level()")
        program = compiled(tmp_path, level, "tool.exe", code, dll, shared=False, **MINGW)
        data = compiled(tmp_path, level, "data.dll", "char text[] = LEVEL;", **MINGW)
        members = {"pkg/k.dll": dll, "pkg/tool.exe": program, "pkg/data.dll": data}
        wheels.append(wheel(dll.parent, "win_amd64", members))
    done = cli("merge", *wheels, "--out", tmp_path / "dist")
    assert re.search("pkg/data.dll stays at .* can't serve its variable text", done.stderr)
    site = unpacked(*tmp_path.glob("dist/*"), tmp_path / "site")
    # Wine runs on the real CPU.
    best = "x86-64-v2" if "sse4_2" in cpugate.host().features else BASE
    for cap, level in (("", best), (BASE, BASE)):
        env = wine | {"CPUGATE_MAX": cap}
        done = run(tool("wine"), site / "pkg/tool.exe", "a b", input="x", env=env, check=False)
        assert (done.stdout, done.returncode) == (f"{level} {level} a b x", 42)


def test_windows_keeps_ordinals_all_functions_and_the_kind_of_a_program(tmp_path, wine):
    # The second has a name of C++'s library, as a specialisation of std::hash has.
    code = "int zero(void) { return 0; } int _ZSt1k(void) { return 2; } "
    code += "int forty(void) { return 40; } char *level(void) { return LEVEL; }"
    definitions = "LIBRARY k.dll\nEXPORTS\nzero @1\nforty @7\nlevel @2\n_ZSt1k @4\n"
    # Microsoft's tools link a function that has an ordinal by that alone. LLVM's must be told to.
    write_files(tmp_path, {"k.def": definitions, "user.def": definitions.replace("7", "7 NONAME")})
    run(tool("llvm-dlltool-19"), "-m", "i386:x86-64", "-d", "user.def", "-l", "k.lib", cwd=tmp_path)
    user = "int forty(void), _ZSt1k(void); int main(void) { return forty() + _ZSt1k(); }"
    user += "char *own = LEVEL;"
    wheels = []
    for level in (BASE, "x86-64-v2"):
        dll = compiled(tmp_path, level, "k.dll", code, tmp_path / "k.def", **MINGW)
        flags = tmp_path / "k.lib", "-mwindows"
        program = compiled(tmp_path, level, "tool.exe", user, *flags, shared=False, **MINGW)
        wheels.append(wheel(dll.parent, "win_amd64", {"pkg/k.dll": dll, "pkg/tool.exe": program}))
    site = unpacked(merged(tmp_path, wheels), tmp_path / "site")
    assert len(list(site.glob("pkg/*"))) == 6
    assert (
        run(tool("wine"), site / "pkg/tool.exe", env=wine, input="", check=False).returncode == 42
    )
    assert "WINDOWS_GUI" in run(tool("llvm-readobj-19"), "-h", site / "pkg/tool.exe").stdout
