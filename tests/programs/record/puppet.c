/* Does as standard input says, a letter at a time, and answers each with a line. */
#include "cases/case.h"

#include <panoheap/marks.h>

static volatile sig_atomic_t interrupts;
static void *volatile borrowed;

KEEPER(keep_one, 100)

NOINLINE static void borrow(void) { borrowed = malloc(5000); }

/* Random sizes, so that the trace does not compress. */
NOINLINE static void churn(void)
{
    for (int i = 0; i < 500000; i++) {
        void *volatile block = malloc((size_t)random() % 4096);
        free(block);
    }
}

static void on_interrupt(int number) { interrupts += number != 0; }

int main(void)
{
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    for (char order; read(STDIN_FILENO, &order, 1) == 1;) {
        if (order == 'k')
            keep_one();
        else if (order == 'b')
            borrow();
        else if (order == 'r')
            free(borrowed);
        else if (order == 'c')
            churn();
        else if (order == 'f')
            ph_mark_frame();
        else if (order == 'h')
            signal(SIGINT, on_interrupt);
        else if (order == 'x')
            raise(SIGSEGV);
        dprintf(STDOUT_FILENO, "%d\n", interrupts);
    }
    return 9;
}
