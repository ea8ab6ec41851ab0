/* The tree grows from the root, always at its widest open box, so what is cut is never built. */
#include "analyze/flame.h"

#include "base/map.h"

#include <stdlib.h>

/* The part of a site's path that the tree has not reached yet. */
typedef struct {
    size_t at, end;
    uint32_t next; /* in the same node, counting from 1 */
} strand;

typedef struct {
    phi_flame_box box;
    uint32_t parent, first_strand;
    uint32_t first_child, last_child, sibling; /* 0 for none */
} node;

typedef struct {
    phi_flame_desc desc;
    const phi_sites *sites;
    strand *strands; /* by site */
    PHI_VECTOR(const phi_place *) steps;
    PHI_VECTOR(node) nodes;
    PHI_VECTOR(uint32_t) open; /* a binary heap of nodes */
} tree;

static uint64_t width_of(const tree *all, uint32_t index)
{
    return phi_amount_by(all->nodes.items[index].box.amount, all->desc.order);
}

static bool precedes(const tree *all, uint32_t a, uint32_t b)
{
    return width_of(all, a) != width_of(all, b) ? width_of(all, a) > width_of(all, b) : a < b;
}

static void push_open(tree *all, uint32_t index)
{
    size_t at = (size_t)(PHI_PUSH(&all->open) - all->open.items);
    for (; at && precedes(all, index, all->open.items[(at - 1) / 2]); at = (at - 1) / 2)
        all->open.items[at] = all->open.items[(at - 1) / 2];
    all->open.items[at] = index;
}

static uint32_t pop_open(tree *all)
{
    uint32_t *heap = all->open.items, widest = heap[0], moved = heap[--all->open.count];
    size_t at = 0;
    for (size_t child = 1; child < all->open.count; at = child, child = 2 * at + 1) {
        child += child + 1 < all->open.count && precedes(all, heap[child + 1], heap[child]);
        if (precedes(all, moved, heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return widest;
}

static void join(tree *all, node *target, uint32_t site_index)
{
    const phi_site *site = &all->sites->items[site_index];
    phi_amount_add(&target->box.amount, site->amount);
    all->strands[site_index].next = target->first_strand;
    target->first_strand = site_index + 1;
}

static void plant(tree *all, phi_places *places)
{
    *PHI_PUSH(&all->nodes) = (node){0};
    for (uint32_t i = 0; i < all->sites->count; i++) {
        if (!phi_amount_by(all->sites->items[i].amount, all->desc.order))
            continue;
        phi_path path = phi_places_path(places, all->sites->items[i].stack);
        all->strands[i].at = all->steps.count;
        for (size_t j = path.wrappers; j < path.count; j++)
            *PHI_PUSH(&all->steps) =
                path.places[all->desc.bottom_up ? j : path.count - 1 - (j - path.wrappers)];
        if (!path.count)
            *PHI_PUSH(&all->steps) = NULL;
        all->strands[i].end = all->steps.count;
        join(all, &all->nodes.items[0], i);
    }
}

/* The account of the node's widest site, if it has three quarters of the node. */
static uint32_t main_account(const tree *all, uint32_t index)
{
    const phi_site *widest = NULL, *sites = all->sites->items;
    uint32_t first = all->nodes.items[index].first_strand;
    enum phi_order order = all->desc.order;
    for (uint32_t at = first; at; at = all->strands[at - 1].next)
        if (!widest ||
            phi_amount_by(sites[at - 1].amount, order) > phi_amount_by(widest->amount, order))
            widest = &sites[at - 1];
    uint64_t others = 0;
    for (uint32_t at = first; at; at = all->strands[at - 1].next)
        if (sites[at - 1].account != widest->account)
            others += phi_amount_by(sites[at - 1].amount, order);
    return widest && others <= width_of(all, index) / 4 ? widest->account : PHI_FLAME_MIXED;
}

/* Deals the node's sites out to its children. */
static void split(tree *all, uint32_t parent)
{
    all->nodes.items[parent].box.account = main_account(all, parent);
    phi_map children = {0};
    size_t first_child = all->nodes.count;
    uint32_t depth = all->nodes.items[parent].box.depth + 1;
    for (uint32_t at = all->nodes.items[parent].first_strand, next; at; at = next) {
        strand *path = &all->strands[at - 1];
        next = path->next;
        if (path->at == path->end)
            continue;
        const phi_place *place = all->steps.items[path->at++];
        size_t child = first_child + phi_map_number(&children, place ? place->name + 1ull : 0) - 1;
        if (child == all->nodes.count)
            *PHI_PUSH(&all->nodes) = (node){{.place = place, .depth = depth}, .parent = parent};
        join(all, &all->nodes.items[child], at - 1);
    }
    phi_map_fini(&children);
    for (size_t child = first_child; child < all->nodes.count; child++)
        push_open(all, (uint32_t)child);
}

static void keep(tree *all, uint32_t index)
{
    node *nodes = all->nodes.items, *parent = &nodes[nodes[index].parent];
    *(parent->last_child ? &nodes[parent->last_child].sibling : &parent->first_child) = index;
    parent->last_child = index;
    split(all, index);
}

phi_flame phi_flame_build(phi_places *places, const phi_sites *sites, phi_flame_desc desc)
{
    tree all = {desc, sites, .strands = phi_zalloc(sites->count + 1, sizeof(strand))};
    plant(&all, places);
    split(&all, 0);
    for (size_t kept = 1; kept < desc.boxes_max && all.open.count; kept++)
        keep(&all, pop_open(&all));

    node *nodes = all.nodes.items;
    phi_flame flame = {.widest_hidden = all.open.count ? width_of(&all, all.open.items[0]) : 0};
    for (size_t i = 0; i < all.open.count; i++)
        nodes[nodes[all.open.items[i]].parent].box.hidden += width_of(&all, all.open.items[i]);
    uint32_t at = 0;
    do {
        *PHI_PUSH(&flame.boxes) = nodes[at].box;
        uint32_t next = nodes[at].first_child;
        for (; !next && at; at = nodes[at].parent)
            next = nodes[at].sibling;
        at = next;
    } while (at);

    free(all.strands);
    free(all.steps.items);
    free(all.nodes.items);
    free(all.open.items);
    return flame;
}
