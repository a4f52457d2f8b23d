"""Masks as tools save them, and their pairing with images."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageFilter

from mean_teacher_tf import UserError, resolve
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.load import load_data
from tests.helpers import mask_folders, problem_kinds, scene

COLOURS = np.array([(0, 0, 0), (0, 128, 0), (128, 0, 0)], np.uint8)


def load(dataset="set", **flags):
    return load_data(resolve(dataset=dataset, network="unet", image_size=16, **flags))


def whole(data, name="0.png"):
    """An image's mask at its own size, as class numbers."""
    (number,) = (n for p, n in zip(data.train.names, data.train.labels, strict=True) if name in p)
    return np.asarray(data.label_store.files[number].read())


def with_palette(mask, colours=COLOURS):
    image = Image.fromarray(mask)
    image.putpalette(colours.ravel().tolist())
    return image


def on_clear(mask):
    return Image.fromarray(np.dstack([COLOURS[mask], 255 * np.uint8(mask > 0)]))


FORMS = {
    "indices": Image.fromarray,
    "from one": lambda mask: Image.fromarray(mask + 1),
    "greys": lambda mask: Image.fromarray(np.uint8([0, 128, 255])[mask]),
    "greys as RGB": lambda mask: Image.fromarray(np.uint8([0, 128, 255])[mask]).convert("RGB"),
    "16 bits": lambda mask: Image.fromarray(mask.astype(np.uint16)),
    "palette": with_palette,
    "colours": lambda mask: Image.fromarray(COLOURS[mask]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_classes_and_is_written_back_as_it_came(form):
    mask_folders("set", 4, 0)
    for i in range(2):
        FORMS[form](scene(i)[1]).save(f"set/masks/{i}.png")
    data = load()
    assert data.counts() | {"classes": 3, "labeled": 2, "unlabeled": 2} == data.counts()
    assert_array_equal(whole(data), scene(0)[1])
    data.label_store.encoding.save(scene(0)[1], Path("back.png"))
    back, original = Image.open("back.png"), Image.open("set/masks/0.png")
    assert_array_equal(back.convert("RGB"), original.convert("RGB"))
    assert (back.mode == "P") == (form == "palette")


def test_palettes_that_disagree_are_read_by_colour_and_clear_pixels_are_a_class():
    mask_folders("set", 2, 0)
    with_palette(scene(0)[1]).save("set/masks/0.png")
    with_palette(2 - scene(1)[1], COLOURS[::-1]).save("set/masks/1.png")
    assert_array_equal(whole(load(), "1.png"), scene(1)[1])
    for i in range(2):
        on_clear(scene(i)[1]).save(f"set/masks/{i}.png")
    assert load().classes == ("#008000", "#800000", "transparent")


@pytest.mark.parametrize(
    ("values", "flags", "names", "classes"),
    [
        ((0, 1, 255), {}, None, ("0", "1")),
        ((0, 255, 255), {}, None, ("0", "255")),
        ((0, 128, 255), {}, None, ("0", "128", "255")),
        ((0, 1, 255), {"ignore": "none"}, None, ("0", "1", "255")),
        ((0, 128, 255), {"ignore": "128"}, None, ("0", "255")),
        ((0, 2, 255), {}, "sky\r\nroad\n\ncar\n", ("sky", "road", "car")),
        ((1, 2, 3), {}, "sky\nroad\ncar", ("sky", "road", "car")),
        ((0, 255, 255), {}, "\ufeffback\ncell", ("back", "cell")),
        ((0, 128, 255), {}, "255 core\n0 back\n128 cell", ("core", "back", "cell")),
    ],
)
def test_255_is_ignored_only_beside_class_indices(values, flags, names, classes):
    mask_folders("set", 2, 2, values=values)
    if names:
        Path("set/classes.txt").write_text(names, encoding="utf-8")
    data = load(**flags)
    assert data.classes == classes
    assert (data.train.values == -1).any() == bool(data.label_store.encoding.ignored)
    assert data.train.labeled.all()


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize("saved", ["as stored", "with the same tag", "upright, and says so"])
def test_a_mask_turns_with_its_image(orientation, saved):
    mask_folders("set", 2, 2, values=(0, 1, 2))
    image, mask = scene(0)
    exif, upright = Image.Exif(), Image.Exif()
    exif[0x0112], upright[0x0112] = orientation, 1
    undo = Image.Transpose.ROTATE_180 if orientation == 3 else Image.Transpose.ROTATE_90
    image.transpose(undo).save("set/images/0.png", exif=exif)
    if saved == "upright, and says so":
        Image.fromarray(mask).save("set/masks/0.png", exif=upright)
    else:
        options = {} if saved == "as stored" else {"exif": exif}
        Image.fromarray(mask).transpose(undo).save("set/masks/0.png", **options)
    train = load().train
    assert_array_equal(whole(load()), mask)
    is_red = train.images[:][..., 0] > 150
    assert np.mean(is_red == (train.values == 1)) > 0.95


def test_a_255_that_may_be_an_object_is_never_ignored_unasked():
    mask_folders("set", 3, 3, values=(0, 255, 255))
    Path("set/classes.txt").write_text("back\ncell\ncore")
    with pytest.raises(UserError, match="seems to mark its object with 255"):
        load()
    Path("set/classes.txt").unlink()
    mask_folders("set", 1, 1, start=5, values=(0, 1, 1))
    with pytest.raises(UserError, match=r"0\.png seems to mark .* while .*5\.png has class ind"):
        load()


def test_a_palette_is_ignored_and_named_by_its_colours_too():
    mask_folders("set", 2, 0)
    with_palette(scene(0)[1]).save("set/masks/0.png")
    Path("set/classes.txt").write_text("0,0,0 back\n#800000 red")
    assert load(ignore="0,128,0").classes == ("back", "red")


def test_nothing_beside_the_two_folders_is_dropped_or_taken_for_a_photo():
    mask_folders("set", 3, 2)
    mask_folders("set/test", 2, 2, start=10)
    mask_folders("set/unlabeled/a/b", 2, 2, start=20)
    assert [load().counts()[name] for name in ("unlabeled", "test")] == [3, 2]
    shutil.rmtree("set/test/masks")
    assert problem_kinds(load()) == {"test": "passed over"}


def test_masks_under_another_name_are_not_taken_for_a_class():
    mask_folders("set", 3, 3)
    Path("set/masks").rename("set/SegmentationClass")
    assert load().counts()["labeled"] == 3
    Path("set/images").rename("set/input")
    with pytest.raises(UserError, match=r"seems to hold masks.*--masks"):
        load()
    assert load(masks="SegmentationClass").counts()["labeled"] == 3


def blurred(mask):
    return Image.fromarray(np.uint8(mask > 0) * 255).filter(ImageFilter.GaussianBlur(1))


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("1.png", lambda mask: Image.fromarray(mask[:30]), r"1\.png is 48 x 30, .* is 48 x 36"),
        ("9.png", Image.fromarray, r"9\.png has no image"),
        ("2.jpg", Image.fromarray, r"2\.jpg is a JPEG"),
        ("1.png", blurred, r"1\.png is blurred"),
        ("1.png", lambda mask: scene(1)[0], r"1\.png has [\d,]+ colours"),
        ("1_mask.png", Image.fromarray, "has two masks"),
    ],
)
def test_a_faulty_mask_is_named(name, make, words):
    mask_folders("set", 3, 2)
    make(scene(1)[1]).save(f"set/masks/{name}")
    with pytest.raises(UserError, match=words):
        load()


def test_a_mask_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(decode, "MAX_PIXELS", 1000)
    with pytest.raises(UserError, match=r"0\.png cannot be read: larger than the limit"):
        load(mask_folders("set", 1, 1))


def test_both_layouts_of_splits_and_the_flags_that_name_sets():
    mask_folders("set/Train", 8, 6)
    mask_folders("set/test", 3, 3, start=10)
    mask_folders("pool", 2, 2, start=20)
    expected = {"classes": 3, "labeled": 2, "unlabeled": 6, "validation": 2, "test": 3}
    flags = {"labels": 2, "validation": 2, "unlabeled": "pool"}
    data = load(**flags)
    assert data.counts() == expected
    for split in ("Train", "test"):
        for kind in ("images", "masks"):
            shutil.copytree(f"set/{split}/{kind}", f"other/{kind}/{split}")
    assert load("other", **flags).fingerprints() == data.fingerprints()
    assert (
        load("set/Train", test="other/images/test", **flags).fingerprints() == data.fingerprints()
    )
    assert load("set/Train", test="set/test", **flags).fingerprints() == data.fingerprints()


def with_masks(make, count=4, suffix="png"):
    mask_folders("set", count, 0)
    for i in range(count):
        make(scene(i)[1], i).save(f"set/masks/{i}.{suffix}")


def test_black_and_white_jpeg_masks_are_read_and_others_are_refused():
    with_masks(lambda mask, i: Image.fromarray(255 * np.uint8(mask > 0)), suffix="jpg")
    assert_array_equal(whole(load()), scene(0)[1] > 0)
    with_masks(lambda mask, i: Image.fromarray(np.uint8([0, 128, 255])[mask]), suffix="jpg")
    with pytest.raises(UserError, match="is a JPEG"):
        load()


@pytest.mark.parametrize("step", [1, 300])
def test_instance_numbers_are_not_classes(step):
    def numbered(mask, i):
        objects = np.zeros(mask.shape, np.uint16)
        for number in range(1, 4 + i):
            objects[4:12, 6 * number : 6 * number + 4] = step * number
        return Image.fromarray(objects)

    with_masks(numbered)
    with pytest.raises(UserError, match=r"instance.*--mask_values=instances"):
        load()
    data = load(mask_values="instances")
    assert data.classes == ("background", "object") and whole(data).sum() == 3 * 32
    assert step > 1 or len(load(mask_values="classes").classes) == 7


@pytest.mark.parametrize("values", [(0, 3, 3), (0, 1, 2)])
def test_blurred_indices_stop_the_run_even_if_every_value_has_a_name(values):
    def resized(mask, i):
        small = Image.fromarray(np.uint8(values)[mask][::3, ::3])
        return small.resize((48, 36), Image.Resampling.BILINEAR)

    with_masks(resized)
    Path("set/classes.txt").write_text("\n".join("abcd"[: values[-1] + 1]))
    with pytest.raises(UserError, match=r"\d\.png is blurred"):
        load()
    assert len(load(mask_values="classes").classes) == values[-1] + 1


@pytest.mark.parametrize(
    "text",
    [
        "# classes\nground\nlid\ncap",
        "Classes:\r\nground\r\n\r\nlid\r\ncap\r\n",
        "ground: 0\nlid: 1\ncap: 2",
        "Class names\n0;ground\n1;lid\n2;cap;",
    ],
)
def test_names_never_shift(text):
    mask_folders("set", 3, 3, values=(0, 1, 2))
    Path("set/Classes.txt").write_text(text)
    assert load().classes == ("ground", "lid", "cap")


@pytest.mark.parametrize(
    ("values", "text"),
    [((0, 1, 2), "My parts\nground\nlid\ncap"), ((0, 1, 2), "lid\ncap"), ((0, 1, 3), "a\nb\nc")],
)
def test_names_that_fit_in_two_ways_are_refused(values, text):
    mask_folders("set", 3, 3, values=values)
    Path("set/classes.txt").write_text(text)
    with pytest.raises(UserError, match="Start every line with its value"):
        load()
