/* Options, start-up and the main loop. */
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "game.h"

static const char usage[] =
    "Usage: battle [OPTION]...\n"
    "  battle --naive --leak --peak\n"
    "\n"
    "A battle of 1,200 units, with a new level every 300 steps. It runs on libpanoheap-engine\n"
    "and prints a checksum, which is the same however it allocates.\n"
    "\n"
    "  --naive          use malloc everywhere\n"
    "  --fix LIST       as --naive, but for these: frame-arena,double-frame,pool,reserve,\n"
    "                   flyweight,level\n"
    "  --leak           never free a level's music\n"
    "  --overrun        write one byte past each level's title\n"
    "  --peak           unpack a 24 MiB archive while level 2 loads\n"
    "  --debug          run the allocators in debug mode\n"
    "  --frames N       stop after N frames (default 900, or no limit with --window)\n"
    "  --window         play in real time, in an SDL2 window\n"
    "  --stats          print each allocator's statistics\n"
    "  --exit-in-level  exit with the last level still loaded\n";

static const char *const fix_names[] = {"frame-arena", "double-frame", "pool",
                                        "reserve",     "flyweight",    "level"};

static _Noreturn void refuse(const char *what, const char *value)
{
    fprintf(stderr, "battle: %s '%s'; see battle --help\n", what, value);
    exit(2);
}

static unsigned parse_fixes(char *list)
{
    unsigned fixes = 0;
    for (const char *name; (name = strsep(&list, ","));) {
        unsigned known = 0;
        for (unsigned i = 0; i < sizeof fix_names / sizeof fix_names[0]; i++)
            known |= (unsigned)(strcmp(name, fix_names[i]) == 0) << i;
        if (!known)
            refuse("there is no fix named", name);
        fixes |= known;
    }
    return fixes;
}

static unsigned long parse_frames(const char *text)
{
    char *end;
    long frames = strtol(text, &end, 10);
    if (*end || frames <= 0)
        refuse("--frames needs a number above 0, not", text);
    return (unsigned long)frames;
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"naive", no_argument, NULL, 'n'},  {"fix", required_argument, NULL, 'x'},
        {"leak", no_argument, NULL, 'l'},   {"overrun", no_argument, NULL, 'o'},
        {"peak", no_argument, NULL, 'p'},   {"debug", no_argument, NULL, 'd'},
        {"window", no_argument, NULL, 'w'}, {"frames", required_argument, NULL, 'f'},
        {"stats", no_argument, NULL, 's'},  {"exit-in-level", no_argument, NULL, 'e'},
        {"help", no_argument, NULL, 'h'},   {0}};
    struct options options = {0};
    bool naive = false;
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        naive |= option == 'n' || option == 'x';
        options.leak |= option == 'l';
        options.overrun |= option == 'o';
        options.peak |= option == 'p';
        options.debug |= option == 'd';
        options.window |= option == 'w';
        options.stats |= option == 's';
        options.exit_in_level |= option == 'e';
        if (option == 'x')
            options.fixes |= parse_fixes(optarg);
        if (option == 'f')
            options.frames = parse_frames(optarg);
        if (option == 'h' || option == '?') {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? 0 : 2);
        }
    }
    if (optind < argc)
        refuse("unexpected argument", argv[optind]);
    if (!naive)
        options.fixes = FIX_ALL;
    if (!options.frames)
        options.frames = options.window ? ULONG_MAX : 3ul * LEVEL_STEPS;
    return options;
}

static int world_start(void *game)
{
    load_level(game, 1);
    return 0;
}

static void world_stop(void *game)
{
    if (!((struct game *)game)->options.exit_in_level)
        unload_level(game);
}

static bool start_modules(ph_modules *modules, struct game *game)
{
    const ph_module_desc all[] = {
        {.name = "memory", .hooks = {memory_start, NULL, memory_stop, game}},
        {.name = "render", .needs = {"memory"}, .hooks = {render_start, NULL, render_stop, game}},
        {.name = "audio", .needs = {"render"}, .hooks = {audio_start, NULL, audio_stop, game}},
        {.name = "ai", .needs = {"memory"}, .hooks = {ai_start, NULL, ai_stop, game}},
        {.name = "level", .needs = {"ai", "audio"}, .hooks = {world_start, NULL, world_stop, game}},
    };
    int error = 0;
    ph_modules_init(modules, &game->context);
    for (size_t i = 0; !error && i < sizeof all / sizeof all[0]; i++)
        error = ph_modules_add(modules, &all[i]);
    return !error && !ph_modules_start(modules);
}

static void simulate_step(struct game *game)
{
    if (game->level.step == LEVEL_STEPS) {
        unload_level(game);
        load_level(game, game->level.number + 1);
    }
    choose_targets(game);
    update_combat(game);
    mix_audio(game);
    update_particles(game);
    helper_wait(&game->mixer);
    game->level.step++;
}

/* Headless, a frame is exactly one step long, so the game runs flat out and always alike. */
static void play(struct game *game)
{
    ph_loop loop;
    ph_loop_init(&loop, NULL);
    for (unsigned long frame = 0; frame < game->options.frames; frame++) {
        if (__atomic_load_n(&game->quit, __ATOMIC_RELAXED))
            break;
        uint32_t steps =
            game->options.window ? ph_loop_tick(&loop) : ph_loop_advance(&loop, loop.step_ns);
        if (!steps)
            usleep(2000); /* in case the display does not hold the renderer back */
        for (; steps > 0; steps--)
            simulate_step(game);
        draw(game, ph_loop_alpha(&loop));
        memory_end_frame(game);
    }
}

int main(int argc, char **argv)
{
    static struct game game;
    static ph_modules modules;
    game.options = parse_options(argc, argv);
    game.context.debug = game.options.debug;
    if (!start_modules(&modules, &game)) {
        fprintf(stderr, "battle: %s\n", ph_modules_error(&modules));
        return 1;
    }
    play(&game);
    if (game.options.stats)
        memory_print_stats(&game);
    ph_modules_stop(&modules);

    add_to_checksum(&game.checksum, (int64_t)game.sound_checksum);
    add_to_checksum(&game.checksum, (int64_t)game.picture_checksum);
    printf("frames %" PRIu64 ", levels %d, checksum %016" PRIx64 "\n",
           ph_context_frame(&game.context) - 1, game.level.number, game.checksum);
    return 0;
}
