"""Imports a wheel's modules, and opens its libraries. Any Python from 3.9 on runs it as a script.

Its arguments are a file for the results, the folders to import from, and the names. A name that
ends in a slash is the path of a library. It writes a line of JSON as it ends each name, so that a
crash shows where it was.
"""

import json
import os
import site
import sys


def _load(name: str, folder: str) -> None:
    if name.endswith("/"):
        import ctypes

        ctypes.CDLL(os.path.join(folder, name[:-1]))
    else:
        __import__(name)


def _main() -> None:
    results, search_path, *names = sys.argv[1:]
    folders = search_path.split(os.pathsep)
    sys.path[:] = [*folders, *(entry for entry in sys.path if entry != os.path.dirname(__file__))]
    for folder in folders:
        site.addsitedir(folder)  # for its .pth files
    with open(results, "w", buffering=1) as file:
        for name in names:
            error = ""
            try:
                _load(name, folders[0])
            except BaseException as caught:
                error = f"{type(caught).__name__}: {caught}"
            loaded = sorted({module.partition(".")[0] for module in sys.modules})
            print(json.dumps({"name": name, "error": error, "loaded": loaded}), file=file)


if __name__ == "__main__":
    _main()
