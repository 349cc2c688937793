import pytest
from python_support import Target

import ferry


@pytest.fixture(params=["tcp", "local"])
def transport(request):
    return request.param


@pytest.fixture
def engine():
    with ferry.Engine() as opened:
        yield opened


@pytest.fixture
def other():
    with ferry.Engine() as opened:
        yield opened


@pytest.fixture
def peer(engine, other):
    return engine.peer(other.address)


@pytest.fixture
def store(other):
    """Memory that `peer` offers."""
    memory = bytearray(1 << 16)
    other.register(memory, name="store")
    return memory


@pytest.fixture
def remote(store):
    return ferry.address_of(store)


@pytest.fixture(scope="session")
def target_process():
    with Target() as process:
        yield process


@pytest.fixture
def target(target_process):
    """An engine in another process, which the test may freeze."""
    yield target_process
    target_process.thaw()


@pytest.fixture
def frozen(engine, target):
    """A peer with an open session that has stopped answering, and the address of its region."""
    peer = engine.peer(target.address)
    region = peer.region("pattern")
    target.freeze()
    return peer, region.address
