/* Drives src/symbols for its tests and its benchmark.
 *
 *     name_offsets FILE BUILD_ID [FOLDER...]
 *
 * Each line of input gets one line of output:
 *     OFFSET        the function's start, then function, file and line of each level, with tabs
 *     find NAME     the entry points
 *     copy SOURCE   nothing; overwrites FILE in place */
#include "symbols/symbols.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_naming(phi_symbols *symbols, uint64_t offset)
{
    phi_naming naming;
    phi_symbols_name(symbols, offset, &naming);
    printf("%" PRIx64, naming.function_start);
    for (uint32_t i = 0; i < naming.count; i++)
        printf("\t%s\t%s\t%u", naming.symbols[i].function, naming.symbols[i].file,
               naming.symbols[i].line);
}

static void print_entries(phi_symbols *symbols, const char *name)
{
    uint64_t offsets[16];
    size_t count = phi_symbols_find(symbols, name, offsets, 16);
    for (size_t i = 0; i < count && i < 16; i++)
        printf("%" PRIx64 " ", offsets[i]);
}

static void overwrite(const char *path, const char *source)
{
    FILE *from = fopen(source, "rb"), *to = fopen(path, "wb");
    if (!from || !to)
        abort();
    for (int byte; (byte = getc(from)) != EOF;)
        putc(byte, to);
    fclose(from);
    fclose(to);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    phi_symbols *symbols = phi_symbols_open(&(phi_symbols_desc){
        .fd = -1,
        .path = argv[1],
        .build_id = argv[2],
        .folders = (const char *const *)argv + 3,
        .folder_count = (size_t)argc - 3,
    });
    if (!symbols)
        return 1;
    for (char line[4096]; fgets(line, sizeof line, stdin); putchar('\n')) {
        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, "find ", 5) == 0)
            print_entries(symbols, line + 5);
        else if (strncmp(line, "copy ", 5) == 0)
            overwrite(argv[1], line + 5);
        else
            print_naming(symbols, strtoull(line, NULL, 16));
    }
    phi_symbols_close(symbols);
    return 0;
}
