/* A window and a loudspeaker, through SDL2. */
#ifndef BATTLE_WINDOW_H
#define BATTLE_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

/* Says why, and returns false, if there can be no window. Missing sound is no error. */
bool window_open(int width, int height, int sample_rate);
void window_close(void);

void window_fill(int x, int y, int size, uint32_t colour);

/* Shows the picture and starts the next. Returns false once the player has closed the window. */
bool window_present(void);

/* Queues signed 16-bit mono samples. Any thread may call it. */
void window_play(const int16_t *samples, uint32_t bytes);

#endif
