"""A virtual X display (Xvfb), with mouse and keyboard input through xdotool."""

import os
import subprocess
import time
from contextlib import contextmanager

import numpy as np
from PIL import ImageGrab
from Xlib import X, display, protocol

TIMEOUT_SECONDS = 60


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.05)
    return result


class Screen:
    def __init__(self, name):
        self.name = name
        self.environment = {**os.environ, "DISPLAY": name}

    @classmethod
    @contextmanager
    def start(cls):
        command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x720x24", "-nolisten", "tcp", "-noreset"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            try:
                yield cls(":" + server.stdout.readline().strip())
            finally:
                server.terminate()

    def do(self, *arguments):
        return subprocess.check_output(["xdotool", *map(str, arguments)], env=self.environment, text=True)

    def pixels(self):
        return np.asarray(ImageGrab.grab(xdisplay=self.name)).astype(int)

    def shows(self, x, y, colour):
        return np.abs(self.pixels()[y, x] - colour).max() <= 3

    def window(self):
        return int(self.do("search", "--sync", "--onlyvisible", "--name", "Impasto"))

    def drag(self, start, end, is_done, button=1):
        """Repeats the drag until `is_done`, since the window samples the mouse only once per frame."""

        def attempt():
            self.do("mousemove", *start, "sleep", 0.15, "mousedown", button, "sleep", 0.15)
            self.do("mousemove", *end, "sleep", 0.15, "mouseup", button, "sleep", 0.15)
            return is_done()

        wait_for(attempt)

    def drop(self, file):
        """Drops a file on the window through the XDND protocol, as a file manager does."""
        server = display.Display(self.name)
        atom, target = server.intern_atom, server.create_resource_object("window", self.window())
        source = server.screen().root.create_window(0, 0, 1, 1, 0, X.CopyFromParent)
        source.set_selection_owner(atom("XdndSelection"), X.CurrentTime)
        messages = {
            "XdndEnter": [5 << 24, atom("text/uri-list"), 0, 0],
            "XdndPosition": [0, 300 << 16 | 300, X.CurrentTime, atom("XdndActionCopy")],
            "XdndDrop": [0, X.CurrentTime, 0, 0],
        }
        for kind, data in messages.items():
            target.send_event(
                protocol.event.ClientMessage(
                    window=target, client_type=atom(kind), data=(32, [source.id, *data])
                )
            )
        while (request := server.next_event()).type != X.SelectionRequest:
            pass
        request.requestor.change_property(
            request.property, request.target, 8, f"{file.as_uri()}\r\n".encode()
        )
        fields = {
            name: getattr(request, name) for name in ("time", "requestor", "selection", "target", "property")
        }
        request.requestor.send_event(protocol.event.SelectionNotify(**fields))
        while server.next_event().type != X.ClientMessage:
            pass
        server.close()
