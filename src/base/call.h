/* The allocator's entry points, as the recorder, the trace and the analyses all name them. */
#ifndef PHI_BASE_CALL_H
#define PHI_BASE_CALL_H

/* These numbers are in trace files, so they never change. */
enum phi_call {
    PHI_CALL_MALLOC = 0,
    PHI_CALL_CALLOC = 1,
    PHI_CALL_REALLOC = 2,
    PHI_CALL_REALLOCARRAY = 3,
    PHI_CALL_POSIX_MEMALIGN = 4,
    PHI_CALL_ALIGNED_ALLOC = 5,
    PHI_CALL_MEMALIGN = 6,
    PHI_CALL_VALLOC = 7,
    PHI_CALL_PVALLOC = 8,
    PHI_CALL_NEW = 9,
    PHI_CALL_NEW_ARRAY = 10,
    PHI_CALL_FREE = 11,
    PHI_CALL_FREE_SIZED = 12,
    PHI_CALL_DELETE = 13,
    PHI_CALL_DELETE_ARRAY = 14,
    PHI_CALLS
};

static inline const char *phi_call_name(unsigned call)
{
    static const char *const names[PHI_CALLS] = {
        "malloc",         "calloc",   "realloc",    "reallocarray",    "posix_memalign",
        "aligned_alloc",  "memalign", "valloc",     "pvalloc",         "operator new",
        "operator new[]", "free",     "free_sized", "operator delete", "operator delete[]"};
    return call < PHI_CALLS ? names[call] : "unknown";
}

#endif
