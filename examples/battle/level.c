/* Loading and unloading, the battle's log, and the three bugs that can be switched on. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "game.h"

enum { UNIT_KINDS = 6, ARCHIVE_BYTES = 24 << 20, PACKED_LEVEL = 2 };

static void *level_alloc(struct game *game, size_t bytes)
{
    return must(uses(game, FIX_LEVEL) ? ph_stack_alloc(&game->memory.level, bytes, 0)
                                      : malloc(bytes));
}

static void level_free(struct game *game, void *block)
{
    if (!uses(game, FIX_LEVEL))
        free(block);
}

static void mark_level(const struct level *level, const char *what)
{
    char name[40];
    snprintf(name, sizeof name, "level %d %s", level->number, what);
    ph_mark_point(name);
}

/* With --overrun, it forgets the terminator. */
SITE static void name_level(struct game *game)
{
    char title[40];
    size_t length = (size_t)snprintf(title, sizeof title, "Hill %d at dawn", game->level.number);
    game->level.title = level_alloc(game, game->options.overrun ? length : length + 1);
    memcpy(game->level.title, title, length + 1);
}

/* With --peak, it unpacks a whole archive to read one file of it. */
SITE static void load_terrain(struct game *game)
{
    uint8_t *terrain = game->level.terrain = level_alloc(game, TERRAIN_BYTES);
    for (int i = 0; i < TERRAIN_BYTES; i++)
        terrain[i] = (uint8_t)((i % WIDTH / 40 + i / WIDTH / 30 + game->level.number) % 3);

    if (game->options.peak && game->level.number == PACKED_LEVEL) {
        uint8_t *archive = must(malloc(ARCHIVE_BYTES));
        for (int i = 0; i < ARCHIVE_BYTES; i += TERRAIN_BYTES)
            memcpy(archive + i, terrain,
                   ARCHIVE_BYTES - i < TERRAIN_BYTES ? ARCHIVE_BYTES - i : TERRAIN_BYTES);
        memcpy(terrain, archive + (size_t)game->level.number * TERRAIN_BYTES, TERRAIN_BYTES);
        free(archive);
    }
}

/* With --leak, nothing ever frees it. */
SITE static void load_music(struct game *game)
{
    size_t bytes = MUSIC_SAMPLES * sizeof(int16_t);
    int16_t *music = game->options.leak ? must(malloc(bytes)) : level_alloc(game, bytes);
    int period = 400 + 40 * (game->level.number % 8);
    for (int i = 0; i < MUSIC_SAMPLES; i++)
        music[i] = (int16_t)(abs(i % period - period / 2) * 8 - period * 2);
    game->level.music = music;
}

static struct unit_type define_unit_type(int kind)
{
    struct unit_type type = {.speed = 120 + 40 * (kind / 2),
                             .range = (260 - 50 * (kind / 2)) * PIXEL,
                             .reload_steps = 50 - 10 * (kind / 2),
                             .damage = 30 - 8 * (kind / 2),
                             .health = 100,
                             .colour = kind % 2 ? 0xe0603c : 0x4c9be8};
    for (size_t i = 0; i < sizeof type.gait / sizeof type.gait[0]; i++)
        type.gait[i] = (int16_t)(((int)i / 16 + kind) % 2 ? 30 : -30);
    return type;
}

/* Flyweight: 1,200 units hold 6 different values between them. */
SITE static void copy_unit_type(struct game *game, struct unit *unit, const struct unit_type *type)
{
    if (uses(game, FIX_FLYWEIGHT)) {
        unit->type_id = ph_flyweights_intern(&game->memory.unit_types, type, sizeof *type);
        unit->type = must((void *)ph_flyweights_get(&game->memory.unit_types, unit->type_id));
    } else {
        unit->type = memcpy(must(malloc(sizeof *type)), type, sizeof *type);
    }
}

void place_unit(struct game *game, int index)
{
    struct unit *unit = &game->level.units[index];
    int depth = random_below(game, WIDTH * 3 / 5 * PIXEL);
    unit->x = index % 2 ? WIDTH * PIXEL - 1 - depth : depth;
    unit->y = random_below(game, HEIGHT * PIXEL);
    unit->dx = unit->dy = 0;
    unit->health = unit->type->health;
    unit->reloading = random_below(game, unit->type->reload_steps);
    unit->target = -1;
}

SITE static void load_units(struct game *game)
{
    game->level.units = level_alloc(game, UNITS * sizeof(struct unit));
    for (int i = 0; i < UNITS; i++) {
        struct unit_type type = define_unit_type(i % UNIT_KINDS);
        copy_unit_type(game, &game->level.units[i], &type);
        place_unit(game, i);
    }
}

SITE void load_level(struct game *game, int number)
{
    game->level = (struct level){.number = number};
    mark_level(&game->level, "loading");
    ph_mark_system_push("level");
    name_level(game);
    load_terrain(game);
    load_music(game);
    load_units(game);
    if (uses(game, FIX_RESERVE))
        game->level.log = level_alloc(game, MAX_EVENTS * sizeof(struct event));
    ph_mark_system_pop();
    mark_level(&game->level, "loaded");
}

/* Reserve: the log grows by one event at a time. */
SITE void log_event(struct game *game, struct event event)
{
    struct level *level = &game->level;
    if (level->events == MAX_EVENTS)
        return;
    if (!uses(game, FIX_RESERVE))
        level->log = must(realloc(level->log, (level->events + 1) * sizeof event));
    level->log[level->events++] = event;
}

SITE void unload_level(struct game *game)
{
    struct level *level = &game->level;
    clear_bullets(game);
    clear_particles(game);
    for (const struct event *event = level->log; event != level->log + level->events; event++)
        add_to_checksum(&game->checksum, (int64_t)event->step * event->unit + event->x - event->y);
    for (const struct unit *unit = level->units; unit < level->units + UNITS; unit++) {
        if (uses(game, FIX_FLYWEIGHT))
            ph_flyweights_release(&game->memory.unit_types, unit->type_id);
        else
            free((void *)unit->type);
    }

    if (uses(game, FIX_RESERVE))
        level_free(game, level->log);
    else
        free(level->log);
    level_free(game, level->units);
    if (!game->options.leak)
        level_free(game, level->music);
    level_free(game, level->terrain);
    level_free(game, level->title);
    if (uses(game, FIX_LEVEL))
        ph_stack_reset(&game->memory.level);
    mark_level(level, "unloaded");
    *level = (struct level){.number = level->number};
}
