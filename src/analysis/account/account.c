#include "analysis/account/account.h"

#include "query/choose.h"
#include "query/describe.h"

#include <errno.h>

enum { NOTABLE_BYTES = 2 << 20, NOTABLE_SHARE = 50 };

static uint64_t distance(uint64_t a, uint64_t b) { return PHI_MAX(a, b) - PHI_MIN(a, b); }

static bool is_notable(uint64_t bytes, uint64_t whole)
{
    return bytes > PHI_MAX((uint64_t)NOTABLE_BYTES, whole / NOTABLE_SHARE);
}

/* RSS creeps on after the game has let go of its blocks, as at shutdown, but that explains nothing.
 */
static bool is_higher_peak(const phi_split_totals *next, const phi_split_totals *best)
{
    uint64_t freed = phi_excess(best->by_kind[PHI_PART_HEAP], next->by_kind[PHI_PART_HEAP]);
    return next->rss_bytes > best->rss_bytes &&
           (is_notable(next->rss_bytes - best->rss_bytes, next->rss_bytes) ||
            !is_notable(freed, next->rss_bytes));
}

/* Until the moment comes, the latest is the best. */
static bool is_better(phi_account *self, const phi_split *next)
{
    const phi_split_totals *best = &self->chosen.totals;
    if (self->moment == PHI_MOMENT_PEAK)
        return !self->has_chosen || is_higher_peak(&next->totals, best);
    if (!self->has_reached_moment)
        return true;
    if (self->is_final)
        return false;
    self->is_final = self->moment != PHI_MOMENT_MARK || next->facts.marks >= self->moment_mark;
    return self->moment == PHI_MOMENT_MARK || !self->has_chosen ||
           distance(next->totals.time_ns, self->moment_ns) <
               distance(best->time_ns, self->moment_ns);
}

static void take_snapshot(phi_account *self, const phi_event *event)
{
    const phi_memory_snapshot *snapshot = &self->reader.latest;
    const phi_snapshot_facts *facts = &snapshot->facts;
    if (facts->error) {
        self->error = self->has_begun ? (int)PHI_MIN(facts->error, (uint64_t)INT32_MAX) : 0;
        return;
    }
    self->other_own_bytes = facts->other_own_bytes;
    if (!self->has_begun)
        return;

    phi_split split = phi_split_snapshot(snapshot, event, &self->blocks, &self->owners,
                                         self->scope->trace->is_attached);
    if (phi_scope_sample_bytes(self->scope))
        phi_unsampled_correct(&self->unsampled, snapshot, self->scope->callstacks, &split);
    split.gpu_bytes = self->gpu_bytes;
    split.software_gpu_bytes = self->software_gpu_bytes;
    *PHI_PUSH(&self->history) = split.totals;
    self->longest_call_ns = PHI_MAX(self->longest_call_ns, facts->longest_call_ns);
    self->reading_ns += facts->cpu_ns;
    self->highest_bytes = PHI_MAX(self->highest_bytes, split.totals.rss_bytes);
    self->peak_rss_bytes = PHI_MAX(self->peak_rss_bytes, self->highest_bytes);
    if (is_better(self, &split)) {
        phi_split_fini(&self->chosen);
        self->chosen = split;
        self->has_chosen = true;
    } else {
        phi_split_fini(&split);
    }
}

static void take_sample(phi_account *self, const phi_event *event)
{
    uint64_t bytes = phi_excess(event->as.sample.rss_bytes, self->other_own_bytes);
    uint64_t highest = phi_sample_peak_bytes(event, &self->high_water_bytes);
    if (!self->has_begun)
        return;
    self->peak_rss_bytes =
        PHI_MAX(self->peak_rss_bytes, phi_excess(highest, self->other_own_bytes));
    if (!bytes)
        return;
    if (self->moment == PHI_MOMENT_PEAK ? bytes > self->sampled.rss_bytes
                                        : !self->has_reached_moment || !self->sampled.rss_bytes)
        self->sampled = (phi_split_totals){event->frame, event->time_ns, .rss_bytes = bytes};
}

static void look_for_moment(phi_account *self, const phi_event *event)
{
    bool is_mark = event->kind == PHI_EVENT_MARK;
    self->marks += is_mark;
    if (self->has_reached_moment || self->moment == PHI_MOMENT_PEAK)
        return;
    self->moment_frame = event->frame;
    self->moment_ns = event->time_ns;
    self->moment_live_bytes = self->blocks.live_bytes + self->unsampled_bytes;
    if (self->moment == PHI_MOMENT_END || event->frame != self->bound.frame)
        return;

    /* A mark that is alone in its frame is given as that frame. */
    size_t length = strlen(event->text);
    bool is_named = strncmp(self->typed, event->text, length) == 0 &&
                    (!self->typed[length] || self->typed[length] == '#');
    if (is_mark && (self->bound.mark ? self->marks == self->bound.mark : is_named)) {
        self->moment = PHI_MOMENT_MARK;
        self->moment_mark = self->marks;
    }
    self->has_reached_moment =
        self->moment == PHI_MOMENT_MARK || (event->kind == PHI_EVENT_FRAME && !self->bound.mark);
}

static void take_block(phi_account *self, const phi_event *event)
{
    if (event->kind != PHI_EVENT_FREE)
        return phi_block_pages_add(&self->blocks, &event->block);
    phi_block_pages_remove(&self->blocks, &event->block);
    if (event->block.size >= PHI_LARGE_BLOCK_BYTES)
        phi_range_owners_take(&self->owners, event);
}

PHI_NOINLINE static void take_weighted_block(phi_account *self, const phi_event *event)
{
    phi_unsampled_take(&self->unsampled, event);
    phi_event itself = {.text = ""};
    memcpy(&itself, event, PHI_CALL_BYTES);
    itself.block.size = phi_block_own_size(&event->block);
    itself.block.align_log2 = 0;
    self->unsampled_bytes += phi_live_change(event) - phi_live_change(&itself);
    take_block(self, &itself);
}

static void take_call(phi_account *self, const phi_event *event)
{
    if (phi_block_is_weighted(&event->block))
        take_weighted_block(self, event);
    else
        take_block(self, event);
}

static void feed_calls(void *self, phi_calls calls)
{
    for (size_t i = 0; i < calls.count; i++) {
        i += phi_block_pages_take_small(&((phi_account *)self)->blocks,
                                        (phi_calls){phi_calls_at(calls, i), calls.count - i});
        if (i < calls.count)
            take_call(self, phi_calls_at(calls, i));
    }
}

static void feed(void *context, const phi_event *event)
{
    phi_account *self = context;
    if (event->kind <= PHI_EVENT_FREE || event->kind == PHI_EVENT_INHERIT)
        return take_call(self, event);
    look_for_moment(self, event);
    if (event->kind == PHI_EVENT_MAP || event->kind == PHI_EVENT_UNMAP)
        phi_range_owners_take(&self->owners, event);
    else if (event->kind == PHI_EVENT_SAMPLE)
        take_sample(self, event);
    else if (event->kind == PHI_EVENT_SNAPSHOT &&
             phi_snapshot_reader_take(&self->reader, event,
                                      self->scope->trace->recording.page_bytes))
        take_snapshot(self, event);
}

static void feed_gpu(void *context, const phi_heap *heap, const phi_event *event)
{
    (void)heap;
    phi_account *self = context;
    if (event->kind > PHI_EVENT_FREE && event->kind != PHI_EVENT_INHERIT)
        return;
    const phi_resource *what = phi_resource_of(&self->scope->trace->resources, event->block.stack);
    self->gpu_bytes += phi_live_change(event);
    self->software_gpu_bytes +=
        what && what->traits & PHI_RESOURCE_SOFTWARE ? phi_live_change(event) : 0;
}

static void begin(void *self) { ((phi_account *)self)->has_begun = true; }

static void release(void *context)
{
    phi_account *self = context;
    free(self->history.items);
    phi_split_fini(&self->chosen);
    phi_block_pages_fini(&self->blocks);
    phi_unsampled_fini(&self->unsampled);
    phi_range_owners_fini(&self->owners);
    phi_snapshot_reader_fini(&self->reader);
}

static bool is_whole_heap(const phi_scope *scope)
{
    return phi_heap_is_malloc(&scope->heap) && !scope->has_party;
}

void phi_account_init(phi_account *self, phi_query *query)
{
    *self = (phi_account){.scope = query->scope, .blocks.callstacks = query->scope->callstacks};
    if (!is_whole_heap(query->scope))
        return;
    phi_range_owners_init(&self->owners, query->scope);
    phi_query_add(query,
                  (phi_consumer){self, .reads_addresses = true, .gets_heap_events = true,
                                 .feed = feed, .feed_calls = feed_calls, .begin = begin,
                                 .kind = &phi_gpu_kind, .feed_heap = feed_gpu, .release = release});
}

bool phi_account_misses_peak(const phi_account *self)
{
    return self->moment == PHI_MOMENT_PEAK &&
           is_notable(self->peak_rss_bytes - self->highest_bytes, self->peak_rss_bytes);
}

static void state_unread(phi_query *query, const phi_account *self)
{
    const char *name = phi_scope_process(query->scope)->name;
    bool is_forbidden = self->error == EACCES || self->error == EPERM;
    if (self->error)
        phi_caveats_state(
            &query->caveats, PHI_CAVEAT_RESIDENT_UNREAD,
            phi_format("the pages of %s could not be read in /proc%s (%s); %s", name,
                       self->history.count ? " for a part of the run" : "", strerror(self->error),
                       is_forbidden
                           ? "keep the game dumpable, and record it as the same user"
                           : "record where /proc is mounted for the game's PID namespace"));
    if (is_notable(self->chosen.facts.unread_bytes, self->chosen.totals.rss_bytes))
        phi_caveats_state(&query->caveats, PHI_CAVEAT_RESIDENT_UNREAD,
                          phi_format("%s is unknown because it lies in mappings that are too large "
                                     "to read page by page; record on Linux 6.7 or later",
                                     phi_show_bytes(self->chosen.facts.unread_bytes).text));
    if (self->reader.is_damaged)
        phi_caveats_state(&query->caveats, PHI_CAVEAT_RESIDENT_UNREAD,
                          phi_strdup("a snapshot is damaged, so the later ones are left out"));
}

/* To be freed; NULL if the snapshot stands for the moment well enough. */
static char *describe_distance(const phi_account *self)
{
    const phi_split *chosen = &self->chosen;
    const phi_process *process = phi_scope_process(self->scope);
    bool is_later = chosen->totals.time_ns > self->moment_ns;
    phi_shown gap = phi_show_time(distance(chosen->totals.time_ns, self->moment_ns));
    if (phi_account_misses_peak(self))
        return phi_format("RSS reached %s between two snapshots, %s more than in this one; "
                          "to catch it, set a mark there and record with --account wait",
                          phi_show_bytes(self->peak_rss_bytes).text,
                          phi_show_bytes(self->peak_rss_bytes - chosen->totals.rss_bytes).text);
    if (self->moment == PHI_MOMENT_END && !chosen->facts.is_at_exit &&
        self->scope->to.frame > self->scope->frames && !self->scope->to.mark)
        return phi_format(
            "%s was not read as it ended, so this is the last snapshot, from %s earlier",
            process->name, gap.text);
    if (self->moment == PHI_MOMENT_PEAK ||
        !is_notable(distance(chosen->live_bytes, self->moment_live_bytes),
                    chosen->totals.rss_bytes))
        return NULL;
    return phi_format("the snapshot is from %s %s, when the heap held %s and not %s; to catch a "
                      "moment exactly, set a mark there and record with --account wait",
                      gap.text, is_later ? "later" : "earlier",
                      phi_show_bytes(chosen->live_bytes).text,
                      phi_show_bytes(self->moment_live_bytes).text);
}

static void conclude(phi_query *query, phi_account *self)
{
    const phi_scope *scope = query->scope;
    if (!self->has_chosen && !self->error) {
        if (self->reader.latest.totals.count)
            phi_fail(&query->refusal,
                     "%s has no snapshot of resident memory in %s; widen the range",
                     scope->trace->path,
                     phi_show_frames(scope, scope->from.frame, scope->to.frame).text);
        else
            phi_fail(
                &query->refusal,
                "%s has no snapshot of resident memory: it was recorded by an older release or "
                "with --account off, or %s ended at once; record it again",
                scope->trace->path, phi_scope_process(scope)->name);
        return;
    }
    state_unread(query, self);
    if (!self->has_chosen) {
        self->chosen = phi_split_unknown(self->sampled);
        return;
    }
    char *message = describe_distance(self);
    if (message)
        phi_caveats_state(&query->caveats, PHI_CAVEAT_SNAPSHOT_INEXACT, message);
    PHI_AUTO phi_pauses earlier =
        phi_pauses_of_frames(&scope->pauses, 1, self->chosen.totals.frame);
    if (earlier.count)
        phi_caveats_state(&query->caveats, PHI_CAVEAT_INEXACT,
                          phi_strdup("what was allocated during a pause counts as the allocator's "
                                     "or as unknown; record without a pause"));
    if (phi_scope_sample_bytes(scope))
        phi_caveats_state(&query->caveats, PHI_CAVEAT_INEXACT,
                          phi_strdup("RSS is exact, but the line between the heap, the allocator "
                                     "and the unknown is an estimate, and only sampled blocks are "
                                     "listed as never touched"));
    if (scope->trace->recording.guard)
        phi_caveats_state(
            &query->caveats, PHI_CAVEAT_INEXACT,
            phi_strdup("the guards around blocks, and the freed blocks that they hold "
                       "back, count as the allocator's; record without --guard"));
}

static int choose_moment(phi_account *self, phi_scope *scope, const char *at, phi_error *error)
{
    if (!at || strcmp(at, "peak") == 0)
        return 0;
    self->moment = strcmp(at, "end") == 0 ? PHI_MOMENT_END : PHI_MOMENT_FRAME;
    self->typed = at;
    if (self->moment == PHI_MOMENT_END)
        return 0;
    if (phi_choose_bound(scope, "at", at, scope->from, &self->bound, error) < 0)
        return -1;
    if (phi_bound_before(self->bound, scope->from) || phi_bound_before(scope->to, self->bound))
        return phi_fail(error, "--at %s lies outside the range; leave out --from and --to", at);
    return 0;
}

static void keep_to_party(const phi_account_result *all, phi_sites *sites)
{
    const phi_scope *scope = all->query.scope;
    size_t kept = 0;
    for (size_t i = 0; i < sites->count; i++)
        if (!all->has_party ||
            phi_party_of(scope->callstacks, sites->items[i].stack) == scope->party)
            sites->items[kept++] = sites->items[i];
    sites->count = kept;
}

static void list_sites(phi_account_result *all)
{
    all->mappings = phi_split_mappings(&all->account.chosen);
    phi_query_own(&all->query, all->mappings.items);
    keep_to_party(all, &all->mappings);
    keep_to_party(all, &all->account.chosen.untouched_sites);
}

phi_account_result *phi_query_account(phi_scope *scope, const char *at)
{
    phi_account_result *all = phi_query_new(scope, sizeof *all);
    all->has_party = scope->has_party;
    scope->has_party = false;
    phi_account_init(&all->account, &all->query);
    if (!is_whole_heap(scope)) {
        phi_fail(&all->query.refusal,
                 "account splits all of resident memory, so it takes no --heap");
    } else if (choose_moment(&all->account, scope, at, &all->query.refusal) == 0) {
        phi_query_run(&all->query);
        conclude(&all->query, &all->account);
        list_sites(all);
    }
    return all;
}
