"""Polygons, run lengths and the other layouts in which masks are published."""

import base64
import functools
import io
import json
import operator
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from pycocotools import mask as coco_mask

from mean_teacher_tf import UserError, resolve
from mean_teacher_tf.data.labels import mask_pairs
from mean_teacher_tf.data.load import load_data
from tests.data.test_masks import COLOURS, load, whole
from tests.helpers import mask_folders, scene

NAMES = ("background", "lid", "cap")
WIDTH, HEIGHT = 48, 36


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def save(path, image):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path)


def images(pattern, numbers=range(4)):
    for i in numbers:
        save(pattern.format(i), scene(i)[0])


def outlines(i):
    """A small cap on a large lid, with the cap first."""
    boxes = {"cap": (10 + i, 8, 20, 14), "lid": (4, 4, 30 + i, 24)}
    return {name: [[a, b], [c, b], [c, d], [a, d]] for name, (a, b, c, d) in boxes.items()}


def drawn(i):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[4:24, 4 : 30 + i] = 1
    mask[8:14, 10 + i : 20] = 2
    return mask


def by_names(data, name="0.png"):
    """The mask, with the numbers of NAMES whatever the order of the classes."""
    table = np.full(256, 255)
    table[: len(data.classes)] = [NAMES.index(each) for each in data.classes]
    return table[whole(data, name)]


def coco(
    numbers=range(3),
    shape=lambda points, mask: {"segmentation": [functools.reduce(operator.iadd, points, [])]},
):
    ids = {"lid": 3, "cap": 7}
    size = {"width": WIDTH, "height": HEIGHT}
    return {
        "categories": [{"id": id, "name": name} for name, id in ({"unused": 0} | ids).items()],
        "images": [{"id": 10 + i, "file_name": f"{i}.png"} | size for i in numbers],
        "annotations": [
            {"image_id": 10 + i, "category_id": ids[name]}
            | shape(points, drawn(i) == NAMES.index(name))
            for i in numbers
            for name, points in outlines(i).items()
        ],
    }


def as_coco(**options):
    images("set/images/{}.png")
    write("set/annotations/instances.json", coco(**options))


def as_packed_coco():
    def packed(points, mask):
        rle = coco_mask.encode(np.asfortranarray(mask))
        return {"segmentation": rle | {"counts": rle["counts"].decode()}}

    as_coco(shape=packed)


def as_unpacked_coco():
    def unpacked(points, mask):
        edges = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
        counts = np.diff(edges, prepend=0, append=mask.size).tolist()
        return {"segmentation": {"counts": counts, "size": [HEIGHT, WIDTH]}}

    as_coco(shape=unpacked)


def as_labelme(folder="set"):
    images("set/{}.png" if folder == "set" else "set/images/{}.png")
    for i in range(3):
        shapes = [{"label": name, "points": points} for name, points in outlines(i).items()]
        write(f"{folder}/{i}.json", {"shapes": shapes[::-1], "imagePath": "C:\\old\\name.png"})


def yolo_lines(i):
    return "\n".join(
        " ".join(map(str, [NAMES.index(name) - 1, *(np.array(points) / (WIDTH, HEIGHT)).ravel()]))
        for name, points in outlines(i).items()
    )


def as_yolo():
    images("set/images/train/{}.png")
    for i in range(3):
        write(f"set/labels/train/{i}.txt", yolo_lines(i))
    write("set/data.yaml", "train: images/train\nval: images/train\nnames: [lid, cap]")


def as_voc():
    images("set/JPEGImages/{}.png")
    for i in range(3):
        save(f"set/SegmentationClass/{i}.png", COLOURS[drawn(i)])
        save(f"set/SegmentationObject/{i}.png", COLOURS[drawn(i)] // 2)
    write("set/labelmap.txt", "# label:color\ncap:128,0,0::\nbackground:0,0,0::\nlid:0,128,0::")


def as_beside(image="set/{}.png", mask="set/{}_mask.png"):
    images(image)
    for i in range(3):
        save(mask.format(i), drawn(i))
    write("set/_classes.csv", "Pixel Value, Class\n0, background\n1, lid\n2, cap")


def runs_of(flat):
    edges = np.flatnonzero(np.diff(flat, prepend=0, append=0)) + 1
    edges[1::2] -= edges[::2]
    return " ".join(map(str, edges))


LAYOUTS = {
    "COCO": as_coco,
    "COCO, packed run lengths": as_packed_coco,
    "COCO, unpacked run lengths": as_unpacked_coco,
    "LabelMe": as_labelme,
    "LabelMe, apart": lambda: as_labelme("set/json"),
    "YOLO": as_yolo,
    "Pascal VOC": as_voc,
    "beside": as_beside,
    "beside, with two endings": lambda: as_beside("set/sat_{}_0.png", "set/sat_{}_GT.png"),
    "two endings": lambda: as_beside("set/images/{}_0.png", "set/truth/{}_manual1.png"),
    "two beginnings": lambda: as_beside("set/img/scan{}.png", "set/labels/seg{}.png"),
    "flat masks": lambda: as_beside("set/images/town/{}.png", "set/masks/{}.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_masks(layout):
    LAYOUTS[layout]()
    data = load()
    assert data.counts() | {"classes": 3, "labeled": 3, "unlabeled": 1} == data.counts()
    assert data.classes[0] == "background"
    for i, name in enumerate(sorted(data.train.names[data.train.labeled])):
        assert_array_equal(by_names(data, name), drawn(i))


@pytest.mark.parametrize("along_rows", [False, True])
@pytest.mark.parametrize(
    "form", ["{i}.png,{name},{runs}", "{name};{runs};{i}", "{i}.png_{name},{runs}"]
)
def test_run_lengths_in_a_table(form, along_rows):
    images("set/train_images/{}.png")
    header = "Image_Label,rle" if "_" in form else form.format(i="ID", name="CLASS", runs="Mask")
    rows = ["Defects", header.replace(".png", "")]
    for i in range(4):
        for value in (1, 2):
            mask = (drawn(i) == value) & (i < 3)
            runs = runs_of((mask if along_rows else mask.T).ravel())
            rows.append(form.format(i=i, name=NAMES[value], runs=runs))
    write("set/train.csv", "\n".join(rows))
    data = load("set/train.csv")
    assert_array_equal(by_names(data, "1.png"), drawn(1))
    assert not whole(data, "3.png").any()


def test_in_square_images_the_edges_tell_which_way_run_lengths_go():
    rows = ["id,class,rle"]
    for i in range(4):
        image, mask = scene(i, (40, 40))
        save(f"set/{i}.png", image)
        rows += [f"{i},{value},{runs_of(mask.ravel() == value)}" for value in (1, 2)]
    write("set/t.csv", "\n".join(rows))
    assert_array_equal(whole(load("set/t.csv")), scene(0, (40, 40))[1])


def test_a_table_of_image_and_mask_paths_with_a_split():
    mask_folders("set", 4, 3)
    rows = [f"masks/{i}.png,images/{i}.png,{'test' if i == 2 else 'train'}" for i in range(3)]
    write("set/t.csv", "\n".join(["mask_path,picture,split", *rows, ",images/3.png,train"]))
    counts = load("set/t.csv").counts()
    assert (counts["labeled"], counts["unlabeled"], counts["test"]) == (2, 1, 1)


def splits_in_coco():
    for split, numbers in (("train2017", range(3)), ("val2017", range(3, 5))):
        images(f"set/{split}/{{}}.png", numbers)
        write(f"set/annotations/instances_{split}.json", coco(numbers))


def splits_in_roboflow_coco():
    for split, numbers in (("train", range(3)), ("valid", range(3, 5))):
        images(f"set/{split}/{{}}.png", numbers)
        write(f"set/{split}/_annotations.coco.json", coco(numbers))


def splits_in_yolo():
    for i in range(5):
        images(f"set/{'ab'[i > 2]}/images/{{}}.png", [i])
        write(f"set/{'ab'[i > 2]}/labels/{i}.txt", yolo_lines(i))
    write("set/data.yaml", "train: ../a/images\nval: /other/set/b/images\nnames: {0: lid, 1: cap}")


def splits_in_voc():
    images("set/JPEGImages/{}.png", range(5))
    for i in range(5):
        save(f"set/SegmentationClass/{i}.png", drawn(i))
    for name, content in (("train", "0\n1\n2"), ("val", "3\n4"), ("trainval", "0\n1\n2\n3\n4")):
        write(f"set/ImageSets/Segmentation/{name}.txt", content)


@pytest.mark.parametrize(
    "make", [splits_in_coco, splits_in_roboflow_coco, splits_in_yolo, splits_in_voc]
)
def test_a_formats_own_split_is_kept(make):
    make()
    data = load()
    assert sorted(Path(name).name for name in data.validation.names) == ["3.png", "4.png"]
    assert len(data.train) == 3


def coco_boxes():
    as_coco(shape=lambda points, mask: {"segmentation": [], "bbox": [1, 1, 9, 9]})


def yolo_boxes():
    images("set/{}.png")
    write("set/0.txt", "0 0.5 0.5 0.2 0.2")


def labelme_boxes():
    images("set/{}.png")
    box = {"label": "lid", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}
    write("set/0.json", {"shapes": [box]})


def voc_boxes():
    images("set/JPEGImages/{}.png")
    write("set/Annotations/0.xml", "<annotation><object><bndbox></bndbox></object></annotation>")


@pytest.mark.parametrize("make", [coco_boxes, yolo_boxes, labelme_boxes, voc_boxes])
def test_boxes_alone_are_refused(make):
    make()
    with pytest.raises(UserError, match="only bounding boxes"):
        load()


def test_a_box_among_polygons_is_ignored_and_not_background():
    as_yolo()
    write("set/labels/train/0.txt", yolo_lines(0) + "\n0 0.875 0.5 0.25 1")
    assert_array_equal(whole(load()), np.where(np.arange(WIDTH) >= 36, 255, drawn(0)))


def test_labelmes_other_shapes():
    as_labelme()
    patch = io.BytesIO()
    Image.new("L", (3, 2), 1).save(patch, "PNG")
    shapes = [
        ("circle", "lid", [[10, 10], [16, 10]], {}),
        ("mask", "cap", [[30, 2], [32, 3]], {"mask": base64.b64encode(patch.getvalue()).decode()}),
        ("rectangle", "__ignore__", [[40, 30], [44, 33]], {}),
        ("point", "cap", [[1, 1]], {}),
    ]
    fields = "shape_type", "label", "points"
    write(
        "set/0.json",
        {"shapes": [dict(zip(fields, each[:3], strict=True)) | each[3] for each in shapes]},
    )
    data = load()
    areas = np.bincount(by_names(data).ravel())
    assert (areas[1], areas[2], areas[255]) == (pytest.approx(np.pi * 36, abs=4), 6, 12)
    assert [problem.kind for problem in data.problems] == ["label ignored"]


def test_polygons_and_mask_files_can_be_trained_on_together():
    as_coco()
    images("more/images/{}.png", [9])
    Path("more/masks").mkdir()
    load().label_store.encoding.save(drawn(9), Path("more/masks/9.png"))
    assert_array_equal(by_names(load(extra_labels="more"), "9.png"), drawn(9))


@pytest.mark.parametrize(
    ("make", "file", "content", "words"),
    [
        (as_yolo, "labels/train/1.txt", "5 0 0 1 0 1 1", "1.txt, line 1, .* class 5 has no name"),
        (as_yolo, "labels/train/1.txt", "0 0 0 30 0 30 30", "1.txt, line 1, .* fractions"),
        (as_yolo, "data.yaml", "names: [lid", "data.yaml cannot be read"),
        (as_labelme, "1.json", '{"shapes": [{"label": "a"}]}', "1.json .* 'points' is missing"),
        (as_labelme, "1.json", '{"shapes": [', "1.json cannot be read as LabelMe"),
        (as_labelme, "1.json", '{"shapes": [], "imageWidth": 9, "imageHeight": 9}', "is 9 x 9"),
        (as_coco, "annotations/other.json", coco(), "could be .*json or .*json. Give --masks"),
        (as_coco, "annotations/instances.json", coco() | {"categories": []}, "unknown category"),
    ],
)
def test_a_faulty_annotation_is_named(make, file, content, words):
    make()
    write(f"set/{file}", content)
    with pytest.raises(UserError, match=words):
        load()


def test_where_two_folders_or_endings_could_be_the_masks_the_flag_decides():
    images("set/images/{}_image.png")
    for i in range(4):
        save(f"set/mask/{i}_view.png", 255 * np.uint8(drawn(i) > 0))
        save(f"set/drawn/{i}_ids.png", drawn(i))
    with pytest.raises(UserError, match=r"could be drawn or mask. Give --masks"):
        load()
    assert len(load(masks="drawn").classes) == 3 and len(load(masks="set/mask").classes) == 2
    for i in range(4):
        save(f"set/drawn/{i}_colour.png", COLOURS[drawn(i)])
    with pytest.raises(UserError, match=r"has two masks.*--masks='.*drawn/\*_ids.png'"):
        load(masks="drawn")
    data = load(masks="drawn/*_ids.png")
    assert data.classes == ("0", "1", "2") and len(data.train) == 4


AFFIXES = st.sampled_from(["", "_a", "-Mask", ".seg2", "_gtFine_ids"])


@given(st.sets(st.integers(0, 120), min_size=3, max_size=12), AFFIXES, AFFIXES)
def test_names_that_differ_by_constant_endings_pair_up(numbers, image_ending, mask_ending):
    pairs = {f"i/x_{n}{image_ending}.jpg": f"m/x_{n}{mask_ending}.png" for n in sorted(numbers)}
    roots, first = (Path("i"), Path("m")), next(iter(pairs))
    assert mask_pairs.pair(list(pairs), list(pairs.values()), roots) == pairs
    with pytest.raises(UserError, match="has no image"):  # it must not go to another
        mask_pairs.pair([each for each in pairs if each != first], list(pairs.values()), roots)


@pytest.mark.parametrize("names", ["background\ncap\nlid", "0 background\n1 cap\n2 lid"])
@pytest.mark.parametrize("make", [as_coco, as_beside])
def test_another_source_is_matched_to_the_classes_by_its_own_names(make, names):
    make()
    images("more/images/{}.png", [9])
    save("more/masks/9.png", np.uint8([0, 2, 1])[drawn(9)])
    write("more/classes.txt", names)
    assert_array_equal(by_names(load(extra_labels="more"), "9.png"), drawn(9))


def test_run_lengths_of_another_size_are_refused():
    as_coco(shape=lambda points, mask: {"segmentation": {"counts": "04", "size": [2, 2]}})
    with pytest.raises(UserError, match="not for 48 x 36 pixels"):
        load()


def test_relative_run_lengths_and_several_columns_of_them():
    images("set/{}.png")
    rows = ["id,lid RLE,cap RLE"]
    for i in range(4):
        lid, cap = (np.array(runs_of((drawn(i) == v).T.ravel()).split(), int) for v in (1, 2))
        cap[::2] -= np.append(1, (cap[::2] + cap[1::2])[:-1])
        rows.append(",".join([str(i), *(" ".join(map(str, each)) for each in (lid, cap))]))
    write("set/t.csv", "\n".join(rows))
    with pytest.raises(UserError, match="could be 'lid RLE' or 'cap RLE'"):
        load("set/t.csv")
    assert_array_equal(whole(load("set/t.csv", label_column="cap RLE")), drawn(0) == 2)


def test_a_folder_for_each_patient_is_a_group_or_else_a_class():
    for patient in range(5):
        mask_folders(f"set/p{patient}", 2, 2, start=2 * patient)
    with pytest.raises(UserError, match="Give --task=segmentation or --task=classification"):
        load()
    assert len(set(load(task="segmentation").train.group_ids)) == 5
    assert len(load_data(resolve(dataset="set", task="classification")).train) == 10


def test_masks_in_a_folder_of_any_name_never_become_a_class_unasked():
    as_beside("set/x/{}.png", "set/y/{}.png")
    with pytest.raises(UserError, match="y seems to hold masks"):
        load()
    assert_array_equal(whole(load(masks="y")), drawn(0))
