#include "case.h"

KEEPER(keep_from_first_build, 100)

void update(void) { keep_from_first_build(); }
