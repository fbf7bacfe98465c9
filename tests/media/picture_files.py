"""Builds picture files byte by byte, and renders them as a colour-managed viewer does."""

import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageCms


def encoded(pixels, kind, **options):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, **options)
    return stream.getvalue()


def written(folder, content, name="in"):
    (folder / name).write_bytes(content)
    return folder / name


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_with(pixels, *chunks):
    """Returns a PNG file with these chunks inserted after IHDR."""
    plain = encoded(pixels, "PNG")
    return plain[:33] + b"".join(chunks) + plain[33:]


def segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def segments_of(jpeg, marker):
    """Yields the payload of each segment with this marker, up to the first scan."""
    offset = 2
    while jpeg[offset + 1] != 0xDA:
        size = int.from_bytes(jpeg[offset + 2 : offset + 4], "big")
        if jpeg[offset + 1] == marker:
            yield jpeg[offset + 4 : offset + 2 + size]
        offset += 2 + size


def fixed_point(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


D50 = fixed_point(0.9642, 1, 0.8249)


def icc_profile(kind, space, connection, tags):
    tags = {b"wtpt": b"XYZ \0\0\0\0" + D50, **tags}
    start = 132 + 12 * len(tags)
    table, data = b"", b""
    for name, content in tags.items():
        table += name + struct.pack(">II", start + len(data), len(content))
        data += content + bytes(-len(content) % 4)
    header = struct.pack(">III", start + len(data), 0, 0x02100000) + kind + space + connection
    header = (header.ljust(36, b"\0") + b"acsp").ljust(68, b"\0") + D50
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + data


def grey_profile(gamma):
    curve = b"curv\0\0\0\0" + struct.pack(">IH", 1, round(gamma * 256))
    return icc_profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": curve})


def press_profile():
    """Returns a CMYK profile whose colours are far duller than those of an unmanaged conversion."""
    ramp = bytes(range(256))
    inks = np.indices((2, 2, 2, 2)).reshape(4, -1).T
    lab = [255, 128, 128] + inks @ [[-60, -30, -40], [-60, 60, 0], [-10, 0, 70], [-125, -30, -30]]
    table = b"mft1\0\0\0\0\4\3\2\0" + fixed_point(*np.eye(3).flat)
    table += ramp * 4 + lab.astype(np.uint8).tobytes() + ramp * 3
    return icc_profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": table})


def displayed(image):
    """Returns the pixels in sRGB, applying any ICC profile."""
    if not image.info.get("icc_profile"):
        return np.asarray(image.convert("RGB"))
    own = io.BytesIO(image.info["icc_profile"])
    srgb = ImageCms.createProfile("sRGB")
    flags = 0 if image.mode == "CMYK" else ImageCms.Flags.NOOPTIMIZE
    return np.asarray(ImageCms.profileToProfile(image, own, srgb, outputMode="RGB", flags=flags))
