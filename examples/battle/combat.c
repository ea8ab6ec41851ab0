/* Units march and fire; bullets fly and hit. */
#include <stdlib.h>

#include "game.h"

enum { BULLET_SPEED = 5 * PIXEL, SPARKS_PER_HIT = 4, HIT_RADIUS = 16 * PIXEL };

/* Pool: one size, dozens in every frame, and each lives for up to a second. */
SITE static void spawn_bullet(struct game *game, const struct unit *unit)
{
    struct bullet *bullet;
    ph_pool_handle handle = {0};
    if (uses(game, FIX_POOL))
        bullet = must(ph_pool_alloc(&game->memory.bullets, &handle));
    else
        bullet = must(malloc(sizeof *bullet));

    const struct unit *target = &game->level.units[unit->target];
    int dx = target->x - unit->x, dy = target->y - unit->y;
    int steps = 4 + (abs(dx) + abs(dy)) / BULLET_SPEED;
    *bullet = (struct bullet){.next = game->bullets,
                              .handle = handle,
                              .x = unit->x,
                              .y = unit->y,
                              .dx = dx / steps,
                              .dy = dy / steps,
                              .steps_left = steps,
                              .target = unit->target,
                              .damage = unit->type->damage};
    game->bullets = bullet;
    game->bullet_count++;
}

static void remove_bullet(struct game *game, struct bullet **link)
{
    struct bullet *bullet = *link;
    *link = bullet->next;
    game->bullet_count--;
    if (uses(game, FIX_POOL))
        ph_pool_free(&game->memory.bullets, bullet->handle);
    else
        free(bullet);
}

void clear_bullets(struct game *game)
{
    while (game->bullets)
        remove_bullet(game, &game->bullets);
}

static int wrap(int value, int limit) { return (value + limit) % limit; }

static void update_unit(struct game *game, int index)
{
    struct unit *unit = &game->level.units[index];
    const struct unit_type *type = unit->type;
    int mud = game->level.terrain[unit->y / PIXEL * WIDTH + unit->x / PIXEL];
    int pace = type->speed / (1 + mud) / (unit->target < 0 ? 1 : 4);
    unit->dx = index % 2 ? -pace : pace;
    unit->dy =
        type->gait[(size_t)(game->level.step + index) % (sizeof type->gait / sizeof type->gait[0])];
    unit->x = wrap(unit->x + unit->dx, WIDTH * PIXEL);
    unit->y = wrap(unit->y + unit->dy, HEIGHT * PIXEL);

    if (--unit->reloading <= 0 && unit->target >= 0 && game->bullet_count < MAX_BULLETS) {
        spawn_bullet(game, unit);
        unit->reloading = type->reload_steps + random_below(game, 8);
    }
    add_to_checksum(&game->checksum, (int64_t)unit->x * unit->health + unit->y);
}

static void land(struct game *game, const struct bullet *bullet)
{
    for (int i = 0; i < SPARKS_PER_HIT; i++)
        spawn_particle(game, bullet->x, bullet->y);
    struct unit *target = &game->level.units[bullet->target];
    if (abs(target->x - bullet->x) + abs(target->y - bullet->y) > HIT_RADIUS)
        return;

    log_event(game, (struct event){game->level.step, bullet->target, target->x, target->y});
    target->health -= bullet->damage;
    if (target->health <= 0) {
        play_sound(game, 60 + random_below(game, 200));
        place_unit(game, bullet->target);
    }
}

void update_combat(struct game *game)
{
    ph_mark_system_push("combat");
    for (int index = 0; index < UNITS; index++)
        update_unit(game, index);
    for (struct bullet **link = &game->bullets; *link;) {
        struct bullet *bullet = *link;
        bullet->x += bullet->dx;
        bullet->y += bullet->dy;
        if (--bullet->steps_left > 0) {
            link = &bullet->next;
        } else {
            land(game, bullet);
            remove_bullet(game, link);
        }
    }
    ph_mark_system_pop();
}
