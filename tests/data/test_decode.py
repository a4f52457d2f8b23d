"""Decoding one file. tests/exporting covers the forms that are served too."""

import gc
import io
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFile

from export import client
from mean_teacher_tf.base import parallel
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.runs.migrations.format_1_data import Format1Preprocessing
from tests.helpers import class_folders, importing_the_checkout, load, photo

PREPROCESSING = Preprocessing((16, 16, 3), "stretch")
GREY = np.random.default_rng(0).integers(0, 256, (16, 16), np.uint8)


def test_a_set_has_one_range_so_that_a_dark_image_stays_dark():
    bright = np.tile(GREY, (4, 4)).astype(np.uint16) * 4
    bright[0, 0] = 65535  # a stuck pixel
    for name, pixels in (("bright", bright), ("dark", bright.T // 4)):
        Path("set", name).mkdir(parents=True)
        Image.fromarray(pixels).save(f"set/{name}/a.tiff")
    data = load(dataset="set")
    means = data.train.images[np.argsort(data.train.labels)].mean((1, 2, 3))
    assert data.preprocessing.bits == 10 and means == pytest.approx(
        [GREY.mean(), GREY.mean() / 4], abs=2
    )


def test_a_stray_file_of_the_full_range_does_not_darken_the_others():
    for i in range(5):
        Path(f"set/{i % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(GREY, 3 * i).astype(np.uint16) * (16 if i else 257)).save(
            f"set/{i % 2}/{i}.png"
        )
    data = load(dataset="set")
    assert data.preprocessing.bits == 12 and [each.kind for each in data.problems] == ["too bright"]


def test_a_range_that_the_file_states_is_used():
    Path("a.pgm").write_bytes(b"P5 16 16 1020\n" + (GREY.astype(">u2") * 4).astype(">u2").tobytes())
    assert decode.bits_used("a.pgm") == 0
    assert (decode.read("a.pgm", Preprocessing((16, 16, 1), bits=12))[..., 0] == GREY).all()


@pytest.mark.parametrize("order", "<>")
def test_twelve_bit_colour_in_a_tiff_keeps_its_low_bytes(order):
    colour = np.stack([GREY, GREY.T, GREY[::-1]], -1)
    values = (colour.astype(int) * 16).astype(f"{order}u2").tobytes()
    tags = {256: 16, 257: 16, 258: 16, 262: 2, 273: 8, 277: 3, 278: 16, 279: len(values)}
    fields = b"".join(struct.pack(f"{order}HHII", tag, 4, 1, value) for tag, value in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(values))
    Path("a.tif").write_bytes(start + values + struct.pack(f"{order}H", 8) + fields + bytes(4))
    assert decode.bits_used("a.tif") == 12
    assert (decode.read("a.tif", Preprocessing((16, 16, 3), bits=12)) == colour).all()
    assert (decode.read("a.tif", Format1Preprocessing((16, 16, 3))) == colour >> 4).all()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 4}])
def test_a_jpeg_may_lack_its_end_marker_but_no_part_of_its_image(options):
    Image.fromarray(GREY).resize((200, 200)).convert("RGB").save("whole.jpg", **options)
    contents = Path("whole.jpg").read_bytes()
    Path("open.jpg").write_bytes(contents[:-2])
    assert (decode.read("open.jpg", PREPROCESSING) == decode.read("whole.jpg", PREPROCESSING)).all()
    for share in (0.2, 0.5, 0.7, 0.9):
        Path("cut.jpg").write_bytes(contents[: int(share * len(contents))])
        with pytest.raises(decode.Unreadable, match=r"truncated|broken"):
            decode.read("cut.jpg", PREPROCESSING)


def test_the_heic_codec_is_loaded_only_for_a_heic_file():
    for name in ("a.png", "a.heic"):
        Image.fromarray(GREY).save(name)
    code = """
import pathlib, sys
from export import client
from mean_teacher_tf.data.images import formats
read = {"product": formats.opened, "client": client.servable}[sys.argv[1]]
for name in ("a.png", "a.heic"):
    read(pathlib.Path(name))
    print("pillow_heif" in sys.modules)
"""
    for reader in ("product", "client"):
        command = [sys.executable, "-c", code, reader]
        assert subprocess.check_output(command, env=importing_the_checkout()).split() == [
            b"False",
            b"True",
        ]


def test_heic_is_read_itself_and_not_its_preview():
    Image.fromarray(GREY).resize((256, 256)).convert("RGB").save("a.heic", thumbnails=[64])
    with Image.open("a.heic") as image:
        whole = np.asarray(PREPROCESSING.resize(image.convert("RGB")))
    assert (decode.read("a.heic", PREPROCESSING) == whole).all()
    assert (
        decode.read("a.heic", Format1Preprocessing(PREPROCESSING.shape, "stretch")) != whole
    ).any()


def test_a_file_that_failed_holds_no_memory():
    png = io.BytesIO()
    Image.fromarray(np.tile(GREY, (9, 7))).save(png, "PNG", compress_level=0)
    Path("cut.png").write_bytes(png.getvalue()[:9000])
    results = list(decode.read_all(["cut.png"] * 3, PREPROCESSING))
    gc.collect()
    assert all("truncated" in str(each) for each in results)
    assert not [each for each in gc.get_objects() if type(each).__name__ == "PngImageFile"
                and each.size == (112, 144)]  # fmt: skip


def test_large_images_are_decoded_one_at_a_time(monkeypatch):
    budget, seen, fit = parallel.Budget(2000), [], Preprocessing.resize
    monkeypatch.setattr(decode, "_pixel_budget", budget)
    monkeypatch.setattr(
        Preprocessing, "resize", lambda *rest: seen.append(budget.left) or fit(*rest)
    )
    list(decode.read_all([str(photo(Path("a.png"), "red", 0))] * 50, PREPROCESSING))
    assert set(seen) == {2000 - 40 * 30} and budget.left == 2000


def test_running_out_of_memory_is_an_error_and_no_skipped_image(monkeypatch, refused):
    class_folders("set", 1)

    def load_without_memory(_):
        raise OSError("out of memory when reading image file")

    monkeypatch.setattr(ImageFile.ImageFile, "load", load_without_memory)
    assert "Out of memory" in refused("train", "--dataset=set", "--preset=small")


def test_a_tiffs_fourth_band_is_transparency_only_if_it_looks_like_that():
    colours = np.full((8, 8, 3), (10, 60, 200), np.uint8)
    infrared, clear_half = np.arange(64).reshape(8, 8), np.repeat([0, 255], 32).reshape(8, 8)
    for band, choice, corner in (
        (infrared, "auto", colours[0, 0]),
        (infrared, "alpha", 255),
        (clear_half, "auto", 255),
        (clear_half, "ignore", colours[0, 0]),
    ):
        Image.fromarray(np.dstack([colours, band.astype(np.uint8)])).save("a.tif")
        preprocessing = Preprocessing((8, 8, 3), fourth_band=choice)
        assert (decode.read("a.tif", preprocessing)[0, 0] == corner).all()
        if choice == "auto":
            assert decode.unused_parts("a.tif")[2] == (band is infrared)
            sent = decode.read_in_memory(client.servable(Path("a.tif")), preprocessing)
            assert (sent[0, 0] == corner).all()
