/* Two mailboxes, whose bytes the test carries or loses. */
#include "engine/mailbox.h"

#include "unit.h"

enum { STEPS = 100000, LARGEST_BODY = 300 };

struct end {
    struct mailbox mailbox;
    uint64_t sent, taken;
};

static struct end ends[2];
static struct task task;

static int open_ends(void **state)
{
    struct loop *loop = NULL;
    expect_ok(loop_open("mailbox", 0, &loop));
    task_init(&task, loop, NULL, NULL);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        ends[i] = (struct end){0};
        connection_init(&ends[i].mailbox.connection, -1, 0);
    }
    return 0;
}

static void disconnect(void)
{
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        mailbox_disconnect(&ends[i].mailbox, &task);
}

static int close_ends(void **state)
{
    disconnect();
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        mailbox_end(&ends[i].mailbox, &task, FERRY_OK);
    loop_close(task.loop);
    return 0;
}

static int resume(struct end *end, uint64_t their_received)
{
    connection_init(&end->mailbox.connection, -1, LARGEST_REQUEST);
    put_preamble(&end->mailbox.connection.out);
    return mailbox_resume(&end->mailbox, their_received);
}

static void reconnect(void)
{
    disconnect();
    expect_ok(resume(&ends[0], ends[1].mailbox.received));
    expect_ok(resume(&ends[1], ends[0].mailbox.received));
}

static size_t padding_of(uint64_t number)
{
    return number * 7919 % LARGEST_BODY;
}

static void post(struct end *end)
{
    static const uint8_t padding[LARGEST_BODY];
    struct buffer *body = mailbox_compose(&end->mailbox, MESSAGE_NOTIFY);
    put_u64(body, ++end->sent);
    put_raw(body, padding, padding_of(end->sent));
    mailbox_post(&end->mailbox);
}

static void carry(struct end *from, struct end *to, size_t most)
{
    struct buffer *out = &from->mailbox.connection.out;
    size_t length = most < buffer_length(out) ? most : buffer_length(out);
    put_raw(&to->mailbox.connection.in, buffer_data(out), length);
    buffer_consume(out, length);
}

/* Whatever comes must be the next in order. False if nothing has. */
static bool take(struct end *end)
{
    struct message message;
    int status = mailbox_next(&end->mailbox, &message);
    if (status == FERRY_PENDING)
        return false;
    expect_ok(status);
    assert_int_equal(message.type, MESSAGE_NOTIFY);
    assert_int_equal(get_u64(&message.body), ++end->taken);
    assert_int_equal(message.body.left, padding_of(end->taken));
    return true;
}

static void deliver_all(struct end *from, struct end *to)
{
    carry(from, to, SIZE_MAX);
    while (take(to))
        continue;
    mailbox_acknowledge(&to->mailbox, 0);
}

static void each_message_comes_once_whatever_is_lost(void **state)
{
    uint64_t seed = random_seed();
    for (int i = 0; i < STEPS; i++) {
        size_t which = random_below(&seed, 2);
        struct end *end = &ends[which];
        uint64_t choice = random_below(&seed, 100);
        if (choice < 20)
            post(end);
        else if (!end->mailbox.up)
            reconnect();
        else if (choice < 50)
            carry(end, &ends[1 - which], random_below(&seed, 4 * LARGEST_BODY));
        else if (choice < 90)
            take(end);
        else if (choice < 98)
            mailbox_acknowledge(&end->mailbox, random_below(&seed, LARGEST_BODY));
        else
            disconnect();
    }
    reconnect();
    deliver_all(&ends[0], &ends[1]);
    deliver_all(&ends[1], &ends[0]);
    deliver_all(&ends[0], &ends[1]);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        expect(ends[i].sent > STEPS / 20);
        assert_int_equal(ends[i].sent, ends[1 - i].taken);
        assert_int_equal(buffer_length(&ends[i].mailbox.kept), 0);
    }
}

static void a_count_that_cannot_be_true_is_refused(void **state)
{
    reconnect();
    post(&ends[0]);
    deliver_all(&ends[0], &ends[1]);
    deliver_all(&ends[1], &ends[0]);
    post(&ends[0]);
    for (uint64_t claimed = 0; claimed <= 3; claimed += 3) {
        disconnect();
        expect_failure(resume(&ends[0], claimed), FERRY_E_PROTOCOL, "1 to 2");
        expect(!ends[0].mailbox.up);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_message_comes_once_whatever_is_lost, open_ends,
                                        close_ends),
        cmocka_unit_test_setup_teardown(a_count_that_cannot_be_true_is_refused, open_ends,
                                        close_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
