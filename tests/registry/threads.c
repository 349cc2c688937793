/* Claims, lookups and stops at once, for the sanitizers. Takes the `ferry` program. */
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../unit/unit.h"

enum { THREADS = 4, LIVES = 8 };

static const char *program;
static char setting[320];

static pid_t start_registry(void)
{
    int ends[2];
    expect(pipe(ends) == 0);
    pid_t server = fork();
    if (server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        execl(program, program, "registry", "--json", "127.0.0.1:0", NULL);
        _exit(127);
    }
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    char *url = stpcpy(setting, "registry=");
    expect(output != NULL && fscanf(output, "{\"url\": \"%300[^\"]", url) == 1);
    fclose(output);
    return server;
}

/* Finds itself, and stops amid lookups of the others. Returns NULL, or a message to free. */
static void *live(void *name)
{
    const char *const settings[] = {setting, "threads=1", NULL};
    struct ferry_engine_options options =
        FERRY_OPTIONS(ferry_engine_options, .settings = settings, .name = name);
    int status = FERRY_OK;
    for (int life = 0; life < LIVES && status == FERRY_OK; life++) {
        struct ferry_engine *engine = NULL;
        struct ferry_batch *batches[THREADS] = {0};
        struct ferry_peer *peer = NULL;
        if ((status = ferry_engine_open(&options, &engine)) != FERRY_OK)
            break;
        struct ferry_channel *channel = ferry_engine_channel(engine);
        struct ferry_batch_options only_me =
            FERRY_OPTIONS(ferry_batch_options, .peer_id = ferry_engine_id(engine));
        if ((status = ferry_peer_open(channel, name, NULL, &peer)) == FERRY_OK)
            status = ferry_transfer(peer, NULL, 0, &only_me);
        for (int i = 0; i < THREADS && status == FERRY_OK; i++)
            if ((status = ferry_peer_open(channel, (char[]){(char)('a' + i), '\0'}, NULL, &peer)) ==
                FERRY_OK)
                status = ferry_submit(peer, NULL, 0, NULL, &batches[i]);
        char *message = status == FERRY_OK ? NULL : strdup(ferry_last_error());
        ferry_engine_close(engine);
        for (int i = 0; i < THREADS; i++)
            ferry_batch_free(batches[i]);
        if (message != NULL)
            return message;
    }
    return status == FERRY_OK ? NULL : strdup(ferry_last_error());
}

static void engines_come_and_go_under_their_names(void **state)
{
    pid_t server = start_registry();
    static char names[THREADS][2] = {"a", "b", "c", "d"};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        expect(pthread_create(&threads[i], NULL, live, names[i]) == 0);
    for (int i = 0; i < THREADS; i++) {
        void *message = NULL;
        pthread_join(threads[i], &message);
        assert_string_equal(message != NULL ? message : "", "");
    }
    int status = -1;
    expect(kill(server, SIGTERM) == 0 && waitpid(server, &status, 0) == server);
    assert_int_equal(status, 0);
}

int main(int count, char **words)
{
    program = count > 1 ? words[1] : "ferry";
    const struct CMUnitTest tests[] = {cmocka_unit_test(engines_come_and_go_under_their_names)};
    return cmocka_run_group_tests(tests, clear_settings, NULL);
}
