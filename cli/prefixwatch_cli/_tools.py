"""Finds the Prometheus programs: on PATH, or else obtained into a folder of ours, without root."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from prefixwatch._errors import UserError

_DEBIAN_PACKAGES = {
    "prometheus": ("prometheus",),
    "promtool": ("prometheus", "promtool"),  # a package of its own after Debian 12
    "alertmanager": ("prometheus-alertmanager",),
    "amtool": ("prometheus-alertmanager",),
    "victoria-metrics": ("victoria-metrics",),
    "vmalert": ("victoria-metrics",),
}
_DEBIAN_TEMPLATES = "/usr/share/prometheus/alertmanager"


def require_tool(name: str) -> Path:
    """Raises `UserError` if the program is neither there nor to be had."""
    if found := shutil.which(name) or shutil.which(f"prometheus-{name}"):
        return Path(found).absolute()
    folder = _tools_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / name).exists():
                _unpack_from_debian(name, folder)
    except (OSError, subprocess.SubprocessError) as error:
        raise UserError(f"{name} is not on PATH and could not be downloaded: {error}") from None
    return folder / name


def _tools_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PREFIXWATCH_TOOLS") or cache / "prefixwatch").absolute()


def _unpack_from_debian(name: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        root = Path(scratch)
        (root / "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={root}/lists", f"-oDir::Cache={root}"]
        _run([*apt, "update"], root, check=False)  # one broken source need not stop the download
        for package in _DEBIAN_PACKAGES[name]:
            if not any(root.glob(f"usr/bin/*{name}")):
                _run([*apt, "download", package], root)
                _run(["dpkg-deb", "--extract", str(next(root.glob(f"{package}_*.deb"))), "."], root)
        if (alertmanager := root / "usr/bin/prometheus-alertmanager").exists():
            _relocate_templates(alertmanager, root, folder)
        for program in (root / "usr/bin").iterdir():
            if (short_name := program.name.removeprefix("prometheus-")) in _DEBIAN_PACKAGES:
                program.replace(folder / short_name)


def _relocate_templates(alertmanager: Path, root: Path, folder: Path) -> None:
    """Debian's build reads its templates from a fixed system path. Our copy reads them from its working folder."""
    for template in (root / _DEBIAN_TEMPLATES.lstrip("/")).glob("*.tmpl"):
        shutil.copy(template, folder)
    here = ".".ljust(len(_DEBIAN_TEMPLATES), "/")
    alertmanager.write_bytes(alertmanager.read_bytes().replace(_DEBIAN_TEMPLATES.encode(), here.encode()))


def _run(command: list[str], folder: Path, *, check: bool = True) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    if check and done.returncode:
        raise OSError(done.stderr.strip().rpartition("\n")[2] or f"{command[0]} failed")
