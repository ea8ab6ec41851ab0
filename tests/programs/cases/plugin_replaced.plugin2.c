#include "case.h"

KEEPER(keep_from_second_build, 200)

void update(void) { keep_from_second_build(); }
