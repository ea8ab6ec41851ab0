/* contents planted|clean: identical, zero and untouched blocks, or twins that are none of these.
 * contents many N: a list and a table of N blocks together, a quarter of them lost. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SITE __attribute__((noipa))

enum { MIB = 1 << 20 };

static void *volatile roots[2000];
static int count;

SITE static void keep(void *block) { roots[count++] = block; }

SITE static void copy_text(int value)
{
    char *block = calloc(1, 200);
    sprintf(block, "%s-%d", getenv("SECRET") ? getenv("SECRET") : "", value);
    keep(block);
}

/* Several pages each, at any offset, and different only in the last byte. */
SITE static void copy_image(int value)
{
    char *block = calloc(1, 20008);
    memset(block, 7, 3000);
    block[20007] = (char)value;
    keep(block);
}

SITE static void clear(int value)
{
    char *block = malloc(2 * MIB);
    keep(block);
    memset(block, 0, 2 * MIB);
    block[MIB + 1] = (char)value;
}

SITE static void reserve(size_t used)
{
    char *block = malloc(8 * MIB);
    keep(block);
    memset(block, 1, used);
}

SITE static void many(long blocks)
{
    void **table = malloc((size_t)blocks / 4 * sizeof *table), *head = NULL;
    for (long i = 0; i < blocks; i++) {
        void **block = calloc(1, 32);
        block[1] = (void *)(i % 1000);
        if (i % 4 == 0) {
            table[i / 4 * 7919 % (blocks / 4)] = block;
        } else if (i % 4 != 1) {
            block[0] = head;
            head = block;
        } else {
            __asm__ volatile("" : : "r"(block) : "memory");
        }
    }
    keep(table);
    keep(head);
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        many(atol(argv[2]));
        return 0;
    }
    bool is_planted = strcmp(argv[1], "planted") == 0;
    for (int i = 0; i < 500; i++)
        copy_text(is_planted ? i % 5 : i);
    for (int i = 0; i < 500; i++)
        copy_text(is_planted ? i % 7 : 500 + i);
    for (int i = 0; i < 30; i++)
        copy_image(is_planted ? i % 3 : i);
    clear(!is_planted);
    reserve(is_planted ? 0 : 8 * MIB);
    if (is_planted)
        reserve(2 * MIB);
    return 0;
}
