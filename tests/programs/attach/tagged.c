/* Pushes a system once, and then runs a loop out of which -O1 moves any read that is not volatile.
 */
#include "running.h"

#include <panoheap/marks.h>

__attribute__((noinline)) void mix(void) { free(keep(malloc(10))); }

int main(int argc, char **argv)
{
    (void)argc;
    open_flags(argv[1]);
    ph_mark_system_push("audio");
    do {
        ph_mark_frame();
        mix();
        usleep(1000);
    } while (goes_on());
    return finish();
}
