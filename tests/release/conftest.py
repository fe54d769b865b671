import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENSORKILN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("TENSORKILN_LOG", raising=False)
    torch.manual_seed(0)
