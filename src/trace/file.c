#include "trace/file.h"

#include "util/thread.h"
#include "util/units.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

static size_t read_at(int fd, void *data, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            break;
        done += (size_t)PHI_MAX(got, 0);
    }
    return done;
}

static bool parse(phi_loaded_chunk *chunk, phi_cursor payload)
{
    memset(chunk->numbers, 0, sizeof chunk->numbers);
    memset(chunk->stored, 0, sizeof chunk->stored);
    memset(chunk->unpacked_bytes, 0, sizeof chunk->unpacked_bytes);

    uint64_t count = phi_get_index(&payload, 256);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t number = phi_get_number(&payload);
        if (i < PHI_CHUNK_NUMBERS)
            chunk->numbers[i] = number;
    }
    count = phi_get_index(&payload, PHI_COLUMNS + 1);
    for (uint64_t i = 0; i < count; i++) {
        uint32_t unpacked = (uint32_t)phi_get_index(&payload, PHI_COLUMN_BYTES_MAX), stored = 0;
        if (!unpacked)
            continue;
        phi_cursor length = phi_get_part(&payload, sizeof stored);
        if (length.at)
            memcpy(&stored, length.at, sizeof stored);
        if (!stored || stored > unpacked ||
            (chunk->header.type != PHI_CHUNK_EVENTS && unpacked / PHI_TABLE_RATIO_MAX >= stored))
            return false;
        chunk->stored[i] = phi_get_part(&payload, stored);
        chunk->unpacked_bytes[i] = unpacked;
    }
    return !payload.bad && payload.at == payload.end;
}

enum phi_load phi_chunk_load(phi_loaded_chunk *chunk, int fd, uint64_t offset)
{
    phi_chunk_header *header = &chunk->header;
    size_t got = read_at(fd, header, sizeof *header, offset);
    if (got < sizeof *header)
        return got ? PHI_LOAD_CUT : PHI_LOAD_NONE;
    if (header->payload_bytes > PHI_PAYLOAD_BYTES_MAX)
        return PHI_LOAD_DAMAGED;

    struct stat file;
    size_t size = sizeof *header + header->payload_bytes;
    if (fstat(fd, &file) != 0 || offset + size > (uint64_t)file.st_size)
        return PHI_LOAD_CUT;
    PHI_RESERVE(&chunk->raw, size);
    uint8_t *data = chunk->raw.items;
    if (read_at(fd, data, size, offset) < size)
        return PHI_LOAD_CUT;
    if (XXH3_64bits(data + sizeof header->checksum, size - sizeof header->checksum) !=
        header->checksum)
        return PHI_LOAD_DAMAGED;
    return parse(chunk, phi_cursor_over(data + sizeof *header, header->payload_bytes))
               ? PHI_LOAD_OK
               : PHI_LOAD_DAMAGED;
}

phi_chunk_entry phi_chunk_entry_of(const phi_loaded_chunk *chunk, uint64_t offset)
{
    phi_chunk_entry entry = {.offset = offset, .type = chunk->header.type};
    memcpy(entry.numbers, chunk->numbers, sizeof entry.numbers);
    phi_cursor notes = chunk->stored[PHI_COLUMN_NOTE];
    if (entry.type == PHI_CHUNK_EVENTS && notes.at) {
        entry.notes.offset = offset + (uint64_t)(notes.at - chunk->raw.items);
        entry.notes.stored_bytes = (uint32_t)(notes.end - notes.at);
        entry.notes.unpacked_bytes = chunk->unpacked_bytes[PHI_COLUMN_NOTE];
        entry.notes.checksum = XXH3_64bits(notes.at, entry.notes.stored_bytes);
    }
    return entry;
}

/* Reads only the notes of an EVENTS chunk, and takes its numbers from the entry. */
static enum phi_load load_notes(phi_loaded_chunk *chunk, int fd, const phi_chunk_entry *entry)
{
    size_t size = entry->notes.stored_bytes;
    PHI_RESERVE(&chunk->raw, size);
    if (read_at(fd, chunk->raw.items, size, entry->notes.offset) < size)
        return PHI_LOAD_CUT;
    if (size && XXH3_64bits(chunk->raw.items, size) != entry->notes.checksum)
        return PHI_LOAD_DAMAGED;
    chunk->header = (phi_chunk_header){.type = entry->type};
    memcpy(chunk->numbers, entry->numbers, sizeof chunk->numbers);
    memset(chunk->stored, 0, sizeof chunk->stored);
    memset(chunk->unpacked_bytes, 0, sizeof chunk->unpacked_bytes);
    chunk->stored[PHI_COLUMN_NOTE] = phi_cursor_over(chunk->raw.items, size);
    chunk->unpacked_bytes[PHI_COLUMN_NOTE] = entry->notes.unpacked_bytes;
    return PHI_LOAD_OK;
}

void phi_trace_index_add(phi_trace_index *index, const phi_chunk_entry *entry)
{
    uint64_t part = entry->numbers[PHI_INDEX_PART];
    index->has_summary |= part == PHI_PART_SUMMARY;
    index->is_abandoned |= part == PHI_PART_ABANDONED;
    if (part == PHI_PART_SUMMARY || part == PHI_PART_OLD_BLOCKS)
        *PHI_PUSH(&index->chunks) = *entry;
}

void phi_trace_index_fini(phi_trace_index *index)
{
    if (index->is_cached)
        close(index->fd);
    free(index->chunks.items);
    *index = (phi_trace_index){0};
}

phi_cursor phi_chunk_unpack(phi_loaded_chunk *chunk, size_t column)
{
    phi_cursor stored = chunk->stored[column];
    size_t size = chunk->unpacked_bytes[column], stored_size = (size_t)(stored.end - stored.at);
    if (stored_size == size)
        return stored;

    phi_bytes *out = &chunk->unpacked[column];
    PHI_RESERVE(out, size);
    if (!chunk->zstd)
        chunk->zstd = ZSTD_createDCtx();
    if (!chunk->zstd ||
        ZSTD_decompressDCtx(chunk->zstd, out->items, size, stored.at, stored_size) != size)
        return (phi_cursor){.bad = true};
    return phi_cursor_over(out->items, size);
}

void phi_chunk_unload(phi_loaded_chunk *chunk)
{
    free(chunk->raw.items);
    for (size_t i = 0; i < PHI_COLUMNS; i++)
        free(chunk->unpacked[i].items);
    ZSTD_freeDCtx(chunk->zstd);
    *chunk = (phi_loaded_chunk){0};
}

/* A smaller chunk is unpacked in the time that it takes to start a thread. */
enum { THREAD_EVENTS_MIN = 50000 };

static void *unpack(void *context)
{
    phi_unpacked *to = context;
    const phi_unpack_request *request = &to->request;
    enum phi_load load = request->columns == 1u << PHI_COLUMN_NOTE
                             ? load_notes(&to->chunk, request->fd, &request->entry)
                             : phi_chunk_load(&to->chunk, request->fd, request->entry.offset);
    to->is_read = load == PHI_LOAD_OK &&
                  memcmp(request->entry.numbers, to->chunk.numbers, sizeof to->chunk.numbers) == 0;
    for (size_t i = 0; to->is_read && i < PHI_COLUMNS; i++)
        to->columns[i] =
            request->columns >> i & 1 ? phi_chunk_unpack(&to->chunk, i) : (phi_cursor){0};
    return NULL;
}

/* Returns whether there was a thread. */
static bool finish_thread(phi_unpacker *unpacker)
{
    if (!unpacker->has_thread)
        return false;
    pthread_join(unpacker->thread, NULL);
    unpacker->has_thread = false;
    return true;
}

void phi_unpacker_load(phi_unpacker *unpacker, const phi_unpack_request *request)
{
    const phi_unpack_request *expected = &unpacker->next.request;
    if (finish_thread(unpacker) && expected->entry.offset == request->entry.offset &&
        expected->columns == request->columns) {
        phi_unpacked used = unpacker->current;
        unpacker->current = unpacker->next;
        unpacker->next = used;
    } else {
        unpacker->current.request = *request;
        unpack(&unpacker->current);
    }
}

void phi_unpacker_expect(phi_unpacker *unpacker, const phi_unpack_request *request)
{
    uint64_t events = request->entry.numbers[PHI_EVENTS_COUNT] -
                      unpacker->current.request.entry.numbers[PHI_EVENTS_COUNT];
    if (unpacker->has_thread || events < THREAD_EVENTS_MIN || !phi_has_second_core())
        return;
    unpacker->next.request = *request;
    unpacker->has_thread = pthread_create(&unpacker->thread, NULL, unpack, &unpacker->next) == 0;
}

void phi_unpacker_fini(phi_unpacker *unpacker)
{
    finish_thread(unpacker);
    phi_chunk_unload(&unpacker->current.chunk);
    phi_chunk_unload(&unpacker->next.chunk);
}

const char *phi_trace_keep(phi_trace *trace, const char *text)
{
    return *text ? (*PHI_PUSH(&trace->file->owned) = phi_strdup(text)) : "";
}

phi_symbol *phi_trace_new_symbols(phi_trace *trace, uint32_t count)
{
    return count ? *PHI_PUSH(&trace->file->owned) = phi_resize(NULL, count, sizeof(phi_symbol))
                 : NULL;
}

void phi_trace_damaged(phi_trace *trace, uint64_t offset)
{
    if (trace->file->is_too_large)
        return;
    trace->complete = false;
    trace->file->damaged = true;
    phi_fail(&trace->incomplete,
             "%s is damaged at byte %" PRIu64 "; only what comes before is used", trace->path,
             offset);
}

void phi_trace_too_large(phi_trace *trace, uint64_t limit, const char *things)
{
    trace->complete = false;
    trace->file->damaged = trace->file->is_too_large = true;
    phi_fail(
        &trace->incomplete,
        "%s passes the limit of %s %s; only what comes before is used, so record a shorter run",
        trace->path, phi_show_count(limit).text, things);
}
