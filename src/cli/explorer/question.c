#include "cli/explorer/question.h"

#include "cli/commands.h"
#include "cli/sites.h"
#include "present/explorer/explorer.h"
#include "present/page/page.h"
#include "query/choose.h"
#include "query/open.h"
#include "query/phases.h"
#include "util/process.h"
#include "util/text.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

const char *const phi_question_parameters[] = {
    "question",  "from",   "to",       "heap",     "party", "blocks", "alive-at",
    "system",    "thread", "min-size", "max-size", "match", "by",     "versus-from",
    "versus-to", "versus", "side",     "site",     "call",  NULL};

typedef struct {
    phi_input input;
    phi_select_options typed;
    phi_selection_desc desc;
    const char *name, *by, *baseline;
    const char *versus, *versus_from, *versus_to, *side;
    const char *site, *call;
} question;

static bool refuse(question *asked, const phi_error *error)
{
    return phi_input_refuse(&asked->input, "%s", error->text);
}

/* NULL stands for the start or the end of the run. */
static bool set_range(question *asked, phi_scope *scope, const char *from, const char *to)
{
    phi_error error;
    scope->from = (phi_bound){1, 0};
    scope->to = (phi_bound){scope->frames + 1, 0};
    if ((from && phi_choose_bound(scope, "from", from, scope->from, &scope->from, &error) < 0) ||
        (to && phi_choose_bound(scope, "to", to, scope->from, &scope->to, &error) < 0))
        return refuse(asked, &error);
    scope->until = scope->to;
    return !phi_bound_before(scope->to, scope->from) ||
           phi_input_refuse(&asked->input, "the range ends before it starts");
}

/* Unlike in `select`, blocks are kept until the end of the range unless a later frame is given. */
static bool set_until(question *asked, phi_scope *scope)
{
    phi_error error;
    return !asked->typed.alive_at ||
           phi_scope_choose_until(scope, asked->typed.alive_at, &error) == 0 ||
           refuse(asked, &error);
}

/* The range is chosen later, since the baseline may be shorter. */
static bool open_baseline(question *asked, const char *heap)
{
    phi_input *input = &asked->input;
    if (!asked->baseline)
        return phi_input_refuse(input, "there is no baseline; start `view` with --baseline OLD");
    input->typed.from = input->typed.to = NULL;
    input->typed.heap = heap;
    return phi_input_open_baseline(input, asked->baseline);
}

/* What `own` is compared with: other frames, the baseline, or other frames of the baseline. */
static bool find_other(question *asked, const phi_scope *own, phi_scope *other)
{
    if (asked->versus && !open_baseline(asked, own->typed.heap))
        return false;
    *other = asked->versus ? asked->input.baseline : *own;
    bool is_set = asked->versus_from
                      ? set_range(asked, other, asked->versus_from, asked->versus_to)
                      : set_range(asked, other, own->typed.from,
                                  own->to.frame > own->frames ? NULL : own->typed.to);
    uint32_t later = own->until.frame - own->to.frame;
    if (later)
        other->until = (phi_bound){PHI_MIN(other->to.frame + later, other->frames + 1), 0};
    return is_set;
}

static char *command_for(const question *asked, const phi_scope *scope,
                         const phi_selection_desc *desc)
{
    return phi_explorer_command(scope, desc, asked->input.view.has_config);
}

static void compare(question *asked, phi_selection *selection)
{
    phi_scope scope;
    if (!find_other(asked, selection->query.scope, &scope))
        return;
    phi_selection *other = phi_query_selection(&scope, &asked->desc);
    if (*other->query.refusal.text) {
        refuse(asked, &other->query.refusal);
    } else {
        /* Now with those of the baseline. */
        phi_scope both = *selection->query.scope;
        both.baseline = asked->input.scope.baseline;
        phi_caveats_fini(&selection->query.caveats);
        selection->query.caveats = phi_caveats_find(&both);
        PHI_AUTO char *command = command_for(asked, &both, &asked->desc);
        PHI_AUTO char *second = command_for(asked, &scope, &asked->desc);
        phi_append(&command, "; %s", second);
        phi_explorer_stacks(selection, other, strcmp(asked->side, "less") == 0, command);
    }
    phi_query_free(&other->query);
}

static phi_heap_selections *select_in_each_heap(question *asked)
{
    phi_scope *scope = &asked->input.scope;
    if (!scope->heaps.list.count)
        scope->heaps = phi_heaps_find(scope->trace, scope->replay);
    phi_heap_selections *all = phi_query_heap_selections(scope, &asked->desc);
    return phi_input_take(&asked->input, &all->query) ? all : NULL;
}

/* Where no heap is named, the answer is about the one that changed most in the selected frames. */
static phi_selection *select_blocks(question *asked)
{
    const phi_scope *scope = &asked->input.scope;
    if (!scope->typed.heap && scope->typed.from && asked->desc.blocks != PHI_BLOCKS_ALIVE) {
        const phi_heap_selections *all = select_in_each_heap(asked);
        return all ? phi_heap_selections_lead(all) : NULL;
    }
    phi_selection *selection = phi_query_selection(scope, &asked->desc);
    return phi_input_take(&asked->input, &selection->query) ? selection : NULL;
}

static void answer_stacks(question *asked)
{
    asked->desc.listed = 0; /* the trees need the system of every site */
    phi_selection *selection = set_until(asked, &asked->input.scope) ? select_blocks(asked) : NULL;
    if (selection && (asked->versus || asked->versus_from)) {
        compare(asked, selection);
    } else if (selection) {
        PHI_AUTO char *command = command_for(asked, selection->query.scope, &asked->desc);
        phi_explorer_stacks(selection, NULL, false, command);
    }
}

static void answer_totals(question *asked)
{
    asked->desc.listed = 1;
    phi_scope scope = asked->input.scope;
    const phi_heap_selections *heaps =
        set_until(asked, &asked->input.scope) ? select_in_each_heap(asked) : NULL;
    phi_amount totals[PHI_BLOCKS_CHOICES];
    phi_selection_desc desc = asked->desc;
    for (desc.blocks = 0; heaps && desc.blocks <= PHI_BLOCKS_GROWN; desc.blocks++) {
        scope.until = desc.blocks == PHI_BLOCKS_KEPT ? asked->input.scope.until : scope.to;
        phi_selection *selection = phi_query_selection(&scope, &desc);
        totals[desc.blocks] = selection->total;
        phi_query_free(&selection->query);
    }
    if (heaps)
        phi_explorer_totals(totals, heaps);
}

/* The scope that has the site, which with `versus` is the baseline; or NULL. */
static const phi_scope *find_site(question *asked, uint32_t *stack)
{
    phi_input *input = &asked->input;
    if (asked->versus && !open_baseline(asked, input->typed.heap))
        return NULL;
    const phi_scope *scope = asked->versus ? &input->baseline : &input->scope;
    phi_error error;
    uint64_t number;
    if (!asked->site || phi_parse_count(asked->site, &number, &error) < 0 ||
        number >= scope->trace->stacks.count) {
        phi_input_refuse(input, "%s has no such site; is the link for another trace?",
                         scope->trace->path);
        return NULL;
    }
    *stack = (uint32_t)number;
    return scope;
}

static void answer_calls(question *asked)
{
    uint32_t stack;
    const phi_scope *scope = find_site(asked, &stack);
    if (!scope)
        return;
    PHI_AUTO phi_call_site_list lead = {0};
    phi_stack_visible(scope->callstacks, stack, 1, &lead);
    phi_selection_desc desc = {.text = lead.count ? lead.items[0]->function : NULL};
    PHI_AUTO char *command = command_for(asked, scope, &desc);
    phi_explorer_calls(scope->callstacks, stack, command);
}

static void answer_site(question *asked)
{
    uint32_t stack;
    const phi_scope *scope = find_site(asked, &stack);
    phi_site_history *site = scope ? phi_query_site_history(scope, stack, phi_page_look) : NULL;
    if (site && phi_input_take(&asked->input, &site->query))
        phi_explorer_site(site);
}

static void answer_advice(question *asked)
{
    uint32_t stack;
    const phi_scope *scope = find_site(asked, &stack);
    phi_advice_result *result = scope ? phi_query_advice(scope) : NULL;
    if (result && phi_input_take(&asked->input, &result->query))
        phi_explorer_advice(&result->advice, stack);
}

static void answer_source(question *asked)
{
    uint32_t stack;
    const phi_scope *scope = find_site(asked, &stack);
    uint64_t position = asked->call ? strtoull(asked->call, NULL, 10) : 0;
    phi_source_lines *source = scope ? phi_query_source_lines(scope, stack, position) : NULL;
    if (source && phi_input_take(&asked->input, &source->query))
        phi_explorer_source(source);
}

static void write_overview(void *asked, const phi_overview *overview)
{
    phi_explorer_overview(overview, ((const question *)asked)->baseline);
}

static void answer_overview(question *asked)
{
    phi_scope *scope = &asked->input.scope;
    scope->heap = PHI_MALLOC_HEAP;
    phi_overview_run(scope, write_overview, asked);
}

static void answer_phases(question *asked)
{
    PHI_AUTO phi_phases phases = phi_phases_find(&asked->input.scope);
    phi_explorer_phases(&phases);
}

static void answer(question *asked)
{
    static const struct {
        const char *name;
        void (*run)(question *asked);
        int niceness; /* so that the stacks, which the user is waiting for, come first */
    } answers[] = {
        {"stacks", answer_stacks, 0}, {"calls", answer_calls, 0},
        {"source", answer_source, 0}, {"overview", answer_overview, 3},
        {"site", answer_site, 3},     {"totals", answer_totals, 6},
        {"phases", answer_phases, 6}, {"advice", answer_advice, 6},
    };
    size_t at = 0;
    while (at < PHI_COUNT(answers) && strcmp(asked->name, answers[at].name) != 0)
        at++;
    if (at == PHI_COUNT(answers)) {
        phi_input_refuse(&asked->input, "there is no question '%s'", asked->name);
        return;
    }
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + answers[at].niceness);
    if (phi_input_load(&asked->input))
        answers[at].run(asked);
}

int phi_command_view_question(int argc, char **argv)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "panoheap-query");
    phi_close_from(STDERR_FILENO + 1); /* the server's connections */
    question asked = {.name = "", .by = "", .side = ""};
    const phi_option options[] = {{"question", "NAME", .value = &asked.name},
                                  {"baseline", "OLD", .value = &asked.baseline},
                                  {"blocks", "WHICH", .value = &asked.typed.blocks},
                                  {"alive-at", "FRAME", .value = &asked.typed.alive_at},
                                  {"system", "NAME", .value = &asked.input.typed.system},
                                  {"thread", "WHICH", .value = &asked.desc.thread},
                                  {"min-size", "SIZE", .value = &asked.typed.min_size},
                                  {"max-size", "SIZE", .value = &asked.typed.max_size},
                                  {"match", "TEXT", .value = &asked.desc.text},
                                  {"by", "ORDER", .value = &asked.by},
                                  {"versus", "baseline", .value = &asked.versus},
                                  {"versus-from", "FRAME", .value = &asked.versus_from},
                                  {"versus-to", "FRAME", .value = &asked.versus_to},
                                  {"side", "less", .value = &asked.side},
                                  {"site", "STACK", .value = &asked.site},
                                  {"call", "N", .value = &asked.call},
                                  {0}};
    const phi_usage usage = {.example = "panoheap view game.pht",
                             .operands = "TRACE",
                             .about = "`view` runs this for each request.",
                             .options = options};
    if (phi_input_parse(&asked.input, &usage, argc, argv)) {
        asked.typed.by_count = strcmp(asked.by, "count") == 0;
        if (phi_select_options_read(&asked.input, &asked.typed, &asked.desc))
            answer(&asked);
    }
    /* The server passes on the last message, which caveats would follow. */
    return asked.input.status ?: phi_input_close(&asked.input);
}
