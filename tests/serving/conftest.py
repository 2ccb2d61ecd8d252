from threading import Event

import pytest

import servers


@pytest.fixture(scope="session")
def model():
    """A model that no server owns."""
    return servers.load_model()


@pytest.fixture(scope="module")
def server():
    with servers.run_server(max_body_bytes=500_000, max_documents=20) as running_server:
        yield running_server


@pytest.fixture
def block_backend():
    """Return a function that occupies a model's one backend thread until an event is set."""
    release = Event()

    def block(model):
        model.engine.encoders[0].backend.submit(release.wait, servers.TIMEOUT_SECONDS)
        return release

    yield block
    release.set()
