/* Code in a folder of its own, which the tests also build as a library. */
#include <stdlib.h>

void *volatile last_samples;

void *load_samples(void) { return last_samples = malloc(4444); }
