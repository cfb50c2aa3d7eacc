"""TensorFlow's published library, its header, and a program around its own reader."""

import os
import zipfile
from pathlib import Path

from scripts.benchmarks.measuring import ROOT, run
from scripts.evaluations.wheel_table import fetch

WHEELS = ROOT / ".work/wheels"
FOLDER = ROOT / ".work/tensorflow"
LIBRARY = FOLDER / "tensorflow/libtensorflow_cc.so.2"
INCLUDE = FOLDER / "tensorflow/include"
READER = FOLDER / "reader"
_FRAMEWORK = FOLDER / "tensorflow/libtensorflow_framework.so.2"
_SOURCE = """
#include <cstdio>
#include <string>
#include <vector>
namespace tensorflow { int GetPlatformStrings(const std::string &, std::vector<std::string> *); }
int main(int, char **arguments) {
    std::vector<std::string> records;
    int status = tensorflow::GetPlatformStrings(arguments[1], &records);
    for (const std::string &record : records) puts(record.c_str());
    return status;
}
"""


def download(package: str, version: str, tag: str) -> Path:
    return fetch({"package": package, "version": version, "python": "3.11", "tag": tag}, WHEELS)


def prepare() -> None:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # or the reader prints a notice
    if READER.exists():
        return
    with zipfile.ZipFile(download("tensorflow-cpu", "2.21.0", "manylinux_2_27_x86_64")) as wheel:
        wanted = (
            LIBRARY.name,
            _FRAMEWORK.name,
            "platform_strings.h",
            "platform_strings_computed.h",
        )
        wheel.extractall(FOLDER, [name for name in wheel.namelist() if name.endswith(wanted)])
    source = READER.with_suffix(".cpp")
    source.write_text(_SOURCE)
    run(["g++", "-O2", source, _FRAMEWORK, f"-Wl,-rpath,{_FRAMEWORK.parent}", "-o", READER])
