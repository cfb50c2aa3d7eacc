"""Usage: python -m scripts.evaluations.real_projects [NAME...]

Takes published sdists through `cpugate wheel` and `auditwheel repair`, and runs their own tests
without cpugate, natively and on an emulated Nehalem. Then it times the import and one task
against the plain wheel. Needs Debian's apt, QEMU, cargo, patchelf, and `pip install unearth`.
The wheels are kept in .work/projects; delete one to have it built again.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from unearth import PackageFinder

from scripts.benchmarks.measuring import CPUGATE, ROOT, Measure, best, process, run

WORK = ROOT / ".work/projects"
SMALL_LLAMA = ROOT / "scripts/evaluations/small_llama.py"
WITHOUT_LLAMA_COMMON = (
    f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={ROOT}/scripts/evaluations/without_llama_common.cmake"
)
PYO3_CRATES = """
    pyo3 pyo3-ffi pyo3-build-config pyo3-macros pyo3-macros-backend cfg-if libc memoffset autocfg
    once-cell indoc unindent portable-atomic target-lexicon proc-macro2 quote syn unicode-ident heck
    rustversion
"""
SIPHASH_BUILD = """project('c-siphash', 'c', version: '1.1.0')
folders = include_directories('src', 'c-stdaux/src')
kernel = static_library('csiphash', 'src/c-siphash.c', include_directories: folders, pic: true)
meson.override_dependency('libcsiphash-1',
  declare_dependency(link_with: kernel, include_directories: folders), static: true)
"""
TIMER = (
    "import time, timeit; {}; "
    "print(min(timeit.repeat(lambda: {}, timer=time.process_time, number=1, repeat=7)))"
)


@dataclass(frozen=True)
class Project:
    version: str
    requires: str  # of its tests
    tests: str  # Python's arguments; {} is the unpacked sdist
    setup: str
    task: str
    module: str = ""  # whose import is timed; by default the one of its own name in `setup`
    more_tests: str = ""  # Python's arguments for a test of ours
    targets: tuple[str, ...] = ()  # by default the levels
    # For a wheel to compare with, which pip builds for x86-64-v3 alone.
    by_hand: tuple[tuple[str, str], ...] = ()
    repair_options: tuple[str, ...] = ()
    on_qemu64: bool = False  # whether the tests also run there
    is_emulated: bool = True  # or else `cpugate run` stands in for QEMU, which would take too long


PROJECTS = {
    "bitarray": Project(
        "3.13.0",
        "",
        "-m unittest -q bitarray.test_bitarray bitarray.test_util",
        "import bitarray.util as u; a, b = u.urandom(1 << 20), u.urandom(1 << 20)",
        "[u.count_xor(a, b) for _ in range(1000)]",
    ),
    # Its sdist has no tests, so this one holds it to an exact search.
    "hnswlib": Project(
        "0.8.0",
        "",
        str(ROOT / "scripts/evaluations/nearest_neighbours.py"),
        "import hnswlib, numpy; x = numpy.random.default_rng(0).random((2000, 256), 'f4'); "
        "i = hnswlib.BFIndex('l2', 256); i.init_index(2000); i.add_items(x)",
        "i.knn_query(x[:300], 5)",
    ),
    "pykdtree": Project(
        "1.4.3",
        "pytest",
        "-m pytest -q --pyargs pykdtree.test_tree",
        "import numpy; from pykdtree.kdtree import KDTree; "
        "x = numpy.random.default_rng(0).random((50000, 3))",
        "KDTree(x).query(x, 4)",
    ),
    "mapbox_earcut": Project(
        "2.1.0",
        "pytest",
        "-m pytest -q --import-mode=importlib {}/tests/test_earcut.py",
        "import mapbox_earcut as e, numpy as n; t = n.linspace(0, 6.28, 20000); "
        "p = n.c_[n.cos(t), n.sin(t)] * (2 + n.sin(99 * t))[:, None]; r = n.array([20000], 'u4')",
        "e.triangulate_float64(p, r)",
    ),
    "siphash24": Project(
        "1.9",
        "",
        "{}/test.py",
        "import siphash24; data = bytes(1 << 25)",
        "siphash24.siphash24(data).digest()",
    ),
    "rbloom": Project(
        "1.5.2",
        "",
        "{}/tests/api_test.py",
        "import rbloom; b = rbloom.Bloom(1000000, 0.01); b.update(range(500000))",
        "[b.approx_items for _ in range(100)]",
    ),
    "scrypt": Project(
        "0.9.4",
        "",
        "-m unittest -q scrypt.tests.test_scrypt scrypt.tests.test_scrypt_c_module",
        "import scrypt",
        "scrypt.hash('word', 'salt')",
    ),
    "libsvm-official": Project(
        "3.37.0",
        "",
        str(ROOT / "scripts/evaluations/separable_points.py"),
        "import libsvm.svmutil as s, numpy; x = numpy.random.default_rng(0).random((1500, 50)); "
        "p = s.svm_problem(1.0 * (x[:, 0] > x[:, 1]), x)",
        "s.svm_train(p, '-q')",
        module="libsvm.svmutil",
    ),
    "spglib": Project(
        "2.8.0",
        "pytest pyyaml",
        "-m pytest -q --import-mode=importlib {}/test/functional/python",
        "import spglib, numpy; x = numpy.indices((4, 4, 4)).reshape(3, -1).T / 4; "
        "spglib.error.OLD_ERROR_HANDLING = False",
        "spglib.get_symmetry_dataset((numpy.eye(3) * 9, x, [1] * 64))",
        is_emulated=False,
        targets=("x86-64", "x86-64-v3"),
    ),
    # Its other tests download models. Each build takes 20 minutes of one core, so it gets two.
    "llama-cpp-python": Project(
        "0.3.38",
        "pytest scipy<1.17 numpy<2.4 huggingface-hub gguf",  # later NumPy needs x86-64-v2
        "-m pytest -q --import-mode=importlib -o cache_dir=cache {0}/tests/test_llama_grammar.py "
        "{0}/tests/test_llama_chat_format.py {0}/tests/test_llama_speculative.py "
        "{0}/tests/test_llama.py::test_llama_cpp_version "
        "{0}/tests/test_llama.py::test_llama_cpp_tokenization",
        "import llama_cpp, subprocess, sys; "
        f"subprocess.run([sys.executable, '{SMALL_LLAMA}', 'm']); "
        "m = llama_cpp.Llama('m', n_threads=1, n_threads_batch=1, verbose=False)",
        "(m.reset(), m.eval(range(300, 364)), [m.eval([n]) for n in range(400, 432)])",
        module="llama_cpp",
        more_tests=str(SMALL_LLAMA),
        targets=("x86-64", "x86-64-v3"),
        by_hand=(
            ("CFLAGS", "-march=x86-64-v3"),
            ("CXXFLAGS", "-march=x86-64-v3"),
            ("CMAKE_ARGS", f"-DGGML_NATIVE=OFF -DLLAVA_BUILD=OFF {WITHOUT_LLAMA_COMMON}"),
        ),
        # Its libllama-common has no path to these, so the plain wheel needs this too.
        repair_options=("--exclude=libggml*", "--exclude=libllama*"),
        on_qemu64=True,
    ),
}


def apt(folder: Path, line: str, *command: str) -> None:
    """Download into `folder`, from the mirror that this machine uses. {} in `line` is that."""
    uris = run(["apt-get", "indextargets", "--format", "$(REPO_URI)"]).split()
    mirror = next(uri for uri in uris if uri.endswith("/debian/"))
    keys = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text(line.format(f"{keys} {mirror}"))
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
    }
    options = [f"-oDir::{name}={folder / place}" for name, place in places.items()]
    options += [f"-oDir::Cache={folder}", f"-oAPT::Sandbox::User={run(['id', '-un']).strip()}"]
    for words in (["update"], command):
        subprocess.run(["apt-get", "-qq", *options, *words], cwd=folder, check=True)


def offline_siphash() -> dict[str, Path]:
    """Meson would clone this subproject. NetworkManager's source has a copy of it."""
    folder = WORK / "c-siphash"
    if not folder.exists():
        apt(folder, "deb-src {} bookworm main", "source", "--download-only", "network-manager")
        run(["tar", "xf", *folder.glob("*.orig.tar.*z"), "-C", folder, "--strip-components=1"])
        subproject = shutil.copytree(folder / "src/c-siphash", folder / "cache/libcsiphash-1")
        shutil.copytree(folder / "src/c-stdaux", subproject / "c-stdaux")
        (subproject / "meson.build").write_text(SIPHASH_BUILD)
    return {"MESON_PACKAGE_CACHE_DIR": folder / "cache"}


def offline_pyo3(source: Path) -> dict[str, Path]:
    """Debian's crates stand in for the registry's, so the versions that it pins must go."""
    folder = WORK / "crates"
    if not folder.exists():
        packages = [f"librust-{name}-dev" for name in PYO3_CRATES.split()]
        apt(folder, "deb {} trixie main", "download", *packages)
        for package in folder.glob("*.deb"):
            run(["dpkg", "-x", package, folder])
        (folder / "config.toml").write_text(
            '[source.crates-io]\nreplace-with = "debian"\n'
            f'[source.debian]\ndirectory = "{folder}/usr/share/cargo/registry"\n'
        )
    (source / "Cargo.lock").unlink()
    manifest = source / "Cargo.toml"
    pinned = r"pyo3 = .*features = \["
    any_version = 'pyo3 = { version = "*", features = ["py-clone",'
    manifest.write_text(re.sub(pinned, any_version, manifest.read_text()))
    return {"CARGO_HOME": folder}


def installed(wheel: Path, folder: Path, requires: str) -> Path:
    run([sys.executable, "-m", "venv", "--clear", "--without-pip", folder])
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run([*pip, "install", "--quiet", wheel, *requires.split()])
    return folder / "bin/python"


def build(name: str, project: Project, folder: Path) -> None:
    """Leaves the source in `source`, and makes those wheels that an earlier run has not left."""
    shutil.rmtree(folder / "source", ignore_errors=True)
    finder = PackageFinder(no_binary=[":all:"])
    link = finder.find_best_match(f"{name}=={project.version}").best.link
    folder.mkdir(parents=True, exist_ok=True)
    finder.download_and_unpack(link, folder / "source", folder)
    (source,) = filter(tarfile.is_tarfile, folder.glob("*.tar.gz"))
    env = offline_siphash() if name == "siphash24" else {}
    if name == "rbloom":
        source = folder / "source"
        env = offline_pyo3(source)
    repair = [sys.executable, "-m", "auditwheel", "repair", *project.repair_options, "--wheel-dir"]
    # The plain wheel is what the project would publish: the one build that runs everywhere.
    for raw, kind, targets in (("raw", "repaired", project.targets), ("one", "plain", ["x86-64"])):
        if not any(folder.glob(f"{raw}/*.whl")):
            options = [f"--target={target}" for target in targets]
            report = run([*CPUGATE, "wheel", source, "--out", folder / raw, *options], **env)
            print(report, flush=True)
        if not any(folder.glob(f"{kind}/*.whl")):
            run([*repair, folder / kind, *folder.glob(f"{raw}/*.whl")])
    if project.by_hand and not any(folder.glob("by-hand/*.whl")):
        pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder / "by-hand"]
        run([*pip, source], **dict(project.by_hand))


def task_timer(python: Path, project: Project) -> Measure:
    code = TIMER.format(project.setup, project.task)
    return lambda: float(run([python, "-c", code], OMP_NUM_THREADS="1"))


def evaluate(name: str, project: Project) -> None:
    folder = WORK / name
    build(name, project, folder)
    pythons = {}
    for kind in ("plain", "repaired", "by-hand") if project.by_hand else ("plain", "repaired"):
        wheel = next(folder.glob(f"{kind}/*.whl"))
        pythons[kind] = installed(wheel, folder / f"{kind}-env", project.requires)
    os.chdir(folder / "raw")  # where no source package can be imported by mistake
    run([*CPUGATE, "check", folder / "repaired", "--target", "x86-64", "--target", "haswell"])
    if not os.path.lexists("vendor") and (folder / "source/vendor").exists():
        os.symlink(folder / "source/vendor", "vendor")  # tests find their data by relative paths
    cpus = ["Nehalem", "qemu64"] if project.on_qemu64 else ["Nehalem"]
    for arguments in filter(None, (project.tests, project.more_tests)):
        tests = [pythons["repaired"], *arguments.format(folder / "source").split()]
        print(run(tests), end="")
        for cpu in cpus:
            natively = [*CPUGATE, "run", "--target", cpu, "--"]
            run([*(["qemu-x86_64", "-cpu", cpu] if project.is_emulated else natively), *tests])
    module = project.module or re.search(rf"{name}[.\w]*", project.setup)[0]
    imports = {
        kind: process([pythons[kind], "-c", f"import {module}"]) for kind in ("plain", "repaired")
    }
    starts = best(imports, 60)
    tasks = best({kind: task_timer(python, project) for kind, python in pythons.items()}, 3)
    print(
        f"{name} {project.version}: tests pass natively and on {' and '.join(cpus)}; "
        f"start and import {starts['repaired'] / starts['plain']:.2f} x plain; "
        f"task {tasks['plain'] / tasks['repaired']:.2f} x faster",
        flush=True,
    )
    if project.by_hand:
        print(
            f"  it takes {tasks['repaired'] / tasks['by-hand']:.2f} x the time of x86-64-v3 by hand"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or PROJECTS:
        evaluate(name, PROJECTS[name])
