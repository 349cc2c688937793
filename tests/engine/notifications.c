/* Notifications arrive once, after their data, and within their limits. */
#include "harness/suite.h"

enum { CHANNEL_NOTIFICATIONS = 65536 };
#define CHANNEL_BYTES (64 * MIB)

/* Two engines in this process, so that the test can be the receiver too. */
struct mail {
    struct ferry_engine *sender;
    struct ferry_peer *peer;
    struct ferry_channel *inbox;
};

static struct mail mail_open(void)
{
    struct ferry_engine *receiver = engine_open(NULL, NULL);
    struct mail mail = {.sender = engine_open(NULL, NULL), .inbox = ferry_engine_channel(receiver)};
    mail.peer = peer_open(ferry_engine_channel(mail.sender), ferry_engine_address(receiver));
    return mail;
}

static int send_bytes(struct ferry_peer *peer, const void *bytes, size_t length)
{
    return ferry_transfer(peer, NULL, 0,
                          BATCH_OPTIONS(.notification = bytes, .notification_length = length));
}

static void any_bytes_up_to_the_limit_arrive_with_a_terminator(void **state)
{
    struct mail mail = mail_open();
    uint8_t *bytes = memory_private(FERRY_MAX_NOTIFICATION + 1, MINE);
    const size_t lengths[] = {0, 1, 65537, FERRY_MAX_NOTIFICATION};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        struct ferry_notification *notification = NULL;
        expect_ok(send_bytes(mail.peer, bytes, lengths[i]));
        expect_ok(ferry_receive(mail.inbox, 0, &notification));
        assert_int_equal(notification->length, lengths[i]);
        expect_pattern(notification->data, lengths[i], MINE);
        assert_int_equal(((const uint8_t *)notification->data)[lengths[i]], 0);
        ferry_notification_free(notification);
    }
    expect_status(send_bytes(mail.peer, bytes, FERRY_MAX_NOTIFICATION + 1), FERRY_E_LIMIT);
    expect_message("%u", FERRY_MAX_NOTIFICATION + 1);
    expect_no_notification(mail.inbox);
}

static void a_probe_delivers_nothing(void **state)
{
    struct mail mail = mail_open();
    expect_ok(ferry_transfer(mail.peer, NULL, 0, NULL));
    expect_no_notification(mail.inbox);
}

static void the_receiver_can_answer_the_sender(void **state)
{
    struct mail mail = mail_open();
    struct ferry_notification *question = NULL;
    expect_ok(notify(mail.peer, "question"));
    expect_ok(ferry_receive(mail.inbox, FERRY_FOREVER, &question));
    assert_int_equal(question->sender_id, ferry_engine_id(mail.sender));
    assert_string_equal(question->sender, ferry_engine_address(mail.sender));
    expect_ok(notify(peer_open(mail.inbox, question->sender), "answer"));
    ferry_notification_free(question);
    expect_notification(ferry_engine_channel(mail.sender), "answer");
}

static void an_empty_channel_waits_as_long_as_asked(void **state)
{
    struct mail mail = mail_open();
    struct ferry_notification *notification = NULL;
    uint64_t start = now();
    expect_status(ferry_receive(mail.inbox, 20 * MILLISECOND, &notification), FERRY_PENDING);
    assert_true(now() - start >= 20 * MILLISECOND);
    assert_null(notification);
}

static void the_descriptor_is_readable_while_notifications_wait_oldest_first(void **state)
{
    struct mail mail = mail_open();
    int fd = ferry_channel_fd(mail.inbox);
    assert_false(readable(fd, 0));
    expect_ok(notify(mail.peer, "one"));
    expect_ok(notify(mail.peer, "two"));
    assert_true(readable(fd, 0));
    expect_notification(mail.inbox, "one");
    assert_true(readable(fd, 0));
    expect_notification(mail.inbox, "two");
    assert_false(readable(fd, 0));
    ferry_channel_close(mail.inbox);
    assert_true(readable(fd, 0));
}

static void a_failed_entry_withholds_the_notification(void **state)
{
    struct pair pair = PAIR();
    struct ferry_entry entries[] = {pair_whole(&pair, FERRY_WRITE),
                                    pair_entry(&pair, FERRY_WRITE, 1, MIB)};
    expect_status(ferry_transfer(pair.peer, entries, 2, BATCH_OPTIONS(NOTIFY("withheld"))),
                  FERRY_E_RANGE);
    expect_ok(notify(pair.peer, "later"));
    assert_string_equal(remote_receive(pair.process), "later");
    assert_null(remote_receive(pair.process));
}

struct watch {
    uint64_t address;
    uint64_t length;
    uint64_t pattern;
};

static int data_is_there_on_notification(struct ferry_engine *engine, void *arguments)
{
    const struct watch *watch = arguments;
    expect_notification(ferry_engine_channel(engine), "landed");
    /* From the end, which lands last. */
    for (uint64_t offset = watch->length; offset > 0;) {
        offset -= 64 * KIB;
        if (pattern_match(pointer_to(watch->address + offset), 64 * KIB, watch->pattern + offset) <
            64 * KIB)
            return false;
    }
    return true;
}

static void a_notification_never_overtakes_its_data(void **state)
{
    struct pair pair = PAIR(.length = 8 * MIB, .proxied = true);
    PROXY_SET(pair.proxy, .bytes_per_second = 100 * MIB);
    for (uint64_t round = 0; round < 4; round++) {
        struct watch watch = {pair.remote, pair.length, PATTERN(10 + round)};
        struct ferry_entry entry = pair_whole(&pair, FERRY_WRITE);
        pattern_fill(pair.local, pair.length, watch.pattern);
        process_begin(pair.process, data_is_there_on_notification, &watch, sizeof(watch));
        expect_ok(ferry_transfer(pair.peer, &entry, 1, BATCH_OPTIONS(NOTIFY("landed"))));
        assert_true(process_result(pair.process, &watch, sizeof(watch)));
    }
}

static void a_notification_frees_the_source_of_a_read(void **state)
{
    struct mail mail = mail_open();
    uint64_t length = scaled_down(16) * MIB;
    uint8_t *source = memory_private(length, THEIRS);
    uint8_t *copy = memory_private(length, MINE);
    memory_allow_races(source, length);
    expect_ok(ferry_register(mail.inbox, source, length, NULL));
    struct ferry_entry entry = {copy, address_of(source), length, FERRY_READ, 0};
    struct ferry_batch *batch = submit(mail.peer, &entry, 1, BATCH_OPTIONS(NOTIFY("taken")));
    expect_notification(mail.inbox, "taken");
    pattern_fill(source + length - KIB, KIB, MARKER);
    expect_ok(finish(batch));
    expect_pattern(copy, length, THEIRS);
}

static void expect_full_until_one_is_taken(struct mail mail, const void *bytes, size_t length)
{
    struct ferry_notification *notification = NULL;
    expect_status(send_bytes(mail.peer, bytes, length), FERRY_E_BUSY);
    expect_ok(ferry_receive(mail.inbox, 0, &notification));
    ferry_notification_free(notification);
    expect_ok(send_bytes(mail.peer, bytes, length));
}

static void a_channel_holds_the_stated_number_of_notifications(void **state)
{
    enum { WINDOW = 1024 };
    struct mail mail = mail_open();
    for (int sent = 0; sent < CHANNEL_NOTIFICATIONS; sent += WINDOW) {
        struct ferry_batch *batches[WINDOW];
        for (int i = 0; i < WINDOW; i++)
            expect_ok(ferry_submit(mail.peer, NULL, 0, BATCH_OPTIONS(NOTIFY("x")), &batches[i]));
        for (int i = 0; i < WINDOW; i++) {
            expect_ok(finish(batches[i]));
            ferry_batch_free(batches[i]);
        }
    }
    expect_full_until_one_is_taken(mail, "x", 1);
    for (int i = 0; i < CHANNEL_NOTIFICATIONS; i++)
        expect_notification(mail.inbox, "x");
    expect_no_notification(mail.inbox);
}

static void a_channel_holds_the_stated_bytes_of_notifications(void **state)
{
    struct mail mail = mail_open();
    uint8_t *bytes = memory_private(FERRY_MAX_NOTIFICATION, MINE);
    for (uint64_t held = 0; held < CHANNEL_BYTES; held += FERRY_MAX_NOTIFICATION)
        expect_ok(send_bytes(mail.peer, bytes, FERRY_MAX_NOTIFICATION));
    expect_full_until_one_is_taken(mail, bytes, FERRY_MAX_NOTIFICATION);
}

SUITE(TEST(any_bytes_up_to_the_limit_arrive_with_a_terminator), TEST(a_probe_delivers_nothing),
      TEST(the_receiver_can_answer_the_sender), TEST(an_empty_channel_waits_as_long_as_asked),
      TEST(the_descriptor_is_readable_while_notifications_wait_oldest_first),
      TEST(a_failed_entry_withholds_the_notification),
      TEST(a_notification_never_overtakes_its_data),
      TEST(a_notification_frees_the_source_of_a_read),
      TEST(a_channel_holds_the_stated_number_of_notifications),
      TEST(a_channel_holds_the_stated_bytes_of_notifications))
