"""Who gets a session or a rail, and what the others are told."""

import pytest
from wire_client import Rail, hello
from wire_protocol import (
    KIB,
    EndedError,
    Message,
    Status,
    Stream,
    counted,
    frame,
    preamble,
    proof,
    request,
    u32,
    u64,
)


def refusal(call, **arguments):
    with pytest.raises(EndedError) as caught:
        call(**arguments)
    return caught.value.status


def test_a_caller_with_the_token_gets_a_session_and_the_targets_proof(open_target):
    target = open_target(token="secret")
    session = target.caller.session()
    assert session.target_id == target.engine.id
    assert session.notify(b"in") == Status.OK


@pytest.mark.parametrize(("ours", "theirs"), [("guess", "secret"), ("", "secret"), ("secret", "")])
def test_tokens_must_be_the_same(open_target, ours, theirs):
    target = open_target(token=theirs)
    target.caller.token = ours
    assert refusal(target.caller.session) == Status.AUTH
    assert target.engine.sessions() == []


FORGERIES = {
    "replayed": lambda old, challenge, fields: old,
    "cut short": lambda old, challenge, fields: proof("secret", b"I", challenge, fields)[:1],
    "the target's": lambda old, challenge, fields: proof("secret", b"T", challenge, fields),
    "of another hello": lambda old, challenge, fields: proof("secret", b"I", challenge, hello()),
}


@pytest.mark.parametrize("forge", FORGERIES.values(), ids=FORGERIES)
def test_a_proof_holds_for_one_challenge_hello_and_side(open_target, forge):
    target = open_target(token="secret")
    fields = hello()
    _, challenge = target.caller.greet(fields)
    old = proof("secret", b"I", challenge, fields)
    connection, challenge = target.caller.greet(fields)
    connection.send(frame(Message.PROOF, counted(forge(old, challenge, fields))))
    assert connection.ending().status == Status.AUTH
    assert target.engine.sessions() == []


@pytest.mark.parametrize("after_hello", [False, True])
def test_nothing_is_served_before_the_proof(open_target, after_hello):
    target = open_target(token="secret")
    for message in (
        frame(Message.NOTIFY, u64(1) + counted(b"unproved")),
        frame(Message.OPEN_RAIL, u64(1) + u32(0) + counted(b"")),
        request(Stream.WRITE, (target.writable, 4)) + b"data",
    ):
        connection = target.caller.dial()
        connection.send(preamble(), frame(Message.HELLO, hello()) if after_hello else b"", message)
        connection.read_preamble()
        assert connection.ending().status == Status.PROTOCOL
    assert target.engine.receive(0) is None
    assert target.is_untouched()


def test_a_refused_connection_gets_no_second_try(open_target):
    target = open_target(token="secret")
    fields = hello()
    connection, challenge = target.caller.greet(fields)
    wrong, right = (proof(token, b"I", challenge, fields) for token in ("guess", "secret"))
    connection.send(frame(Message.PROOF, counted(wrong)), frame(Message.PROOF, counted(right)))
    assert connection.ending().status == Status.AUTH
    assert target.engine.sessions() == []


def test_another_version_is_told_both_versions(target):
    connection = target.caller.dial()
    connection.send(preamble(2), frame(Message.HELLO, hello()))
    connection.read_preamble()
    ended = connection.ending()
    assert ended.status == Status.VERSION
    assert "version 2" in ended.text
    assert "version 1" in ended.text


def test_a_greeting_may_be_padded_up_to_its_limit(target):
    assert target.caller.session(padded_to=KIB).notify(b"in") == Status.OK
    assert refusal(target.caller.session, padded_to=KIB + 1) == Status.PROTOCOL


def test_each_session_that_cannot_be_has_its_own_error(target):
    open_session = target.caller.session
    assert refusal(open_session, channel="absent") == Status.NOT_FOUND
    assert refusal(open_session, target_id=target.engine.id ^ 1) == Status.STALE
    assert refusal(open_session, target_id=target.engine.id) == Status.REVOKED
    assert refusal(open_session, engine_id=0) == Status.PROTOCOL
    assert refusal(open_session, channel="a\0b") == Status.PROTOCOL
    assert refusal(open_session, channel="c" * 64) == Status.PROTOCOL


def test_only_a_higher_attempt_resumes_and_each_side_gets_what_it_missed(target):
    first = target.caller.session()
    assert first.notify(b"once") == Status.OK
    resume = {"target_id": first.target_id, "received": first.received - 1}
    assert refusal(target.caller.session, attempt=1, **resume) == Status.REVOKED

    second = target.caller.session(attempt=2, **resume)
    assert second.target_received == 1
    assert second.answer(1) == Status.OK
    assert second.regions == {}
    assert target.engine.receive(0).data == b"once"
    assert target.engine.receive(0) is None


def test_a_higher_serial_replaces_the_session_and_closes_its_rails(target):
    old = target.caller.session(serial=1)
    rail = old.rail()
    target.caller.session(serial=2).refresh()
    rail.connection.send(request(Stream.WRITE, (target.writable, 4)), b"late")
    assert rail.connection.hangs_up()
    assert old.connection.ending().status == Status.REVOKED
    assert refusal(target.caller.session, serial=1, attempt=2) == Status.REVOKED
    assert target.is_untouched()


def test_a_ticket_works_once_and_only_whole(target):
    session = target.caller.session()
    _, ticket = session.ask_for_rail()
    for wrong in (bytes(16), ticket[:15] + bytes([ticket[15] ^ 1])):
        assert target.caller.attach(wrong).hangs_up()
    assert target.caller.attach(ticket, f"ferry-{session.target_id:016x}").hangs_up()
    rail = Rail(target.caller.attach(ticket))
    assert target.caller.attach(ticket).hangs_up()
    assert rail.read((target.writable, 4)) == target.bytes_at(target.writable, 4)


def test_a_ticket_dies_with_its_session(target):
    _, ticket = target.caller.session().ask_for_rail()
    target.engine.revoke_all()
    assert target.caller.attach(ticket).hangs_up()
