import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bnnbench.datasets.labelled.readers import LabelledError, read_part, read_text_csv
from tests.datasets.labelled import files


@pytest.mark.parametrize("zipped", [True, False])
def test_idx_files_read_back(tmp_path, zipped):
    folder = files.write_idx(tmp_path, zipped=zipped)
    found = read_part("fashion", "test", str(folder), tmp_path)
    np.testing.assert_equal(tuple(found), files.images(40, (1, 28, 28), 40))


def test_cifar_batches_read_back_in_order(tmp_path):
    path = str(files.write_cifar(tmp_path / "c.tar.gz"))
    train, test = (read_part("cifar10", part, path, tmp_path) for part in ("train", "test"))
    assert train.inputs.shape == (50, 3, 32, 32)
    assert_array_equal(train.inputs[10:20], files.images(10, (3, 32, 32), 1)[0])
    np.testing.assert_equal(tuple(test), files.images(10, (3, 32, 32), 5))


def test_imdb_keeps_only_the_rated_reviews_of_a_part(tmp_path):
    path = str(files.write_imdb(tmp_path / "i.tar.gz", train=6, test=4))
    found = read_part("imdb", "train", path, tmp_path)
    assert dict(zip(*found, strict=True)) == {files.review(i): i % 2 for i in range(6)}


def test_nothing_in_an_archive_reaches_the_disk(tmp_path):
    members = {"../../train/pos/1_9.txt": b"fine", "../outside.txt": b"no"}
    path = files.write_archive(tmp_path / "a" / "b" / "i.tar.gz", members)
    assert list(read_part("imdb", "train", str(path), tmp_path).inputs) == ["fine"]
    assert [p for p in tmp_path.rglob("*") if p.is_file()] == [path]


@pytest.mark.parametrize("lost", [4, 300])
@pytest.mark.parametrize(
    ("name", "write"), [("cifar10", files.write_cifar), ("imdb", files.write_imdb)]
)
def test_a_truncated_archive_is_named(tmp_path, name, write, lost):
    path = write(tmp_path / "data.tar.gz")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(LabelledError, match=r"data\.tar\.gz cannot be read as .*Replace it"):
        read_part(name, "train", str(path), tmp_path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "has 31,359 values, and announces 31,360"),
        (lambda content: content[:6], "no header for images"),
        (lambda content: b"<html>Not found</html>", "no header for images"),
        (lambda content: gzip.compress(content)[:-20], "ended before"),
    ],
)
def test_a_damaged_idx_file_is_named(tmp_path, damage, message):
    path = files.write_idx(tmp_path, zipped=False) / "t10k-images-idx3-ubyte"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(LabelledError, match=f"t10k-images-idx3-ubyte cannot be read.*{message}"):
        read_part("mnist", "test", str(tmp_path), tmp_path)


def test_the_pickled_cifar_archive_is_refused(tmp_path):
    path = files.write_archive(tmp_path / "c.tar.gz", {"cifar-10-batches-py/data_batch_1": b"\x80"})
    with pytest.raises(LabelledError, match="the Python version"):
        read_part("cifar10", "train", str(path), tmp_path)


def test_a_smaller_set_cannot_pass_for_the_makers(tmp_path):
    files.write_idx(tmp_path / "mnist")
    with pytest.raises(LabelledError, match="has 40 test rows, and MNIST has 10,000"):
        read_part("mnist", "test", None, tmp_path)


def test_a_csv_keeps_quoted_text_and_splits_without_overlap(tmp_path):
    path = tmp_path / "reviews.csv"
    rows = "".join(f'{"pos" if i % 2 else 0},"NA, ""{i}""\nend"\r\n' for i in range(10))
    path.write_text(f"\ufeff Label ,TEXT\n{rows}\n", "utf-8")
    train, test = (read_part("imdb", part, str(path), tmp_path) for part in ("train", "test"))
    found = dict(zip(*train, strict=True)) | dict(zip(*test, strict=True))
    assert (len(train.labels), len(test.labels)) == (8, 2)
    assert found == {f'NA, "{i}"\nend': i % 2 for i in range(10)}


@pytest.mark.parametrize("separator", ";\t")
def test_a_csv_from_a_spreadsheet_reads_the_same(tmp_path, separator):
    (tmp_path / "r.csv").write_text("text|label\nso, so|1.0\n \n".replace("|", separator))
    assert list(map(list, read_text_csv(tmp_path / "r.csv"))) == [["so, so"], [1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"text,label\nfine,1\nso, so,0\n", "line 3 has 3 cells, not 2"),
        (b"text,label\nfine,7\n", "line 2 has the label '7'"),
        (b"review,label\nfine,1\n", "0 columns named text"),
        (b'text,label\n"cut off', "unexpected end of data"),
        (b"text,label\n", "no rows"),
        (b"text,label\ncaf\xe9,1\n", "UTF-8"),
    ],
)
def test_a_wrong_csv_is_explained(tmp_path, content, message):
    (tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(LabelledError, match=message):
        read_text_csv(tmp_path / "r.csv")
