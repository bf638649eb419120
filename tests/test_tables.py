import csv
import io
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import advice, load, write_folder, write_photos
from hypothesis import given
from hypothesis import strategies as st

from faa import InputError
from faa.data.duplicates.clusters import in_clusters
from faa.data.findings import Findings
from faa.data.images import Images
from faa.data.readers import table_file
from faa.data.readers.layouts import read_path
from faa.data.readers.records import Record, Request
from faa.data.settings import LayoutSettings
from faa.data.split.sampling import hold_out
from faa.evaluation.validation import set_aside
from faa.search.folds import split

PETS = ["cat", "dog"] * 6


def read(content, findings=None, **layout):
    Path("m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_path(Path("m.csv"), Request(LayoutSettings(**layout), findings or Findings())).records


def write_table(file, header, rows):
    Path(file).write_text("\n".join([header, *rows]) + "\n")


def labels_of(data):
    parts = [part for part in (data.train, data.validation, data.test) if part]
    return {name: data.classes[label] for part in parts for name, label in zip(part.names, part.labels, strict=True)}


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na/1.png,007\nb/2.png,NA\n",
        "\ufeffPath;LABEL\r\na\\1.png;007\r\nb\\2.png;NA\r\n",
        'My photos, "May"\n\nfile\tclass\ra/1.png\t007\r\t\r\rb/2.png\tNA',
        'path,"size (w,h)",label,site\na/1.png,24,007,s1\nb/2.png,24,NA,s1\n',
        'path,note,label\na/1.png,"two\nlines, and, commas",007\nb/2.png,5" wide,NA\n',
        "Image_Path,target\na/1.png,007\nb/2.png,NA\n",
        "photo,007,NA\na/1.png,1,0\nb/2.png,0.0,1.0\n",
        'id, "label", "path",\n1, "007", "a/1.png",\n,,,\n2, NA ,b/2.png\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert read(text) == [Record("a/1.png", "007", "train"), Record("b/2.png", "NA", "train")]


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
        ('path,label,note\na.png,cat,\nb.png,dog,"5 inch\nc.png,cat,\n', "row 3: a quote"),
        ('path,label,note\na.png,cat,\nb.png,dog,"5 inch\nc.png,cat,\nd.png,dog,9 inch"\n', "row 3: a quote"),
        ('note,path,label\n"5 inch,a.png,cat\n9 inch",b.png,dog\n', "row 2: a quote"),
        ('path,label\na.png,cat\nb.png,"dog', "row 3: a quote"),
        ("id,breed,age\n1,pug,3\n", "label among the columns of m.csv: id, breed, age. Name it with --columns label="),
        ("path,category,target\na,x,0\nb,x,1\n", "--columns label=category or --columns label=target"),
        ("path,label,patient_id\na,x,p1\nb,y,p1\nc,x,p2\n", "--columns group=patient_id"),
        ("path,label,Lesion ID\na,x,p1\nb,y,p1\nc,x,p2\n", "--columns 'group=Lesion ID'"),
        ("path,cat,dog\na,1,0\nb,1,1\n", "row 3: 2 of the one-hot columns cat, dog"),
        ("path,label\na,Mass\nb,Mass|Pleural Thickening\n", "a list of labels"),
        ("path,label\na,cat\nb,nan\n", "images that have none"),
        ("path,species,is_male,is_female\na,cat,0,1\nb,dog,1,0\n", "Can't tell the label"),
        ("path,label,set\na,cat,train\nb,dog,train\nc,dog,dev\n", "--columns split=set"),
        ("path,label\na,mould\nb,blight\nc,mould|blight\n", "a list of labels"),
        ("path,label\na.png,café\n".encode("cp1252"), "UTF-8"),
        ("path,label\na.png,cat\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_an_oversized_table_is_refused_unread():
    with Path("m.csv").open("wb") as file:
        file.truncate(table_file.LIMIT + 1)
    with pytest.raises(InputError, match="limit of 256 MB"):
        read_path(Path("m.csv"), Request(LayoutSettings(), Findings()))


NAMES = st.text("ab07NA.é猫=<> ,;\"'\t", min_size=1).map(lambda text: f"x{text}x.png")
LABELS = st.sampled_from(["007", "NA", "é猫", "=1", 'say "hi"', "one, two", "semi;colon", "tab\tbed", "two\nlines"])
NOTES = st.text("ab7 ,;\"'\t\n")


@given(
    st.dictionaries(NAMES, st.tuples(LABELS, NOTES), min_size=1),
    NOTES.map(lambda text: f"7{text}"),
    st.permutations(range(3)),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_whatever_a_csv_writer_saves_is_read_back(rows, heading, order, separator, ending, quoting, mark):
    text, table = io.StringIO(), [("path", "label", heading), *((name, *cells) for name, cells in rows.items())]
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([row[place] for place in order] for row in table)
    assert read("\ufeff" * mark + text.getvalue()) == [
        Record(name, label, "train") for name, (label, _) in rows.items()
    ]


@given(st.lists(st.sampled_from(["", "ok", '"5 inch', '9 inch"', '"', 'a"b']), min_size=1), st.permutations(range(3)))
def test_stray_quotes_never_lose_a_row_in_silence(notes, order):
    table = [("path", "label", "note"), *((f"{row}.png", "cat", note) for row, note in enumerate(notes))]
    with suppress(InputError):
        entries = read("".join(",".join(row[place] for place in order) + "\n" for row in table))
        assert entries == [Record(f"{row}.png", "cat", "train") for row in range(len(notes))]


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
    load(root / "m.csv")  # records a split that knows of no groups
    (root / "m.csv").write_text("\n".join(["path,label,group", *rows]))
    data = load(root / "m.csv")
    folds = split(data.train, 3, seed=0)
    held = set_aside(data.train, 0.1)
    pairs = [
        (data.train, data.test),
        (data.train[~held], data.train[held]),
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
    priorities = np.random.default_rng(0).random(len(images))
    kept, held = (images[part] for part in hold_out(in_clusters(images), 0.4, priorities))
    assert set(kept.labels) == set(labels)
    assert not set(kept.groups if grouped else kept.hashes()) & set(held.groups if grouped else held.hashes()) - {""}


def test_is_valid_and_named_columns_are_read_and_unused_ones_named_once():
    text, findings = "id,category,target,patient_id,is_valid,age\na,x,0,p1,False,3\nb,x,1,p1,True,3\n", Findings()
    entries = read(text, findings, columns="path=id,label=target,group=patient_id,split=is_valid")
    assert entries == [Record("a", "0", "train", "p1"), Record("b", "1", "validation", "p1")]
    assert findings.notes == ["Unused columns: category, age."]
    with pytest.raises(InputError, match="label=breed: m.csv has no such column"):
        read(text, columns="label=breed")


def test_columns_that_change_nothing_stop_nothing():
    text = "path,label,class_name,patient_id\na,0,cat,p1\nb,1,dog,p2\nc,1,dog,p3\n"
    assert [entry.label for entry in read(text)] == ["0", "1", "1"]
    assert [entry.group for entry in read(text.replace("p3", "p1"), columns="group=")] == ["", "", ""]


def test_a_group_in_two_of_the_users_splits_stops(tmp_path):
    write_photos(tmp_path, ["a.png", "b.png", "c.png"])
    write_table("m.csv", "path,label,split,group", ["a.png,cat,train,p1", "b.png,dog,train,", "c.png,cat,test,p1"])
    with pytest.raises(InputError, match=r"group p1 is in train \(a.png\) and in test \(c.png\)"):
        load("m.csv")


@pytest.mark.parametrize("dataset", ["contest", "contest/train.csv"])
def test_a_contests_ids_find_their_files_among_the_training_images(tmp_path, dataset):
    names = [f"{folder}_images/{number}.png" for folder in ("train", "test") for number in range(12)]
    write_photos(tmp_path / "contest", names)
    write_table("contest/train.csv", "image_id,label", [f"{number},{pet}" for number, pet in enumerate(PETS)])
    write_table("contest/test.csv", "image_id", map(str, range(12)))
    write_table("contest/sample_submission.csv", "image_id,label", [f"{number},cat" for number in range(12)])
    assert labels_of(load(dataset)) == dict(zip(names, PETS, strict=False))


def test_ids_are_found_across_numbered_folders_and_never_guessed(tmp_path):
    names = [f"HAM_images_part_{number % 3}/ISIC_{number}.jpg" for number in range(12)]
    write_photos(tmp_path / "ham", names)
    write_table("ham/HAM_metadata.csv", "image_id,dx", [f"ISIC_{number},{pet}" for number, pet in enumerate(PETS)])
    assert labels_of(load("ham")) == dict(zip(names, PETS, strict=True))
    write_photos(tmp_path / "ham", ["images/ISIC_3.png"])
    with pytest.raises(InputError, match="row 5: ISIC_3 could be .*--only"):
        load("ham/HAM_metadata.csv")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("folders", [["."], ["train", "test"], ["data/train", "data/test"]])
def test_a_hugging_face_folder_takes_its_labels_from_its_metadata(tmp_path, folders, suffix):
    rows = [{"file_name": f"{number}.png", "label": pet} for number, pet in enumerate(PETS)]
    for folder in folders:
        write_photos(tmp_path / "hub", [f"{folder}/{row['file_name']}" for row in rows])
        lines = (
            map(json.dumps, rows) if suffix == "jsonl" else ["file_name,label", *map(",".join, map(dict.values, rows))]
        )
        Path("hub", folder, f"metadata.{suffix}").write_text("\n".join(lines))
    data = load("hub")
    assert data.test_is_drawn == (len(folders) == 1)
    assert labels_of(data) == {
        Path(folder, row["file_name"]).as_posix(): row["label"] for folder in folders for row in rows
    }


def test_a_table_that_disagrees_with_the_folders_stops_and_one_that_agrees_does_not(tmp_path):
    names = [f"{('north', 'south')[number // 6]}/{number}.png" for number in range(12)]
    write_photos(tmp_path / "set", names)
    write_table("set/labels.csv", "path,label", [f"{name},{name[0]}" for name in names])
    assert load("set").classes == ("north", "south")
    write_table("set/labels.csv", "path,label", map(",".join, zip(names, PETS, strict=True)))
    with pytest.raises(InputError, match="labels.csv gives the images in north other labels"):
        load("set")
    assert load("set", class_level=1).classes == ("north", "south")
    assert load("set/labels.csv").classes == ("cat", "dog")


def test_a_table_of_missing_files_gets_a_short_message():
    write_table("m.csv", "path,label", [f"{number}.png,{PETS[number % 2]}" for number in range(300)])
    with pytest.raises(InputError, match="300 file") as error:
        load("m.csv")
    assert len(str(error.value).splitlines()) < 10


def test_ids_without_their_zeros_and_paths_from_another_machine_find_their_files(tmp_path):
    names = [f"cells/{number:03}.bmp" for number in range(12)]
    write_photos(tmp_path, names)
    for cells in (range(12), [f"/kaggle/input/{name}" for name in names]):
        write_table("m.csv", "id,label", [f"{cell},{pet}" for cell, pet in zip(cells, PETS, strict=True)])
        assert labels_of(load("m.csv", only="cells/*")) == dict(zip(names, PETS, strict=True))
    write_table("m.csv", "id,label", ["1,cat", "2,dog", "99,dog"])
    with pytest.raises(InputError, match="99: no such file"):
        load("m.csv", only="cells/*")


def test_a_test_table_means_the_test_images_and_one_of_placeholders_has_no_labels(tmp_path):
    write_photos(tmp_path / "set", [f"{folder}/{number}.png" for folder in ("train", "test") for number in range(12)])
    for name in ("trainLabels", "testLabels"):
        write_table(f"set/{name}.csv", "id,label", [f"{number},{pet}" for number, pet in enumerate(PETS)])
    assert set(labels_of(load("set/testLabels.csv"))) == {f"test/{number}.png" for number in range(12)}
    assert not load("set").test_is_drawn
    write_table("set/testLabels.csv", "id,label", [f"{number},cat" for number in range(12)])
    assert load("set").test_is_drawn


def test_a_table_of_labels_beside_folders_is_never_passed_over_for_its_heading(tmp_path):
    names = [f"{('north', 'south')[number // 6]}/{number}.png" for number in range(12)]
    write_photos(tmp_path / "set", names)
    write_table("set/labels.csv", "file,species", map(",".join, zip(names, PETS, strict=True)))
    with pytest.raises(InputError, match="--columns label=HEADING"):
        load("set")
    assert load("set", columns="label=species").classes == ("cat", "dog")


def test_a_table_beside_class_folders_gives_its_groups_or_its_doubts(tmp_path):
    names = [f"{pet}/{number}.png" for number, pet in enumerate(PETS)]
    write_photos(tmp_path / "set", names)
    rows = [f"{name},{name[:3]},p{number // 4}" for number, name in enumerate(names)]
    write_table("set/info.csv", "path,label,group", rows)
    assert (len(load("set").test), len(set(load("set").test.groups))) == (4, 1)
    write_table("set/info.csv", "path,label,patient_id", rows)
    with pytest.raises(InputError, match="--columns group=patient_id"):
        load("set")
    assert len(set(load("set", columns="group=patient_id").test.groups)) == 1


def write_pets(header, cells, labels=PETS):
    write_photos(Path(), [f"{number}.png" for number in range(12)])
    write_table("m.csv", header, [f"{number}.png,{labels[number]},{cells[number]}" for number in range(12)])
    return "m.csv"


@pytest.mark.parametrize(
    ("heading", "cells", "sizes"),
    [
        ("is_valid", [False] * 7 + [True] * 5, (5, 5, 2)),
        ("is_test", [0] * 8 + [1] * 4, (8, 0, 4)),
        ("Usage", ["Training"] * 8 + ["PublicTest"] * 2 + ["PrivateTest"] * 2, (8, 0, 4)),
    ],
)
def test_a_likely_split_column_stops_and_either_advice_works(heading, cells, sizes):
    table = write_pets(f"path,label,{heading}", cells)
    used, ignored = (load(table, **settings) for settings in advice(table))
    assert (len(used.train), len(used.validation or ()), len(used.test)) == sizes
    assert (len(ignored.train), ignored.validation, len(ignored.test)) == (10, None, 2)


def test_a_column_of_trains_and_trams_is_no_split():
    assert len(load(write_pets("path,label,vehicle", ["train"] * 9 + ["tram"] * 3)).train) == 10


def test_an_unknown_split_can_be_ignored_as_advised():
    table = write_pets("path,label,split", range(12))
    assert len(load(table, **advice(table)[0]).train) == 10


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["blue", "green", "blue green"], [("blue", "blue green", "green")]),
        (["naan", "nan", "roti"], [("naan", "roti"), ("naan", "nan", "roti")]),
        (["1", "1.0", "0"], [("0", "1"), ("0", "1", "1.0")]),
        (["cat", "ｃａｔ.", "dog"], [("cat", "dog"), ("cat", "dog", "ｃａｔ.")]),
    ],
)
def test_labels_that_could_mean_two_things_load_with_each_flag_that_is_named(labels, classes):
    table = write_pets("path,label,", [""] * 12, labels * 4)
    assert [load(table, **settings).classes for settings in advice(table)] == classes


def test_roboflows_unlabeled_column_stops_and_is_left_out_as_advised():
    table = write_pets("filename, cat, dog, Unlabeled", [0, 0, 1] * 4, ["1,0", "0,1", "0,0"] * 4)
    data = load(table, **advice(table)[0])
    assert (data.classes, len(data.train) + len(data.test)) == (("cat", "dog"), 8)


@pytest.mark.parametrize("dataset", ["set", "set/labels.csv"])
@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", "   "])
def test_a_table_with_no_header_loads_by_position_as_advised(separator, dataset):
    names = [f"images/cell{number}.png" for number in range(12)]
    write_photos(Path("set"), names)
    labels = ["0.0", "0.3333"] * 6
    rows = [separator.join([name, label, "mono"]) for name, label in zip(names, labels, strict=True)]
    write_table("set/labels.csv", rows[0], rows[1:])
    assert advice(dataset) == [{"columns": "path=1,label=2"}]
    for title in ([], ["Cells of May", "", separator.join("abc")]):
        write_table("set/labels.csv", "", title + rows)
        assert labels_of(load(dataset, columns={"path": 1, "label": 2})) == dict(zip(names, labels, strict=True))
    with pytest.raises(InputError, match="label=4: .* no such column"):
        load(dataset, columns="path=1,label=4")


@pytest.mark.parametrize("level", [None, 1])
@pytest.mark.parametrize("has_labels", [False, True])
def test_a_table_beside_class_folders_gives_its_groups_with_or_without_labels(has_labels, level):
    names = [f"{pet}/{number}.png" for number, pet in enumerate(PETS)]
    write_photos(Path("set"), names)
    rows = [f"{name},p{number // 4}" + f",{name[:3]}" * has_labels for number, name in enumerate(names)]
    write_table("set/info.csv", "image,patient_id" + ",label" * has_labels, rows)
    grouped, unrelated = (load("set", **settings) for settings in advice("set", class_level=level))
    assert (len(grouped.test), len(set(grouped.test.groups)), unrelated.test.groups) == (4, 1, None)


@pytest.mark.parametrize(
    ("first", "message"), [("99,cat,x", "row 1: there is no image 99"), ("path,guess,label", "column 2 is guess")]
)
def test_by_position_neither_a_row_nor_a_header_that_disagrees_passes_for_a_title(first, message):
    write_photos(Path(), [f"{number}.png" for number in range(12)])
    write_table("m.csv", first, [f"{number},{pet},x" for number, pet in enumerate(PETS)])
    with pytest.raises(InputError, match=message):
        load("m.csv", columns="path=1,label=2")


def test_a_suffix_may_be_in_another_letter_case():
    write_photos(Path(), [f"{number}.JPG" for number in range(12)])
    write_table("m.csv", "path,label", [f"{number}.jpg,{pet}" for number, pet in enumerate(PETS)])
    assert len(labels_of(load("m.csv"))) == 12
