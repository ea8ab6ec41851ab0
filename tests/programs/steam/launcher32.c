/* A dynamically linked 32-bit program that needs no 32-bit headers or C library. As Steam's reaper
 * does, it runs what follows "--" in a child, and waits. Without "--" it does nothing. */
enum { EXIT = 1, FORK = 2, WAITPID = 7, EXECVE = 11 };

static long call(long number, long a, long b, long c)
{
    __asm__ volatile("int $128" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
    return number;
}

__attribute__((used)) static void launch(long *stack)
{
    char **word = (char **)stack + 1, **environment = word + *stack + 1;
    while (*word && !((*word)[0] == '-' && (*word)[1] == '-' && !(*word)[2]))
        word++;
    int status = 0;
    if (*word && call(FORK, 0, 0, 0) == 0) {
        call(EXECVE, (long)word[1], (long)(word + 1), (long)environment);
        call(EXIT, 127, 0, 0);
    }
    call(WAITPID, -1, (long)&status, 0);
    call(EXIT, status >> 8, 0, 0);
}

__asm__(".globl _start; _start: push %esp; call launch");
