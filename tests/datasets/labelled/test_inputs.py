import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bnnbench.core.specs import LabelledDataset, class_labels
from bnnbench.datasets.labelled import other_inputs as others
from bnnbench.datasets.labelled.encoding import fit_vocabulary, to_text, to_tokens
from bnnbench.datasets.labelled.splitting import build
from tests.datasets.labelled import files

IMAGES = np.random.default_rng(0).random((60, 3, 32, 32), np.float32)


def test_held_out_classes_are_only_in_the_edge_split(tmp_path):
    spec = LabelledDataset("fashion", source_path=str(files.write_idx(tmp_path)))
    splits, _ = build(spec, tmp_path)

    def makers_labels(split):
        return (split.x.reshape(-1, 28, 28)[:, :, 0].argmax(axis=1) - 4) // 2

    assert {name: len(split.y) for name, split in splits.items()} == {
        "train": 144,
        "validation": 16,
        "in_domain": 32,
        "edge": 8,
    }
    assert set(makers_labels(splits.pop("edge"))) == {1, 7}
    for split in splits.values():
        assert_array_equal(np.array([0, 2, 3, 4, 5, 6, 8, 9])[split.y], makers_labels(split))
    assert class_labels(spec)[:2] == ("top", "pullover")
    assert not {row.tobytes() for row in splits["train"].x} & set(
        map(bytes, splits["validation"].x)
    )


def test_the_vocabulary_comes_from_the_training_rows(tmp_path):
    members = {f"aclImdb/train/pos/{i}_9.txt": b"seen" for i in range(20)}
    path = files.write_archive(tmp_path / "i.tgz", members | {"test/neg/1_1.txt": b"seen novel"})
    splits, encoding = build(LabelledDataset("imdb", source_path=str(path)), tmp_path)
    assert to_text(splits["in_domain"].x[0], encoding["vocabulary"]) == "seen ?"


def test_a_text_keeps_its_last_words():
    vocabulary = fit_vocabulary(["It's bad,<br />BAD café"])
    assert vocabulary[2:] == ["bad", "café", "it's"]
    assert to_tokens(["bad", "", "a b café bad"], vocabulary, 3).tolist() == [
        [0, 0, 2],
        [0, 0, 0],
        [1, 3, 2],
    ]


def test_scrambling_keeps_each_row_and_each_pixels_colour():
    scrambled = others.scramble(IMAGES, np.random.default_rng(0))

    def by_red(images):
        return np.take_along_axis(images, images[:, :1].argsort(), axis=3)

    assert_array_equal(by_red(scrambled), by_red(IMAGES))
    assert np.mean(scrambled == IMAGES) < 0.05


def test_noise_is_50_in_one_pixel_of_200():
    noise = others.noise(IMAGES, np.random.default_rng(0))
    assert set(np.unique(noise)) == {0, 50}
    assert np.mean(noise > 0) == pytest.approx(0.005, rel=0.1)


def test_each_image_gets_one_of_four_distortions():
    kinds = set()
    for old, new in zip(IMAGES, others.distort(IMAGES, np.random.default_rng(0)), strict=True):
        turned = old.transpose(0, 2, 1)
        candidates = [turned[:, ::-1], turned[:, :, ::-1], old[:, ::-1], 1 - old]
        (kind,) = [i for i, candidate in enumerate(candidates) if np.array_equal(candidate, new)]
        kinds.add(kind)
    assert len(kinds) == 4


def test_images_of_another_benchmark_stay_centred():
    grey = others.fit_to(IMAGES, (1, 28, 28))
    assert_allclose(grey[0, 0, 0, 0], IMAGES[0, :, 2, 2] @ [0.299, 0.587, 0.114], rtol=1e-6)
    padded = others.fit_to(grey, (3, 32, 32))
    assert_array_equal(padded[:, 1, 2:30, 2:30], grey[:, 0])
    assert padded.shape == IMAGES.shape and not padded[:, :, :2].any()


def test_random_texts_have_real_lengths_and_only_known_words():
    tokens = np.triu(np.ones((50, 50), np.int32))
    drawn = others.random_tokens(tokens, 6, np.random.default_rng(0))
    assert_array_equal(drawn > 0, tokens > 0)
    assert set(np.unique(drawn)) == {0, 2, 3, 4, 5}
