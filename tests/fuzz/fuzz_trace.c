/* libFuzzer target for the trace reader; docs/development.md says how to run it.
 *
 * Checksums and compression would stop nearly every plain mutation at the door, so most mutations
 * unpack one chunk, change a number or a column, and pack it again. */
#include "trace/file.h"
#include "trace/replay.h"
#include "trace/writer.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { EVENTS_MAX = 200000, GROWTH_BYTES = 64 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static int file_with(const uint8_t *data, size_t size)
{
    int fd = memfd_create("trace", 0);
    if (fd < 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    return fd;
}

static void mutate_chunk(phi_chunk *chunk, unsigned random)
{
    if (random % 8 == 0) {
        LLVMFuzzerMutate((uint8_t *)&chunk->numbers[random / 8 % PHI_CHUNK_NUMBERS], 8, 8);
        return;
    }
    bool has_many = chunk->type == PHI_CHUNK_EVENTS || chunk->type == PHI_CHUNK_INDEX;
    phi_bytes *column = &chunk->columns[has_many ? random / 8 % PHI_COLUMNS : 0];
    size_t capacity = column->count + (random % 2 && column->count ? 0 : GROWTH_BYTES);
    PHI_RESERVE(column, capacity);
    column->count = LLVMFuzzerMutate(column->items, column->count, capacity);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    const size_t header = sizeof(phi_file_header); /* is kept, for its version */
    if (seed % 16 == 0 || size < header)
        return LLVMFuzzerMutate(data, size, capacity);
    int in = file_with(data, size), out = file_with(data, 0);
    phi_writer writer;
    phi_loaded_chunk loaded = {0};
    phi_writer_init(&writer, out, PHI_FORMAT_EXACT);
    for (uint64_t at = header; phi_chunk_load(&loaded, in, at) == PHI_LOAD_OK;
         at += sizeof loaded.header + loaded.header.payload_bytes) {
        phi_chunk chunk = {.type = loaded.header.type, .process = loaded.header.process};
        memcpy(chunk.numbers, loaded.numbers, sizeof chunk.numbers);
        for (size_t i = 0; i < PHI_COLUMNS; i++) {
            phi_cursor column = phi_chunk_unpack(&loaded, i);
            phi_put_data(&chunk.columns[i], column.at, (size_t)(column.end - column.at));
        }
        if (rand_r(&seed) % 4 == 0)
            mutate_chunk(&chunk, (unsigned)rand_r(&seed));
        phi_writer_put(&writer, &chunk, capacity);
        phi_chunk_fini(&chunk);
    }
    ssize_t result = pread(out, data + header, capacity - header, (off_t)header);
    phi_chunk_unload(&loaded);
    phi_writer_fini(&writer);
    close(in);
    close(out);
    return header + (result > 0 ? (size_t)result : 0);
}

static void require(bool promise)
{
    if (!promise)
        abort();
}

/* Uses every index as an analysis would, so that the sanitizers see one that is out of range. */
static size_t follow(const phi_trace *trace, uint32_t stack, uint32_t thread, uint16_t tag)
{
    require(stack < trace->stacks.count && thread < trace->threads.count &&
            tag < trace->tags.count);
    size_t letters = strlen(trace->threads.items[thread].name) + strlen(trace->tags.items[tag]);
    for (unsigned depth = 0; stack >= PHI_STACK_ROOTS; stack = trace->stacks.items[stack].parent) {
        const phi_location *location = &trace->locations.items[trace->stacks.items[stack].location];
        require(++depth <= PHI_STACK_DEPTH_MAX && location->module < trace->modules.count);
        for (uint32_t i = 0; i < location->symbol_count; i++)
            letters += location->symbols[i].function[0] && location->symbols[i].file[0];
    }
    return letters;
}

static void replay_all(phi_trace *trace, const phi_replay_desc *desc)
{
    phi_replay *replay = phi_replay_open(trace, desc);
    uint64_t time_ns = 0, live = 0, count = 0;
    uint32_t frame = 1;
    const phi_event *event;
    while (count++ < EVENTS_MAX && (event = phi_replay_next(replay))) {
        require(event->time_ns >= time_ns && event->frame == frame && event->call < PHI_CALLS);
        require(frame <= phi_replay_frame_count(trace, desc) + 1);
        follow(trace, event->stack, event->thread, event->tag);
        if (event->kind <= PHI_EVENT_FREE || event->kind == PHI_EVENT_INHERIT) {
            follow(trace, event->block.stack, event->block.thread, event->block.tag);
            require(event->block.frame <= frame && (event->kind != PHI_EVENT_FREE || live));
            live += event->kind == PHI_EVENT_FREE ? (uint64_t)-1 : 1;
        }
        time_ns = event->time_ns;
        frame += event->kind == PHI_EVENT_FRAME;
    }
    size_t cursor = 0;
    while (phi_replay_next_live(replay, &cursor))
        live--;
    require(live == 0 || count > EVENTS_MAX);
    phi_replay_close(replay);
}

/* Takes every way in turn, and decodes some stretches between. */
static unsigned choose_sums(const void *context, uint32_t first_frame, uint32_t last_frame)
{
    (void)context;
    return 1u << (first_frame + last_frame) % 4 & PHI_SUMS_ANY;
}

static void replay_sums(phi_trace *trace, uint32_t process)
{
    phi_replay *replay = phi_replay_open(trace, &(phi_replay_desc){.process = process,
                                                                   .ignores_addresses = true,
                                                                   .choose_sums = choose_sums});
    const phi_event *event;
    for (uint64_t count = 0; count < EVENTS_MAX && (event = phi_replay_next(replay)); count++) {
        require(event->call < PHI_CALLS);
        follow(trace, event->stack, event->thread, event->tag);
        follow(trace, event->block.stack, event->block.thread, event->block.tag);
    }
    phi_replay_close(replay);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = file_with(data, size);
    char *path = phi_format("/proc/self/fd/%d", fd);
    phi_error error;
    phi_trace *trace = phi_trace_open(path, &error);
    for (uint32_t i = 0; trace && i < PHI_MIN(trace->processes.count, 4); i++) {
        replay_all(trace, &(phi_replay_desc){.process = i});
        replay_all(trace,
                   &(phi_replay_desc){.process = i, .first_frame = 4, .ignores_addresses = i % 2});
        replay_all(trace, &(phi_replay_desc){.process = i, .ignores_calls = true});
        replay_sums(trace, i);
    }
    phi_trace_close(trace);
    free(path);
    close(fd);
    return 0;
}
