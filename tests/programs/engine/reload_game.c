/* Game code for reload_host.c, built once for each VERSION. */
#include <assert.h>
#include <stdio.h>

#include "reload.h"

#ifndef VERSION
#define VERSION 1
#endif

static void construct(void *item, void *user)
{
    (void)user;
    *(int *)item = VERSION;
}

static void destruct(void *item, void *user)
{
    (void)user;
    printf("version %d destructs an enemy of version %d\n", VERSION, *(int *)item);
}

static void shut_down(void *user)
{
    (void)user;
    printf("version %d shuts down\n", VERSION);
}

static const ph_pool_hooks enemy_hooks = {construct, destruct, NULL};
static const ph_module_hooks module_hooks = {.shutdown = shut_down};

void begin(struct world *world);
void begin(struct world *world)
{
    ph_context *context = &world->context;
    ph_budgets_init(&world->budgets, context);
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++) {
        subject *s = &world->subjects[kind];
        assert(subject_init(s, kind, ph_region_take(&world->rest, 1 << 17), context) == 0);
        world->blocks[kind] = strcpy(subject_alloc(s, 100, 0), subject_names[kind]);
    }
    ph_budgets_add(&world->budgets,
                   &(ph_budget_desc){"level", {&world->subjects[STACK].any}, .max_bytes = 150});
    ph_pool_init(&world->enemies,
                 &(ph_pool_desc){"enemies", ph_region_take(&world->rest, 4096), context,
                                 .item_bytes = sizeof(int), .hooks = enemy_hooks});
    ph_pool_alloc(&world->enemies, &world->enemy);
    ph_flyweights_init(
        &world->types,
        &(ph_flyweights_desc){"types", ph_region_take(&world->rest, 1 << 16), context, false, 8});
    world->type = ph_flyweights_intern(&world->types, "orc", 4);
    ph_columns_init(
        &world->rows,
        &(ph_columns_desc){"rows", ph_region_take(&world->rest, 4096), context, false, 8, 0, {4}});
    ph_columns_add(&world->rows, &world->row);
    ph_modules_init(&world->modules, context);
    ph_modules_add(&world->modules, &(ph_module_desc){"bound", .hooks = module_hooks});
    ph_modules_add(&world->modules,
                   &(ph_module_desc){"forgotten", {"bound"}, .hooks = module_hooks});
    assert(ph_modules_start(&world->modules) == 0);
}

void resume(struct world *world);
void resume(struct world *world)
{
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++) {
        subject *s = &world->subjects[kind];
        memset(ph_alloc(s->source, 100, 0), 0, 100);
        assert(strcmp(world->blocks[kind], s->any.name) == 0);
        subject_release(s, world->blocks[kind]);
        assert(ph_allocator_check(&s->any) && ph_allocator_stats(&s->any).allocations == 2);
    }
    ph_budgets_check(&world->budgets);
    assert(ph_flyweights_intern(&world->types, "orc", 4) == world->type);
    assert(ph_columns_remove(&world->rows, world->row));

    assert(!ph_pool_free(&world->enemies, world->enemy));
    ph_pool_bind(&world->enemies, &enemy_hooks);
    assert(ph_pool_free(&world->enemies, world->enemy));
    ph_pool_alloc(&world->enemies, NULL);
    ph_pool_fini(&world->enemies);

    ph_modules_bind(&world->modules, "bound", &module_hooks);
    ph_modules_stop(&world->modules);
}
