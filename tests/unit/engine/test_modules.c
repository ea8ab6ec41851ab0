#include "../alloc/reports.h"

static ph_modules modules;
static char calls[2048];
static const char *failing_call;

static int note(char round, const char *name)
{
    char *call = calls + strlen(calls);
    snprintf(call, sizeof calls - strlen(calls), "%c%s ", round, name);
    return failing_call && strcmp(call, failing_call) == 0 ? 42 : 0;
}

static int init(void *name) { return note('+', name); }
static int post_init(void *name) { return note('*', name); }
static void shut_down(void *name) { note('-', name); }

static void begin(const char *failing)
{
    ph_modules_init(&modules, &reports.context);
    calls[0] = '\0';
    failing_call = failing;
}

static int add(const char *name, int priority, const char *need, const char *other_need)
{
    return ph_modules_add(&modules, &(ph_module_desc){name,
                                                      {need, other_need},
                                                      priority,
                                                      {init, post_init, shut_down, (void *)name}});
}

TEST(needs_come_first_then_priority_then_the_order_added)
{
    begin(NULL);
    add("game", 9, "gfx", "snd");
    add("gfx", 0, NULL, NULL);
    add("snd", 0, NULL, NULL);
    add("log", 5, NULL, NULL);
    assert_int_equal(ph_modules_start(&modules), 0);
    assert_int_equal(ph_modules_start(&modules), -EBUSY);
    assert_int_equal(add("late", 0, NULL, NULL), -EBUSY);
    ph_modules_stop(&modules);
    ph_modules_stop(&modules);
    assert_string_equal(calls, "+log +gfx +snd +game *log *gfx *snd *game -game -snd -gfx -log ");
}

TEST(random_graphs_start_in_a_valid_order)
{
    enum { COUNT = 40 };
    char names[COUNT][4];
    for (int i = 0; i < COUNT; i++)
        snprintf(names[i], sizeof names[i], "%02d", i);
    for (uint64_t round = 0; round < 50; round++) {
        uint64_t seed = round, needs[COUNT][2];
        begin(NULL);
        for (uint64_t i = COUNT - 1; i > 0; i--) {
            needs[i][0] = next_random(&seed) % i;
            needs[i][1] = next_random(&seed) % i;
            add(names[i], (int)(next_random(&seed) % 5), names[needs[i][0]], names[needs[i][1]]);
        }
        add(names[0], -1, NULL, NULL);
        assert_int_equal(ph_modules_start(&modules), 0);
        assert_int_equal(strlen(calls), COUNT * 8);
        for (int i = 2; i < COUNT * 2; i++)
            assert_true(strstr(calls, names[needs[i / 2][i % 2]]) < strstr(calls, names[i / 2]));
    }
}

TEST(missing_need_is_named_before_anything_starts)
{
    begin(NULL);
    add("log", 0, NULL, NULL);
    add("gfx", 0, "log", "window");
    assert_int_equal(ph_modules_start(&modules), -ENOENT);
    assert_string_equal(ph_modules_error(&modules), "gfx needs window, which was not added");
    assert_string_equal(calls, "");
}

TEST(cycle_is_named_without_those_that_only_lead_to_it)
{
    begin(NULL);
    add("game", 0, "ai", NULL);
    add("log", 0, NULL, NULL);
    add("ai", 0, "log", "physics");
    add("physics", 0, "world", NULL);
    add("world", 0, "ai", NULL);
    assert_int_equal(ph_modules_start(&modules), -ELOOP);
    assert_string_equal(ph_modules_error(&modules),
                        "modules need each other: ai -> physics -> world -> ai");
    assert_string_equal(calls, "");

    begin(NULL);
    add("self", 0, "self", NULL);
    assert_int_equal(ph_modules_start(&modules), -ELOOP);
    assert_string_equal(ph_modules_error(&modules), "modules need each other: self -> self");
}

TEST(failure_unwinds_what_had_started_and_can_be_retried)
{
    const char *cases[][3] = {
        {"+c ", "+a +b +c -b -a ", "the init of c failed with 42"},
        {"*b ", "+a +b +c *a *b -c -b -a ", "the post-init of b failed with 42"},
    };
    for (int i = 0; i < 2; i++) {
        begin(cases[i][0]);
        add("a", 0, NULL, NULL);
        add("b", 0, NULL, NULL);
        add("c", 0, NULL, NULL);
        assert_int_equal(ph_modules_start(&modules), -ECANCELED);
        assert_string_equal(calls, cases[i][1]);
        assert_string_equal(ph_modules_error(&modules), cases[i][2]);
        failing_call = NULL;
        assert_int_equal(ph_modules_start(&modules), 0);
    }
}

TEST(bad_names_and_too_many_are_refused)
{
    char name[PH_NAME_BYTES + 1] = "";
    memset(name, 'x', PH_NAME_BYTES);
    begin(NULL);
    assert_int_equal(add(NULL, 0, NULL, NULL), -EINVAL);
    assert_int_equal(add(name, 0, NULL, NULL), -EINVAL);
    assert_int_equal(add("a", 0, name, NULL), -EINVAL);
    for (int i = 0; i <= PH_MAX_MODULES; i++) {
        snprintf(name, sizeof name, "%d", i);
        assert_int_equal(add(name, 0, NULL, NULL), i < PH_MAX_MODULES ? 0 : -ENOSPC);
    }
    assert_int_equal(add("7", 0, NULL, NULL), -EEXIST);
    assert_int_equal(ph_modules_bind(&modules, "a", NULL), -ENOENT);
    ph_context_code_unloaded(&reports.context);
    assert_int_equal(ph_modules_start(&modules), -ESTALE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(needs_come_first_then_priority_then_the_order_added),
        RUN(random_graphs_start_in_a_valid_order),
        RUN(missing_need_is_named_before_anything_starts),
        RUN(cycle_is_named_without_those_that_only_lead_to_it),
        RUN(failure_unwinds_what_had_started_and_can_be_retried),
        RUN(bad_names_and_too_many_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
