"""With the built-in model `mini`, whose extractor is downloaded from the Hugging Face hub."""

import os
import signal
import socket
import subprocess
import sys
import threading

import mcnoc
import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image, ImageDraw


@pytest.fixture(scope="module")
def captioner():
    return mcnoc.Captioner("mini", only="UAV", device="cpu")


@pytest.fixture
def photo(tmp_path):
    """It is stored on its side, as a camera would."""
    image = Image.new("RGB", (320, 240), "skyblue")
    ImageDraw.Draw(image).ellipse((20, 30, 140, 150), "orange")
    exif = Image.Exif()
    exif[0x0112] = 6
    image.save(tmp_path / "my photo.png", exif=exif)
    return tmp_path / "my photo.png"


def test_a_path_its_bytes_and_its_pil_image_get_one_caption(captioner, photo):
    inputs = [photo, str(photo), photo.read_bytes(), bytearray(photo.read_bytes()), Image.open(photo)]
    first, *others = captioner.caption_all(inputs, {"decode.threshold": 0})
    assert "UAV" in first.text and [own.name for own in first.objects] == ["uav"]
    assert all((own.text, own.objects) == (first.text, first.objects) for own in others)
    assert captioner.caption(photo, {"decode.threshold": 1}).objects == []


def test_a_collection_is_captioned_once_and_its_broken_photo_gets_a_row(captioner, photo, tmp_path):
    (tmp_path / "broken.jpg").write_text("no photo")
    assert captioner.caption_collection(tmp_path, tmp_path / "captions.parquet") == (1, 0, 1)
    assert captioner.caption_collection(tmp_path, tmp_path / "captions.parquet") == (0, 1, 1)
    broken, sound = pyarrow.parquet.read_table(tmp_path / "captions.parquet").to_pylist()
    assert broken["error"] and (sound["file"], sound["caption"]) == (photo.name, captioner.caption(photo).text)


def test_ctrl_c_is_heard_while_a_model_downloads(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(120)
        hub = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "", "no_proxy": "127.0.0.1"}
        hub["HF_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        script = "import signal, mcnoc; signal.signal(signal.SIGINT, signal.default_int_handler); mcnoc.Captioner()"
        child = subprocess.Popen(
            [sys.executable, "-c", script], env=os.environ | hub, stderr=subprocess.PIPE, text=True
        )
        try:
            with silent.accept()[0]:
                child.send_signal(signal.SIGINT)
                assert "KeyboardInterrupt" in child.communicate(timeout=50)[1]
        finally:
            child.kill()


def test_wide_greys_and_arrays_are_the_scene_that_they_show(captioner, photo):
    colours = np.asarray(Image.open(photo))
    greys = np.asarray(Image.open(photo).convert("L"))
    wide = greys.astype(np.uint16) * 257
    big_endian = Image.frombytes("I;16B", (320, 240), wide.astype(">u2").tobytes())

    def seen(*photos):
        return [own.explanation["regions"] for own in captioner.caption_all(photos)]

    first, *others = seen(Image.fromarray(wide), Image.fromarray(wide.astype(np.int32)), big_endian, wide, greys / 255)
    assert all(other == first for other in others) and [first] == seen(Image.fromarray(greys))
    assert seen(colours) == seen(Image.fromarray(colours)) != [first]
    with pytest.raises(ValueError, match="shape"):
        captioner.caption(colours.transpose(2, 0, 1))


def test_other_threads_run_while_it_captions(captioner, photo):
    # With this interval, the counting thread gets the GIL only if the caption gives it up.
    counts = []
    done = threading.Event()

    def count():
        while not done.wait(0.001):
            counts.append(1)

    data = photo.read_bytes()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(600)
    try:
        threading.Thread(target=count).start()
        before = len(counts)
        captioner.caption(data)
        assert len(counts) > before
    finally:
        done.set()
        sys.setswitchinterval(interval)


def test_bad_input_is_named(captioner, photo):
    with pytest.raises(mcnoc.McnocError, match="photo 1: it is not a"):
        captioner.caption_all([photo, b"text"])
    with pytest.raises(mcnoc.McnocError, match="gone.jpg"):
        captioner.caption("gone.jpg")
    with pytest.raises(mcnoc.McnocError, match="decode.beam"):
        captioner.caption(photo, {"decode.beam": 0})
    with pytest.raises(TypeError, match="not int"):
        captioner.caption(3)


def test_text_becomes_triplets_and_a_manual_becomes_arrow(tmp_path, caplog):
    assert mcnoc.parse("a drone flies over a field") == [("drone", "fly over", "field")]
    assert mcnoc.parse("The nurse who pushed the wheelchair smiled.") == [("nurse", "push", "wheelchair")]
    assert mcnoc.parse("A cat was on a bed.", {"parser.prose": "linear", "parser.encoder": "absent"}) == [
        ("cat", "on", "bed")
    ]
    assert mcnoc.parse(["", "a cat on a bed"]) == [[], [mcnoc.Triplet("cat", "on", "bed")]]

    (tmp_path / "manual.csv").write_text("subject,relation,object,count\ndrone,above,grass,3\nyeti,on,snow,\n")
    (tmp_path / "objects.toml").write_text("[drone]\n")
    assert mcnoc.read_manual(tmp_path / "manual.csv")["count"].to_pylist() == [3, 0]
    own = mcnoc.Captioner("mini", objects=tmp_path / "objects.toml", manual=tmp_path / "manual.csv", only_manual=True)
    assert own.manual().to_pylist() == [
        {"subject": "drone", "relation": "above", "object": "grass", "count": 3, "sources": ["user"]}
    ]
    assert "does not know `yeti`" in caplog.text
