// about: Reaches one allocation at one stack address from callers whose old return addresses are still in place.
// exit: 0
// live: from_above 50 500
// live: from_below 50 500
#include "case.h"

#include <alloca.h>

KEEPER(keep_ten, 10)

static char *floor_address;
static volatile int sink;

/* Skips over whatever lies between its frame and the floor, without writing to it. */
NOINLINE static void drop_to_floor(void)
{
    char here;
    kept = alloca((size_t)(&here - floor_address) & ~(size_t)15);
    keep_ten();
    sink++;
}

NOINLINE static void from_above(void)
{
    drop_to_floor();
    sink++;
}

NOINLINE static void from_below(void)
{
    volatile char padding[512];
    padding[0] = 0;
    drop_to_floor();
    sink += padding[0];
}

int main(void)
{
    floor_address = (char *)__builtin_frame_address(0) - 8192;
    for (int round = 0; round < 50; round++) {
        from_below();
        from_above();
    }
    return 0;
}
