"""The translation sets of tensorflow-datasets. Reading needs no TensorFlow; preparing does."""

import importlib.util
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from natjax import hosts
from natjax.console import say
from natjax.data.corpus import Corpus, Pairs, parse_pair
from natjax.errors import Unavailable, UserError, require

_RECORDS_AT_ONCE = 10_000


def read_tfds(name: str, pair: str | None, prepare: bool) -> Corpus:
    """`name` is like wmt14_translate/de-en. TFDS_DATA_DIR says where TFDS keeps its files."""
    builder = _builder(name)
    features = builder.info.features
    offered = [*(builder.info.supervised_keys or getattr(features, "languages", None) or ())]
    is_translation = type(features).__name__ == "Translation" and len(offered) >= 2
    require(is_translation, f"tfds:{name} is not a translation set with fixed languages.")
    languages = parse_pair(pair) if pair else (offered[0], offered[1])
    require(
        set(languages) <= set(features.keys()),
        f"tfds:{name} has {', '.join(features.keys())}. That does not cover --pair {pair}.",
    )
    require(
        prepare or builder.is_prepared(),
        f"tfds:{name} is not in {builder.data_dir} yet. A run without --dry-run prepares it first.",
    )
    hosts.on_first(partial(_prepare, name, builder))

    builder = _builder(name)
    splits, folder = builder.info.splits, Path(builder.data_dir)
    require("train" in splits, f"tfds:{name} has no training split.")
    files = [folder / file for file in splits["train"].filenames]
    require(
        all("array_record" in file.name for file in files),
        f"{folder} is not in the ArrayRecord format. Set TFDS_DATA_DIR to another folder, where "
        "natjax will prepare it.",
    )
    stream = partial(_pairs, builder, languages)
    vals = [split for split in splits if split.startswith(("val", "dev"))]
    tests = {split: Pairs.of(stream(split)) for split in splits if split.startswith("test")}
    val = Pairs.of(row for split in vals for row in stream(split))
    return Corpus.of(builder.name, languages, partial(stream, "train"), files, val, tests)


def _builder(name: str) -> Any:
    require(
        "://" not in os.environ.get("TFDS_DATA_DIR", ""),
        "TFDS_DATA_DIR is a URL. Mount the bucket and name that folder; see docs/accelerators.md.",
    )
    import tensorflow_datasets as tfds
    import tensorflow_datasets.translate  # registers the WMT sets
    from tensorflow_datasets.core import visibility

    # Looking for a name among the community's sets would contact Cloud Storage.
    visibility.set_availables([visibility.DatasetType.TFDS_PUBLIC])
    try:
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"), try_gcs=False)
    except (tfds.core.DatasetNotFoundError, ValueError, AssertionError) as error:
        cause = str(error).strip().splitlines()[0][:200]
        raise UserError(
            f"Cannot open tfds:{name} ({cause}). Write it like tfds:wmt14_translate/de-en."
        ) from None
    return builder


def _prepare(name: str, builder: Any) -> None:
    if builder.is_prepared():
        return
    import tensorflow_datasets as tfds

    if importlib.util.find_spec("tensorflow") is None:
        raise Unavailable(
            f"tfds:{name} is not in {builder.data_dir} yet, and preparing it needs TensorFlow. "
            'Run `pip install ".[tfds]"`, or add EXTRA=tfds to the make command.'
        )
    say(f"Downloading and preparing tfds:{name} in {builder.data_dir}")
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    try:
        builder.download_and_prepare(download_config=config, file_format="array_record")
    except Exception as error:  # TFDS, requests and TensorFlow each have their own
        cause = " ".join(str(error).split())[:500]
        raise UserError(
            f"Cannot prepare tfds:{name}: {cause} Run the command again once that is put right."
        ) from None


def _pairs(builder: Any, languages: tuple[str, str], split: str) -> Iterator[Sequence[str]]:
    # Parsing the records here is several times quicker than TFDS's decoding of one at a time.
    from array_record.python.array_record_data_source import ArrayRecordDataSource
    from tensorflow_datasets.proto import tf_example_pb2

    files = builder.info.splits[split].filepaths
    try:
        records = ArrayRecordDataSource([str(file) for file in files])
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            for record in records.__getitems__(
                range(start, min(start + _RECORDS_AT_ONCE, len(records)))
            ):
                fields = tf_example_pb2.Example.FromString(record).features.feature
                yield [fields[language].bytes_list.value[0].decode() for language in languages]
    except (RuntimeError, ValueError) as error:
        raise UserError(
            f"{builder.data_dir} is damaged ({error!r}). Delete it, and it will be prepared anew."
        ) from None
