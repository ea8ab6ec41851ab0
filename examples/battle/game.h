/* A small battle that runs either on malloc or on libpanoheap-engine, with the same result.
 *
 * Each site that allocates has both versions side by side, and asks `uses` which one to take:
 *
 *     fix            site                      in place of malloc
 *     frame-arena    find_target, mix_voice    frame blocks, a single-frame allocator
 *     double-frame   new_sprite_batch          a double-buffered allocator
 *     pool           spawn_bullet              a pool
 *                    spawn_particle            columns
 *     reserve        log_event                 room for the whole log, taken when the level loads
 *     flyweight      copy_unit_type            a flyweight store
 *     level          level_alloc               a stack
 *
 * The simulation uses integers only, and threads write disjoint data, so every run repeats. */
#ifndef BATTLE_GAME_H
#define BATTLE_GAME_H

#include <panoheap/engine.h>

/* Keeps a site's name in the profile, even without debug information. */
#define SITE __attribute__((noinline))

enum {
    WIDTH = 960,
    HEIGHT = 540,
    PIXEL = 256, /* positions are in 256ths of a pixel */
    LEVEL_STEPS = 300,
    UNITS = 1200, /* even ones are on one side, odd ones on the other */
    MAX_BULLETS = 4096,
    MAX_PARTICLES = 8192,
    MAX_EVENTS = 64 * LEVEL_STEPS,
    MAX_VOICES = 24,
    WORKERS = 2,
    TERRAIN_BYTES = WIDTH * HEIGHT,
    MUSIC_SAMPLES = 1 << 20,
    SAMPLE_RATE = 48000,
    STEP_SAMPLES = SAMPLE_RATE / 60,
};

enum fix {
    FIX_FRAME_ARENA = 1 << 0,
    FIX_DOUBLE_FRAME = 1 << 1,
    FIX_POOL = 1 << 2,
    FIX_RESERVE = 1 << 3,
    FIX_FLYWEIGHT = 1 << 4,
    FIX_LEVEL = 1 << 5,
    FIX_ALL = (1 << 6) - 1,
};

struct options {
    unsigned fixes;
    unsigned long frames;
    bool leak, overrun, peak;
    bool debug, window, stats, exit_in_level;
};

struct unit_type {
    int speed, range, reload_steps, damage, health;
    uint32_t colour;
    int16_t gait[244];
};

struct unit {
    const struct unit_type *type;
    ph_flyweight_id type_id;
    int x, y, dx, dy;
    int health, reloading, target;
};

struct bullet {
    struct bullet *next;
    ph_pool_handle handle;
    int x, y, dx, dy;
    int steps_left, target, damage;
};

enum { PARTICLE_X, PARTICLE_Y, PARTICLE_DX, PARTICLE_DY, PARTICLE_LIFE, PARTICLE_FIELDS };

struct particle {
    int field[PARTICLE_FIELDS];
};

struct event {
    int step, unit, x, y;
};

struct level {
    int number, step;
    char *title;
    uint8_t *terrain;
    int16_t *music;
    struct unit *units;
    struct event *log;
    size_t events;
};

struct memory {
    ph_region region;
    ph_stack level;
    ph_frame_blocks ai_scratch;
    ph_frame mixer_scratch;
    ph_double_frame draw_lists;
    ph_pool bullets;
    ph_columns particles;
    ph_flyweights unit_types;
    ph_budgets budgets;
};

struct game;

struct command {
    void (*run)(struct game *game, const struct command *command);
    int number;
    const void *data;
};

/* A thread that runs the commands that the logic thread sends it. */
struct helper {
    struct game *game;
    const char *system;
    pthread_t thread;
    ph_queue commands, replies;
    struct command command_memory[64];
    char reply_memory[1];
};

struct voice {
    int period, samples_left;
};

struct game {
    struct options options;
    ph_context context;
    struct memory memory;
    struct level level;
    uint64_t random, checksum;

    struct bullet *bullets;
    int bullet_count;
    struct particle *particles[MAX_PARTICLES];
    uint32_t particle_count;

    struct helper workers[WORKERS], mixer, renderer;
    struct voice voices[MAX_VOICES];
    struct sprite_batch *draw_list;
    uint64_t sound_checksum, picture_checksum;
    bool quit; /* atomic */
};

static inline bool uses(const struct game *game, enum fix fix) { return game->options.fixes & fix; }

static inline void add_to_checksum(uint64_t *checksum, int64_t value)
{
    *checksum = (*checksum ^ (uint64_t)value) * 0x100000001b3u;
}

static inline int random_below(struct game *game, int limit)
{
    game->random = game->random * 6364136223846793005u + 1442695040888963407u;
    return (int)((game->random >> 33) % (unsigned)limit);
}

/* memory.c */
int memory_start(void *game);
void memory_stop(void *game);
void memory_end_frame(struct game *game);
void memory_print_stats(struct game *game);
_Noreturn void out_of_memory(void);

static inline void *must(void *block)
{
    if (!block)
        out_of_memory();
    return block;
}

/* helper.c */
int helper_start(struct helper *helper, struct game *game, const char *system);
void helper_send(struct helper *helper, struct command command);
void helper_wait(struct helper *helper);
void helper_stop(struct helper *helper);

/* level.c */
void load_level(struct game *game, int number);
void unload_level(struct game *game);
void place_unit(struct game *game, int index);
void log_event(struct game *game, struct event event);

/* ai.c */
int ai_start(void *game);
void ai_stop(void *game);
void choose_targets(struct game *game);

/* combat.c */
void update_combat(struct game *game);
void clear_bullets(struct game *game);

/* particles.c */
void spawn_particle(struct game *game, int x, int y);
struct particle particle_at(const struct game *game, uint32_t index);
void update_particles(struct game *game);
void clear_particles(struct game *game);

/* audio.c */
int audio_start(void *game);
void audio_stop(void *game);
void play_sound(struct game *game, int period);
void mix_audio(struct game *game);

/* render.c */
int render_start(void *game);
void render_stop(void *game);
void draw(struct game *game, double alpha);

#endif
