/* Writes seeded random events as the collector does, and reads them back: whole, from the middle,
 * cut and damaged. */
#include "../unit.h"

#include "collect/writer/stream.h"
#include "trace/file.h"
#include "trace/replay.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define PATH "round-trip.pht"

enum { SLOTS = 40000, STACKS = 50, THREADS = PHI_MODELS + 3, SLICE_NS = 250500 };

typedef struct {
    uint8_t kind, call;
    uint32_t stack, frame;
    phi_timing timing;
    phi_block block;
} expected_event;

static PHI_VECTOR(expected_event) expected;
static phi_block slots[SLOTS];

/* If it is set, the trace has an index, and some frees have no time. */
static uint64_t stretch_events;

/* The disk lags until so many events have been written. */
static size_t busy_until, busy_answers;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name */
bool __wrap_phi_output_is_busy(phi_output *output);

bool __wrap_phi_output_is_busy(phi_output *output)
{
    (void)output;
    busy_answers += expected.count < busy_until;
    return expected.count < busy_until;
}

static uint64_t random_magnitude(uint64_t *seed, unsigned bits)
{
    return next_random(seed) >> (63 - next_random(seed) % bits);
}

static void expect(uint8_t kind, uint8_t call, uint32_t stack, uint32_t frame, phi_timing timing,
                   phi_block block)
{
    *PHI_PUSH(&expected) = (expected_event){kind, call, stack, frame, timing, block};
}

static void write_call(phi_stream *stream, uint64_t *seed, phi_timing timing, uint32_t frame)
{
    /* Most blocks die young; a few outlive the reader's table of young ones. */
    size_t slot = next_random(seed) % (next_random(seed) % 400 ? 24 : SLOTS);
    uint32_t stack = (uint32_t)(next_random(seed) % STACKS);
    phi_block old = slots[slot], taken;
    bool resizes = old.id && next_random(seed) % 4 == 0;
    if (old.id)
        assert_true(phi_stream_take(stream, old.address, &taken));
    if (old.id && !resizes) {
        uint8_t call = (uint8_t)(PHI_CALL_FREE + slot % 4);
        if (stretch_events && old.id % 500 == 0)
            timing.duration_ns = 0;
        phi_stream_free(stream, &timing, &taken, call, stack % 5 ? 0 : stack);
        expect(PHI_EVENT_FREE, call, stack % 5 ? 0 : stack, frame, timing, old);
        slots[slot].id = 0;
        return;
    }
    phi_block *block = &slots[slot];
    *block = (phi_block){.address = (slot + 1) << (slot % 2 ? 32 : 8) | (slot % 7 ? 0 : 8),
                         .size = stack % 2 ? stack : random_magnitude(seed, 40),
                         .stack = stack,
                         .frame = frame,
                         .tag = stack % 3 == 0,
                         .call = resizes ? PHI_CALL_REALLOC : stack % PHI_CALL_FREE,
                         .align_log2 = stack % 13};
    phi_block_entry *entry = phi_stream_place(stream, &timing, block->address);
    if (resizes) {
        phi_stream_replaced(stream, &timing, &taken);
        expect(PHI_EVENT_FREE, PHI_CALL_REALLOC, 0, frame,
               (phi_timing){timing.time_us, 0, timing.thread}, old);
    }
    phi_stream_alloc(stream, &timing, entry, block);
    expect(PHI_EVENT_ALLOC, block->call, stack, frame, timing, *block);
}

static void write_events(phi_tables *tables, uint64_t seed, size_t count)
{
    phi_stream stream;
    phi_stream_init(&stream, tables,
                    (phi_stream_limits){SLICE_NS, count / 50, count / 8, stretch_events}, 0, 0);
    phi_timing timing = {0};
    for (uint32_t frame = 1; expected.count < count;) {
        timing.time_us += random_magnitude(&seed, next_random(&seed) % 64 ? 2 : 12);
        timing.duration_ns = 1 + random_magnitude(&seed, 34);
        timing.thread =
            next_random(&seed) % 9 && timing.thread ? timing.thread : 1 + seed % THREADS;
        if (next_random(&seed) % 200) {
            write_call(&stream, &seed, timing, frame);
        } else {
            phi_stream_note(&stream, &(phi_event){.kind = PHI_EVENT_FRAME,
                                                  .time_ns = 1000 * timing.time_us,
                                                  .as.frame.source = PHI_FRAMES_API});
            expect(PHI_EVENT_FRAME, 0, 0, frame++, (phi_timing){timing.time_us, 0, 0},
                   (phi_block){0});
        }
        if (next_random(&seed) % 16 == 0)
            phi_stream_maintain(&stream);
    }
    phi_stream_fini(&stream);
}

static void write_trace(uint64_t seed, size_t count)
{
    static phi_session session;
    phi_error error;
    phi_tables tables;
    expected.count = 0;
    memset(slots, 0, sizeof slots);
    phi_output *output = phi_output_open(PATH, PHI_FORMAT_EXACT, 0, &session, &error);
    assert_non_null(output);
    phi_output_replace_old_file(output);
    phi_tables_init(&tables, output, phi_symbolizer_start(output, NULL, 0));
    phi_define_recording(
        &tables.chunk.columns[0],
        &(phi_recording){.slice_ns = SLICE_NS, .frame_function = "", .page_bytes = 4096});
    phi_tables_process(
        &tables,
        &(phi_process){.forked_from = -1, .path = "/game", .command = "game", .unseen = ""});
    for (unsigned i = 0; i < THREADS; i++)
        phi_tables_thread(&tables, (phi_thread){.name = "worker"});
    phi_tables_tag(&tables, "audio");
    for (uint32_t i = PHI_STACK_ROOTS; i < STACKS; i++)
        phi_tables_stack(&tables, i / 2, phi_tables_location(&tables, 0, i));
    write_events(&tables, seed, count);

    phi_symbolizer_finish(tables.symbolizer);
    phi_chunk end = {.type = PHI_CHUNK_END, .numbers[PHI_END_COMPLETE] = true};
    phi_put_text(&end.columns[0], "");
    phi_output_put(output, &end);
    phi_output_close(output);
    phi_tables_fini(&tables);
}

static void check_event(const phi_event *event, const expected_event *wanted)
{
    uint64_t duration_ns = wanted->timing.duration_ns;
    assert_int_equal(event->kind, wanted->kind);
    assert_int_equal(event->call, wanted->call);
    assert_int_equal(event->stack, wanted->stack);
    assert_int_equal(event->frame, wanted->frame);
    assert_int_equal(event->thread, wanted->timing.thread);
    assert_int_equal(event->time_ns, 1000 * wanted->timing.time_us);
    assert_in_range(100 * event->duration_ns, 88 * duration_ns, 112 * duration_ns);
    assert_memory_equal(&event->block, &wanted->block, sizeof event->block);
}

/* A run of calls if there is room and one comes next, or else one event. */
static phi_calls next_events(phi_replay *replay, size_t room)
{
    static phi_event run[8];
    phi_calls calls = phi_replay_next_calls(replay, run, room);
    assert_true(calls.count <= room);
    return calls.count ? calls : (phi_calls){phi_replay_next(replay), 1};
}

/* Whatever is read must be right. Returns how many events that was, and closes the trace. */
static size_t read_sound_part(phi_trace *trace, bool *is_complete)
{
    size_t count = 0;
    if (trace->processes.count && trace->processes.items[0].frames[PHI_FRAMES_API]) {
        phi_replay *replay = phi_replay_open(trace, &(phi_replay_desc){0});
        for (phi_calls events; (events = next_events(replay, count % 7)).first;) {
            for (size_t i = 0; i < events.count; i++, count++) {
                assert_true(count < expected.count);
                check_event(phi_calls_at(events, i), &expected.items[count]);
            }
        }
        phi_replay_close(replay);
    }
    *is_complete = trace->complete;
    assert_true(trace->complete || strstr(trace->incomplete.text, PATH));
    phi_trace_close(trace);
    return count;
}

static void what_was_written_is_read(void **state)
{
    (void)state;
    phi_error error;
    bool is_complete;
    write_trace(1, 400000);
    assert_int_equal(read_sound_part(phi_trace_open(PATH, &error), &is_complete), expected.count);
    assert_true(is_complete);
}

typedef struct {
    uint64_t calls, digest;
} replay_summary;

/* Digests the blocks that are live when `desc.first_frame` begins, and all later events. */
static replay_summary summarise(phi_trace *trace, phi_replay_desc desc, bool seeks)
{
    replay_summary summary = {0};
    uint32_t first = desc.first_frame;
    desc.first_frame = seeks ? first : 0;
    phi_replay *replay = phi_replay_open(trace, &desc);
    for (const phi_event *event; (event = phi_replay_next(replay));) {
        summary.calls += event->kind <= PHI_EVENT_FREE;
        uint64_t value = phi_hash(event->block.id) + event->block.address + event->block.size +
                         phi_hash(event->block.frame) + event->block.stack;
        if (event->frame >= first)
            summary.digest = phi_hash(summary.digest) + value + event->time_ns + event->frame;
        else
            summary.digest += event->kind == PHI_EVENT_FREE ? -value : value;
    }
    phi_replay_close(replay);
    return summary;
}

static void check_late_ranges(void)
{
    phi_error error;
    phi_trace *trace = phi_trace_open(PATH, &error);
    for (unsigned i = 0; i < 8; i++) {
        phi_replay_desc desc = {.frame_source = i % 2 ? PHI_FRAMES_TIME : PHI_FRAMES_API};
        desc.first_frame = phi_replay_frame_count(trace, &desc) * (i + 7) / 15;
        replay_summary whole = summarise(trace, desc, false), late = summarise(trace, desc, true);
        assert_int_equal(late.digest, whole.digest);
        assert_true(late.calls < whole.calls / 10 * 9);
    }
    assert_true(trace->complete);
    phi_trace_close(trace);
}

static void a_late_range_skips_the_start_and_gives_the_same(void **state)
{
    (void)state;
    write_trace(2, 400000);
    check_late_ranges();
}

static void a_checkpoint_waits_for_a_slow_disk_and_is_still_right(void **state)
{
    (void)state;
    busy_until = 250000;
    write_trace(5, 400000);
    busy_until = 0;
    assert_true(busy_answers > 10 * (size_t)PHI_BLOCK_SHARDS);
    check_late_ranges();
}

static unsigned pass_over_before(const void *frame, uint32_t first_frame, uint32_t last_frame)
{
    (void)first_frame;
    return last_frame < *(const uint32_t *)frame ? PHI_SUMS_NONE : 0;
}

/* Its time may come after the stretch, and belongs to its block's system. */
static void the_index_keeps_each_threads_last_untimed_free(void **state)
{
    (void)state;
    stretch_events = 20000;
    setenv("PANOHEAP_INDEX", "20000", true);
    write_trace(9, 500000);
    uint32_t frame = expected.items[expected.count * 3 / 4].frame;
    phi_block wanted[THREADS + 1] = {0}, found[THREADS + 1] = {0};
    for (const expected_event *event = expected.items; event->frame < frame; event++)
        if (event->kind == PHI_EVENT_FREE && !event->timing.duration_ns &&
            event->call != PHI_CALL_REALLOC)
            wanted[event->timing.thread] = event->block;

    phi_error error;
    phi_trace *trace = phi_trace_open(PATH, &error);
    phi_replay *replay = phi_replay_open(trace, &(phi_replay_desc){.ignores_addresses = true,
                                                                   .choose_sums = pass_over_before,
                                                                   .sums_context = &frame});
    assert_false(trace->file->indexes.items[0].is_abandoned);
    size_t repeated = 0;
    for (const phi_event *event; (event = phi_replay_next(replay))->frame < frame;) {
        repeated += event->kind == PHI_EVENT_UNTIMED;
        if (event->kind == PHI_EVENT_UNTIMED || phi_is_untimed_free(event))
            found[event->thread] = event->block;
    }
    assert_true(repeated > THREADS);
    for (size_t i = 0; i <= THREADS; i++) {
        assert_int_equal(found[i].id, wanted[i].id);
        assert_int_equal(found[i].size, wanted[i].size);
        assert_int_equal(found[i].stack, wanted[i].stack);
        assert_int_equal(found[i].thread, wanted[i].thread);
        assert_int_equal(found[i].tag, wanted[i].tag);
    }
    phi_replay_close(replay);
    phi_trace_close(trace);
    stretch_events = 0;
}

static void a_trace_past_a_limit_says_which(void **state)
{
    (void)state;
    phi_error error;
    write_trace(4, 200000);
    phi_trace *trace = phi_trace_open(PATH, &error);
    assert_true(summarise(trace, (phi_replay_desc){.live_blocks_max = 20}, false).calls < 150000);
    assert_false(trace->complete);
    assert_non_null(strstr(trace->incomplete.text, "the limit of 20 live blocks"));

    trace->stacks.count = PHI_TABLE_ITEMS_MAX + 1;
    assert_false(phi_definitions_read(trace, (phi_cursor){0}));
    assert_non_null(strstr(trace->incomplete.text, "the limit of 1,000,000,000 stacks"));
    phi_trace_close(trace);
}

static size_t read_spoilt(void)
{
    phi_error error = {""};
    bool is_complete = false;
    phi_trace *trace = phi_trace_open(PATH, &error);
    size_t count = trace ? read_sound_part(trace, &is_complete) : 0;
    assert_true(trace || strstr(error.text, PATH));
    assert_false(is_complete);
    return count;
}

static void a_trace_that_is_damaged_or_cut_anywhere_is_never_wrong_or_complete(void **state)
{
    (void)state;
    write_trace(3, 1500);
    int fd = open(PATH, O_RDWR);
    off_t size = lseek(fd, 0, SEEK_END);
    size_t most = 0;
    for (off_t at = 0; at < size; at += at < 200 || at > size - 100 ? 1 : 97) {
        uint8_t byte;
        assert_int_equal(pread(fd, &byte, 1, at), 1);
        assert_int_equal(pwrite(fd, &(uint8_t){byte ^ 1 << at % 8}, 1, at), 1);
        size_t count = read_spoilt();
        most = PHI_MAX(most, count);
        assert_int_equal(pwrite(fd, &byte, 1, at), 1);
    }
    assert_int_equal(most, expected.count);
    for (off_t at = size - 1; at >= 0; at -= at < 200 || at > size - 100 ? 1 : 97) {
        assert_int_equal(ftruncate(fd, at), 0);
        size_t count = read_spoilt();
        assert_true(count <= most);
        most = count;
    }
    close(fd);
}

static size_t coded_surprises(size_t turn_calls)
{
    enum { CALLS = 1000 };
    phi_encoder encoder;
    phi_encoder_init(&encoder, 0, 0);
    for (uint64_t done = 0; done < CALLS; done += turn_calls)
        for (uint32_t thread = 1; thread <= 8; thread++) {
            phi_call_encoder calls = phi_encoder_begin(&encoder, thread, turn_calls);
            for (uint64_t i = done; i < done + turn_calls; i++) {
                phi_encode_timing(&calls, 0, 0);
                phi_encode_alloc(&calls, &(phi_block){.address = ((uint64_t)thread << 32) + 32 * i,
                                                      .stack = 10 * thread + (uint32_t)i % 3});
            }
            phi_encoder_end(&calls);
        }
    const phi_bytes *columns = encoder.chunk.columns;
    size_t bytes = columns[PHI_COLUMN_ADDRESS].count + columns[PHI_COLUMN_STACK].count;
    phi_encoder_fini(&encoder);
    return bytes;
}

static void threads_that_take_turns_are_as_predictable_as_one_after_another(void **state)
{
    (void)state;
    assert_in_range(coded_surprises(1000), 1, 100);
    assert_int_equal(coded_surprises(1), coded_surprises(1000));
}

/* GCC 15 and later set only the member of a union that an initializer names. */
static void a_note_holds_nothing_from_beyond_its_member_of_the_union(void **state)
{
    (void)state;
    phi_encoder encoders[2];
    for (int i = 0; i < 2; i++) {
        phi_event frame = {.kind = PHI_EVENT_FRAME}, scan = {.kind = PHI_EVENT_SCAN};
        memset(&frame.as, 0x55 * i, sizeof frame.as);
        memset(&scan.as, 0x55 * i, sizeof scan.as);
        frame.as.frame.source = PHI_FRAMES_API;
        scan.as.scan.part = PHI_SCAN_END;
        phi_encoder_init(&encoders[i], 0, 0);
        phi_encode_note(&encoders[i], &frame);
        phi_encode_note(&encoders[i], &scan);
    }
    const phi_bytes *clean = &encoders[0].chunk.columns[PHI_COLUMN_NOTE];
    const phi_bytes *dirty = &encoders[1].chunk.columns[PHI_COLUMN_NOTE];
    assert_int_equal(dirty->count, clean->count);
    assert_memory_equal(dirty->items, clean->items, clean->count);
    phi_encoder_fini(&encoders[0]);
    phi_encoder_fini(&encoders[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_was_written_is_read),
        cmocka_unit_test(a_late_range_skips_the_start_and_gives_the_same),
        cmocka_unit_test(a_checkpoint_waits_for_a_slow_disk_and_is_still_right),
        cmocka_unit_test(threads_that_take_turns_are_as_predictable_as_one_after_another),
        cmocka_unit_test(a_note_holds_nothing_from_beyond_its_member_of_the_union),
        cmocka_unit_test(the_index_keeps_each_threads_last_untimed_free),
        cmocka_unit_test(a_trace_past_a_limit_says_which),
        cmocka_unit_test(a_trace_that_is_damaged_or_cut_anywhere_is_never_wrong_or_complete),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
