"""Finding Java, Maven, Redis and Kafka's jars, and installing whichever is missing."""

import asyncio
import fcntl
import os
import re
import shutil
import ssl
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from kst_core.errors import TutorError

KAFKA_VERSION = "4.4.0"
_JAVA_VERSION = 25
_PACKAGES = {
    "java": f"openjdk {_JAVA_VERSION}.*",
    "mvn": "maven <4",
    "redis-server": "redis-server",
}
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
_CACHE = user_cache_path("kst-tutor")


def program(name: str) -> str:
    """The one on PATH, or else conda-forge's, kept in the user's cache."""
    found = shutil.which(name)
    if found and (name != "java" or _java_version(found) >= _JAVA_VERSION):
        return found
    with _installing(name) as folder:
        if folder:
            asyncio.run(_install(_PACKAGES[name], folder))
    return str(_CACHE / name / "bin" / name)


def kafka_classpath(version: str = KAFKA_VERSION) -> str:
    name = f"kafka-{version}"
    with _installing(name) as folder:
        if folder:
            _fetch_kafka(folder, version)
    return str(_CACHE / name / "*")


def _fetch_kafka(folder: Path, version: str) -> None:
    pom = shutil.copy(str(files(__package__) / "pom.xml"), folder)
    java = Path(program("java"))
    env = os.environ | {"PATH": f"{java.parent}{os.pathsep}{os.environ.get('PATH', '')}"}
    options = [f"-Dkafka.version={version}", f"-DoutputDirectory={folder}"]
    authorities = ssl.create_default_context().get_ca_certs(binary_form=True)
    if java.is_relative_to(_CACHE) and authorities:
        # conda-forge's Java knows none that this machine has added, such as a company proxy's.
        (store := folder / "authorities.jks").write_bytes(trust_store(authorities))
        options.append(f"-Djavax.net.ssl.trustStore={store}")
    command = program("mvn"), "-B", "-q", "-U", "-f", pom, _COPY_JARS, *options
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        cause = (done.stdout + done.stderr).partition("[Help 1]")[0].removesuffix("-> ")
        raise TutorError(
            "Maven could not fetch Kafka. Check the network, or name a mirror or a proxy in "
            f"~/.m2/settings.xml. It says:\n{cause[:2000]}"
        )


def trust_store(certificates: list[bytes]) -> bytes:
    """DER certificates in Java's JKS format. Without a password, Java reads no checksum."""
    parts = [struct.pack(">III", 0xFEEDFEED, 2, len(certificates))]
    for number, certificate in enumerate(certificates):
        # Tag 2 (trusted), a name, a date, the type and the size. Texts follow their lengths.
        entry = 2, 8, b"%08d" % number, 0, 5, b"X.509", len(certificate)
        parts += struct.pack(">IH8sQH5sI", *entry), certificate
    return b"".join(parts)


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
