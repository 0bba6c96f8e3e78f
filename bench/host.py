#!/usr/bin/env python3
"""The host beside nginx: the download rate of a 1 MB profile, and memory under 50 large uploads.

Needs nginx and wrk. Everything runs on loopback.
"""

import base64
import json
import os
import random
import re
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rows import MB, Options, Row, need, over, run, take_turns

UPLOADS = 50
NGINX = """
daemon off; worker_processes auto; pid nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
    access_log access.log; sendfile on; tcp_nopush on; keepalive_requests 1000000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen 127.0.0.1:{port}; root .; }}
}}
"""
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def make_profile(binary: str, path: Path, size: int) -> bytes:
    """A real .glass file of about `size` bytes. Random names keep it from shrinking."""
    noise = random.Random(size)
    names = (base64.urlsafe_b64encode(noise.randbytes(990)) for _ in range(size // 1000))
    folded = b"".join(b"main;f%s 1\n" % name for name in names)
    export = [binary, "export", "-", "--format", "glass", "-o", str(path)]
    subprocess.run(export, input=folded, check=True, stderr=subprocess.DEVNULL)
    return path.read_bytes()


@contextmanager
def stackglass(binary: str, folder: Path) -> Iterator[tuple[str, int]]:
    """Yields the host's URL and process id. Like nginx, it logs every request to a file."""
    command = [binary, "serve", "--listen", "127.0.0.1:0", "--store", str(folder / "store")]
    environment = {k: v for k, v in os.environ.items() if k != "STACKGLASS_TOKEN"}
    with (
        open(folder / "host.log", "w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment) as host,
    ):
        try:
            assert host.stdout
            yield host.stdout.readline().decode().strip(), host.pid
        finally:
            host.terminate()


@contextmanager
def nginx(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.format(port=port))
    with subprocess.Popen(["nginx", "-p", str(folder), "-e", "stderr", "-c", "nginx.conf"]) as peer:
        try:
            while not (folder / "nginx.pid").exists():
                assert peer.poll() is None, "nginx did not start"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/"
        finally:
            peer.terminate()


def upload(host: str, profile: bytes) -> str:
    """Returns the URL of the stored bytes."""
    with OPENER.open(f"{host}api/profiles", profile) as answer:
        return f"{host}api/profiles/{json.load(answer)['id']}"


def download(url: str) -> bytes:
    with OPENER.open(url) as answer:
        return bytes(answer.read())


def requests_per_second(url: str) -> float:
    report = subprocess.check_output(["wrk", "-t1", "-c16", "-d2s", url], text=True)
    rate = re.search(r"Requests/sec:\s+([\d.]+)", report)
    assert rate and "Non-2xx" not in report and "Socket errors" not in report, report
    return float(rate[1])


def downloads(options: Options) -> None:
    need("nginx", "wrk")
    folder = Path.cwd()
    profile = make_profile(options.binary, folder / "small.glass", MB)
    # nginx's workers run as another user if it is started as root.
    folder.chmod(0o755)
    (folder / "small.glass").chmod(0o644)
    with stackglass(options.binary, folder) as (host, _), nginx(folder) as peer:
        urls = [upload(host, profile), f"{peer}small.glass"]
        assert all(download(url) == profile for url in urls)
        loads = {url: partial(requests_per_second, url) for url in urls}
        ours, theirs = take_turns(options.rounds(4), loads).values()
    what = f"Downloads of a {len(profile) / MB:.2f} MB profile over 16 connections"
    Row(what, "a second", ours, {"nginx": theirs}, over(ours, theirs), "≥ 0.5").emit()


def uploads(options: Options) -> None:
    profile = make_profile(options.binary, Path("large.glass"), 20 * MB)
    rounds = [upload_together(options.binary, profile) for _ in range(options.rounds(3))]
    seconds, peaks = zip(*rounds, strict=True)
    what = f"{UPLOADS} concurrent uploads of {len(profile) / MB:.1f} MB"
    Row(f"{what}: peak memory", "MB", peaks, target="≤ 500").emit()
    Row(f"{what}: time", "s", seconds).emit()


def upload_together(binary: str, profile: bytes) -> tuple[float, float]:
    """The seconds that it takes a fresh host, and its peak in megabytes."""
    together = threading.Barrier(UPLOADS)
    with stackglass(binary, Path.cwd()) as (host, pid), ThreadPoolExecutor(UPLOADS) as clients:

        def client(_: int) -> str:
            together.wait()
            return upload(host, profile)

        began = time.monotonic()
        urls = set(clients.map(client, range(UPLOADS)))
        seconds = time.monotonic() - began
        peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
        assert peak and len(urls) == UPLOADS and all(download(url) == profile for url in urls)
    shutil.rmtree("store")
    return seconds, int(peak[1]) * 1024 / MB


if __name__ == "__main__":
    run(__doc__, downloads, uploads)
