import csv
import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import Heard, write_folder
from hypothesis import given
from hypothesis import strategies as st

from faa import InputError
from faa.data import manifest
from faa.data.files import Entry
from faa.data.images import Images
from faa.data.loading import DataSettings, load_data
from faa.data.splits import hold_out
from faa.search.folds import split
from faa.training.choice import set_aside


def read(content):
    Path("m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return manifest.list_manifest(Path("m.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na/1.png,007\nb/2.png,NA\n",
        "\ufeffPath;LABEL\r\na\\1.png;007\r\nb\\2.png;NA\r\n",
        'My photos, "May"\n\nfile\tclass\ra/1.png\t007\r\t\r\rb/2.png\tNA',
        'id, "label", "path",\n1, "007", "a/1.png",\n,,,\n2, NA ,b/2.png\n',
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(text):
    assert read(text) == [Entry("a/1.png", "007", "train"), Entry("b/2.png", "NA", "train")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.png,cat\n", "no header"),
        ("path,label\n", "no images"),
        ("path,label,label\na,b,c\n", "two columns called label"),
        ("title\npath,label\n\na.png,\n", "row 4: the label is empty"),
        ("path,label\na.png,cats, dogs\n", "quotes"),
        ("path,label,split\na.png,cat,dev\n", "unknown split 'dev'"),
        ("path,label\na.png,cat\na.png,dog\n", "cat in row 2 but dog in row 3"),
        ("path,label,split,group\na,cat,train,p1\nb,cat,test,p1\n", "group p1 is train in row 2 but test in row 3"),
        ("path,label\na.png,café\n".encode("cp1252"), "UTF-8"),
        ("path,label\na.png,cat\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_an_ambiguous_manifest_is_refused_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_an_oversized_manifest_is_refused_unread():
    with Path("m.csv").open("wb") as file:
        file.truncate(manifest.LIMIT + 1)
    with pytest.raises(InputError, match="limit of 256 MB"):
        manifest.list_manifest(Path("m.csv"))


CELLS = st.text("ab07NA.é猫=<> ,;\"'\t\n", min_size=1).map(str.strip).filter(bool)


@given(
    st.dictionaries(CELLS, CELLS, min_size=1), st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]), st.booleans()
)
def test_whatever_a_csv_writer_saves_is_read_back(rows, separator, ending, mark):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows([("path", "label"), *rows.items()])
    assert read("\ufeff" * mark + text.getvalue()) == [Entry(*row, "train") for row in rows.items()]


@given(
    st.sampled_from([b"", b"path,label\n", b"path;label;split;group\n"]),
    st.binary() | st.text('a,;"\n\r\0').map(str.encode),
)
def test_any_bytes_give_whole_entries_or_an_input_error(header, body):
    with suppress(InputError):
        assert all(entry.name and entry.label for entry in read(header + body))


def test_no_group_is_on_both_sides_of_any_split(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 100, "b": 20})
    rows = [f"{file.relative_to(root)},{file.parent.name},p{int(file.stem) % 20}" for file in sorted(root.glob("*/*"))]
    (root / "m.csv").write_text("\n".join(["path,label,unused", *rows]))
    load_data(root / "m.csv", DataSettings(), Heard())  # records a split that knows of no groups
    (root / "m.csv").write_text("\n".join(["path,label,group", *rows]))
    data = load_data(root / "m.csv", DataSettings(), Heard())
    folds = split(data.train, 3, seed=0)
    pairs = [
        (data.train, data.test),
        set_aside(data.train, 0.1),
        *((data.train[f.d_m], data.train[f.d_a]) for f in folds),
    ]
    for one, other in pairs:
        assert not set(one.groups) & set(other.groups)
        assert one.counts(2).all()
        assert other.counts(2).all()
    assert data.test.counts(2).tolist() == [20, 4]


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["", *"pqrs"]), st.integers(0, 30)), min_size=1),
    st.booleans(),
)
def test_a_split_never_empties_a_class_or_parts_copies(rows, grouped):
    labels, groups, levels = zip(*rows, strict=True)
    pixels = np.array(levels, np.uint8).reshape(-1, 1, 1, 1)
    images = Images(pixels, np.array(labels), groups=np.array(groups, object) if grouped else None)
    kept, held = (images[part] for part in hold_out(images, 0.4, np.random.default_rng(0)))
    assert set(kept.labels) == set(labels)
    assert not set(kept.hashes()) & set(held.hashes())
