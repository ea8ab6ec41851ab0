/* Sparks: one block each, or rows of a table. Both remove by moving the last into the hole, so both
 * keep the same order. */
#include <stdlib.h>

#include "game.h"

static int *column(const struct game *game, int field)
{
    return ph_columns_data(&game->memory.particles, (uint32_t)field);
}

/* Pool, like spawn_bullet; but all are updated together, so columns suit them better. */
SITE void spawn_particle(struct game *game, int x, int y)
{
    if (game->particle_count == MAX_PARTICLES)
        return;
    struct particle spark = {{[PARTICLE_X] = x, [PARTICLE_Y] = y}};
    spark.field[PARTICLE_DX] = random_below(game, 2 * PIXEL) - PIXEL;
    spark.field[PARTICLE_DY] = random_below(game, 2 * PIXEL) - PIXEL;
    spark.field[PARTICLE_LIFE] = 10 + random_below(game, 30);

    ph_mark_system_push("particles");
    if (uses(game, FIX_POOL)) {
        uint32_t row = ph_columns_add(&game->memory.particles, NULL);
        for (int field = 0; field < PARTICLE_FIELDS; field++)
            column(game, field)[row] = spark.field[field];
    } else {
        struct particle *particle = must(malloc(sizeof *particle));
        *particle = spark;
        game->particles[game->particle_count] = particle;
    }
    game->particle_count++;
    ph_mark_system_pop();
}

static void remove_particle(struct game *game, uint32_t index)
{
    uint32_t last = --game->particle_count;
    if (uses(game, FIX_POOL)) {
        ph_columns_remove_row(&game->memory.particles, index);
    } else {
        free(game->particles[index]);
        game->particles[index] = game->particles[last];
    }
}

struct particle particle_at(const struct game *game, uint32_t index)
{
    if (!uses(game, FIX_POOL))
        return *game->particles[index];
    struct particle particle;
    for (int field = 0; field < PARTICLE_FIELDS; field++)
        particle.field[field] = column(game, field)[index];
    return particle;
}

static void move_rows(struct game *game)
{
    int *x = column(game, PARTICLE_X), *y = column(game, PARTICLE_Y),
        *life = column(game, PARTICLE_LIFE);
    const int *dx = column(game, PARTICLE_DX), *dy = column(game, PARTICLE_DY);
    for (uint32_t row = 0; row < game->particle_count; row++) {
        x[row] += dx[row];
        y[row] += dy[row];
        life[row]--;
    }
}

static void move_blocks(struct game *game)
{
    for (uint32_t index = 0; index < game->particle_count; index++) {
        int *field = game->particles[index]->field;
        field[PARTICLE_X] += field[PARTICLE_DX];
        field[PARTICLE_Y] += field[PARTICLE_DY];
        field[PARTICLE_LIFE]--;
    }
}

void update_particles(struct game *game)
{
    if (uses(game, FIX_POOL))
        move_rows(game);
    else
        move_blocks(game);
    for (uint32_t index = game->particle_count; index-- > 0;) {
        struct particle particle = particle_at(game, index);
        add_to_checksum(&game->checksum, particle.field[PARTICLE_X] - particle.field[PARTICLE_Y]);
        if (particle.field[PARTICLE_LIFE] == 0)
            remove_particle(game, index);
    }
}

void clear_particles(struct game *game)
{
    while (game->particle_count)
        remove_particle(game, game->particle_count - 1);
}
