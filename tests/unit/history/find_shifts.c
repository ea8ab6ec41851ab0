/* Runs trend's detector, with its default limits, on the series that are its input. Each line is
 * `PEERS VALUE...`, and gets a line of `KIND,FIRST,LAST,EARLIEST,LATEST,DELTA` for each shift. */
#include "history/shifts.h"

#include <stdio.h>

static void answer(char *line)
{
    PHI_AUTO PHI_VECTOR(double) values = {0};
    size_t peers = strtoul(line, &line, 10);
    while (*line == ' ')
        *PHI_PUSH(&values) = (double)strtoull(line + 1, &line, 10);
    PHI_AUTO double *errors = phi_zalloc(values.count + 1, sizeof *errors);
    PHI_AUTO bool *may_shift = phi_zalloc(values.count + 1, sizeof *may_shift);
    memset(may_shift, true, values.count);
    PHI_AUTO phi_shifts shifts =
        phi_shifts_find(&(phi_series){values.items, errors, may_shift, values.count,
                                      PHI_SHIFT_BYTES_MIN, PHI_SHIFT_SHARE_MIN, peers});
    for (const phi_shift *shift = shifts.items; shift < shifts.items + shifts.count; shift++)
        printf("%s,%zu,%zu,%zu,%zu,%.0f ",
               shift->is_drift       ? "drift"
               : shift->is_confirmed ? "step"
                                     : "unconfirmed",
               shift->first, shift->last, shift->earliest, shift->latest,
               shift->after - shift->before);
    putchar('\n');
}

int main(void)
{
    PHI_AUTO char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        answer(line);
    return 0;
}
