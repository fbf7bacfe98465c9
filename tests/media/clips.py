"""In-memory Y4M clips, and a helper that interrupts a run with Ctrl-C."""

import os
import pty
import signal
import subprocess
import time
from dataclasses import dataclass

import numpy as np

CHROMA = {"420": (2, 2), "422": (1, 2), "444": (1, 1), "411": (1, 4)}


def plane_shapes(space, width, height):
    if space.startswith("mono"):
        return [(height, width)]
    rows, columns = CHROMA[space[:3]]
    chroma = (-(-height // rows), -(-width // columns))
    return [(height, width), chroma, chroma] + [(height, width)] * space.endswith("alpha")


def bits_of(space):
    depth = space.removeprefix("mono") if space.startswith("mono") else space[4:] if space[3:4] == "p" else ""
    return int(depth) if depth.isdigit() else 8


@dataclass
class Clip:
    tags: list
    frames: list
    """Each frame is a list of planes."""

    @classmethod
    def make(cls, frames, space="420jpeg", more="F25:1"):
        height, width = frames[0][0].shape
        return cls([f"W{width}", f"H{height}", f"C{space}", *more.split()], frames)

    @classmethod
    def flat(cls, colours, width=16, height=8, more="F25:1"):
        shapes = plane_shapes("420", width, height)
        frames = [
            [np.full(shape, code) for shape, code in zip(shapes, colour, strict=True)] for colour in colours
        ]
        return cls.make(frames, more=more)

    @classmethod
    def greys(cls, levels, **options):
        return cls.flat([(level, 128, 128) for level in levels], more="F25:1 XCOLORRANGE=FULL", **options)

    @classmethod
    def noise(cls, space="420jpeg", width=32, height=18, count=2, more="F25:1"):
        """Makes a clip of random colours that lie within the RGB gamut."""
        random, step = np.random.default_rng(0), 2 ** (bits_of(space) - 8)
        ranges = [(70, 180), (116, 140), (116, 140), (0, 256)]
        shapes = list(zip(plane_shapes(space, width, height), ranges, strict=False))
        frames = [
            [random.integers(low * step, high * step, shape) for shape, (low, high) in shapes]
            for _ in range(count)
        ]
        return cls.make(frames, space, more)

    @classmethod
    def parse(cls, content):
        line, _, rest = content.partition(b"\n")
        clip = cls(line.decode().split()[1:], [])
        while rest:
            assert rest.startswith(b"FRAME\n")
            rest, planes = rest[6:], []
            for shape in plane_shapes(clip.tag("C"), int(clip.tag("W")), int(clip.tag("H"))):
                plane = np.frombuffer(rest, clip.type(), shape[0] * shape[1])
                rest = rest[plane.nbytes :]
                planes.append(plane.reshape(shape).astype(int))
            clip.frames.append(planes)
        return clip

    def tag(self, start):
        return next(tag.removeprefix(start) for tag in self.tags if tag.startswith(start))

    def type(self):
        return np.uint8 if bits_of(self.tag("C")) == 8 else np.dtype("<u2")

    def __bytes__(self):
        frames = (
            b"FRAME\n" + b"".join(p.astype(self.type()).tobytes() for p in planes) for planes in self.frames
        )
        return " ".join(["YUV4MPEG2", *self.tags]).encode() + b"\n" + b"".join(frames)

    def colours(self):
        """Returns the code values of each frame's first pixel."""
        return [tuple(int(plane[0, 0]) for plane in planes) for planes in self.frames]

    def levels(self):
        return [colour[0] for colour in self.colours()]

    def distance(self, other):
        pairs = zip(self.frames, other.frames, strict=True)
        return max(np.abs(a - b).max() for ours, theirs in pairs for a, b in zip(ours, theirs, strict=True))


def interrupt(command, clip, output):
    """Pipes in all but the last byte, sends SIGINT once progress has caught up, and returns stderr."""
    screen, terminal = pty.openpty()
    with subprocess.Popen([*command, "-", output], stdin=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        process.stdin.write(bytes(clip)[:-1])
        process.stdin.flush()
        text = b""
        while f"{len(clip.frames) - 1} frames".encode() not in text:
            text += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        # Wine cannot cancel a read of a Unix pipe.
        if os.environ.get("IMPASTO_PROGRAM", "").endswith(".exe"):
            time.sleep(1)
            process.stdin.close()
        assert process.wait(timeout=60) == 130
    return (text + os.read(screen, 4096)).decode()
