#include "trace/index_cache.h"

#include "trace/decoder.h"
#include "trace/writer.h"
#include "util/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Raise the number whenever the same trace would get another index. */
#define FOLDER "index-1"

typedef struct {
    phi_decoder decoder;
    phi_indexer indexer;
    phi_writer writer;
    uint64_t file_bytes_max;
} builder;

static bool put(builder *self, phi_chunk *part)
{
    int result = phi_writer_put(&self->writer, part, self->file_bytes_max);
    phi_chunk_fini(part);
    return result == 0;
}

static void take_calls(phi_indexer *indexer, phi_calls calls)
{
    for (size_t i = 0; i < calls.count; i++) {
        const phi_event *event = phi_calls_at(calls, i);
        if (event->kind == PHI_EVENT_ALLOC)
            phi_indexer_alloc(indexer, &event->block);
        else
            phi_indexer_free(indexer, &event->block);
        phi_indexer_spend(indexer, event->thread, event->duration_ns);
        if (phi_is_untimed_free(event))
            phi_indexer_note_untimed(indexer, event->thread, event->call, &event->block);
    }
}

static bool take_chunk(builder *self, const phi_chunk_entry *entry)
{
    _Alignas(phi_event) char run[PHI_RUN_CALLS * PHI_CALL_BYTES];
    phi_event event = {0};
    phi_decoder_load(&self->decoder, entry, false);
    for (;;) {
        size_t count = phi_decode_calls(&self->decoder, run, PHI_RUN_CALLS, 0, UINT64_MAX);
        take_calls(&self->indexer, (phi_calls){(const phi_event *)run, count});
        if (count)
            continue;
        enum phi_decoded decoded = phi_decode(&self->decoder, &event, UINT64_MAX);
        if (decoded == PHI_DECODED_ALL)
            break;
        if (decoded != PHI_DECODED_EVENT || event.kind <= PHI_EVENT_FREE)
            return false;
        if (phi_ends_totals(&event))
            phi_indexer_end_totals(&self->indexer);
    }
    phi_chunk part;
    if (phi_indexer_end_chunk(&self->indexer, entry->numbers, &part) && !put(self, &part))
        return false;
    if (!phi_indexer_is_due(&self->indexer, entry->numbers))
        return true;
    phi_indexer_end_stretch(&self->indexer, entry->numbers, self->decoder.models, &part);
    return put(self, &part);
}

/* Writes a file like a trace, with only INDEX chunks. */
static bool build(const phi_trace *trace, uint32_t process, const atomic_bool *cancel, int fd)
{
    struct rlimit limit; /* writing past it would end the process */
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof(phi_file_header))
        return false;
    phi_live live;
    phi_live_init(&live);
    builder self = {.file_bytes_max = limit.rlim_cur};
    phi_decoder_init(&self.decoder, trace, &live);
    self.decoder.ignores_addresses = true;
    self.decoder.time_us = trace->processes.items[process].start_ns / 1000;
    phi_indexer_init(&self.indexer, process, phi_stretch_events());

    bool is_sound = phi_writer_init(&self.writer, fd, PHI_FORMAT_EXACT) == 0;
    const phi_chunk_list *chunks = &trace->file->streams.items[process];
    for (size_t i = 0; is_sound && i < chunks->count; i++)
        is_sound =
            !(cancel && *cancel) && live.old.count < PHI_LIVE_BLOCKS_MAX &&
            (chunks->items[i].type != PHI_CHUNK_EVENTS || take_chunk(&self, &chunks->items[i]));
    phi_chunk seal = {PHI_CHUNK_INDEX, process,
                      .numbers = {PHI_PART_SEAL, [PHI_INDEX_DIGEST] = trace->file->digest}};
    is_sound = is_sound && put(&self, &seal);

    phi_writer_fini(&self.writer);
    phi_indexer_fini(&self.indexer);
    phi_decoder_fini(&self.decoder);
    phi_live_fini(&live);
    return is_sound;
}

/* Takes over `fd`. Every chunk is verified now, while a bad one can still be done without. */
static bool load(const phi_trace *trace, uint32_t process, int fd, phi_trace_index *index)
{
    if (fd < 0)
        return false;
    phi_trace_index found = {.is_cached = true, .fd = fd, .digest = trace->file->digest};
    phi_loaded_chunk chunk = {0};
    bool is_sealed = false;
    uint64_t offset = sizeof(phi_file_header);
    for (uint32_t sequence = 0;
         phi_chunk_load(&chunk, fd, offset) == PHI_LOAD_OK && chunk.header.sequence == sequence &&
         chunk.header.type == PHI_CHUNK_INDEX && chunk.header.process == process;
         sequence++) {
        phi_chunk_entry entry = phi_chunk_entry_of(&chunk, offset);
        phi_trace_index_add(&found, &entry);
        is_sealed = entry.numbers[PHI_INDEX_PART] == PHI_PART_SEAL &&
                    entry.numbers[PHI_INDEX_DIGEST] == found.digest;
        offset += sizeof chunk.header + chunk.header.payload_bytes;
    }
    phi_chunk_unload(&chunk);
    if (is_sealed)
        *index = found;
    else
        phi_trace_index_fini(&found);
    return is_sealed;
}

static void load_or_build(const phi_trace *trace, uint32_t process, const atomic_bool *cancel,
                          phi_trace_index *index)
{
    PHI_AUTO char *name = phi_format("%016" PRIx64 "-%" PRIu32, trace->file->digest, process);
    PHI_AUTO char *draft = phi_format("%s.%d.part", name, gettid());
    int folder = phi_cache_open(FOLDER, true);
    if (load(trace, process, openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC), index)) {
        futimens(index->fd, NULL);
        close(folder);
        return;
    }
    /* One that cannot be kept pays only if it is wanted again. */
    int fd =
        index->misses ? -1 : openat(folder, draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool has_draft = fd >= 0;
    if (index->misses)
        fd = memfd_create("panoheap-index", MFD_CLOEXEC);
    if (fd >= 0 && !build(trace, process, cancel, fd)) {
        close(fd);
        fd = -1;
    }
    bool is_built = load(trace, process, fd, index);
    index->misses += !is_built && !(cancel && *cancel);
    if (has_draft && !(is_built && renameat(folder, draft, folder, name) == 0))
        unlinkat(folder, draft, 0);
    if (folder >= 0)
        phi_cache_sweep(folder);
}

bool phi_trace_has_index(const phi_trace *trace, uint32_t process)
{
    const struct phi_trace_file *file = trace->file;
    return process < file->indexes.count && file->indexes.items[process].has_summary &&
           !file->indexes.items[process].is_abandoned;
}

const phi_trace_index *phi_trace_index_find(phi_trace *trace, uint32_t process,
                                            const atomic_bool *cancel)
{
    struct phi_trace_file *file = trace->file;
    if (phi_trace_has_index(trace, process))
        return &file->indexes.items[process];
    phi_trace_index *cached = PHI_AT(&file->cached_indexes, process);
    if (cached->is_cached && cached->digest != file->digest)
        phi_trace_index_fini(cached);
    bool is_worth_it = !trace->growing && cached->misses < 2 &&
                       trace->processes.items[process].events / 2 >= phi_stretch_events();
    if (!cached->is_cached && is_worth_it)
        load_or_build(trace, process, cancel, cached);
    return cached->is_cached ? cached : NULL;
}
