/* Ten million particles that each carry their definition, against flyweights in columns. All do the
 * same arithmetic, and print a sum that shows it. */
#include <err.h>

#include "bench.h"

enum { PARTICLES = 10000000, KINDS = 16, UPDATES = 21 };
enum { X, Y, Z, DX, DY, DZ, AGE, KIND };

static const float step_s = 1.0f / 60;

typedef struct {
    float gravity, size, colour[4];
    char sprite[48];
} definition;

typedef struct {
    float x, y, z, dx, dy, dz, age;
    definition look;
} particle;

_Static_assert(sizeof(particle) == 100, "the usual example");

static double *array_ms;
static particle *array, **pointers;
static ph_flyweights looks;
static ph_columns table;

static particle make_particle(uint64_t *seed)
{
    unsigned kind = next_random(seed) % KINDS;
    return (particle){.dx = 1,
                      .dy = (float)(next_random(seed) % 100),
                      .dz = 2,
                      .look = {.gravity = (float)kind, .sprite = "spark"}};
}

PHI_INLINE void update_one(particle *p)
{
    p->dy -= p->look.gravity * step_s;
    p->x += p->dx * step_s;
    p->y += p->dy * step_s;
    p->z += p->dz * step_s;
    p->age += step_s;
}

static void update_array(void)
{
    for (size_t i = 0; i < PARTICLES; i++)
        update_one(&array[i]);
}

static void update_pointers(void)
{
    for (size_t i = 0; i < PARTICLES; i++)
        update_one(pointers[i]);
}

static float *column(uint32_t index) { return ph_columns_data(&table, index); }

/* A fixed count and `restrict` let -O2 use vectors; a large one keeps memory streaming. */
enum { BATCH = 40000 };
_Static_assert(PARTICLES % BATCH == 0, "no batch is partial");

PHI_INLINE void integrate(float *restrict value, const float *restrict rate)
{
    for (size_t i = 0; i < BATCH; i++)
        value[i] += rate[i] * step_s;
}

static void update_columns(void)
{
    const uint16_t *kind = ph_columns_data(&table, KIND);
    float *dy = column(DY), *age = column(AGE), pull[KINDS + 1] = {0};
    for (ph_flyweight_id id = 1; id <= KINDS; id++)
        pull[id] = ((const definition *)ph_flyweights_get(&looks, id))->gravity * step_s;
    for (size_t first = 0; first < ph_columns_count(&table); first += BATCH) {
        for (size_t i = first; i < first + BATCH; i++)
            dy[i] -= pull[kind[i]];
        for (uint32_t axis = 0; axis < 3; axis++)
            integrate(column(X + axis) + first, column(DX + axis) + first);
        for (size_t i = 0; i < BATCH; i++)
            age[first + i] += step_s;
    }
}

static void report(const char *name, size_t before, void (*update)(void))
{
    double megabytes = (double)(resident_bytes() - before) / 1e6, times[UPDATES], sum = 0;
    for (int i = 0; i < UPDATES; i++) {
        double began = now_ns();
        update();
        times[i] = (now_ns() - began) / 1e6;
    }
    for (size_t i = 0; i < PARTICLES; i++)
        sum += array ? array[i].y : pointers ? pointers[i]->y : column(Y)[i];
    double ms = median(times, UPDATES);
    if (array)
        *array_ms = ms;
    printf("  %-40s %8.0f %10.1f %12.2fx %12.0f\n", name, megabytes, ms, *array_ms / ms, sum);
}

static void measure_array(void *name)
{
    size_t before = resident_bytes();
    uint64_t seed = 1;
    array = map_region(PARTICLES * sizeof *array, 0).base;
    for (size_t i = 0; i < PARTICLES; i++)
        array[i] = make_particle(&seed);
    report(name, before, update_array);
}

static void measure_blocks(void *argument)
{
    const rival *subject = argument;
    size_t before = resident_bytes();
    uint64_t seed = 1;
    pointers = map_region(PARTICLES * sizeof *pointers, 0).base;
    for (size_t i = 0; i < PARTICLES; i++)
        *(pointers[i] = subject->alloc(sizeof(particle))) = make_particle(&seed);
    char name[64];
    snprintf(name, sizeof name, "a block each, %s", subject->name);
    report(name, before, update_pointers);
}

static void measure_columns(void *argument)
{
    uint32_t rows_per_handle = *(uint32_t *)argument;
    size_t before = resident_bytes();
    ph_columns_desc desc = {.capacity = PARTICLES,
                            .max_handles = PARTICLES / rows_per_handle,
                            .column_bytes = {4, 4, 4, 4, 4, 4, 4, [KIND] = sizeof(uint16_t)}};
    desc.region = map_region(ph_columns_region_bytes(&desc), 0);
    if (ph_columns_init(&table, &desc) ||
        ph_flyweights_init(&looks,
                           &(ph_flyweights_desc){.region = map_region(MIB, 0), .capacity = KINDS}))
        errx(1, "cannot make the table");

    uint64_t seed = 1;
    uint16_t *kind = ph_columns_data(&table, KIND);
    for (uint32_t i = 0; i < PARTICLES; i++) {
        particle p = make_particle(&seed);
        ph_row_handle handle;
        uint32_t row = ph_columns_add(&table, i % rows_per_handle ? NULL : &handle);
        column(DX)[row] = p.dx;
        column(DY)[row] = p.dy;
        column(DZ)[row] = p.dz;
        kind[row] = (uint16_t)ph_flyweights_intern(&looks, &p.look, sizeof p.look);
    }
    char name[64];
    snprintf(name, sizeof name, "columns, handles for 1 row in %u", (unsigned)rows_per_handle);
    report(name, before, update_columns);
}

void bench_particles(void)
{
    array_ms = map_shared(sizeof *array_ms);
    printf("\n%-42s %8s %10s %13s %12s\n", "10 million particles", "RSS MB", "update ms",
           "vs one array", "sum of y");
    run_in_child(measure_array, "one array of 100 B each");
    run_in_child(measure_blocks, &rivals[MIMALLOC]);
    run_in_child(measure_blocks, &rivals[GLIBC]);
    run_in_child(measure_columns, &(uint32_t){10});
    run_in_child(measure_columns, &(uint32_t){1});
}
