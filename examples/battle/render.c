/* The logic thread builds a list of sprites, and the render thread draws it in the next frame. */
#include <stdlib.h>

#include "game.h"
#include "window.h"

enum { BATCH_SPRITES = 64, BULLET_COLOUR = 0xf5f0dc, SPARK_COLOUR = 0xf2b134 };

struct sprite {
    int16_t x, y;
    uint32_t colour : 24, size : 8;
};

struct sprite_batch {
    struct sprite_batch *next;
    int count;
    struct sprite sprites[];
};

/* Double frame: a batch is freed in the frame after the one that made it. */
SITE static void new_sprite_batch(struct game *game, int sprites)
{
    size_t bytes = sizeof(struct sprite_batch) + (size_t)sprites * sizeof(struct sprite);
    struct sprite_batch *batch = must(
        uses(game, FIX_DOUBLE_FRAME) ? ph_double_frame_alloc(&game->memory.draw_lists, bytes, 0)
                                     : malloc(bytes));
    batch->next = game->draw_list;
    batch->count = 0;
    game->draw_list = batch;
}

static void release_draw_list(struct game *game)
{
    helper_wait(&game->renderer);
    while (game->draw_list && !uses(game, FIX_DOUBLE_FRAME)) {
        struct sprite_batch *batch = game->draw_list;
        game->draw_list = batch->next;
        free(batch);
    }
    game->draw_list = NULL;
}

/* `left` counts this sprite and those still to come. */
static void add_sprite(struct game *game, int *left, struct sprite sprite)
{
    if (!game->draw_list || game->draw_list->count == BATCH_SPRITES)
        new_sprite_batch(game, *left < BATCH_SPRITES ? *left : BATCH_SPRITES);
    game->draw_list->sprites[game->draw_list->count++] = sprite;
    --*left;
}

/* Between the previous step and the latest. */
static int16_t blend(int position, int speed, double alpha)
{
    return (int16_t)((position - (1 - alpha) * speed) / PIXEL);
}

static void build_draw_list(struct game *game, double alpha)
{
    int left = UNITS + game->bullet_count + (int)game->particle_count;
    for (const struct unit *unit = game->level.units; unit < game->level.units + UNITS; unit++)
        add_sprite(game, &left,
                   (struct sprite){blend(unit->x, unit->dx, alpha), blend(unit->y, unit->dy, alpha),
                                   unit->type->colour, 5});
    for (const struct bullet *bullet = game->bullets; bullet; bullet = bullet->next)
        add_sprite(game, &left,
                   (struct sprite){blend(bullet->x, bullet->dx, alpha),
                                   blend(bullet->y, bullet->dy, alpha), BULLET_COLOUR, 2});
    for (uint32_t index = 0; index < game->particle_count; index++) {
        struct particle spark = particle_at(game, index);
        add_sprite(game, &left,
                   (struct sprite){blend(spark.field[PARTICLE_X], spark.field[PARTICLE_DX], alpha),
                                   blend(spark.field[PARTICLE_Y], spark.field[PARTICLE_DY], alpha),
                                   SPARK_COLOUR, 1});
    }
}

static void render(struct game *game, const struct command *command)
{
    for (const struct sprite_batch *batch = command->data; batch; batch = batch->next) {
        for (const struct sprite *sprite = batch->sprites; sprite < batch->sprites + batch->count;
             sprite++) {
            add_to_checksum(&game->picture_checksum,
                            sprite->x * HEIGHT + sprite->y + sprite->colour);
            if (game->options.window)
                window_fill(sprite->x, sprite->y, sprite->size, sprite->colour);
        }
    }
    if (game->options.window && !window_present())
        __atomic_store_n(&game->quit, true, __ATOMIC_RELAXED);
}

void draw(struct game *game, double alpha)
{
    ph_mark_system_push("render");
    release_draw_list(game);
    build_draw_list(game, alpha);
    helper_send(&game->renderer, (struct command){.run = render, .data = game->draw_list});
    ph_mark_system_pop();
}

/* SDL wants all of its video calls on one thread. */
static void open_window(struct game *game, const struct command *command)
{
    (void)command;
    game->quit = !window_open(WIDTH, HEIGHT, SAMPLE_RATE);
}

static void close_window(struct game *game, const struct command *command)
{
    (void)game, (void)command;
    window_close();
}

int render_start(void *user)
{
    struct game *game = user;
    if (helper_start(&game->renderer, game, "render"))
        return -1;
    if (game->options.window) {
        helper_send(&game->renderer, (struct command){.run = open_window});
        helper_wait(&game->renderer);
    }
    if (game->quit)
        helper_stop(&game->renderer);
    return game->quit ? -1 : 0;
}

void render_stop(void *user)
{
    struct game *game = user;
    release_draw_list(game);
    if (game->options.window)
        helper_send(&game->renderer, (struct command){.run = close_window});
    helper_stop(&game->renderer);
}
