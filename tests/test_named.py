"""torchvision's data sets, from small archives served on loopback."""

import gc
import gzip
import hashlib
import io
import os
import pickle
import shutil
import struct
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from torchvision import datasets

from faa import InputError
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.progress import Progress

DEBIAN = Path("/usr/share/datasets/fashion-mnist")
PIXELS = np.random.default_rng(0).integers(256, size=(30, 3, 32, 32), dtype=np.uint8)
LABELS = np.arange(30) % 10
PARTS = {"train": slice(20), "test": slice(20, 30)}

# torchvision leaves the responses of failed downloads open.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")


def load(name):
    return load_data(name, DataSettings(), Progress())


def md5(content):
    return hashlib.md5(content).hexdigest()


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """An empty folder behind a loopback server, at which every data set's addresses point."""
    folder = tmp_path / "served"
    folder.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets.CIFAR10, "url", url + datasets.CIFAR10.filename)
        monkeypatch.setattr(datasets.CIFAR100, "url", url + datasets.CIFAR100.filename)
        monkeypatch.setattr(datasets.FashionMNIST, "mirrors", [url])
        svhn = {split: [f"{url}{split}_32x32.mat", f"{split}_32x32.mat", ""] for split in PARTS}
        monkeypatch.setattr(datasets.SVHN, "split_list", svhn)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder
        server.shutdown()
    gc.collect()  # now, while the warnings above are ignored


@pytest.mark.parametrize(("name", "loader"), [("cifar10", datasets.CIFAR10), ("cifar100", datasets.CIFAR100)])
def test_cifar(name, loader, served, monkeypatch):
    files = {
        split: pickle.dumps({"data": PIXELS[rows].reshape(-1, 3072), "labels": LABELS[rows].tolist()})
        for split, rows in PARTS.items()
    }
    files["meta"] = pickle.dumps({"names": list("abcdefghij")})
    with tarfile.open(served / loader.filename, "w:gz") as archive:
        for file, content in files.items():
            member = tarfile.TarInfo(f"{loader.base_folder}/{file}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    monkeypatch.setattr(loader, "tgz_md5", md5((served / loader.filename).read_bytes()))
    monkeypatch.setattr(loader, "train_list", [["train", md5(files["train"])]])
    monkeypatch.setattr(loader, "test_list", [["test", md5(files["test"])]])
    monkeypatch.setattr(loader, "meta", {"filename": "meta", "key": "names", "md5": md5(files["meta"])})
    data = load(name)
    assert data.classes == tuple("abcdefghij")
    np.testing.assert_array_equal(data.train.pixels, PIXELS[:20])
    np.testing.assert_array_equal(data.test.labels, LABELS[20:])


def test_svhn_whose_zero_is_stored_as_ten(served):
    for split, rows in PARTS.items():
        file = served / f"{split}_32x32.mat"
        scipy.io.savemat(file, {"X": PIXELS[rows].transpose(2, 3, 1, 0), "y": ((LABELS[rows] - 1) % 10 + 1)[:, None]})
        datasets.SVHN.split_list[split][2] = md5(file.read_bytes())
    data = load("svhn")
    np.testing.assert_array_equal(data.test.pixels, PIXELS[20:])
    np.testing.assert_array_equal(data.train.labels, LABELS[:20])


def test_fashion_mnist(served, monkeypatch):
    for prefix, rows in zip(("train", "t10k"), PARTS.values(), strict=True):
        for kind, array in (("images-idx3", PIXELS[rows, 0, :28, :28]), ("labels-idx1", LABELS[rows].astype(np.uint8))):
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            (served / f"{prefix}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    monkeypatch.setattr(datasets.FashionMNIST, "resources", [(f.name, md5(f.read_bytes())) for f in served.iterdir()])
    np.testing.assert_array_equal(load("fashion-mnist").train.pixels, PIXELS[:20, :1, :28, :28].repeat(3, axis=1))


@pytest.mark.skipif(not DEBIAN.exists() and "CI" not in os.environ, reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist_needs_no_download(tmp_path):
    shutil.copytree(DEBIAN, tmp_path / "data/FashionMNIST/raw")
    data = load("fashion-mnist")
    assert data.counts.tolist() == [6000] * 10
    assert (len(data.test), data.image_size, data.classes[data.train.labels[0]]) == (10_000, 28, "Ankle boot")
    assert data.test.pixels.mean() / 255 == pytest.approx(0.2868, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "file", "folder"),
    [
        ("cifar10", "cifar-10-python.tar.gz", "data"),
        ("svhn", "test_32x32.mat", "data"),
        ("fashion-mnist", "t10k-labels-idx1-ubyte.gz", "data/FashionMNIST/raw"),
    ],
)
def test_a_failed_download_says_where_to_put_the_files(tmp_path, name, file, folder):
    with pytest.raises(InputError) as error:
        load(name)
    assert file in str(error.value)
    assert f"in {tmp_path / folder}." in str(error.value)
