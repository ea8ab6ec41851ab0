#include "case.h"

KEEPER(keep_from_third_build, 300)

void update(void) { keep_from_third_build(); }
