/* `ferry bench`: measures the link to a `ferry serve`. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "cli/fail.h"
#include "cli/json.h"
#include "cli/report.h"
#include "cli/trial.h"

/* Pages are scattered over this much memory, if the peer has it and they need no more. */
#define USUAL_SPAN (UINT64_C(256) << 20)

static const char *const op_names[] = {"read", "write", NULL};
static const enum ferry_op ops[] = {FERRY_READ, FERRY_WRITE};

static const struct {
    const char *name;
    uint64_t thousandths;
} percentiles[] = {{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p99.9", 999}, {"max", 1000}};
enum { PERCENTILES = sizeof(percentiles) / sizeof(*percentiles) };

struct bench {
    struct arguments arguments;
    struct flag_list sizes;
    struct flag_list batches;
    struct flag_list jobs;
    struct flag_list ops;
    uint64_t duration_ns;
    uint64_t memory;
    uint64_t json;
    const char *route;
    struct remote_target target;
    struct pool pool;
};

struct row {
    const char *op;
    struct trial trial;
    const char *path;
    uint64_t batches;
    uint64_t bytes;
    uint64_t checked_bytes;
    double seconds;
    uint64_t latency_ns[PERCENTILES];
};

static uint64_t largest(const struct flag_list *list)
{
    uint64_t most = 1;
    for (size_t i = 0; i < list->count; i++)
        most = list->values[i] > most ? list->values[i] : most;
    return most;
}

static int open_pool(struct bench *bench, struct ferry_engine *engine)
{
    uint64_t size = largest(&bench->sizes);
    uint64_t batch = largest(&bench->batches);
    uint64_t jobs = largest(&bench->jobs);
    uint64_t offered = bench->target.length;
    if (size > offered / batch / jobs)
        return fail("%s offers %s, too little for --size %s x --batch %" PRIu64 " x --jobs %" PRIu64
                    "; ask for less, or give 'ferry serve' a larger --size",
                    bench->arguments.operand, format_size(offered).text, format_size(size).text,
                    batch, jobs);
    uint64_t span = size * batch * jobs > USUAL_SPAN ? size * batch * jobs : USUAL_SPAN;
    int code = pool_open(&bench->pool, bench->memory, span < offered ? span : offered);
    if (code != 0)
        return code;
    memset(bench->pool.base, 0, bench->pool.length);
    return pool_register(&bench->pool, engine, NULL, FERRY_LOCAL_ONLY);
}

/* The next digit of `*rest`, a number whose digits index the lists. */
static uint64_t pick(const struct flag_list *list, size_t *rest)
{
    uint64_t value = list->values[*rest % list->count];
    *rest /= list->count;
    return value;
}

static int measure(const struct bench *bench, size_t index, size_t count, struct row *row)
{
    struct trial trial = {.target = &bench->target,
                          .pool = &bench->pool,
                          .duration_ns = bench->duration_ns,
                          .route = bench->route};
    size_t rest = index;
    uint64_t op = pick(&bench->ops, &rest);
    trial.op = ops[op];
    trial.jobs = pick(&bench->jobs, &rest);
    trial.batch = pick(&bench->batches, &rest);
    trial.size = pick(&bench->sizes, &rest);
    *row = (struct row){.op = op_names[op], .trial = trial};

    char label[128];
    snprintf(label, sizeof(label), "%zu of %zu: %s %" PRIu64 " x %s", index + 1, count, row->op,
             trial.batch, format_size(trial.size).text);
    trial.label = label;
    struct trial_result result;
    int code = trial_run(&trial, &result);
    if (code != 0)
        return code;
    row->path = result.path;
    row->batches = result.latency.count;
    row->bytes = result.bytes;
    row->checked_bytes = result.checked_bytes;
    row->seconds = (double)result.elapsed_ns / SECOND;
    for (size_t i = 0; i < PERCENTILES; i++)
        row->latency_ns[i] = latency_at(&result.latency, percentiles[i].thousandths);
    return 0;
}

static void print_heading(const struct bench *bench)
{
    printf("%s: %s a row, %s memory, latency per batch\n\n", bench->arguments.operand,
           format_duration(bench->duration_ns).text, pool_kind_names[bench->memory]);
    printf("%s%-5s %8s %6s %4s %10s", report_style(STYLE_BOLD), "op", "size", "batch", "jobs",
           "speed");
    for (size_t i = 0; i < PERCENTILES; i++)
        printf(" %8s", percentiles[i].name);
    printf("  path%s\n", report_style(STYLE_PLAIN));
}

static void print_row(const struct row *row)
{
    printf("%-5s %8s %6" PRIu64 " %4" PRIu64 " %10s", row->op, format_size(row->trial.size).text,
           row->trial.batch, row->trial.jobs, format_rate((double)row->bytes / row->seconds).text);
    for (size_t i = 0; i < PERCENTILES; i++)
        printf(" %8s", format_duration(row->latency_ns[i]).text);
    printf("  %s\n", row->path);
    fflush(stdout);
}

static void print_json(const struct bench *bench, const struct row *rows, size_t count)
{
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_text(&json, "peer", bench->arguments.operand);
    json_text(&json, "memory", pool_kind_names[bench->memory]);
    json_open(&json, "results", '[');
    for (const struct row *row = rows; row < rows + count; row++) {
        json_open(&json, NULL, '{');
        json_text(&json, "op", row->op);
        json_count(&json, "size", row->trial.size);
        json_count(&json, "batch", row->trial.batch);
        json_count(&json, "jobs", row->trial.jobs);
        json_text(&json, "path", row->path);
        json_count(&json, "batches", row->batches);
        json_count(&json, "bytes", row->bytes);
        json_count(&json, "checked_bytes", row->checked_bytes);
        json_number(&json, "seconds", row->seconds);
        json_number(&json, "bytes_per_second", (double)row->bytes / row->seconds);
        json_open(&json, "latency_ns", '{');
        for (size_t i = 0; i < PERCENTILES; i++)
            json_count(&json, percentiles[i].name, row->latency_ns[i]);
        json_close(&json, '}');
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}

static int measure_all(const struct bench *bench)
{
    size_t count = bench->sizes.count * bench->batches.count * bench->jobs.count * bench->ops.count;
    struct row *rows = calloc(count, sizeof(*rows));
    if (rows == NULL)
        return fail_system("cannot allocate the results");
    if (!bench->json)
        print_heading(bench);
    int code = 0;
    for (size_t i = 0; code == 0 && i < count; i++) {
        code = measure(bench, i, count, &rows[i]);
        if (code == 0 && !bench->json)
            print_row(&rows[i]);
    }
    if (code == 0 && bench->json)
        print_json(bench, rows, count);
    else if (code == 0)
        puts("\nEvery page that moved was checked.");
    free(rows);
    return code;
}

static int run(char **words)
{
    struct bench bench = {0};
    const struct flag flags[] = {
        {"size", FLAG_SIZE, "4KiB,32KiB,1MiB", "Bytes in an entry.", .list = &bench.sizes},
        {"batch", FLAG_COUNT, "1,64", "Entries in a batch, scattered on both sides.",
         .list = &bench.batches, .most = FERRY_MAX_ENTRIES},
        {"jobs", FLAG_COUNT, "1",
         "Threads that submit, each with one batch in flight. The engine's own are --threads.",
         .list = &bench.jobs, .most = 1024},
        {"op", FLAG_CHOICE, "read,write", "Directions to measure.", .list = &bench.ops,
         .choices = op_names},
        {"time", FLAG_DURATION, "1s", "How long to measure each row.", .value = &bench.duration_ns},
        {"route", FLAG_TEXT, NULL,
         "Use only this route, such as tcp, rdma/mlx5_0 or rdma/mlx5_0/mlx5_1. 'ferry doctor PEER' "
         "lists them.",
         .text = &bench.route},
        pool_flag(&bench.memory),
        {"json", FLAG_SWITCH, NULL, "Print the results as JSON.", .value = &bench.json},
        {0},
    };
    flags_parse(&bench_command, flags, words, &bench.arguments);

    struct ferry_engine *engine = NULL;
    int code = flags_open_engine(&bench.arguments, NULL, &engine);
    if (code == 0)
        code = target_find(engine, bench.arguments.operand, &bench.target);
    if (code == 0)
        code = open_pool(&bench, engine);
    if (code == 0)
        code = measure_all(&bench);
    ferry_engine_close(engine);
    pool_close(&bench.pool);
    return code;
}

const struct command bench_command = {
    .name = "bench",
    .operands = "PEER",
    .summary = "Measure the speed and latency of the link to a 'ferry serve'",
    .description = "Measure the link to PEER, the HOST:PORT that 'ferry serve' printed. Each "
                   "combination of the listed values is one row, and its bytes are checked. No "
                   "other kind of peer is written to.",
    .run = run,
};
