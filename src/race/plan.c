#include "race/plan.h"
#include "util/units.h"
#include <string.h>
#include <unistd.h>

static uint64_t memory_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static int enter(phi_race *race, const char *name, uint64_t reserve_bytes, phi_error *error)
{
    phi_entrant *entrant = memset(PHI_PUSH(&race->entrants), 0, sizeof *entrant);
    int result = phi_rival_find(&entrant->rival, name, error);
    if (entrant->rival.kind == PHI_RIVAL_PANOHEAP_RESERVE)
        entrant->rival.reserve_bytes = reserve_bytes;
    return result;
}

int phi_race_enter(phi_race *race, const phi_words *names, const char *reserve, phi_error *error)
{
    static const char *const usual[] = {"glibc", "panoheap", "panoheap-reserve"};
    phi_error cause;
    uint64_t reserve_bytes = 0;
    if (reserve && phi_parse_bytes(reserve, &reserve_bytes, &cause) < 0)
        return phi_fail(error, "--reserve: %s", cause.text);
    if (reserve && (!reserve_bytes || reserve_bytes > memory_bytes()))
        return phi_fail(error, "--reserve must be above 0 and within this machine's %s",
                        phi_show_bytes(memory_bytes()).text);

    bool reserves = false;
    for (size_t i = 0; i < (names->count ? names->count : PHI_COUNT(usual)); i++) {
        if (enter(race, names->count ? names->items[i] : usual[i], reserve_bytes, error) < 0)
            return -1;
        reserves |= race->entrants.items[i].rival.kind == PHI_RIVAL_PANOHEAP_RESERVE;
    }
    if (reserve && !reserves && enter(race, "panoheap-reserve", reserve_bytes, error) < 0)
        return -1;
    *PHI_PUSH(&race->entrants) =
        (phi_entrant){.rival = {.name = "noise floor", .kind = PHI_RIVAL_STAND_IN}};
    return 0;
}

phi_query *phi_query_script(const phi_scope *scope, phi_race *race)
{
    phi_query *query = phi_query_new(scope, sizeof *query);
    if (phi_scope_sample_bytes(scope)) {
        phi_fail(&query->refusal,
                 "%s is sampled, and a replay needs every call; record without --sample",
                 scope->trace->path);
        return query;
    }
    if (phi_script_write(&race->script, query, &query->refusal) < 0)
        return query;
    if (!race->script.calls)
        phi_fail(&query->refusal, "there is no call to replay in frames %u to %u of %s",
                 scope->from.frame, scope->to.frame, scope->trace->path);
    else if (race->touch && race->script.peak_bytes > memory_bytes() / 4 * 3)
        phi_fail(&query->refusal,
                 "the game had %s allocated, too much for this machine's %s; "
                 "--no-touch leaves most of it unwritten",
                 phi_show_bytes(race->script.peak_bytes).text, phi_show_bytes(memory_bytes()).text);
    race->last_frame = scope->to.frame;
    race->judged = phi_scope_steady(scope);
    if (!phi_steady_count(race->judged))
        race->judged = (phi_steady){.first = scope->from.frame, .last = scope->to.frame};
    return query;
}

void phi_race_fini(phi_race *race)
{
    if (race->script.fd >= 0)
        close(race->script.fd);
    for (size_t i = 0; i < race->entrants.count; i++)
        free(race->entrants.items[i].rival.library);
    free(race->entrants.items);
}
