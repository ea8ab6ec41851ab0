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

int phi_writer_init(phi_writer *writer, int fd, uint32_t version)
{
    phi_file_header header = {.version = version, .inverted_version = ~version};
    memcpy(header.magic, PHI_TRACE_MAGIC, sizeof header.magic);
    *writer = (phi_writer){.fd = fd, .zstd = ZSTD_createCCtx()};
    return writer->zstd ? write_all(writer, &header, sizeof header) : -ENOMEM;
}

void phi_writer_fini(phi_writer *writer)
{
    ZSTD_freeCCtx(writer->zstd);
    free(writer->packed.items);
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

/* Readers refuse a column that packs too well. An index is often that regular, and would be far too
 * large if it were left unpacked, so it gets a frame that zstd skips. */
static size_t pad(const phi_bytes *column, uint8_t *data, size_t size)
{
    uint32_t frame[2] = {ZSTD_MAGIC_SKIPPABLE_START};
    size_t least = column->count / PHI_TABLE_RATIO_MAX + 1;
    if (ZSTD_isError(size) || size >= least)
        return size;
    frame[1] = (uint32_t)(least - size);
    memcpy(data + size, frame, sizeof frame);
    memset(data + size + sizeof frame, 0, frame[1]);
    return least + sizeof frame;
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
    if (chunk->type == PHI_CHUNK_INDEX)
        size = pad(column, data, size);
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
    size_t columns =
        chunk->type == PHI_CHUNK_EVENTS || chunk->type == PHI_CHUNK_INDEX ? PHI_COLUMNS : 1;

    out->count = 0;
    phi_put_data(out, &header, sizeof header);
    phi_put_number(out, PHI_CHUNK_NUMBERS);
    phi_put_numbers(out, chunk->numbers, PHI_CHUNK_NUMBERS);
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
