"""A program that reads an image from its input, and writes a small WebP of it to its output.

Its one argument is the thumbnail's longer side. It imports nothing of ours, so it starts quickly.
"""

import io
import sys

from PIL import AvifImagePlugin, Image, ImageOps

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "AVIF")
_MOST_PIXELS = 50_000_000
_MOST_MEMORY = 1024**3


def _thumbnail(data: bytes, side: int) -> bytes:
    image: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
    if image.mode == "I;16":
        image = image.point(lambda value: value / 256).convert("L")
    elif image.mode in ("1", "P") or "transparency" in image.info:
        # Pillow would not blend the pixels of these.
        image = image.convert("RGBA")
    image.thumbnail((side, side))
    ImageOps.exif_transpose(image).save(written := io.BytesIO(), "WEBP", method=2)
    return written.getvalue()


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        # An AVIF's frame may be larger than its header says.
        if not 0 <= resource.getrlimit(resource.RLIMIT_DATA)[0] < _MOST_MEMORY:
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    # Pillow refuses an image at twice this.
    Image.MAX_IMAGE_PIXELS = _MOST_PIXELS // 2
    sys.stdout.buffer.write(_thumbnail(sys.stdin.buffer.read(), int(sys.argv[1])))
