import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes under a name, and returns the path."""

    def save(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
