/* The mixer thread makes one step's worth of sound in each step. */
#include <stdlib.h>

#include "game.h"
#include "window.h"

enum { SOUND_SAMPLES = 2500 };

static void start_voice(struct game *game, const struct command *command)
{
    for (struct voice *voice = game->voices; voice < game->voices + MAX_VOICES; voice++) {
        if (!voice->samples_left) {
            *voice = (struct voice){command->number, SOUND_SAMPLES + 4 * command->number};
            return;
        }
    }
}

/* Frame arena, like find_target; but on one thread, so it needs no lanes. */
SITE static void mix_voice(struct game *game, struct voice *voice, int16_t *mix)
{
    size_t count = voice->samples_left < STEP_SAMPLES ? (size_t)voice->samples_left : STEP_SAMPLES;
    int16_t *wave = must(uses(game, FIX_FRAME_ARENA)
                             ? ph_frame_alloc(&game->memory.mixer_scratch, count * sizeof *wave, 0)
                             : malloc(count * sizeof *wave));
    for (size_t i = 0; i < count; i++) {
        int left = voice->samples_left--;
        wave[i] = (int16_t)(left / voice->period % 2 ? left / 8 : -left / 8);
    }
    for (size_t i = 1; i < count; i++)
        mix[i] = (int16_t)(mix[i] + (wave[i - 1] + wave[i]) / 2);
    if (!uses(game, FIX_FRAME_ARENA))
        free(wave);
}

static void mix_step(struct game *game, const struct command *command)
{
    int16_t mix[STEP_SAMPLES];
    memcpy(mix, command->data, sizeof mix);
    for (struct voice *voice = game->voices; voice < game->voices + MAX_VOICES; voice++)
        if (voice->samples_left)
            mix_voice(game, voice, mix);
    for (int i = 0; i < STEP_SAMPLES; i++)
        add_to_checksum(&game->sound_checksum, mix[i]);
    if (game->options.window)
        window_play(mix, sizeof mix);
    if (uses(game, FIX_FRAME_ARENA))
        ph_frame_reset(&game->memory.mixer_scratch);
}

void play_sound(struct game *game, int period)
{
    helper_send(&game->mixer, (struct command){.run = start_voice, .number = period});
}

void mix_audio(struct game *game)
{
    const int16_t *music = game->level.music + (size_t)game->level.step * STEP_SAMPLES;
    helper_send(&game->mixer, (struct command){.run = mix_step, .data = music});
}

int audio_start(void *game) { return helper_start(&((struct game *)game)->mixer, game, "audio"); }

void audio_stop(void *game) { helper_stop(&((struct game *)game)->mixer); }
