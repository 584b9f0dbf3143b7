"""A scanline rasteriser for depth, with the pixel conventions of BOP's OpenGL renderers.

Pixel (col, row) samples the image plane at (col + 0.5, row + 0.5), vertices snap to 1/256 pixel,
both sides of a face are drawn, and depth is perspective-correct.

Edges are watertight: where an edge crosses a row is computed from its upper to its lower end, so
both faces that share it get the same number, and a span covers [left, right).

Most triangles are about a pixel in size, where a plain loop over faces, rows and pixels spends its
time on mispredicted branches. So each of those three levels is a flat loop of its own over a
cache-sized batch, and drops its empty items by not advancing an index. That is twice as fast.
Indices are unsigned, which spares Numba's test for negative ones.
"""

import numpy as np

from sixdof.arrays import Floats, Floats32, Ints
from sixdof.jit import f32, helper, i64, kernel, u32, u64

Window = tuple[int, int, int, int]
"""Left, top, right and bottom; right and bottom are exclusive."""

NEAR_MM = 1e-3
_SUBPIXELS = 256.0
_BATCH = 1024


@kernel
def rasterize(
    columns: Floats,
    faces: Ints,
    K: Floats,
    T_cam_obj: Floats,
    window: Window,
    face_ids: Ints | None,
) -> tuple[Floats32, int, int]:
    """Depth (0 for background) over the mesh's box within `window`, and that box's left and top.

    `face_ids`, if given, has room for the window and receives the face of each drawn pixel of the
    box, row by row. Without it, that work is not even compiled.
    """
    points = _to_camera(columns, T_cam_obj)
    behind = 0
    for i in range(points.shape[1]):
        behind += points[2, i] < NEAR_MM
    if behind:
        points, faces = _clip_at_near_plane(points, faces)
    screen, keys, (left, top, right, bottom) = _to_screen(points, K, window)
    image = np.zeros((max(bottom - top, 0), max(right - left, 0)), np.float32)
    if image.size:
        _draw(screen, keys, faces, left, top, image, face_ids)
    for row in range(image.shape[0]):
        for col in range(image.shape[1]):
            image[row, col] = f32(1) / image[row, col] if image[row, col] > 0 else 0
    return image, left, top


@helper
def _to_camera(columns: Floats, T: Floats) -> Floats:
    points = np.empty(columns.shape)
    for axis in range(3):
        a, b, c, d = T[axis, 0], T[axis, 1], T[axis, 2], T[axis, 3]
        for i in range(columns.shape[1]):
            points[axis, i] = a * columns[0, i] + b * columns[1, i] + c * columns[2, i] + d
    return points


@helper
def _clip_at_near_plane(points: Floats, faces: Ints) -> tuple[Floats, Ints]:
    """The points with those on the near plane added, and the faces of what lies beyond it.

    Each face has a fourth number: the face that it was cut from.
    """
    count = points.shape[1]
    straddling = 0
    for f in range(len(faces)):
        ahead = 0
        for corner in range(3):
            ahead += points[2, faces[f, corner]] >= NEAR_MM
        straddling += 0 < ahead < 3
    out = np.empty((3, count + 2 * straddling))
    for i in range(count):
        out[0, i], out[1, i], out[2, i] = points[0, i], points[1, i], max(points[2, i], NEAR_MM)
    clipped = np.empty((len(faces) + straddling, 4), np.int32)
    polygon = np.empty(4, np.int32)
    kept = 0
    for f in range(len(faces)):
        size = 0
        for corner in range(3):
            a, b = faces[f, corner], faces[f, (corner + 1) % 3]
            if points[2, a] >= NEAR_MM:
                polygon[size] = a
                size += 1
            if (points[2, a] >= NEAR_MM) != (points[2, b] >= NEAR_MM):
                if points[2, a] < NEAR_MM:  # The same way round for both faces of the edge.
                    a, b = b, a
                share = (NEAR_MM - points[2, a]) / (points[2, b] - points[2, a])
                for axis in range(2):
                    out[axis, count] = points[axis, a] + share * (points[axis, b] - points[axis, a])
                out[2, count] = NEAR_MM
                polygon[size] = count
                size += 1
                count += 1
        for k in range(2, size):
            clipped[kept, 0], clipped[kept, 1] = polygon[0], polygon[k - 1]
            clipped[kept, 2], clipped[kept, 3] = polygon[k], f
            kept += 1
    return out, clipped[:kept]


@helper
def _to_screen(points: Floats, K: Floats, window: Window) -> tuple[Floats, Ints, Window]:
    """Each point's (x, y, 1/z), with samples at whole x and y; its sort key; and their box.

    A key is the first row at or below the point, times 2^32, plus the point's index.
    """
    count = points.shape[1]
    screen, keys = np.empty((3, count)), np.empty(count, np.int64)
    cols = np.empty(count, np.int32)
    fx, skew, cx, fy, cy = K[0, 0], K[0, 1], K[0, 2] - 0.5, K[1, 1], K[1, 2] - 0.5
    left, top, right, bottom = window
    for i in range(count):
        screen[2, i] = 1 / points[2, i]
    for i in range(count):
        x = (fx * points[0, i] + skew * points[1, i]) * screen[2, i] + cx
        screen[0, i] = np.rint(x * _SUBPIXELS) / _SUBPIXELS
    for i in range(count):
        screen[1, i] = np.rint((fy * points[1, i] * screen[2, i] + cy) * _SUBPIXELS) / _SUBPIXELS
    for i in range(count):
        cols[i] = _first_sample(screen[0, i], left, right)
        keys[i] = _first_sample(screen[1, i], top, bottom) << 32 | i
    left, top, right, bottom = right, bottom, left, top
    for i in range(count):
        left, right = min(left, cols[i]), max(right, cols[i])
        top, bottom = min(top, keys[i] >> 32), max(bottom, keys[i] >> 32)
    return screen, keys, (left, top, right, bottom)


@helper
def _first_sample(position: float, low: int, high: int) -> int:
    sample = np.ceil(position)
    sample = sample if sample > low else float(low)
    return int(sample if sample < high else float(high))


@helper
def _draw(
    screen: Floats,
    keys: Ints,
    faces: Ints,
    left: int,
    top: int,
    image: Floats32,
    face_ids: Ints | None,
) -> None:
    """Keep the largest 1/z of each pixel."""
    height, width = image.shape
    pixels = image.reshape(height * width)
    capacity = _BATCH + height + 1
    triangles = np.empty((_BATCH + 1, 4), np.int64)  # Three keys from the top; row minus item.
    opens_triangle = np.zeros(capacity, np.uint8)
    span_pixels = np.empty((capacity, 2), np.int64)  # First pixel, length.
    span_values = np.empty((capacity, 2))  # First 1/z, its step.
    if face_ids is not None:
        triangle_faces, span_faces = np.empty(_BATCH + 1, np.int32), np.empty(capacity, np.int32)

    face = 0
    while face < len(faces):
        # Faces to items: one for each row that a face crosses.
        items = kept = 0
        while face < len(faces) and items < _BATCH:
            f, slot = u64(face), u64(kept)
            a, b, c = (
                keys[u32(faces[f, 0])],
                keys[u32(faces[f, 1])],
                keys[u32(faces[f, 2])],
            )
            upper, lower = min(a, b, c), max(a, b, c)
            triangles[slot, 0] = upper
            triangles[slot, 1] = a ^ b ^ c ^ upper ^ lower
            triangles[slot, 2] = lower
            triangles[slot, 3] = (upper >> 32) - items
            if face_ids is not None:
                triangle_faces[slot] = faces[f, 3] if faces.shape[1] > 3 else face
            opens_triangle[u64(items)] = 1
            rows = (lower >> 32) - (upper >> 32)
            items += rows
            kept += rows > 0
            face += 1
        opens_triangle[items] = 0

        # Items to spans: between the long edge m-n and the short edge p-q of that row.
        triangle, spans = -1, 0
        for item in range(items):
            triangle += int(opens_triangle[u64(item)])
            opens_triangle[u64(item)] = 0
            slot = u64(triangle)
            row = triangles[slot, 3] + item
            half = i64(row >= triangles[slot, 1] >> 32)
            m, n = u32(triangles[slot, 0]), u32(triangles[slot, 2])
            p, q = u32(triangles[slot, u64(half)]), u32(triangles[slot, u64(half + 1)])
            long = (row - screen[1, m]) / (screen[1, n] - screen[1, m])
            short = (row - screen[1, p]) / (screen[1, q] - screen[1, p])
            x0 = screen[0, m] + long * (screen[0, n] - screen[0, m])
            x1 = screen[0, p] + short * (screen[0, q] - screen[0, p])
            w0 = screen[2, m] + long * (screen[2, n] - screen[2, m])
            w1 = screen[2, p] + short * (screen[2, q] - screen[2, p])
            start = _first_sample(x0 if x0 < x1 else x1, left, left + width)
            stop = _first_sample(x0 if x0 > x1 else x1, left, left + width)
            step = (w1 - w0) / (x1 - x0)
            slot = u64(spans)
            span_pixels[slot, 0] = (row - top) * width + start - left
            span_pixels[slot, 1] = stop - start
            span_values[slot, 0] = w0 + (start - x0) * step
            span_values[slot, 1] = step
            if face_ids is not None:
                span_faces[slot] = triangle_faces[u64(triangle)]
            spans += stop > start

        if face_ids is not None:
            for span in range(spans):
                for k in range(span_pixels[span, 1]):
                    pixel = u64(span_pixels[span, 0] + k)
                    nearness = span_values[span, 0] + k * span_values[span, 1]
                    if nearness > pixels[pixel]:
                        pixels[pixel], face_ids[pixel] = nearness, span_faces[span]
            continue

        # Spans to pixels: the first of each, then the rest of the few that have more.
        longer = 0
        for span in range(spans):
            slot, out = u64(span), u64(longer)
            first, length = span_pixels[slot, 0], span_pixels[slot, 1]
            value, step = span_values[slot, 0], span_values[slot, 1]
            pixels[u64(first)] = max(pixels[u64(first)], f32(value))
            span_pixels[out, 0], span_pixels[out, 1] = first, length
            span_values[out, 0], span_values[out, 1] = value, step
            longer += length > 1
        for span in range(longer):
            slot = u64(span)
            first, value, step = span_pixels[slot, 0], span_values[slot, 0], span_values[slot, 1]
            for k in range(1, span_pixels[slot, 1]):
                pixel = u64(first + k)
                pixels[pixel] = max(pixels[pixel], f32(value + k * step))
