"""Opens devices."""

import warnings

from impasto import _native


def open_device(name: str, threads: int) -> _native.Device:
    """Opens a device, and warns if "auto" falls back to the CPU on a machine with a GPU."""
    device = _native.Device(name, threads)
    if device.note:
        # The warning is attributed to this line, so Python shows it only once, however many filters exist.
        warnings.warn(device.note, RuntimeWarning, stacklevel=1)
    return device
