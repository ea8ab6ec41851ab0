/* Units choose their targets on worker threads, an eighth of them in each step. */
#include <stdlib.h>

#include "game.h"

enum { THINK_STEPS = 8 };

static bool in_range(const struct unit *unit, const struct unit *enemy)
{
    return abs(unit->x - enemy->x) + abs(unit->y - enemy->y) < unit->type->range;
}

/* Frame arena: the list of candidates is gone before the function returns. */
SITE static int find_target(struct game *game, int worker, int index)
{
    const struct unit *units = game->level.units, *unit = &units[index];
    size_t count = 0;
    for (int enemy = !(index % 2); enemy < UNITS; enemy += 2)
        count += in_range(unit, &units[enemy]);
    if (!count)
        return -1;

    uint16_t *candidates;
    if (uses(game, FIX_FRAME_ARENA)) {
        ph_frame_lane *lane = ph_frame_blocks_lane(&game->memory.ai_scratch, (uint32_t)worker);
        candidates = must(ph_frame_lane_alloc(lane, count * sizeof *candidates, 0));
    } else {
        candidates = must(malloc(count * sizeof *candidates));
    }

    for (size_t found = 0, enemy = !(index % 2); found < count; enemy += 2)
        if (in_range(unit, &units[enemy]))
            candidates[found++] = (uint16_t)enemy;
    int target = candidates[(size_t)(index + game->level.step) % count];

    if (!uses(game, FIX_FRAME_ARENA))
        free(candidates);
    return target;
}

static void think(struct game *game, const struct command *command)
{
    int worker = command->number, share = UNITS / WORKERS;
    for (int i = game->level.step % THINK_STEPS; i < share; i += THINK_STEPS)
        game->level.units[worker * share + i].target =
            find_target(game, worker, worker * share + i);
}

void choose_targets(struct game *game)
{
    for (int worker = 0; worker < WORKERS; worker++)
        helper_send(&game->workers[worker], (struct command){.run = think, .number = worker});
    for (int worker = 0; worker < WORKERS; worker++)
        helper_wait(&game->workers[worker]);
}

int ai_start(void *user)
{
    struct game *game = user;
    for (int worker = 0; worker < WORKERS; worker++) {
        if (helper_start(&game->workers[worker], game, "ai")) {
            while (worker-- > 0)
                helper_stop(&game->workers[worker]);
            return -1;
        }
    }
    return 0;
}

void ai_stop(void *user)
{
    struct game *game = user;
    for (int worker = 0; worker < WORKERS; worker++)
        helper_stop(&game->workers[worker]);
}
