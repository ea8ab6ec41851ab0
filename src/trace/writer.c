#include "trace/writer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>
#define ZSTD_STATIC_LINKING_ONLY /* for one parameter, whose refusal is handled */
#include <zstd.h>

enum { CODES_SINGLE_BYTES = 1, TRIED_BYTES_MIN = 64 << 10, COLUMNS_PER_TRY = 8 };

static int write_all(phi_writer *writer, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(writer->fd, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return -errno;
        done += (size_t)PHI_MAX(written, 0);
    }
    writer->file_bytes += size;
    return 0;
}

int phi_writer_init(phi_writer *writer, int fd)
{
    phi_file_header header = {.version = PHI_FORMAT_VERSION,
                              .inverted_version = ~(uint32_t)PHI_FORMAT_VERSION};
    memcpy(header.magic, PHI_TRACE_MAGIC, sizeof header.magic);
    *writer = (phi_writer){.fd = fd, .zstd = ZSTD_createCCtx()};
    return writer->zstd ? write_all(writer, &header, sizeof header) : -ENOMEM;
}

void phi_writer_fini(phi_writer *writer)
{
    ZSTD_freeCCtx(writer->zstd);
    free(writer->packed.items);
}

void phi_chunk_fini(phi_chunk *chunk)
{
    for (size_t i = 0; i < PHI_COLUMNS; i++) {
        free(chunk->columns[i].items);
        chunk->columns[i] = (phi_bytes){0};
    }
}

/* At a negative level zstd hardly looks for repeats, but has to be told to code single bytes. */
static size_t compress(ZSTD_CCtx *zstd, const phi_bytes *column, bool searches, uint8_t *data)
{
    ZSTD_CCtx_reset(zstd, ZSTD_reset_session_and_parameters);
    searches = searches || ZSTD_isError(ZSTD_CCtx_setParameter(zstd, ZSTD_c_literalCompressionMode,
                                                               CODES_SINGLE_BYTES));
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, searches ? 1 : -1000);
    return ZSTD_compress2(zstd, data, ZSTD_compressBound(column->count), column->items,
                          column->count);
}

/* Searching noise for repeats takes most of the time and gains little. Timings are always noise; a
 * large column of another kind is tried both ways now and then. */
static size_t compress_events(phi_writer *writer, const phi_bytes *column, size_t index,
                              uint8_t *data)
{
    if (index == PHI_COLUMN_TIMING || column->count < TRIED_BYTES_MIN)
        return compress(writer->zstd, column, index != PHI_COLUMN_TIMING, data);
    if (writer->large_columns[index]++ % COLUMNS_PER_TRY)
        return compress(writer->zstd, column, !writer->is_noise[index], data);
    size_t plain = compress(writer->zstd, column, false, data);
    size_t searched = compress(writer->zstd, column, true, data);
    writer->is_noise[index] = searched > plain - plain / 4;
    return searched;
}

static void pack_column(phi_writer *writer, const phi_chunk *chunk, size_t index)
{
    const phi_bytes *column = &chunk->columns[index];
    phi_bytes *out = &writer->packed;
    phi_put_number(out, column->count);
    if (!column->count)
        return;

    uint32_t stored;
    PHI_RESERVE(out, out->count + sizeof stored + ZSTD_compressBound(column->count));
    uint8_t *data = out->items + out->count + sizeof stored;
    size_t size = chunk->type == PHI_CHUNK_EVENTS ? compress_events(writer, column, index, data)
                                                  : compress(writer->zstd, column, true, data);
    if (ZSTD_isError(size) || size >= column->count ||
        (chunk->type != PHI_CHUNK_EVENTS && column->count / PHI_TABLE_RATIO_MAX >= size)) {
        size = column->count;
        memcpy(data, column->items, size);
    }
    stored = (uint32_t)size;
    memcpy(out->items + out->count, &stored, sizeof stored);
    out->count += sizeof stored + size;
}

int phi_writer_put(phi_writer *writer, const phi_chunk *chunk, uint64_t file_bytes_max)
{
    phi_chunk_header header = {
        .sequence = writer->sequence, .type = chunk->type, .process = chunk->process};
    phi_bytes *out = &writer->packed;
    size_t columns = chunk->type == PHI_CHUNK_EVENTS ? PHI_COLUMNS : 1;

    out->count = 0;
    phi_put_data(out, &header, sizeof header);
    phi_put_number(out, PHI_CHUNK_NUMBERS);
    for (size_t i = 0; i < PHI_CHUNK_NUMBERS; i++)
        phi_put_number(out, chunk->numbers[i]);
    phi_put_number(out, columns);
    for (size_t i = 0; i < columns; i++)
        pack_column(writer, chunk, i);

    if (writer->file_bytes + out->count > file_bytes_max)
        return PHI_WRITER_FULL;
    writer->sequence++;
    header.payload_bytes = (uint32_t)(out->count - sizeof header);
    memcpy(out->items, &header, sizeof header);
    header.checksum =
        XXH3_64bits(out->items + sizeof header.checksum, out->count - sizeof header.checksum);
    memcpy(out->items, &header, sizeof header);
    return write_all(writer, out->items, out->count);
}

/* A record is its kind, a 32-bit length and its fields, so that a reader can pass over kinds and
 * trailing fields that it does not know. */
static size_t begin(phi_bytes *out, enum phi_definition kind)
{
    phi_put_byte(out, kind);
    phi_put_data(out, &(uint32_t){0}, sizeof(uint32_t));
    return out->count;
}

static void end(phi_bytes *out, size_t start)
{
    uint32_t length = (uint32_t)(out->count - start);
    memcpy(out->items + start - sizeof length, &length, sizeof length);
}

#define PUT_NUMBERS(out, ...)                                                                      \
    put_numbers(out, (const uint64_t[]){__VA_ARGS__}, PHI_COUNT(((const uint64_t[]){__VA_ARGS__})))

static void put_numbers(phi_bytes *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        phi_put_number(out, numbers[i]);
}

void phi_define_recording(phi_bytes *out, const phi_recording *recording)
{
    size_t start = begin(out, PHI_DEFINE_RECORDING);
    PUT_NUMBERS(out, recording->started_unix_s, recording->frame_source, recording->slice_ns,
                recording->guard, recording->free_stacks, recording->scan, recording->own_malloc,
                recording->launched_pid, recording->collector_pid);
    phi_put_text(out, recording->frame_function);
    end(out, start);
}

void phi_define_process(phi_bytes *out, const phi_process *process)
{
    size_t start = begin(out, PHI_DEFINE_PROCESS);
    PUT_NUMBERS(out, process->pid, process->launched, (uint32_t)(process->forked_from + 1),
                process->fork_id, process->start_ns / 1000);
    phi_put_text(out, process->path);
    phi_put_text(out, process->command);
    phi_put_text(out, process->unseen);
    end(out, start);
}

void phi_define_ending(phi_bytes *out, uint32_t index, const phi_process *process)
{
    size_t start = begin(out, PHI_DEFINE_ENDING);
    PUT_NUMBERS(out, index, process->ending, process->status, process->end_ns / 1000);
    end(out, start);
}

void phi_define_thread(phi_bytes *out, const phi_thread *thread)
{
    size_t start = begin(out, PHI_DEFINE_THREAD);
    PUT_NUMBERS(out, thread->process, thread->tid, thread->first);
    phi_put_text(out, thread->name);
    end(out, start);
}

void phi_define_module(phi_bytes *out, const char *path, const char *build_id)
{
    size_t start = begin(out, PHI_DEFINE_MODULE);
    phi_put_text(out, path);
    phi_put_text(out, build_id);
    end(out, start);
}

void phi_define_location(phi_bytes *out, uint32_t module, uint64_t offset)
{
    size_t start = begin(out, PHI_DEFINE_LOCATION);
    PUT_NUMBERS(out, module, offset);
    end(out, start);
}

void phi_define_stacks(phi_bytes *out, const phi_stack *stacks, size_t first_index, size_t count)
{
    size_t start = begin(out, PHI_DEFINE_STACKS);
    for (size_t i = 0; i < count; i++)
        PUT_NUMBERS(out, first_index + i - 1 - stacks[i].parent, stacks[i].location);
    end(out, start);
}

void phi_define_text(phi_bytes *out, enum phi_definition kind, const char *text)
{
    size_t start = begin(out, kind);
    phi_put_text(out, text);
    end(out, start);
}

void phi_define_names(phi_bytes *out, uint64_t bytes_into_function,
                      const phi_stored_symbol *symbols, size_t count)
{
    size_t start = begin(out, PHI_DEFINE_NAMES);
    PUT_NUMBERS(out, bytes_into_function, count);
    for (size_t i = 0; i < count; i++)
        PUT_NUMBERS(out, symbols[i].function, symbols[i].file, symbols[i].line);
    end(out, start);
}
