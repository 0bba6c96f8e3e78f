#!/usr/bin/env python3
"""The host beside nginx: the download rate of a 1 MB profile, and memory under 50 large uploads.

Needs nginx and wrk. Everything runs on loopback.
"""

import argparse
import base64
import json
import os
import random
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

UPLOADS = 50
ROUNDS = 3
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
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with subprocess.Popen([program, "-p", str(folder), "-e", "stderr", "-c", "nginx.conf"]) as peer:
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
    report = subprocess.check_output(["wrk", "-t1", "-c16", "-d3s", url], text=True)
    rate = re.search(r"Requests/sec:\s+([\d.]+)", report)
    assert rate and "Non-2xx" not in report and "Socket errors" not in report, report
    return float(rate[1])


def downloads(binary: str, folder: Path) -> None:
    profile = make_profile(binary, folder / "small.glass", 1_000_000)
    with stackglass(binary, folder) as (host, _), nginx(folder) as peer:
        urls = [upload(host, profile), f"{peer}small.glass"]
        assert all(download(url) == profile for url in urls)
        rounds = [[requests_per_second(url) for url in urls] for _ in range(ROUNDS)]
    ours, theirs = (max(rates) for rates in zip(*rounds, strict=True))
    print(
        f"downloads of {len(profile) / 1e6:.2f} MB, 16 connections, best of {ROUNDS}: "
        f"stackglass {ours:,.0f}/s, nginx {theirs:,.0f}/s, "
        f"ratio {ours / theirs:.2f} (target: at least 0.50)"
    )


def uploads(binary: str, folder: Path) -> None:
    profile = make_profile(binary, folder / "large.glass", 20_000_000)
    together = threading.Barrier(UPLOADS)
    with stackglass(binary, folder) as (host, pid), ThreadPoolExecutor(UPLOADS) as clients:

        def client(_: int) -> str:
            together.wait()
            return upload(host, profile)

        began = time.monotonic()
        urls = set(clients.map(client, range(UPLOADS)))
        seconds = time.monotonic() - began
        peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
        assert peak and len(urls) == UPLOADS and all(download(url) == profile for url in urls)
    megabytes = int(peak[1]) * 1024 / 1e6
    print(
        f"{UPLOADS} concurrent uploads of {len(profile) / 1e6:.1f} MB: {seconds:.1f} s, "
        f"peak memory {megabytes:.0f} MB, ratio to 500 MB {megabytes / 500:.2f} (target: at most 1)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", default="target/release/stackglass")
    binary = str(Path(parser.parse_args().bin).resolve())
    with tempfile.TemporaryDirectory() as folder:
        # nginx's workers run as another user if it is started as root.
        Path(folder).chmod(0o755)
        downloads(binary, Path(folder))
        uploads(binary, Path(folder))


if __name__ == "__main__":
    main()
