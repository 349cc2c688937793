#include "engine/protocol.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <sys/param.h>

#include "base/error.h"

static const uint8_t magic[] = {0xfe, 'R', 'R', 'Y'};

void put_preamble(struct buffer *out)
{
    put_raw(out, magic, sizeof(magic));
    put_u32(out, PROTOCOL_VERSION);
}

/* Mooncake's frames are a u64 length of up to 128 MiB, a type and JSON. */
void put_mooncake_probe(struct buffer *out)
{
    static const char probe[] = "\3{}";
    put_u64(out, strlen(probe));
    put_raw(out, probe, strlen(probe));
}

static bool starts_like_mooncake(const uint8_t *bytes, size_t length)
{
    enum { TYPE_AT = 8, LAST_TYPE = 15 };
    if (length < TYPE_AT || load_u64(bytes) == 0 || load_u64(bytes) > 128 << 20)
        return false;
    /* The length may arrive alone, and the oldest releases send no type. */
    return length == TYPE_AT || bytes[TYPE_AT] <= LAST_TYPE || bytes[TYPE_AT] == '{';
}

int check_preamble(const uint8_t *bytes, size_t length)
{
    if (starts_like_mooncake(bytes, length))
        return fail(FERRY_E_PROTOCOL, "it is " MOONCAKE_PEER);
    if (length > 0 && memcmp(bytes, magic, MIN(length, sizeof(magic))) != 0)
        return fail(FERRY_E_PROTOCOL, "it does not speak Ferry's protocol; check the port");
    if (length < PREAMBLE_BYTES)
        return FERRY_PENDING;
    uint32_t version = load_u32(bytes + sizeof(magic));
    if (version != PROTOCOL_VERSION)
        return fail(FERRY_E_VERSION,
                    "it speaks version %u of the protocol and this engine version %d; run the "
                    "same release of Ferry on both",
                    version, PROTOCOL_VERSION);
    return FERRY_OK;
}

size_t frame_begin(struct buffer *out, enum message_type type)
{
    size_t mark = buffer_length(out);
    put_u32(out, 0);
    put_u8(out, (uint8_t)type);
    return mark;
}

void frame_end(struct buffer *out, size_t mark)
{
    if (!out->failed)
        store_u32(buffer_data(out) + mark, (uint32_t)(buffer_length(out) - mark - 4));
}

void put_hello(struct buffer *out, const struct hello *hello)
{
    put_u64(out, hello->engine_id);
    put_u64(out, hello->serial);
    put_u64(out, hello->attempt);
    put_u64(out, hello->target_id);
    put_u64(out, hello->received);
    put_text(out, hello->channel);
    put_text(out, hello->dialled);
    put_text(out, hello->address);
    put_raw(out, hello->nonce, sizeof(hello->nonce));
    put_raw(out, hello->more, hello->more_length);
}

void get_hello(struct reader *in, struct hello *hello)
{
    hello->engine_id = get_u64(in);
    hello->serial = get_u64(in);
    hello->attempt = get_u64(in);
    hello->target_id = get_u64(in);
    hello->received = get_u64(in);
    get_text(in, hello->channel, sizeof(hello->channel));
    get_text(in, hello->dialled, sizeof(hello->dialled));
    get_text(in, hello->address, sizeof(hello->address));
    get_copy(in, hello->nonce, sizeof(hello->nonce));
    hello->more_length = MIN(in->left, sizeof(hello->more));
    get_copy(in, hello->more, hello->more_length);
    in->failed |= hello->engine_id == FERRY_ALL_PEERS;
}

void put_device_offer(struct buffer *out, const struct device_offer *offer)
{
    put_text(out, offer->transport);
    put_text(out, offer->name);
    put_blob(out, &offer->address);
    put_u32(out, offer->key_bytes);
    put_u64(out, offer->max_operation);
}

void get_device_offer(struct reader *in, struct device_offer *offer)
{
    get_text(in, offer->transport, sizeof(offer->transport));
    get_text(in, offer->name, sizeof(offer->name));
    get_blob(in, &offer->address);
    offer->key_bytes = get_u32(in);
    offer->max_operation = get_u64(in);
    in->failed |= offer->key_bytes > BLOB_BYTES || offer->max_operation == 0;
}

void put_blob(struct buffer *out, const struct blob *blob)
{
    put_bytes(out, blob->bytes, blob->length);
}

void get_blob(struct reader *in, struct blob *blob)
{
    *blob = (struct blob){0};
    blob->length = get_bytes(in, blob->bytes, sizeof(blob->bytes));
}

void put_status(struct buffer *out, int status)
{
    put_u8(out, (uint8_t)-status);
    put_text(out, status == FERRY_OK ? "" : ferry_last_error());
}

int get_status(struct reader *in)
{
    char message[MESSAGE_BYTES];
    int status = -get_u8(in);
    get_text(in, message, sizeof(message));
    if (in->failed)
        return fail(FERRY_E_PROTOCOL, "it sent a malformed status");
    if (status == FERRY_OK)
        return FERRY_OK;
    /* These would tell the caller something false about its own handles. */
    bool possible =
        (status > FERRY_E_CLOSED && status != FERRY_E_CANCELLED) || status == FERRY_E_DEVICE;
    return fail(possible ? status : FERRY_E_PROTOCOL, "%s", message);
}

void put_end(struct buffer *out, int status)
{
    size_t mark = frame_begin(out, MESSAGE_END);
    put_status(out, status);
    frame_end(out, mark);
}

int check_message(const struct reader *in, unsigned type)
{
    if (in->failed)
        return fail(FERRY_E_PROTOCOL, "a message of type %u is malformed or out of place", type);
    return FERRY_OK;
}

static int make_proof(const char *token, enum prover prover, const struct hello *hello,
                      const uint8_t *challenge, uint8_t proof[PROOF_BYTES])
{
    /* A handshake may be under way while the program exits. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    struct buffer text = {0};
    put_preamble(&text);
    put_u8(&text, (uint8_t)prover);
    put_raw(&text, challenge, NONCE_BYTES);
    put_hello(&text, hello);
    bool made = !text.failed && HMAC(EVP_sha256(), token, (int)strlen(token), buffer_data(&text),
                                     buffer_length(&text), proof, NULL) != NULL;
    buffer_release(&text);
    return made ? FERRY_OK : fail(FERRY_E_SYSTEM, "libcrypto could not compute HMAC-SHA256");
}

int put_proof(struct buffer *out, const char *token, enum prover prover, const struct hello *hello,
              const uint8_t *challenge)
{
    uint8_t proof[PROOF_BYTES] = {0};
    int status = *token == '\0' ? FERRY_OK : make_proof(token, prover, hello, challenge, proof);
    put_bytes(out, proof, *token == '\0' ? 0 : sizeof(proof));
    return status;
}

int check_proof(struct reader *in, const char *token, enum prover prover, const struct hello *hello,
                const uint8_t *challenge)
{
    uint8_t given[PROOF_BYTES];
    uint8_t expected[PROOF_BYTES];
    size_t length = get_bytes(in, given, sizeof(given));
    if (in->failed)
        return fail(FERRY_E_PROTOCOL, "the proof of the token is malformed");
    if ((length == 0) != (*token == '\0'))
        return fail(FERRY_E_AUTH, "only the %s has a token; set the same FERRY_TOKEN on both",
                    (length == 0) == (prover == INITIATOR_PROVES) ? "target" : "initiator");
    if (length == 0)
        return FERRY_OK;
    int status = make_proof(token, prover, hello, challenge, expected);
    if (status == FERRY_OK && (length != PROOF_BYTES || CRYPTO_memcmp(given, expected, length)))
        return fail(FERRY_E_AUTH, "the tokens differ; set the same FERRY_TOKEN on both");
    return status;
}

bool ticket_matches(const struct ticket *one, const struct ticket *other)
{
    return CRYPTO_memcmp(one->bytes, other->bytes, TICKET_BYTES) == 0;
}
