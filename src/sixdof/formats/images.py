"""Depth and colour images."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from sixdof.arrays import Bools, Bytes, Floats32
from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath, checked_path, read_bytes, replacing, write_bytes
from sixdof.geometry.camera import MOST_PIXELS, check_image_size, clean_depth
from sixdof.geometry.checks import positive

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg")
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MOST_MASK_PIXELS = 2**30


def read_depth(path: StrPath, depth_scale: float = 1.0) -> Floats32:
    """Depth in millimetres, 0 where missing, from 16-bit or float pixels times `depth_scale`."""
    scale = np.float32(positive("depth_scale", depth_scale))
    depth = clean_depth(read_depth_pixels(path))
    depth *= scale
    return depth


def read_depth_pixels(path: StrPath) -> NDArray[np.uint16] | Floats32:
    """A depth image (PNG, TIFF or NumPy's .npy) before scaling."""
    with located(path):
        data = read_bytes(path)
        with _decoding():
            pixels = _stored_depth(data, path)
        if pixels.ndim == 3:
            raise SixdofError(
                f"the depth image has {pixels.shape[-1]} channels; "
                "use the camera's one-channel, 16-bit or float image"
            )
        if pixels.ndim != 2:
            raise SixdofError(f"the depth has shape {pixels.shape}, expected (height, width)")
        check_image_size(*pixels.shape[::-1])
        return (
            np.asarray(pixels)
            if pixels.dtype == np.uint16 and pixels.flags.carray
            else clean_depth(pixels)
        )


def _stored_depth(data: bytes, path: StrPath) -> NDArray[Any]:
    if data.startswith(_PNG_START):  # Unlike Pillow, this verifies checksums.
        check_image_size(*struct.unpack_from(">II", data, len(_PNG_START)))
        return imagecodecs.png_decode(_critical_chunks(data))
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return np.squeeze(np.load(path, mmap_mode="r", allow_pickle=False))
    if data.startswith(_TIFF_STARTS):
        with _tiff_page(io.BytesIO(data)) as page:
            return page.asarray(maxworkers=1)
    with _opened(io.BytesIO(data)) as image:
        return np.array(image)


def _critical_chunks(png: bytes) -> bytes:
    """Without comments, which may unpack to gigabytes, or transparency, which adds a channel."""
    kept, start, at = [], 0, 8
    while at < len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        if not kind[:1].isupper():
            kept.append(png[start:at])
            start = at + length + 12
        at = len(png) if kind == b"IEND" else at + length + 12
    return b"".join([*kept, png[start:]])


def read_rgb(path: StrPath) -> Bytes:
    """A (height, width, 3) picture. Grey images are repeated over the channels."""
    with located(path), _opened(checked_path(path)) as image:
        if image.mode[0] not in "IF":
            return np.array(image.convert("RGB"))
        grey = np.nan_to_num(np.array(image, np.float32), posinf=0).clip(0, None)
        return np.dstack([(grey * (255 / max(grey.max(), 1))).astype(np.uint8)] * 3)


def read_mask(path: StrPath) -> Bools:
    """The pixels that are neither black nor transparent."""
    with located(path), _opened(checked_path(path)) as image:
        if len(image.getbands()) == 1 and image.mode != "P":
            pixels = np.array(image)
        else:
            rgba = np.array(image.convert("RGBA"))
            pixels = rgba[..., :3].max(axis=2) * (rgba[..., 3] > 0)
        # JPEG leaves faint pixels around a shape.
        return pixels > (pixels.max() / 2 if image.format == "JPEG" else 0)


def read_instance_masks(path: StrPath) -> list[Bools]:
    """One mask, which may be soft; or one for each id or colour of an image of several, in order.

    The background of several is black, or else the commonest value along the border.
    """
    pixels = read_channels(path).astype(np.float64)
    if pixels.shape[2] in (2, 4):
        pixels = pixels[..., :-1] * (pixels[..., -1:] > 0)
    values, ids = np.unique(pixels @ 256.0 ** np.arange(pixels.shape[2])[::-1], return_inverse=True)
    ids = ids.reshape(pixels.shape[:2])
    background = int(np.bincount(np.r_[ids[0], ids[-1], ids[:, 0], ids[:, -1]]).argmax())
    if len(values) <= 2 and not values[0]:
        return [read_mask(path)]
    # An id covers an area. The greys of a soft edge are thin lines or specks.
    counts, middle = np.bincount(ids.ravel()), ids[1:-1, 1:-1]
    even = (
        (middle == ids[:-2, 1:-1])
        & (middle == ids[2:, 1:-1])
        & (middle == ids[1:-1, :-2])
        & (middle == ids[1:-1, 2:])
    )
    is_id = np.bincount(middle[even], minlength=len(counts)) > 0.25 * counts
    is_id[background], counts[background] = False, 0
    if counts[is_id].sum() > 0.97 * counts.sum():
        if (count := int(is_id.sum())) * ids.size > _MOST_MASK_PIXELS:
            raise SixdofError(
                f"{path}: this holds {count:,} masks; the limit at its size is "
                f"{_MOST_MASK_PIXELS // ids.size:,}"
            )
        return [ids == k for k in np.flatnonzero(is_id)]
    brightness = pixels.max(axis=2)
    return [brightness > brightness.max() / 2]


def read_channels(path: StrPath) -> NDArray[Any]:
    """The pixels as they are stored, as (height, width, channels). A palette's are its indices."""
    with located(path), _opened(checked_path(path)) as image:
        pixels = np.atleast_3d(np.array(image))
    return np.nan_to_num(pixels, posinf=0, neginf=0) if pixels.dtype.kind == "f" else pixels


def read_image_size(path: StrPath) -> tuple[int, int]:
    """Width and height, without decoding the pixels."""
    with located(path), Path(path).open("rb") as file:
        if file.peek(4).startswith(_TIFF_STARTS):
            with _tiff_page(file) as page:
                return page.imagewidth, page.imagelength
        with _opened(file) as image:
            return image.size


def write_depth(path: StrPath, depth_mm: ArrayLike, depth_scale: float = 1.0) -> None:
    """Write a 16-bit PNG whose pixels, times `depth_scale`, are millimetres."""
    pixels = np.rint(clean_depth(depth_mm) / positive("depth_scale", depth_scale))
    if pixels.max() > 65535:
        raise SixdofError(
            f"{path}: a depth of {pixels.max() * depth_scale:.0f} mm does not fit in 16 bits "
            f"at depth_scale {depth_scale}; use a larger depth_scale"
        )
    write_bytes(path, encode_png(pixels.astype(np.uint16)))


def write_image(path: StrPath, pixels: Bytes) -> None:
    """Write a colour or grey picture in the format that the name's ending asks for."""
    from PIL import Image

    check_image_name(path)
    with replacing(path) as partial:
        Image.fromarray(pixels).save(partial, quality=92)


def encode_png(pixels: NDArray[Any]) -> bytes:
    """For images by the thousand: ten times as fast as the default, and little larger."""
    png = imagecodecs.PNG
    if pixels.ndim == 3:
        return imagecodecs.png_encode(pixels, level=1, filter=png.FILTER.UP)
    rows = png.FILTER.SUB if pixels.itemsize > 1 else png.FILTER.NONE
    return imagecodecs.png_encode(pixels, level=1, filter=rows, strategy=png.STRATEGY.RLE)


def check_image_name(path: StrPath) -> None:
    if Path(path).suffix.lower() not in IMAGE_SUFFIXES:
        raise SixdofError(f"{path}: end a picture's name in one of {', '.join(IMAGE_SUFFIXES)}")


@contextmanager
def _opened(source: Any) -> Iterator["Image"]:
    from PIL import Image

    with _decoding():
        try:
            image = Image.open(source)
        except Image.DecompressionBombError:
            raise SixdofError(f"the image has over {MOST_PIXELS:,} pixels") from None
        with image:
            if image.format == "EPS":  # Pillow would run it in Ghostscript.
                raise SixdofError("this is PostScript; save the picture as PNG")
            check_image_size(*image.size)
            yield image


@contextmanager
def _tiff_page(file: BinaryIO) -> Iterator[Any]:
    """Pillow cannot open a TIFF of doubles, which is what NumPy's floats are saved as."""
    import tifffile

    with _decoding(), tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        check_image_size(page.imagewidth, page.imagelength)
        if max(page.size, math.prod(page.chunks)) > 4 * MOST_PIXELS:
            raise SixdofError(f"the image or a tile of it has over {MOST_PIXELS:,} pixels")
        if not len(page.dataoffsets) == len(page.databytecounts) == math.prod(page.chunked):
            raise ValueError("strips are missing")
        yield page


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (SixdofError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # Decoders raise all kinds on damaged files.
        reason = str(error).partition(" <_io")[0][:200]
        raise SixdofError(f"the image is damaged or of an unknown kind ({reason})") from None
