import importlib.util
import sys

import pytest

from natjax import UserError
from natjax.data.sources import open_corpus

tfds = pytest.importorskip("tensorflow_datasets")
SPLITS = {
    name: [(f"Grüße {name} {i}", f"Regards\n{i}") for i in range(count)]
    for name, count in [("train", 50), ("validation", 3), ("test", 2)]
}


class LocalTranslate(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.Translation(["de", "en"])
        return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=("de", "en"))

    def _split_generators(self, dl_manager):
        return {name: self._generate_examples(pairs) for name, pairs in SPLITS.items()}

    def _generate_examples(self, pairs):
        return ((i, {"de": de, "en": en}) for i, (de, en) in enumerate(pairs))


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)


def with_tensorflow(monkeypatch, is_there):
    real = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: (is_there or None) if name == "tensorflow" else real(name, *rest),
    )


def test_a_set_is_prepared_once_and_then_read_without_tensorflow(monkeypatch, tmp_path):
    with_tensorflow(monkeypatch, True)  # a set this small never calls it
    corpus = open_corpus("tfds:local_translate", None)
    assert (corpus.pair, corpus.size) == (("de", "en"), 50)
    assert sorted(map(tuple, corpus.train())) == sorted(SPLITS["train"])

    with_tensorflow(monkeypatch, False)
    turned = open_corpus("tfds:local_translate", "en-de")
    for found, name in [(turned.val, "validation"), (turned.tests["test"], "test")]:
        assert sorted(zip(found.targets, found.sources, strict=True)) == SPLITS[name]
    assert turned.digest != corpus.digest and "tensorflow" not in sys.modules

    (records,) = tmp_path.rglob("*-train.array_record*")
    records.write_bytes(records.read_bytes()[:1000])
    with pytest.raises(UserError, match="is damaged"):
        open_corpus("tfds:local_translate", None)


@pytest.mark.parametrize(
    ("name", "pair", "message"),
    [
        ("wmt14_translate/de-en", "en-de", r'needs TensorFlow.*pip install "\.\[tfds\]"'),
        ("wmt14_translate/de-en", "en-fr", "does not cover --pair en-fr"),
        ("wmt14_translate/en-de", None, "Cannot open"),
        ("wmt41_translate", None, "Cannot open"),
    ],
)
def test_what_cannot_be_read_is_explained(monkeypatch, name, pair, message):
    with_tensorflow(monkeypatch, False)
    with pytest.raises(UserError, match=message):
        open_corpus(f"tfds:{name}", pair)
