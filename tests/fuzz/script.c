/* Plays an input against a fresh engine. */
#include "script.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/engine.h"

/* Bounds the time that one input takes. */
enum { MAX_STEPS = 200 };

static const uint8_t marker[] = {0xab, 0xcd};
static const char token[] = "fuzz";

static struct ferry_engine *engine;
static struct buffer seed, prelude;
static struct buffer *written; /* Whichever of those two gets new steps. */
static const char *corpus;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void open_engine(unsigned options)
{
    char registration[48];
    char operation[48];
    char secret[16];
    bool seams = options & WITH_SEAMS;
    snprintf(registration, sizeof(registration), "max_registration=%d",
             seams ? getpagesize() : INT_MAX);
    snprintf(operation, sizeof(operation), "max_operation=%d", seams ? SMALL_OPERATION : INT_MAX);
    snprintf(secret, sizeof(secret), "token=%s", options & WITH_TOKEN ? token : "");
    const char *settings[] = {options & WITH_LOCAL ? "transports=local,tcp" : "transports=tcp",
                              options & WITH_TWO_STREAMS ? "streams=2" : "streams=1",
                              "threads=1",
                              "idle_timeout=20s",
                              registration,
                              operation,
                              secret,
                              NULL};
    struct ferry_engine_options chosen = FERRY_OPTIONS(ferry_engine_options, .settings = settings);
    require(ferry_engine_open(&chosen, &engine) == FERRY_OK);
}

static bool take_word(struct reader *bytes, const char *word)
{
    return bytes->left >= strlen(word) && memcmp(bytes->at, word, strlen(word)) == 0 &&
           get_raw(bytes, strlen(word)) != NULL;
}

static void send_expanded(unsigned wire, struct reader *bytes, bool framed)
{
    struct buffer out = {0};
    if (framed)
        put_u32(&out, 0);
    while (bytes->left > 0) {
        const uint8_t *next = memchr(bytes->at + 1, '$', bytes->left - 1);
        size_t plain = next == NULL ? bytes->left : (size_t)(next - bytes->at);
        if (take_word(bytes, PEER_FILE))
            put_peer_file(&out);
        else if (take_word(bytes, THIS_HOST))
            put_blob(&out, &engine->adapters[0].device->address);
        else
            put_raw(&out, get_raw(bytes, plain), plain);
    }
    if (framed)
        frame_end(&out, 0);
    wire_send(wire, buffer_data(&out), buffer_length(&out));
    buffer_release(&out);
}

static void play_step(struct reader bytes)
{
    unsigned manner = get_u8(&bytes);
    unsigned operand = get_u8(&bytes);
    unsigned verb = manner % VERBS;
    if (bytes.failed)
        return;
    if (verb == SEND || verb == SEND_FRAME)
        send_expanded(operand % WIRES, &bytes, verb == SEND_FRAME);
    else if (verb == HANG_UP)
        wire_hang_up(operand % WIRES);
    else if (verb == WAIT)
        simulation_wait(operand * SECOND / 10);
    else
        side_act(verb, operand, &bytes);
    if (manner & AT_ONCE)
        return;
    do
        simulation_run();
    while (!(manner & UNREAD) && wires_drain());
    side_observe();
}

static void play_steps(const uint8_t *script, size_t size)
{
    for (unsigned steps = 0; size > 0 && steps < MAX_STEPS; steps++) {
        const uint8_t *next = memmem(script, size, marker, sizeof(marker));
        size_t length = next == NULL ? size : (size_t)(next - script);
        play_step((struct reader){script, length, false});
        length += next == NULL ? 0 : sizeof(marker);
        script += length;
        size -= length;
    }
}

static uint64_t read_counter(const char *name)
{
    struct ferry_counter all[64];
    size_t count = ferry_engine_counters(engine, all, COUNT_OF(all));
    uint64_t sum = 0;
    require(count <= COUNT_OF(all));
    for (size_t i = 0; i < count; i++)
        sum += strcmp(all[i].name, name) == 0 ? all[i].value : 0;
    return sum;
}

/* Returns the final value of the counter, unless that is NULL. */
static uint64_t play(const uint8_t *input, size_t size, const char *counter_name)
{
    unsigned options = input[0];
    simulation_reset();
    wires_reset(options & WITH_SMALL_BUFFERS);
    arena_reset();
    open_engine(options);
    side_open(engine);

    written = &prelude;
    write_prelude(options);
    play_steps(buffer_data(&prelude), buffer_length(&prelude));
    buffer_release(&prelude);
    play_steps(input + 1, size - 1);

    side_finish();
    uint64_t value = counter_name == NULL ? 0 : read_counter(counter_name);
    ferry_engine_close(engine);
    arena_check();
    return value;
}

struct buffer *step(unsigned verb, unsigned operand)
{
    put_raw(written, marker, sizeof(marker));
    put_u8(written, (uint8_t)verb);
    put_u8(written, (uint8_t)operand);
    return written;
}

struct buffer *message(unsigned wire, enum message_type type)
{
    put_u8(step(SEND_FRAME, wire), (uint8_t)type);
    return written;
}

struct buffer *stream_frame(unsigned wire, enum frame_type type, uint32_t value)
{
    put_u32(step(SEND, wire), type);
    put_u32(written, value);
    return written;
}

void put_filler(struct buffer *script, uint8_t byte, size_t length)
{
    while (length-- > 0)
        put_u8(script, byte);
}

void put_proof_for(struct buffer *script, unsigned options, enum prover prover,
                   const struct hello *hello)
{
    uint8_t challenge[NONCE_BYTES];
    memset(challenge, RANDOM_BYTE, sizeof(challenge));
    const char *secret = options & WITH_TOKEN ? token : "";
    require(put_proof(script, secret, prover, hello, challenge) == FERRY_OK);
}

unsigned reach_of(unsigned options)
{
    return (options & WITH_MAPPING ? REACH_MAPPING : 0U) |
           (options & WITH_MEMORY ? REACH_MEMORY : 0U);
}

void seed_begin(unsigned options)
{
    written = &seed;
    put_u8(&seed, (uint8_t)options);
}

void seed_end(const char *counter_name, uint64_t least)
{
    static unsigned number;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/seed-%u", corpus, ++number);
    FILE *file = fopen(path, "wb");
    require(file != NULL && fwrite(buffer_data(&seed), buffer_length(&seed), 1, file) == 1);
    require(fclose(file) == 0);
    uint64_t value = play(buffer_data(&seed), buffer_length(&seed), counter_name);
    if (value < least)
        fprintf(stderr, "%s leaves %s at %" PRIu64 ", below %" PRIu64 "\n", path, counter_name,
                value, least);
    require(value >= least);
    buffer_release(&seed);
}

/* The seeds go into the corpus, which is the first folder on the command line. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    struct stat about;
    setenv("FERRY_LOG", "off", false);
    for (int i = 1; i < *argc && corpus == NULL; i++)
        if (stat((*argv)[i], &about) == 0 && S_ISDIR(about.st_mode))
            corpus = (*argv)[i];
    if (corpus != NULL)
        write_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0)
        play(data, size, NULL);
    return 0;
}
