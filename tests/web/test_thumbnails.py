"""Pages show small pictures of images, and no image can cost the server much."""

import asyncio
import io
import json
import re
import struct
import zlib

import pytest
from PIL import ExifTags, Image
from sqlalchemy import select

from leasewright import App
from leasewright.store import files
from leasewright.store.db.schema import jobs, task_pauses
from leasewright.web import limits, thumbnails
from tests.support.stores import drain
from tests.web.serving import body, caller

pytestmark = pytest.mark.quick


def encoded(mode, colour, kind, size=(800, 400), **options):
    Image.new(mode, size, colour).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def blank_png(side):
    """A whole image, without the memory that Pillow would need to make it."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((side // 8 + 1) * side), 1))
    return b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND", b"")


ON_ITS_SIDE = Image.Exif()
ON_ITS_SIDE[ExifTags.Base.Orientation] = 6
SAVED = {
    "clear.png": encoded("RGBA", (255, 0, 0, 128), "PNG"),
    "deep.png": encoded("I;16", 0x8000, "PNG"),
    "turned.jpg": encoded("CMYK", (0, 255, 255, 0), "JPEG", exif=ON_ITS_SIDE),
    "tiny.gif": encoded("RGB", "red", "GIF", (8, 4)),
    "new.avif": encoded("RGB", "red", "AVIF", (200, 100), speed=10),
    "vast.png": blank_png(8_000),
    "other.png": encoded("RGB", "red", "TIFF", (8, 4)),
    "cut.png": encoded("RGB", "red", "PNG")[:200],
}
app = App()


@app.task
async def draw(job):
    return len([await job.save(name, data) for name, data in SAVED.items()])


@app.task
async def ask(job):
    await job.ask("Is it red?", show=[await job.save("clear.png", SAVED["clear.png"])])


@pytest.fixture(scope="module")
def api(shared_api):
    """Job 1 has the files, job 2 asks about one, and job 3 has failed and paused its task."""
    client = shared_api.client
    for task, args in [("draw", {}), ("ask", {}), ("draw", {"unknown": 1})]:
        client.enqueue(task, args, profile="studio", batch="b")
    asyncio.run(drain(app))

    def add_screenshot(tx):
        files.set_only(tx, 3, files.SCREENSHOT, files.find(tx, 1, files.ARTIFACT, "clear.png"))
        error = json.loads(tx.scalar(select(jobs.c.error).where(jobs.c.id == 3)))
        shown = json.dumps(error | {"screenshot": True})
        tx.run(jobs.update().where(jobs.c.id == 3).values(error=shown))
        pause = {"mode": "paused", "cause": "It broke", "phase": "run", "since": tx.now}
        tx.put(task_pauses, task="draw", jobs="[3]", failures="{}", **pause)

    client._connection.db.write(add_screenshot)
    return shared_api


def picture(answer):
    assert (answer.status_code, answer.headers["content-type"]) == (200, "image/webp")
    return Image.open(io.BytesIO(answer.content))


@pytest.mark.parametrize(
    ("name", "size", "colour"),
    [
        ("clear.png", (100, 50), (255, 0, 0, 128)),
        ("deep.png", (100, 50), (128, 128, 128, 255)),
        ("turned.jpg", (50, 100), (255, 0, 0, 255)),
        ("tiny.gif", (8, 4), (255, 0, 0, 255)),
        ("new.avif", (100, 50), (255, 0, 0, 255)),
    ],
)
def test_a_thumbnail_looks_like_its_image(api, name, size, colour):
    small = picture(api.get(f"/jobs/1/artifacts/{name}?thumbnail=100"))
    assert small.size == size
    assert small.convert("RGBA").getpixel((2, 2)) == pytest.approx(colour, abs=5)


@pytest.mark.parametrize("page", ["/batches/b", "/jobs/1", "/jobs/2", "/"])
def test_pages_ask_for_thumbnails(api, page):
    html = api.get(api.server.url + page).text.replace("&amp;", "&")
    sources = re.findall(r'<img[^>]* src="/api/v1([^"]*)"', html)
    assert sources and all("thumbnail=" in each for each in sources)
    assert max(picture(api.get(sources[0])).size) <= 640


@pytest.mark.parametrize("name", ["vast.png", "other.png", "cut.png"])
def test_an_image_that_is_vast_or_unreadable_has_none(api, name):
    refusal = body(api.get(f"/jobs/1/artifacts/{name}?thumbnail=100"), 404)
    assert "no image that can be read, or has too many pixels" in refusal["detail"]


@pytest.mark.parametrize(
    ("limit", "why"), [("THUMBNAIL_BYTES", "larger than"), ("THUMBNAIL_SECONDS", "not read within")]
)
def test_nor_has_one_that_is_too_large_or_too_slow(api, monkeypatch, limit, why):
    monkeypatch.setattr(limits, limit, 0)
    assert why in body(api.get("/jobs/1/artifacts/clear.png?thumbnail=100"), 404)["detail"]


def test_a_kept_thumbnail_is_not_made_again_and_needs_the_right_to_its_file(api, monkeypatch):
    path = "/jobs/1/artifacts/tiny.gif?thumbnail=100"
    first = api.get(path).headers
    assert first["cache-control"] == "private, no-cache"
    had = {"If-None-Match": first["etag"]}
    assert api.get(path.replace("100", "50"), headers=had).status_code == 200
    monkeypatch.delattr(thumbnails.Thumbnail, "_make")
    assert api.get(path, headers=had).status_code == 304

    token = api.client.tokens.add("outsider", role="viewer", tags=["elsewhere"])
    with caller(api.base_url, headers=had) as other:
        assert other.get(path).status_code == 401
        assert other.get(path, headers={"Authorization": f"Bearer {token}"}).status_code == 404
