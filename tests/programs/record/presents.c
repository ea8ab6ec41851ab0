/* Shows FRAMES frames through real SDL2, in the way that its argument names. */
#include "cases/case.h"

#include <SDL2/SDL.h>

enum { FRAMES = 12 };

int main(int argc, char **argv)
{
    (void)argc;
    SDL_Init(SDL_INIT_VIDEO);
    SDL_Window *window = SDL_CreateWindow("presents", 0, 0, 64, 64, 0);
    SDL_Renderer *renderer = NULL;
    if (!strcmp(argv[1], "renderer"))
        renderer = SDL_CreateRenderer(window, -1, SDL_RENDERER_SOFTWARE);
    else
        SDL_GetWindowSurface(window);
    for (int frame = 1; frame <= FRAMES; frame++) {
        kept = malloc(frame == 7 ? 50 << 20 : 1);
        free(kept);
        if (renderer)
            SDL_RenderPresent(renderer);
        else if (frame % 2)
            SDL_UpdateWindowSurface(window);
        else
            SDL_UpdateWindowSurfaceRects(window, &(SDL_Rect){0, 0, 8, 8}, 1);
    }
    return 0;
}
