import pytest


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where a core file may be left
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)  # it forces kernels on any CPU
