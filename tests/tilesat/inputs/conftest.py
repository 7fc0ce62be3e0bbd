import pytest

from support.sources import read


@pytest.fixture
def saved(tmp_path):
    def read_saved(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **options)

    return read_saved
