import pytest
from exports import load


@pytest.fixture
def save(tmp_path):
    def save(content, name="prices.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, **settings: load(save(content), **settings)
