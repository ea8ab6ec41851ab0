// about: A C program loads a C++ plugin that replaces operator new, for itself and for the runtime that comes with it.
// exit: 0
// own: use_pool 0 0
#include "case.h"

int main(int argc, char **argv)
{
    (void)argc;
    call(load(beside(argv[0], ".plugin.so"), RTLD_LAZY), "use_pool");
    return 0;
}
