#include "../unit.h"

#include "arch/stream.h"
#include "util/channel.h"

#include <pthread.h>
#include <unistd.h>

typedef struct {
    phi_channel *channel;
    size_t buffers;
    bool writer_dawdles;
} transfer;

static size_t bytes_in(size_t buffer)
{
    return buffer % 50 == 7 ? PHI_CHANNEL_BYTES : buffer * 37 % 300;
}

static char byte_at(size_t buffer, size_t at) { return (char)(buffer * 131 + at * 7 + at / 256); }

static void *write_all(void *context)
{
    const transfer *job = context;
    for (size_t i = 0; i < job->buffers; i++) {
        char *bytes = phi_channel_reserve(job->channel);
        for (size_t at = 0; at < bytes_in(i); at++)
            bytes[at] = byte_at(i, at);
        if (job->writer_dawdles && i % 23 == 0)
            usleep(500);
        phi_channel_send(job->channel, bytes_in(i), i + 1 == job->buffers);
    }
    return NULL;
}

static void read_all(const transfer *job)
{
    size_t received = 0, count;
    for (const char *bytes; (bytes = phi_channel_receive(job->channel, &count)); received++) {
        if (!job->writer_dawdles && received % 23 == 0)
            usleep(500);
        assert_int_equal(count, bytes_in(received));
        for (size_t at = 0; at < count; at++)
            assert_int_equal(bytes[at], byte_at(received, at));
    }
    assert_int_equal(received, job->buffers);
}

static void all_arrives_in_order_whichever_side_waits(void **state)
{
    (void)state;
    static const size_t lengths[] = {1, 15, 16, 17, 32, 33, 400};
    for (size_t i = 0; i < 2 * sizeof lengths / sizeof *lengths; i++) {
        transfer job = {phi_channel_open(), lengths[i / 2], i % 2};
        pthread_t writer;
        assert_int_equal(pthread_create(&writer, NULL, write_all, &job), 0);
        read_all(&job);
        pthread_join(writer, NULL);
        phi_channel_close(job.channel);
    }
}

static void a_copy_past_the_caches_writes_its_lines_and_no_more(void **state)
{
    (void)state;
    static _Alignas(PHI_STREAM_ALIGN) char from[4][PHI_STREAM_ALIGN], to[4][PHI_STREAM_ALIGN];
    for (size_t at = 0; at < sizeof from; at++)
        ((char *)from)[at] = byte_at(1, at);
    phi_copy_past_caches(to, from, 3 * sizeof *from);
    assert_memory_equal(to, from, 3 * sizeof *from);
    assert_memory_equal(to[3], (char[PHI_STREAM_ALIGN]){0}, PHI_STREAM_ALIGN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_arrives_in_order_whichever_side_waits),
        cmocka_unit_test(a_copy_past_the_caches_writes_its_lines_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
