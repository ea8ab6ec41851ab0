#include "scan/graph.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static void reach(phi_graph *graph, size_t block, enum phi_reach how)
{
    if (how < graph->reaches[block]) {
        graph->reaches[block] = (uint8_t)how;
        *PHI_PUSH(&graph->pending) = (uint32_t)block;
    }
}

static void reach_from_root(void *context, size_t block, uint64_t pointer)
{
    phi_graph *graph = context;
    bool is_start = pointer == graph->index.blocks.items[block].start;
    reach(graph, block, is_start ? PHI_REACH_START : PHI_REACH_INTERIOR);
}

static void add_edges(phi_graph *graph, size_t from, uint64_t address, const uint8_t *bytes,
                      size_t count)
{
    for (size_t at = -address % 8; at + 8 <= count; at += 8) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        int64_t to = phi_index_find(&graph->index, word);
        if (to < 0 || (size_t)to == from)
            continue;
        uint32_t edge = (uint32_t)to << 1 | (word != graph->index.blocks.items[to].start);
        if (graph->edges.count == graph->first_edges[from] ||
            graph->edges.items[graph->edges.count - 1] != edge)
            *PHI_PUSH(&graph->edges) = edge;
    }
}

static size_t without_final_zeros(const uint8_t *bytes, size_t count)
{
    for (uint64_t word; count >= 8 && (memcpy(&word, bytes + count - 8, 8), !word);)
        count -= 8;
    while (count && !bytes[count - 1])
        count--;
    return count;
}

/* Final zeros are left out of a hash, so that a huge empty block costs nothing; the size is in the
 * seed. */
typedef struct {
    XXH3_state_t *state;
    uint64_t zeros; /* not yet hashed */
    bool has_data;
} hasher;

static void hash_more(hasher *hash, const uint8_t *bytes, size_t count)
{
    static const uint8_t zeros[PHI_PAGE];
    size_t used = without_final_zeros(bytes, count);
    for (size_t step; used && hash->zeros; hash->zeros -= step) {
        step = PHI_MIN(hash->zeros, sizeof zeros);
        XXH3_64bits_update(hash->state, zeros, step);
    }
    XXH3_64bits_update(hash->state, bytes, used);
    hash->zeros += count - used;
    hash->has_data |= used != 0;
}

static void read_by_pages(phi_graph *graph, phi_reader *reader, size_t block, uint64_t limit,
                          XXH3_state_t *state)
{
    phi_extent extent = graph->index.blocks.items[block];
    uint64_t size = extent.end - extent.start, whole_bytes = 0, untouched_bytes = 0;
    hasher hash = {.state = state};
    bool is_readable = true;
    XXH3_64bits_reset_withSeed(state, size);
    for (uint64_t at = extent.start, count; at < extent.end; at += count) {
        count = PHI_MIN(extent.end - at, PHI_PAGE - at % PHI_PAGE);
        const uint8_t *bytes;
        enum phi_page_state page = phi_reader_at(reader, at, limit, &bytes);
        whole_bytes += count == PHI_PAGE ? count : 0;
        is_readable &= page != PHI_PAGE_UNREADABLE;
        if (page == PHI_PAGE_READ) {
            add_edges(graph, block, at, bytes, count);
            hash_more(&hash, bytes, count);
        } else {
            hash.zeros += count;
            untouched_bytes += page == PHI_PAGE_UNTOUCHED && count == PHI_PAGE ? count : 0;
        }
    }
    bool is_large = size >= PHI_LARGE_BLOCK_BYTES;
    graph->hashes[block] = XXH3_64bits_digest(state);
    graph->contents[block] = !is_readable                                 ? PHI_CONTENT_UNREADABLE
                             : hash.has_data                              ? PHI_CONTENT_DATA
                             : is_large && untouched_bytes == whole_bytes ? PHI_CONTENT_UNTOUCHED
                                                                          : PHI_CONTENT_ZERO;
    if (is_large && untouched_bytes && graph->contents[block] == PHI_CONTENT_DATA)
        *PHI_PUSH(&graph->unused) = (phi_unused){block, untouched_bytes};
}

static void read_blocks(phi_graph *graph, phi_reader *reader)
{
    XXH3_state_t *state = XXH3_createState();
    const phi_cluster *cluster = graph->index.clusters.items;
    for (size_t i = 0; i < graph->index.blocks.count; i++) {
        phi_extent extent = graph->index.blocks.items[i];
        uint64_t size = extent.end - extent.start;
        cluster += extent.start >= cluster->extent.end;
        graph->first_edges[i] = graph->edges.count;
        const uint8_t *bytes;
        if (extent.start % PHI_PAGE + size > PHI_PAGE ||
            phi_reader_at(reader, extent.start, cluster->extent.end, &bytes) != PHI_PAGE_READ) {
            read_by_pages(graph, reader, i, cluster->extent.end, state);
            continue;
        }
        size_t used = without_final_zeros(bytes, size);
        add_edges(graph, i, extent.start, bytes, size);
        graph->hashes[i] = XXH3_64bits_withSeed(bytes, used, size);
        graph->contents[i] = used ? PHI_CONTENT_DATA : PHI_CONTENT_ZERO;
    }
    graph->first_edges[graph->index.blocks.count] = graph->edges.count;
    XXH3_freeState(state);
}

int phi_graph_read(phi_graph *graph, const phi_roots_desc *roots, phi_frozen *threads)
{
    size_t count = graph->index.blocks.count;
    graph->reaches = memset(phi_zalloc(count + 1, 1), PHI_REACH_LOST, count);
    graph->contents = phi_zalloc(count + 1, 1);
    graph->hashes = phi_zalloc(count + 1, sizeof *graph->hashes);
    graph->first_edges = phi_zalloc(count + 1, sizeof *graph->first_edges);
    if (!count)
        return 0;

    phi_reader reader;
    phi_reader_init(&reader, threads->items[0].tid);
    int64_t result =
        phi_roots_visit(roots, threads, &graph->index, &reader, reach_from_root, graph);
    if (result >= 0) {
        graph->root_bytes = (uint64_t)result;
        read_blocks(graph, &reader);
        result = -reader.error;
    }
    phi_reader_fini(&reader);
    return (int)result;
}

/* Passes each pending block's verdict on to what it points at, but never to `leader`. */
static void spread(phi_graph *graph, size_t leader)
{
    while (graph->pending.count) {
        size_t block = graph->pending.items[--graph->pending.count];
        unsigned how = PHI_MIN(graph->reaches[block], PHI_REACH_INDIRECT);
        for (uint64_t i = graph->first_edges[block]; i < graph->first_edges[block + 1]; i++) {
            uint32_t edge = graph->edges.items[i];
            if (edge >> 1 != leader)
                reach(graph, edge >> 1, PHI_MAX(how, edge & 1 ? PHI_REACH_INTERIOR : 0u));
        }
    }
}

void phi_graph_mark(phi_graph *graph)
{
    spread(graph, SIZE_MAX);

    /* Of a lost cycle, the block with the lowest address stays directly lost, as in Valgrind. */
    for (size_t i = 0; i < graph->index.blocks.count; i++) {
        if (graph->reaches[i] == PHI_REACH_LOST) {
            *PHI_PUSH(&graph->pending) = (uint32_t)i;
            spread(graph, i);
        }
    }
    free(graph->first_edges);
    free(graph->edges.items);
    graph->first_edges = NULL;
    graph->edges = (__typeof__(graph->edges)){0};
}

void phi_graph_fini(phi_graph *graph)
{
    phi_index_fini(&graph->index);
    free(graph->reaches);
    free(graph->contents);
    free(graph->hashes);
    free(graph->unused.items);
    free(graph->first_edges);
    free(graph->edges.items);
    free(graph->pending.items);
}
