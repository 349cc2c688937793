"""The two modules' public names and keyword arguments, side by side."""

import json
import subprocess

import parity_interface
import pytest

NOT_OFFERED = {
    "CoroRPCInterface",
    "ReceivedData",
    "ReceivedTensor",
    "RpcInterface",
    "SharedSegment",
    "create_rpc_client",
    "create_rpc_server",
}
# What the pinned wheel lacks and Mooncake's CUDA build, or its release 0.3.14, has.
NEWER_NAMES = {"SUPPORT_MULTI_PROTOCOL", "ScatterTransferCompletionStatus", "ScatterTransferTicket"}
NEWER_KEYWORDS = {"nic_hint=''", "remote_accessible=True"}
NEWER_METHODS = {
    form.format(op)
    for op in ("write", "read")
    for form in (
        "transfer_{}_on_cuda",
        "batch_transfer_{}_on_cuda",
        "batch_transfer_sync_{}_arrays",
        "batch_transfer_async_{}_arrays",
        "batch_transfer_sync_{}_pages",
        "submit_scatter_{}",
        "scatter_transfer_sync_{}_with_ticket",
    )
}
WHEEL = parity_interface.describe()


@pytest.fixture(scope="module")
def drop_in(drop_in_python):
    command = [*drop_in_python, parity_interface.__file__]
    return json.loads(subprocess.check_output(command, timeout=60))


@pytest.mark.difference("Names not offered")
def test_module_names(drop_in):
    ours, theirs = set(drop_in["module"]), set(WHEEL["module"])
    assert theirs - ours == NOT_OFFERED
    assert ours - theirs <= NEWER_NAMES


def test_fields_of_a_notification(drop_in):
    assert drop_in["TransferNotify"] == WHEEL["TransferNotify"] == ["msg", "name"]


def test_no_method_is_invented(drop_in):
    assert drop_in["TransferEngine"].keys() - WHEEL["TransferEngine"].keys() <= NEWER_METHODS


@pytest.mark.parametrize("method", WHEEL["TransferEngine"])
def test_parameters(method, drop_in):
    ours, theirs = drop_in["TransferEngine"][method], WHEEL["TransferEngine"][method]
    assert ours[: len(theirs)] == theirs
    assert set(ours[len(theirs) :]) <= NEWER_KEYWORDS
