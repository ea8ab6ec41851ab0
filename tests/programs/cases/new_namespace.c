// about: Loads a C++ plugin with dlmopen, which gives it a second C library and a second heap.
// build: -Wl,--no-as-needed -lstdc++
// exit: 0
// live: keep_in_namespace 20 1540
// calls: build_strings 60
// live: build_strings 0 0
#include "case.h"

int main(int argc, char **argv)
{
    const int modes[] = {RTLD_LAZY, RTLD_NOW};
    for (int i = 0; i < 2; i++) {
        void *plugin = dlmopen(LM_ID_NEWLM, beside(argv[0], ".plugin.so"), modes[i]);
        if (!plugin)
            errx(1, "%s", dlerror());
        for (int round = 0; round < 10; round++) {
            call(plugin, "keep_in_namespace");
            call(plugin, "build_strings");
        }
    }
    return argc - 1;
}
