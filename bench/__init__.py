"""Times Impasto beside other engines. `python3 -m bench --help` lists the suites."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would report its use over the network.
