import shutil
import sys
from unittest.mock import Mock

import pytest
from huggingface_hub.utils import GatedRepoError

from support.sources import MODELS, read
from tilesat.hwprofiles.errors import InputError


@pytest.fixture(autouse=True)
def downloads(monkeypatch, tmp_path):
    """Stands in for the hub, which has one open model, and records what is asked of it."""
    asked = []

    def hf_hub_download(model_id, filename):
        asked.append((model_id, filename))
        if model_id == "somebody/gated":
            raise GatedRepoError("401 Client Error.", response=Mock(headers={}))
        if model_id != "openai-community/gpt2":
            raise RuntimeError("404 Client Error\nRepository Not Found")
        return str(MODELS / "GPT-2.json")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", hf_hub_download)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models" / "small").mkdir(parents=True)
    shutil.copy(MODELS / "GPT-2.json", tmp_path / "models" / "small" / "config.json")
    (tmp_path / "shapes.csv").write_text("m,k,n\n1,2,3\n")
    return asked


def test_a_folder_stands_for_its_config():
    assert read("models/small").rows == read(MODELS / "GPT-2.json").rows


@pytest.mark.parametrize("name", ["openai-community/gpt2", "hf:openai-community/gpt2"])
def test_a_hub_id_fetches_only_the_config(name, downloads):
    assert read(name).rows == read("models/small").rows
    assert downloads == [("openai-community/gpt2", "config.json")]


def test_a_hub_failure_is_one_line():
    with pytest.raises(InputError, match=r"^nobody/nothing-1\.5B: no such file.*404 Client Error\)$"):
        read("nobody/nothing-1.5B")


def test_a_gated_model_comes_with_advice():
    with pytest.raises(InputError, match=r"gated: accept its licence.*log in.*path of its config\.json$"):
        read("somebody/gated")


def test_without_the_hub_package_its_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match="'hub' extra"):
        read("openai-community/gpt2")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("minicpm5", "did you mean 'minicpm5-1b'"),
        ("shape.csv", "did you mean 'shapes.csv'"),
        ("models/smal", "did you mean 'models/small'"),
        ("modles/small", "no such file"),
        ("data/shapes.csv", "no such file"),
        ("data/model.onnx", "no such file"),
        ("zzz", "built in: deepseek-v3"),
        ("models", "no config.json; name a file in it, such as 'models/small/config.json'"),
        ("", "empty"),
        ("x" * 5000, "cannot be read"),
    ],
    ids=lambda value: value[:20],
)
def test_a_slip_is_explained_without_asking_the_hub(name, message, downloads):
    with pytest.raises(InputError, match=message):
        read(name)
    assert downloads == []
