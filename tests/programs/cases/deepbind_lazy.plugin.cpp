#include "case.h"

extern "C" void keep_from_plugin()
{
    kept = calloc(1, 100);
    kept = realloc(malloc(1), 200);
    kept = new char[300];
    char *volatile borrowed = new char[999];
    delete[] borrowed;
}
