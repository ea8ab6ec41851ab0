/* A context whose handler keeps what it is told, where the default one would abort. */
#ifndef TESTS_ALLOC_REPORTS_H
#define TESTS_ALLOC_REPORTS_H

#include <errno.h>
#include <stdio.h>

#include <panoheap/engine.h>

#include "../unit.h"

typedef struct {
    ph_context context;
    int count;
    ph_report_kind kind;
    const void *address;
    char name[PH_NAME_BYTES], message[200];
} report_log;

static report_log reports;

static inline void keep_report(const ph_report *report, void *user)
{
    report_log *log = user;
    log->count++;
    log->kind = report->kind;
    log->address = report->address;
    snprintf(log->name, sizeof log->name, "%s", report->name);
    snprintf(log->message, sizeof log->message, "%s", report->message);
}

static inline int forget_reports(void **state)
{
    (void)state;
    reports = (report_log){.context = {.handler = keep_report, .user = &reports}};
    return 0;
}

static inline int expect_no_report(void **state)
{
    (void)state;
    if (reports.count)
        print_error("unexpected report: %s: %s\n", reports.name, reports.message);
    return reports.count;
}

#define expect_report(expected)                                                                    \
    do {                                                                                           \
        assert_int_equal(reports.count, 1);                                                        \
        assert_int_equal(reports.kind, expected);                                                  \
        reports.count = 0;                                                                         \
    } while (0)

/* A test fails if it leaves a report that it did not expect. */
#define TEST(name) static void name(__attribute__((unused)) void **state)
#define RUN(name) cmocka_unit_test_setup_teardown(name, forget_reports, expect_no_report)

/* Memory for one test at a time, dirty so that nothing can rely on zeros. */
static inline ph_region dirty_region(size_t bytes)
{
    static _Alignas(1 << 16) char memory[1 << 21];
    assert_true(bytes <= sizeof memory);
    return (ph_region){memset(memory, 0xa5, bytes), bytes};
}

static inline ph_allocator_desc plain_desc(size_t bytes)
{
    return (ph_allocator_desc){"subject", dirty_region(bytes), &reports.context, false};
}

static inline bool is_filled(const void *memory, size_t bytes, int value)
{
    const unsigned char *at = memory;
    return !bytes || (*at == (unsigned char)value && memcmp(at, at + 1, bytes - 1) == 0);
}

#endif
