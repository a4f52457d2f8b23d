"""The export, the client, and that every image form looks the same to them as to training."""

import io
import json
import re
import subprocess
import sys
import zlib
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2
from tensorflow_serving.config import model_server_config_pb2

from export import client
from mean_teacher_tf.data import cached_files
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.exporting import graph_decode, saved_model, versions
from mean_teacher_tf.tasks.classification import Classification
from tests.helpers import ROOT, as_inference_model, photo
from tests.serving import Server

SHAPE = (16, 16, 3)
PREPROCESSING = Preprocessing(SHAPE, "stretch")
CLASSES = [f"花{i}" for i in range(16 * 16 * 3)]
# A smooth scene without symmetry, and fine detail that only antialiasing removes.
_BLOTCHES = Image.fromarray(np.random.default_rng(0).integers(40, 216, (4, 6, 3), np.uint8))
_DETAIL = 30 * (np.indices((203, 301)).sum(0) % 2 * 2 - 1)[..., None]
SCENE = Image.fromarray(
    (np.asarray(_BLOTCHES.resize((301, 203))) + _DETAIL).clip(0, 255).astype(np.uint8)
)
GREY = SCENE.convert("L")


def turned(orientation, endian="<"):
    """SCENE as a camera held that way stores it, and the options that say so."""
    undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}[orientation]
    exif = Image.Exif()
    exif.endian = endian
    exif[0x010F], exif[0x0112] = "maker", orientation
    return SCENE.transpose(Image.Transpose(undo)), {"exif": exif.tobytes()}


def half_clear(image):
    """An image whose left half is transparent, and how it looks on white."""
    clear, seen = image.convert("RGBA"), image.convert("RGB")
    clear.paste((0, 0, 0, 0), (0, 0, 150, 203))
    seen.paste((255, 255, 255), (0, 0, 150, 203))
    return clear, seen


CLEAR, ON_WHITE = half_clear(SCENE)
DEEP = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
FOUR_COLOURS = SCENE.quantize(4)
FOUR_ON_WHITE = FOUR_COLOURS.copy()
FOUR_ON_WHITE.putpalette([255, 255, 255, *FOUR_COLOURS.getpalette()[3:]])
# file name: (what is saved, how, what it shows)
FORMS = {
    "plain.JPG": (SCENE, {}, SCENE),
    "progressive.jpeg": (SCENE, {"progressive": True}, SCENE),
    "phone.jpg": (turned(6)[0].resize((2030, 3010)), turned(6)[1], SCENE),
    "cmyk.jpg": (SCENE.convert("CMYK"), {}, SCENE),
    "grey.jpg": (GREY, {}, GREY),
    **{f"exif{n}.jpg": (*turned(n, "<>"[n % 2]), SCENE) for n in range(2, 9)},
    **{f"turned.{kind}": (*turned(6), SCENE) for kind in ("png", "webp", "tiff", "heic")},
    **{
        f"plain.{kind}": (SCENE, {}, SCENE) for kind in ("PNG", "webp", "bmp", "gif", "tif", "HEIC")
    },
    **{f"palette.{kind}": (SCENE.quantize(), {}, SCENE.quantize()) for kind in ("png", "bmp")},
    **{f"deep.{kind}": (DEEP, {}, GREY) for kind in ("png", "tiff")},
    **{f"alpha.{kind}": (CLEAR, {}, ON_WHITE) for kind in ("png", "webp", "tiff", "gif")},
    "palette-alpha.png": (CLEAR.quantize(method=2), {}, half_clear(CLEAR.quantize(method=2))[1]),
    "grey-alpha.png": (CLEAR.convert("LA"), {}, ON_WHITE.convert("L")),
    "bilevel.png": (GREY.convert("1"), {}, GREY.convert("1")),
    "four-bit.png": (SCENE.quantize(16), {}, SCENE.quantize(16)),
    "two-bit-alpha.png": (FOUR_COLOURS, {"transparency": 0}, FOUR_ON_WHITE),
    "colour-key.png": (CLEAR.convert("RGB"), {"transparency": (0, 0, 0)}, ON_WHITE),
    "grey-key.png": (CLEAR.convert("L"), {"transparency": 0}, ON_WHITE.convert("L")),
    **{f"plain.{kind}": (SCENE, {}, SCENE) for kind in ("avif", "ppm")},
    "xmp-only.webp": (SCENE, {"xmp": b'<x tiff:Orientation="6"/>'}, SCENE),
    "wide.png": (SCENE.resize((21_000, 32)), {}, SCENE),
    "bands.png": (CLEAR.resize((2408, 1015), 0), {"compress_level": 1}, ON_WHITE),
    "turned.avif": (*turned(6), SCENE),
    "deep.pgm": (DEEP, {}, GREY),
    "negative.tiff": (Image.fromarray(~np.asarray(DEEP)), {"tiffinfo": {262: 0}}, GREY),
    "stated.tiff": (Image.fromarray(np.asarray(DEEP) >> 6), {"tiffinfo": {281: 1023}}, GREY),
    "cmyk.tiff": (SCENE.convert("CMYK"), {}, SCENE),
    "animated.gif": (SCENE, {"save_all": True, "append_images": [GREY]}, SCENE),
}


@pytest.fixture(scope="module")
def mirror():
    """A classifier whose "probabilities" are the pixels that it was given."""
    return as_inference_model(SHAPE, keras.layers.Rescaling(1.0), keras.layers.Flatten())


def publish(mirror, folder):
    return versions.publish(
        folder, lambda path: saved_model.write(mirror, Classification(CLASSES), PREPROCESSING, path)
    )


@pytest.fixture(scope="module")
def version(mirror, tmp_path_factory):
    return publish(mirror, tmp_path_factory.mktemp("export"))


@pytest.fixture(scope="module")
def server(version):
    return Server(version)


@pytest.mark.parametrize("name", FORMS)
def test_training_predict_and_serving_see_the_same_image(name, mirror, server):
    image, options, shown = FORMS[name]
    image.save(name, **options)
    path = str(Path(name).absolute())
    trained = (
        cached_files.read([Record(path)], LabelStore(), PREPROCESSING, [])
        .images[:]
        .ravel()
        .astype(float)
    )
    predicted = mirror.predict(decode.read(path, PREPROCESSING)[None]).probabilities[0]
    served = server.run(image_bytes=[client.servable(Path(name))])["probabilities"][0]
    truth = shown.convert("RGB").resize((16, 16), Image.Resampling.BILINEAR)
    assert np.abs(trained - np.ravel(truth)).mean() < 2.5  # lossy formats lose a little
    assert (predicted == trained).all()
    assert np.abs(served - trained).mean() < 1 and np.abs(served - trained).max() <= 6


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA"])
def test_sixteen_bits_in_every_channel(mode, server):
    CLEAR.convert(mode).save("eight.png")
    deep = np.asarray(CLEAR.convert(mode)).astype(np.uint16) * 257
    tf.io.write_file("deep.png", tf.io.encode_png(deep))
    expected = decode.read("eight.png", PREPROCESSING).ravel()
    assert (decode.read("deep.png", PREPROCESSING).ravel() == expected).all()
    served = server.run(image_bytes=[Path("deep.png").read_bytes()])["probabilities"][0]
    assert np.abs(served - expected).max() <= 2


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_twelve_bits_in_sixteen_look_as_eight_would(mode):
    eight = np.atleast_3d(CLEAR.convert(mode))
    Image.fromarray(eight.squeeze()).save("eight.png")
    deep = eight * np.array([16, 16, 16, 257], np.uint16)[: len(mode)]
    tf.io.write_file("deep.png", tf.io.encode_png(deep))
    preprocessing = Preprocessing(SHAPE, "stretch", cached_files.bits_in_use(["deep.png"]))
    expected = decode.read("eight.png", preprocessing)
    assert preprocessing.bits == 12 and (decode.read("deep.png", preprocessing) == expected).all()
    served = graph_decode.decode(tf.io.read_file("deep.png"), preprocessing).numpy().astype(int)
    assert np.abs(served - expected).max() <= 2


@st.composite
def image_files(draw):
    """JPEG and PNG files, with the oddities that cameras and editors leave in them."""
    kind = draw(st.sampled_from(["JPEG", "PNG"]))
    modes = ["RGB", "L", "CMYK"] if kind == "JPEG" else ["RGB", "L", "P", "1", "RGBA", "LA"]
    image = CLEAR.resize(draw(st.tuples(*[st.integers(24, 63)] * 2))).convert("RGBA")
    mode = draw(st.sampled_from(modes))
    image = image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)
    exif = turned(draw(st.integers(2, 8)), draw(st.sampled_from("<>")))[1]["exif"]
    file = io.BytesIO()
    if kind == "PNG":
        image.save(file, kind)
        block = b"eXIf" + draw(st.sampled_from([exif, exif[6:], b"damaged"]))
        chunk = (len(block) - 4).to_bytes(4) + block + zlib.crc32(block).to_bytes(4)
        at = draw(st.sampled_from([33, -12]))
        contents = file.getvalue()[:at] + chunk + file.getvalue()[at:]
        return contents[: len(contents) - draw(st.sampled_from([0, 3, 6, 12]))]
    image.save(file, kind, exif=exif, progressive=draw(st.booleans()), comment=b"first")
    stray = draw(st.sampled_from([b"", b"\0\7\0", b"\xff\xff", b"\xff\0"]))
    contents = file.getvalue().replace(b"\xff\xe1", b"\xff\xfe\0\3x" + stray + b"\xff\xe1", 1)
    if draw(st.booleans()):
        contents = contents.replace(b"Adobe", b"Other")
    return draw(st.sampled_from([contents, contents[:-2], contents + b"a trailer"]))


@settings(max_examples=200)
@given(contents=image_files())
def test_training_and_serving_agree_on_generated_files(contents, server, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "generated"
    path.write_bytes(contents)
    served = server.run(image_bytes=[contents])["probabilities"][0]
    difference = np.abs(served - decode.read(str(path), PREPROCESSING).ravel())
    assert difference.mean() < 1 and difference.max() <= 6


def test_an_empty_batch_gets_an_empty_answer(server):
    assert server.run(image_bytes=[])["probabilities"].shape == (0, len(CLASSES))
    assert server.run("pixels", images=np.zeros((0, *SHAPE), np.uint8))["class_id"].shape == (0,)


@pytest.mark.parametrize(("framing", "margin"), [("crop", 0), ("inset", 203 / 16)])
def test_a_grey_model_that_crops_sees_the_same_image_too(framing, margin):
    SCENE.save("colour.png")
    preprocessing = Preprocessing((16, 16, 1), framing)
    served = graph_decode.decode(tf.io.read_file("colour.png"), preprocessing).numpy().astype(int)
    assert np.abs(served - decode.read("colour.png", preprocessing)).max() <= 2
    box = 49 + margin, margin, 252 - margin, 203 - margin
    centre = GREY.resize((16, 16), Image.Resampling.BILINEAR, box)
    assert np.abs(served[..., 0] - centre).max() <= 2


def encoded(image, kind):
    contents = io.BytesIO()
    image.save(contents, kind)
    return contents.getvalue()


@pytest.mark.parametrize("kind", ["BMP", "GIF", "WEBP", "TIFF", "empty", "cut", "huge"])
def test_anything_else_is_an_error_and_never_an_answer(kind, server):
    contents, words = {
        "empty": lambda: (b"", "JPEG or PNG"),
        "cut": lambda: (encoded(SCENE, "JPEG")[:2000], "JPEG data"),
        "huge": lambda: (encoded(Image.new("1", (11_000, 11_000)), "PNG"), "the limit is"),
    }.get(kind, lambda: (encoded(SCENE.quantize(), kind), "JPEG or PNG"))()
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        server.run(image_bytes=[contents])


def test_no_xla(server):
    graph = server.graph.graph_def
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    assert not any(node.attr["_XlaMustCompile"].b for node in nodes)


def test_the_warm_up_requests_all_succeed(version, server):
    records = tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests"))
    logs = [prediction_log_pb2.PredictionLog.FromString(record.numpy()) for record in records]
    requests = [log.predict_log.request for log in logs]
    assert {each.model_spec.signature_name for each in requests} == {"serving_default", "pixels"}
    for request in requests:
        assert set(server.Predict(request).outputs) == {
            "probabilities",
            "class_id",
            "class_name",
            "unfamiliar",
        }


def test_a_version_appears_whole_under_the_next_number(mirror, monkeypatch):
    Path("models/7").mkdir(parents=True)

    def fail(*_):
        assert versions.existing(Path("models")) == [7]
        raise OSError

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(saved_model, "_write_warmup", fail)
        publish(mirror, Path("models"))
    assert publish(mirror, Path("models")) == Path("models/8")
    assert sorted(path.name for path in Path("models").iterdir()) == ["7", "8"]


def test_the_guides_requests_and_the_client(server):
    guide = (ROOT / "export/README.md").read_text()
    photo(Path("photo.jpg"), "red", 0)
    photo(Path("scan.tiff"), "blue", 1)
    expected = server.run(image_bytes=[Path("photo.jpg").read_bytes()])["class_name"][0].decode()
    with server.over_http() as address:
        (curl,) = [
            each for each in re.findall(r"```sh\n(.*?)```", guide, re.DOTALL) if "curl" in each
        ]
        answer = subprocess.check_output(["sh", "-c", curl.replace("127.0.0.1:8501", address)])
        assert json.loads(answer)["predictions"][0]["class_name"] == expected
        url = f"--url={client.URL.replace('127.0.0.1:8501', address)}"
        command = [
            sys.executable,
            ROOT / "export/client.py",
            url,
            "photo.jpg",
            "no.jpg",
            "scan.tiff",
        ]
        done = subprocess.run(command, capture_output=True, text=True)
    assert [line.split("\t")[0] for line in done.stdout.splitlines()] == ["photo.jpg", "scan.tiff"]
    assert expected in done.stdout and done.returncode == 1 and done.stderr.startswith("no.jpg")
    with server.over_grpc() as address:
        (code,), names = re.findall(r"```python\n(.*?)```", guide, re.DOTALL), {}
        exec(code.replace("127.0.0.1:8500", address), names)
    assert names["name"] == expected


def test_the_model_config_is_valid():
    text = (ROOT / "export/models.config").read_text()
    (model,) = text_format.Parse(
        text, model_server_config_pb2.ModelServerConfig()
    ).model_config_list.config
    assert f"/models/{model.name}:predict" in client.URL
