"""Downloads the pinned source packages of sources.txt, checks them, and unpacks them with their patches."""

import argparse
import hashlib
import re
import shutil
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).with_name("sources.txt")


def download(url: str, sha256: str, folder: Path) -> Path:
    """Gives the file in `folder`, which is downloaded only if it is missing or differs."""
    file = folder / url.rpartition("/")[2]
    if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != sha256:
        try:
            with urllib.request.urlopen(url, timeout=300) as response:
                content = response.read()
        except OSError as error:
            sys.exit(f"cannot download {url}: {error}; set DEBIAN_MIRROR to an archive that has it")
        if hashlib.sha256(content).hexdigest() != sha256:
            sys.exit(f"{url} is not the pinned file: its SHA-256 differs")
        file.write_bytes(content)
    return file


def fetch(line: str, mirror: str, folder: Path) -> None:
    name, sha256, path = line.split()
    tree = folder / name
    stamp = tree / ".pinned"
    if stamp.is_file() and stamp.read_text() == sha256:
        return
    url = f"{mirror.rstrip('/')}/pool/main/{path}"
    package = download(url, sha256, folder / "downloads")
    shutil.rmtree(tree, ignore_errors=True)
    if package.suffix == ".deb":
        subprocess.run(["dpkg-deb", "-x", package, tree], check=True)
    else:
        for digest, part in re.findall(r"^ ([0-9a-f]{64}) \d+ (\S+)$", package.read_text(), re.MULTILINE):
            download(f"{url.rpartition('/')[0]}/{part}", digest, folder / "downloads")
        subprocess.run(["dpkg-source", "-q", "--no-check", "--no-copy", "-x", package, tree], check=True)
    stamp.write_text(sha256)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mirror", help="the address of a Debian archive")
    parser.add_argument("folder", type=Path, help="gets a tree for each library, and downloads/")
    arguments = parser.parse_args()
    (arguments.folder / "downloads").mkdir(parents=True, exist_ok=True)
    lines = [line for line in SOURCES.read_text().splitlines() if not line.startswith("#")]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda line: fetch(line, arguments.mirror, arguments.folder), lines))


if __name__ == "__main__":
    main()
