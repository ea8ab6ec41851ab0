// It calls no allocator itself, so the linker sees no need for the drop-in malloc.
#include <cstdio>

#include <panoheap/marks.h>

int main() { std::puts(ph_mark_is_recording() ? "recorded" : "alone"); }
