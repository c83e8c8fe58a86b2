"""Finding Java, Maven, Redis and Kafka's jars, and installing whichever is missing."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from kst_core.errors import TutorError

KAFKA_VERSION = "4.4.0"
_PACKAGES = {"java": "openjdk >=17,<22", "mvn": "maven <4", "redis-server": "redis-server"}
_CACHE = user_cache_path("kst-tutor")


def program(name: str) -> str:
    """The one on PATH, or else conda-forge's, kept in the user's cache."""
    found = shutil.which(name)
    if found and (name != "java" or _java_version(found) >= 17):
        return found
    with _installing(name) as folder:
        if folder:
            asyncio.run(_install(_PACKAGES[name], folder))
    return str(_CACHE / name / "bin" / name)


def kafka_classpath() -> str:
    name = f"kafka-{KAFKA_VERSION}"
    with _installing(name) as folder:
        if folder:
            pom = shutil.copy(str(files(__package__) / "pom.xml"), folder)
            options = f"-Dkafka.version={KAFKA_VERSION}", f"-DoutputDirectory={folder}"
            command = program("mvn"), "-B", "-q", "-f", pom, "dependency:copy-dependencies"
            path = f"{Path(program('java')).parent}{os.pathsep}{os.environ.get('PATH', '')}"
            done = subprocess.run(
                [*command, *options],
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise TutorError(
                    f"Maven could not fetch Kafka:\n{done.stdout[-2000:]}{done.stderr}"
                )
    return str(_CACHE / name / "*")


@contextmanager
def _installing(name: str) -> Iterator[Path | None]:
    """The folder to install into, or None if that is done. One process installs at a time."""
    folder = _CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    with (_CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / ".installed").exists():
            yield None
        else:
            print(f"Installing {name} in {folder} (once)", file=sys.stderr)
            yield folder
            (folder / ".installed").touch()


async def _install(package: str, folder: Path) -> None:
    import rattler

    try:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=system)
        await rattler.install(records, folder, show_progress=False)
    except Exception as error:
        raise TutorError(f"cannot install {package} ({error}); put it on PATH yourself") from error


def _java_version(java: str) -> int:
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    return int(version[1]) if version else 0
