"""Notifications that follow a transfer."""

import pytest
from parity_check import SCATTERED, SINGLE, moving, single

from mooncake.engine import Read, TransferNotify, Write


@pytest.mark.parametrize(("op", "opcode"), [("write", Write), ("read", Read)])
def test_notification_has_arrived_when_the_call_returns(op, opcode, engine, node, target):
    with moving(op, node, target, SINGLE) as batch:
        assert engine.transfer_sync(*single(batch), opcode, TransferNotify("a", "one")) == 0
        assert target.notifications() == [("a", "one")]
    with moving(op, node, target, SCATTERED) as batch:
        assert engine.batch_transfer_sync(*batch, opcode, notify=TransferNotify("b", "many")) == 0
        assert target.notifications() == [("b", "many")]
    assert target.notifications() == []
    assert engine.get_notifies() == []


def test_texts_arrive_whole_and_in_order(engine, node, target):
    texts = [("", ""), ('näme "1"', "{\n\\}"), ("a\0b", "c\0d"), ("long", "x" * 4000), ("", "")]
    for name, message in texts:
        notify = TransferNotify(name, message)
        assert engine.transfer_sync(target.name, node.base, target.base, 8, Write, notify) == 0
    assert target.notifications() == texts


def test_empty_entry_carries_a_notification(engine, node, target):
    notify = TransferNotify("no", "bytes")
    assert engine.transfer_sync(target.name, node.base, target.base, 0, Write, notify) == 0
    assert target.notifications() == [("no", "bytes")]


def test_failed_transfer_notifies_nobody(engine, node, target):
    failed, sent = TransferNotify("x", "failed"), TransferNotify("x", "sent")
    assert engine.transfer_sync(target.name, node.base, target.spare, 8, Write, failed) == -1
    assert engine.transfer_sync(target.name, node.base, target.base, 8, Write, sent) == 0
    assert target.notifications() == [("x", "sent")]


def test_engine_notifies_itself(engine, node):
    notify = TransferNotify("me", "hello")
    assert engine.transfer_sync(node.name, node.base, node.base + 8, 8, Write, notify) == 0
    (received,) = engine.get_notifies()
    assert isinstance(received, TransferNotify)
    assert (received.name, received.msg) == ("me", "hello")


def test_fields():
    notify = TransferNotify()
    assert (notify.name, notify.msg) == ("", "")
    notify.name, notify.msg = "a", "b"
    assert (notify.name, notify.msg) == ("a", "b")
    notify = TransferNotify(msg="d", name="c")
    assert (notify.name, notify.msg) == ("c", "d")
    assert TransferNotify(b"e", b"f").msg == "f"
