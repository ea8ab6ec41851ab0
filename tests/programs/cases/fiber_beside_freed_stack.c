// about: A frame of varying size, on a fiber whose neighbour's stack has been given back.
// exit: 0
// calls: with_scratch 33
#include "case.h"

#include <alloca.h>
#include <ucontext.h>

enum { PAGE = 4096, STACK_SIZE = 64 * PAGE };

NOINLINE static void with_scratch(size_t pages)
{
    kept = alloca(pages * PAGE);
    free(kept = malloc(1));
    kept = NULL;
}

static void visit_pages(void)
{
    for (size_t pages = 30; pages < 60; pages++)
        with_scratch(pages);
}

/* Where the large frame had its return address, the small one has the neighbour's stack. */
static void shrink(void)
{
    for (volatile int i = 0; i < 3; i++)
        with_scratch(i < 2 ? 20 : 1);
}

static void run(void (*function)(void), char *stack)
{
    ucontext_t fiber, back;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    fiber.uc_link = &back;
    makecontext(&fiber, function, 0);
    swapcontext(&back, &fiber);
}

int main(void)
{
    char *lower =
        mmap(NULL, 2 * STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run(visit_pages, lower + STACK_SIZE);
    mprotect(lower + STACK_SIZE, STACK_SIZE, PROT_NONE);
    run(shrink, lower);
    return 0;
}
