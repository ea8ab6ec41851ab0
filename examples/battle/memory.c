/* Every allocator of the game, cut from one region that is mapped before the first frame. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "game.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

_Noreturn void out_of_memory(void)
{
    fputs("battle: out of memory\n", stderr);
    abort();
}

static int start_frame_allocators(struct game *game, ph_region *rest)
{
    struct memory *memory = &game->memory;
    ph_frame_blocks_desc ai = {.name = "ai scratch",
                               .region = ph_region_take(rest, 2 * MIB),
                               .context = &game->context,
                               .lanes = WORKERS};
    ph_allocator_desc mixer = {.name = "mixer scratch",
                               .region = ph_region_take(rest, 64 * KIB),
                               .context = &game->context};
    ph_allocator_desc draw_lists = {
        .name = "draw lists", .region = ph_region_take(rest, MIB), .context = &game->context};
    return ph_frame_blocks_init(&memory->ai_scratch, &ai) ||
           ph_frame_init(&memory->mixer_scratch, &mixer) ||
           ph_double_frame_init(&memory->draw_lists, &draw_lists);
}

static int start_object_stores(struct game *game, ph_region *rest)
{
    struct memory *memory = &game->memory;
    ph_pool_desc bullets = {.name = "bullets",
                            .context = &game->context,
                            .item_bytes = sizeof(struct bullet),
                            .capacity = MAX_BULLETS};
    bullets.region = ph_region_take(rest, ph_pool_region_bytes(&bullets));

    ph_columns_desc particles = {
        .name = "particle columns", .context = &game->context, .capacity = MAX_PARTICLES};
    for (int field = 0; field < PARTICLE_FIELDS; field++)
        particles.column_bytes[field] = sizeof(int);
    particles.region = ph_region_take(rest, ph_columns_region_bytes(&particles));

    ph_flyweights_desc types = {.name = "unit types",
                                .region = ph_region_take(rest, 32 * KIB),
                                .context = &game->context,
                                .capacity = 16};
    ph_allocator_desc level = {
        .name = "level data", .region = ph_region_take(rest, 4 * MIB), .context = &game->context};
    return ph_pool_init(&memory->bullets, &bullets) ||
           ph_columns_init(&memory->particles, &particles) ||
           ph_flyweights_init(&memory->unit_types, &types) || ph_stack_init(&memory->level, &level);
}

static int set_budgets(struct game *game)
{
    struct memory *memory = &game->memory;
    ph_budget_desc level = {
        .name = "level",
        .allocators = {&memory->level.allocator, &memory->unit_types.locked.allocator},
        .max_bytes = 3 * MIB};
    ph_budget_desc combat = {
        .name = "combat",
        .allocators = {&memory->bullets.allocator, &memory->particles.allocator},
        .max_bytes = 512 * KIB};
    ph_budgets_init(&memory->budgets, &game->context);
    return ph_budgets_add(&memory->budgets, &level) || ph_budgets_add(&memory->budgets, &combat);
}

int memory_start(void *user)
{
    struct game *game = user;
    if (!uses(game, FIX_ALL))
        return 0;
    int error = ph_region_map(&game->memory.region, 8 * MIB, PH_REGION_PREFAULT);
    ph_region rest = game->memory.region;
    return error ? error
                 : start_frame_allocators(game, &rest) || start_object_stores(game, &rest) ||
                       set_budgets(game);
}

void memory_stop(void *user)
{
    struct game *game = user;
    struct memory *memory = &game->memory;
    if (!uses(game, FIX_ALL))
        return;
    ph_stack_fini(&memory->level);
    ph_flyweights_fini(&memory->unit_types);
    ph_columns_fini(&memory->particles);
    ph_pool_fini(&memory->bullets);
    ph_double_frame_fini(&memory->draw_lists);
    ph_frame_fini(&memory->mixer_scratch);
    ph_frame_blocks_fini(&memory->ai_scratch);
    ph_region_unmap(&memory->region);
}

void memory_end_frame(struct game *game)
{
    if (uses(game, FIX_ALL)) {
        ph_frame_blocks_reset(&game->memory.ai_scratch);
        ph_double_frame_swap(&game->memory.draw_lists);
        ph_budgets_check(&game->memory.budgets);
    }
    ph_context_end_frame(&game->context);
}

void memory_print_stats(struct game *game)
{
    struct memory *memory = &game->memory;
    const ph_allocator *all[] = {&memory->level.allocator,
                                 &memory->ai_scratch.allocator,
                                 &memory->mixer_scratch.allocator,
                                 &memory->draw_lists.allocator,
                                 &memory->bullets.allocator,
                                 &memory->particles.allocator,
                                 &memory->unit_types.locked.allocator};
    printf("%-18s %10s %10s %9s %12s\n", "allocator", "capacity", "peak", "in frame",
           "allocations");
    for (size_t i = 0; uses(game, FIX_ALL) && i < sizeof all / sizeof all[0]; i++) {
        ph_stats stats = ph_allocator_stats(all[i]);
        printf("%-18s %10zu %10zu %9" PRIu64 " %12" PRIu64 "\n", all[i]->name, stats.capacity_bytes,
               stats.peak_bytes, stats.peak_frame, stats.allocations);
    }
}
