#include "present/stacks.h"

#include "attribute/names.h"
#include "present/resources.h"
#include "util/text.h"

#include "attribute/groups.h"
#include "present/estimates.h"
#include <stdlib.h>
#include <string.h>

static void write_call_site(phi_json *json, const char *key, const phi_call_site *call,
                            bool is_wrapper)
{
    static const char *const kinds[PHI_GUESS_KINDS] = {"", "file", "class", "function"};
    phi_json_object(json, key);
    phi_json_string(json, "function", call->function);
    phi_json_string(json, "module", call->module->name);
    phi_json_uint(json, "offset", call->offset);
    if (*call->file)
        phi_json_string(json, "file", call->file);
    if (call->line)
        phi_json_uint(json, "line", call->line);
    if (call->guess_kind) {
        phi_json_string(json, "guess", call->guess);
        phi_json_string(json, "guess_kind", kinds[call->guess_kind]);
        phi_json_string(json, "evidence", call->evidence);
    }
    if (call->script)
        phi_json_bool(json, "script", true);
    if (call->inlined)
        phi_json_bool(json, "inlined", true);
    if (is_wrapper)
        phi_json_bool(json, "wrapper", true);
    if (call->cut)
        phi_json_bool(json, "cut", true);
    phi_json_end(json);
}

void phi_json_stack(phi_json *json, const char *key, phi_callstacks *callstacks, uint32_t stack)
{
    phi_callstack path = phi_callstack_of(callstacks, stack);
    phi_json_array(json, key);
    for (size_t i = 0; i < path.count; i++)
        write_call_site(json, NULL, path.calls[i], i < path.wrappers);
    phi_json_end(json);
}

static void write_owner(phi_json *json, phi_callstacks *callstacks, uint32_t stack)
{
    enum phi_party party = phi_party_of(callstacks, stack);
    phi_json_string(json, "party", phi_party_name(party));
    phi_json_stack(json, "stack", callstacks, stack);
    phi_callstack path =
        party == PHI_PARTY_GAME ? (phi_callstack){0} : phi_callstack_of(callstacks, stack);
    size_t game_call = phi_callstack_game_call(path);
    if (game_call < path.count)
        write_call_site(json, "game_call", path.calls[game_call], false);
}

void phi_json_owner(phi_json *json, phi_callstacks *callstacks, uint32_t stack)
{
    phi_json_resource(json, callstacks, stack);
    write_owner(json, callstacks, stack);
}

/* A site of the heap `gpu` has an entry for each of its resources. */
typedef struct {
    phi_site sum;
    phi_sites parts;
} whole_site;

typedef PHI_VECTOR(whole_site) whole_sites;

static int compare_wholes(const void *left, const void *right, void *context)
{
    const phi_site *a = &((const whole_site *)left)->sum, *b = &((const whole_site *)right)->sum;
    enum phi_order order = ((const phi_site_list *)context)->order;
    return phi_descending(phi_amount_by(a->amount, order), phi_amount_by(b->amount, order))
               ?: phi_descending(b->stack, a->stack);
}

/* Empty for any other heap. */
static whole_sites join_resources(const phi_site_list *list)
{
    whole_sites wholes = {0};
    phi_map positions = {0};
    bool has_any = false;
    for (size_t i = 0; i < PHI_MIN(list->sites->count, PHI_STACK_ROOTS + 1); i++)
        has_any |= phi_callstacks_resource(list->callstacks, list->sites->items[i].stack) != NULL;
    for (size_t i = 0; has_any && i < list->sites->count; i++) {
        const phi_site *part = &list->sites->items[i];
        const phi_resource *what = phi_callstacks_resource(list->callstacks, part->stack);
        size_t at = phi_map_number(&positions, what ? what->site : part->stack) - 1;
        if (at >= wholes.count)
            *PHI_PUSH(&wholes) = (whole_site){0};
        PHI_ASSERT(wholes.items);
        whole_site *whole = &wholes.items[at];
        if (whole->parts.count)
            phi_site_add(&whole->sum, part);
        else
            whole->sum = *part;
        *PHI_PUSH(&whole->parts) = *part;
    }
    if (wholes.count < list->sites->count && wholes.items)
        qsort_r(wholes.items, wholes.count, sizeof *wholes.items, compare_wholes, (void *)list);
    phi_map_fini(&positions);
    return wholes;
}

void phi_json_sites(phi_json *json, const char *key, const phi_site_list *list)
{
    phi_map lost = {0};
    for (size_t i = 0; list->lost && i < list->lost->count; i++)
        *phi_map_put(&lost, list->lost->items[i].stack) = list->lost->items[i].amount.bytes;
    phi_json_array(json, key);
    PHI_AUTO whole_sites wholes = join_resources(list);
    for (size_t i = 0; i < PHI_MIN(wholes.count ?: list->sites->count, list->top); i++) {
        const phi_site *site = wholes.items ? &wholes.items[i].sum : &list->sites->items[i];
        phi_json_object(json, NULL);
        phi_json_uint(json, "bytes", site->amount.bytes);
        phi_json_error(json, "error_bytes", phi_error_bytes(list->sample_bytes, site->variance));
        phi_json_uint(json, list->counts_calls ? "allocations" : "blocks", site->amount.blocks);
        if (list->lost)
            phi_json_uint(json, "unreachable_bytes", *phi_map_put(&lost, site->stack));
        if (list->grown_ns) {
            phi_json_real(json, "bytes_per_frame", (double)site->amount.bytes / list->per_frames);
            phi_json_uint(json, "bytes_per_hour",
                          phi_bytes_per_hour(site->amount.bytes, list->grown_ns));
        } else if (list->per_frames) {
            phi_json_real(json, "allocations_per_frame",
                          (double)site->amount.blocks / list->per_frames);
        }
        if (site->last_frame) {
            phi_json_uint(json, "first_frame", site->first_frame);
            phi_json_uint(json, "last_frame", site->last_frame);
        }
        if (list->stats)
            phi_json_string(json, list->owner,
                            phi_stats_category(list->stats, site->category)->name);
        else if (list->systems)
            phi_json_string(json, "system", list->systems->list.items[site->category].name);
        if (wholes.items)
            phi_json_site_resources(json, list->callstacks, &wholes.items[i].parts);
        write_owner(json, list->callstacks, site->stack);
        phi_json_end(json);
    }
    phi_json_end(json);
    for (size_t i = 0; wholes.items && i < wholes.count; i++)
        free(wholes.items[i].parts.items);
    phi_map_fini(&lost);
}

static bool has_words(const phi_call_site *call) { return call->named || call->guess_kind; }

/* In a stripped game, most callers are only addresses, and several in a row may share a guess. */
static void add_callers(phi_callstack path, size_t first, size_t depth, phi_call_site_list *visible)
{
    bool has_guesses = false;
    for (size_t i = first; i < path.count; i++)
        has_guesses |= path.calls[i]->guess_kind && !path.calls[i]->plumbing;
    for (size_t i = first; i < path.count && visible->count < depth; i++) {
        const phi_call_site *call = path.calls[i], *last = visible->items[visible->count - 1];
        bool repeats = call->guess_kind && strcmp(call->guess, last->guess) == 0;
        if (!call->plumbing && !repeats && (!has_guesses || has_words(call)))
            *PHI_PUSH(visible) = call;
    }
}

void phi_stack_visible(phi_callstacks *callstacks, uint32_t stack, size_t depth,
                       phi_call_site_list *visible)
{
    enum phi_party party = phi_party_of(callstacks, stack);
    const phi_call_site *telling = party == PHI_PARTY_GAME && depth != SIZE_MAX
                                       ? phi_group_choose_call_site(callstacks, stack)
                                       : NULL;
    bool skips_addresses = telling && telling->guess_kind;
    phi_callstack path = phi_callstack_top(
        callstacks, stack, telling && depth == 1 && !skips_addresses ? 1 : SIZE_MAX);
    /* Code with neither name nor guess is most often a container's. */
    while (skips_addresses && path.calls[path.wrappers] != telling)
        path.wrappers++;
    visible->count = 0;
    if (!path.count)
        return;
    *PHI_PUSH(visible) = path.calls[path.wrappers];
    if (depth == SIZE_MAX) {
        for (size_t i = path.wrappers + 1; i < path.count; i++)
            *PHI_PUSH(visible) = path.calls[i];
        return;
    }

    /* Of what the user cannot change, only the function that the game called is of use. */
    size_t next = path.wrappers + 1, game_call = phi_callstack_game_call(path);
    bool is_foreign =
        party == PHI_PARTY_DRIVER || (party == PHI_PARTY_LIBRARY && visible->items[0]->installed);
    if (is_foreign && game_call < path.count && game_call > path.wrappers) {
        const phi_call_site *entry = path.calls[game_call - 1];
        if (party == PHI_PARTY_DRIVER)
            visible->items[0] = entry;
        else if (entry != visible->items[0] && depth > 1)
            *PHI_PUSH(visible) = entry;
        if (visible->count < depth)
            *PHI_PUSH(visible) = path.calls[game_call];
        next = game_call + 1;
    }
    add_callers(path, next, depth, visible);
}

static const char *last_parts(const char *path, int count)
{
    const char *start = strchr(path, '\0');
    while (start > path && (start[-1] != '/' || --count))
        start--;
    return start;
}

char *phi_call_site_label(const phi_call_site *call)
{
    if (call && call->guess_kind)
        return phi_format("%s?", call->guess_kind == PHI_GUESS_FILE ? last_parts(call->guess, 3)
                                                                    : call->guess);
    return call ? phi_name_without_templates(call->qualified, "<…>") : phi_strdup(PHI_NO_STACK);
}

char *phi_call_site_evidence(const phi_call_site *call)
{
    return phi_format("%s, guessed: %s", call->function, call->evidence);
}

/* "folder/file.c:12", or else the module; to be freed. */
static char *source_of(const phi_call_site *call)
{
    if (call && call->guess_kind)
        return phi_call_site_evidence(call);
    if (!call || !*call->file)
        return phi_strdup(call && call->named ? call->module->name : "");
    const char *start = last_parts(call->file, 2);
    return call->line ? phi_format("%s:%u", start, call->line) : phi_strdup(start);
}

static void put_call_site(phi_table *table, enum phi_style style, const char *prefix,
                          const phi_call_site *call)
{
    PHI_AUTO char *label = phi_call_site_label(call), *source = source_of(call);
    phi_table_styled(table, style, "%s%s", prefix, label);
    phi_table_styled(table, PHI_DIM, "%s", source);
}

void phi_table_stack(phi_table *table, phi_callstacks *callstacks, uint32_t stack, size_t depth)
{
    PHI_AUTO phi_call_site_list visible = {0};
    phi_stack_visible(callstacks, stack, depth, &visible);
    put_call_site(table, PHI_BOLD, "", visible.count ? visible.items[0] : NULL);
    for (size_t i = 1; i < visible.count; i++) {
        phi_table_blanks(table, table->columns - 2);
        put_call_site(table, PHI_PLAIN, "← ", visible.items[i]);
    }
}

void phi_table_callers(phi_table *table, phi_callstacks *callstacks, uint32_t stack, size_t depth)
{
    PHI_AUTO phi_call_site_list visible = {0};
    phi_stack_visible(callstacks, stack, depth, &visible);
    for (size_t i = 0; i < visible.count; i++) {
        phi_table_blanks(table, table->columns - 2);
        put_call_site(table, PHI_PLAIN, "← ", visible.items[i]);
    }
}

char *phi_stack_text(phi_callstacks *callstacks, uint32_t stack, size_t depth, int indent)
{
    PHI_AUTO phi_call_site_list visible = {0};
    phi_stack_visible(callstacks, stack, depth, &visible);
    char *text = phi_strdup("");
    PHI_AUTO char *resource = phi_resource_title(callstacks, stack);
    if (resource) {
        PHI_AUTO char *printable = phi_text_printable(resource);
        phi_append(&text, "%*s%s\n", indent, "", printable);
    }
    for (size_t i = 0; i < PHI_MAX(visible.count, 1); i++) {
        const phi_call_site *call = visible.count ? visible.items[i] : NULL;
        PHI_AUTO char *label = phi_call_site_label(call), *source = source_of(call);
        PHI_AUTO char *line = phi_format("%s%s%s", label, *source ? "  " : "", source);
        PHI_AUTO char *printable = phi_text_printable(line);
        phi_append(&text, "%*s%s%s\n", indent, "", i || resource ? "← " : "", printable);
    }
    return text;
}

/* The sites that pass through one call site at one depth. */
typedef struct {
    const phi_call_site *call; /* NULL for those whose stack has ended */
    phi_site sum;
    const phi_site *first; /* in the list; `call` is in its stack */
    PHI_VECTOR(const phi_site *) members;
} branch;

typedef PHI_VECTOR(branch) branches;

typedef struct {
    const phi_site_list *list;
    phi_table table;
    phi_call_site_list visible;
    uint64_t whole, worth_showing;
} printer;

static int compare_branches(const void *left, const void *right, void *context)
{
    const branch *a = left, *b = right;
    enum phi_order order = ((const phi_site_list *)context)->order;
    return phi_descending(phi_amount_by(a->sum.amount, order), phi_amount_by(b->sum.amount, order))
               ?: phi_descending((uintptr_t)b->first, (uintptr_t)a->first);
}

/* Call sites count as one if they read the same, as the copies of an unrolled loop do. */
static branches split(printer *out, const branch *trunk, size_t level)
{
    branches parts = {0};
    phi_map positions = {0};
    size_t depth = out->list->depth == SIZE_MAX ? SIZE_MAX : PHI_MIN(out->list->depth, level + 1);
    for (size_t i = 0; i < trunk->members.count; i++) {
        const phi_site *site = trunk->members.items[i];
        __builtin_prefetch(trunk->members.items[PHI_MIN(i + 8, trunk->members.count - 1)]);
        out->visible.count = 0;
        if (level < depth)
            phi_stack_visible(out->list->callstacks, site->stack, depth, &out->visible);
        const phi_call_site *call = level < out->visible.count ? out->visible.items[level] : NULL;
        uint64_t *position =
            phi_map_put(&positions, call ? (call->name + 1ull) << 32 | call->line : 0);
        if (!*position) {
            *PHI_PUSH(&parts) = (branch){0};
            *position = parts.count;
        }
        PHI_ASSERT(parts.items);
        branch *part = &parts.items[*position - 1];
        if (!part->first || site < part->first) {
            part->first = site;
            part->call = call;
        }
        phi_site_add(&part->sum, site);
        *PHI_PUSH(&part->members) = site;
    }
    phi_map_fini(&positions);
    if (parts.count)
        qsort_r(parts.items, parts.count, sizeof *parts.items, compare_branches, (void *)out->list);
    return parts;
}

static void free_branches(branches *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        free(parts->items[i].members.items);
    free(parts->items);
}

static void put_figures(printer *out, enum phi_style style, const phi_site *sum)
{
    const phi_site_list *list = out->list;
    phi_table *table = &out->table;
    phi_table_styled(table, style, "%s", phi_show_bytes(sum->amount.bytes).text);
    phi_table_styled(table, PHI_DIM, "%s",
                     phi_show_error(phi_error_bytes(list->sample_bytes, sum->variance)).text);
    phi_table_styled(table, style, "%s", phi_show_count(sum->amount.blocks).text);
    phi_table_styled(table, style, "%s",
                     list->grown_ns ? phi_show_bytes_each(sum->amount.bytes, list->per_frames).text
                     : list->per_frames
                         ? phi_show_rate((double)sum->amount.blocks / list->per_frames).text
                         : "");
    phi_table_styled(
        table, style, "%s",
        list->grown_ns ? phi_show_bytes(phi_bytes_per_hour(sum->amount.bytes, list->grown_ns)).text
                       : "");
    phi_table_styled(table, style, "%s",
                     phi_show_share(phi_amount_by(sum->amount, list->order), out->whole).text);
    if (!sum->last_frame)
        phi_table_blanks(table, 1);
    else if (sum->first_frame == sum->last_frame)
        phi_table_styled(table, style, "%u", sum->last_frame);
    else
        phi_table_styled(table, style, "%u-%u", sum->first_frame, sum->last_frame);
}

static void put_rest(printer *out, const branches *parts, size_t shown, const char *prefix,
                     const char *what)
{
    if (shown >= parts->count)
        return;
    phi_site rest = {0};
    for (size_t i = shown; i < parts->count; i++)
        phi_site_add(&rest, &parts->items[i].sum);
    put_figures(out, PHI_DIM, &rest);
    phi_table_styled(&out->table, PHI_DIM, "%s%s more %s%s", prefix,
                     phi_show_count(parts->count - shown).text, what,
                     phi_plural(parts->count - shown));
    phi_table_blanks(&out->table, 1);
}

/* Follows the callers for as long as all the sites agree, and returns where they part. */
static branches put_chain(printer *out, const branch *trunk, size_t *level, const char *indent)
{
    PHI_AUTO char *prefix = phi_format("%s← ", indent);
    branches parts = split(out, trunk, *level);
    while (parts.count == 1 && parts.items[0].call) {
        phi_table_blanks(&out->table, out->table.columns - 2);
        put_call_site(&out->table, PHI_PLAIN, prefix, parts.items[0].call);
        free_branches(&parts);
        parts = split(out, trunk, ++*level);
    }
    return parts;
}

enum { BRANCHES_SHOWN = 3, RESOURCES_SHOWN = 4 };

// NOLINTNEXTLINE(misc-no-recursion): no deeper than a stack
static void put_callers(printer *out, const branch *trunk, size_t level, const char *indent)
{
    branches parts = put_chain(out, trunk, &level, indent);
    size_t shown = 0;
    while (parts.count > 1 && shown < PHI_MIN(parts.count, BRANCHES_SHOWN) &&
           parts.items[shown].call &&
           (!shown ||
            phi_amount_by(parts.items[shown].sum.amount, out->list->order) >= out->worth_showing))
        shown++;
    PHI_AUTO char *prefix = phi_format("%s← ", indent), *deeper = phi_format("%s  ", indent);
    for (size_t i = 0; i < shown; i++) {
        put_figures(out, PHI_DIM, &parts.items[i].sum);
        put_call_site(&out->table, PHI_PLAIN, prefix, parts.items[i].call);
        if (phi_amount_by(parts.items[i].sum.amount, out->list->order) >= out->worth_showing)
            put_callers(out, &parts.items[i], level + 1, deeper);
    }
    if (shown)
        put_rest(out, &parts, shown, prefix, "caller");
    free_branches(&parts);
}

/* Those that read the same count as one, whichever caller made them. */
static void put_resources(printer *out, const branch *owner)
{
    branches parts = {0};
    phi_strings titles = {0};
    for (size_t i = 0; i < owner->members.count; i++) {
        const phi_site *site = owner->members.items[i];
        PHI_AUTO char *title = phi_resource_title(out->list->callstacks, site->stack);
        if (!title)
            break;
        if (!site->amount.bytes && owner->sum.amount.bytes && out->list->order == PHI_BY_BYTES)
            continue; /* such as memory that is all bound */
        uint32_t at = phi_strings_intern(&titles, title);
        branch *part = PHI_AT(&parts, at);
        phi_site_add(&part->sum, site);
        *PHI_PUSH(&part->members) = site;
    }
    if (parts.count)
        qsort_r(parts.items, parts.count, sizeof *parts.items, compare_branches, (void *)out->list);
    size_t shown = out->list->top == SIZE_MAX ? parts.count : PHI_MIN(parts.count, RESOURCES_SHOWN);
    for (size_t i = 0; i < shown; i++) {
        PHI_AUTO char *title =
            phi_resource_title(out->list->callstacks, parts.items[i].members.items[0]->stack);
        if (parts.count > 1)
            put_figures(out, PHI_DIM, &parts.items[i].sum);
        else
            phi_table_blanks(&out->table, out->table.columns - 2);
        phi_table_styled(&out->table, PHI_GREEN, "· %s", title);
        phi_table_blanks(&out->table, 1);
    }
    put_rest(out, &parts, shown, "· ", "kind");
    free_branches(&parts);
    phi_strings_fini(&titles);
}

static void put_owners(printer *out, const branch *sites, size_t top)
{
    branches owners = split(out, sites, 0);
    for (size_t i = 0; i < PHI_MIN(owners.count, top); i++) {
        const branch *owner = &owners.items[i];
        out->worth_showing = phi_amount_by(owner->sum.amount, out->list->order) / 5;
        put_figures(out, PHI_PLAIN, &owner->sum);
        put_call_site(&out->table, PHI_BOLD, "", owner->call);
        put_resources(out, owner);
        put_callers(out, owner, 1, "");
    }
    put_rest(out, &owners, top, "", "place");
    free_branches(&owners);
}

static void put_party(printer *out, const branch *sites, const char *title, const char *remark)
{
    put_figures(out, PHI_BOLD, &sites->sum);
    phi_table_styled(&out->table, PHI_YELLOW, "%s", title);
    phi_table_styled(&out->table, PHI_DIM, "%s", remark);
}

void phi_print_sites(const phi_site_list *list)
{
    if (!list->sites->count)
        return;
    printer out = {
        .list = list,
        .table = phi_table_start(
            list->counts_calls
                ? ">bytes|<|>calls|>a frame|>an hour|>share|>frames|~allocated by|~source"
                : ">bytes|<|>blocks|>a frame|>an hour|>share|>frames|~allocated by|~source"),
        .whole = phi_amount_by(phi_sites_total(list->sites), list->order)};
    branch of[PHI_PARTIES] = {0};
    PHI_AUTO phi_site_ref *refs = phi_sites_by_stack(list->sites);
    for (size_t i = 0; i < list->sites->count; i++) {
        const phi_site *site = refs[i].site;
        branch *party = &of[phi_party_of(list->callstacks, site->stack)];
        phi_site_add(&party->sum, site);
        *PHI_PUSH(&party->members) = site;
    }
    const branch *game = &of[PHI_PARTY_GAME], *libraries = &of[PHI_PARTY_LIBRARY],
                 *driver = &of[PHI_PARTY_DRIVER];
    put_owners(&out, game, list->top);
    if (libraries->members.count && libraries->members.count < list->sites->count)
        put_party(&out, libraries, "In libraries:", "");
    put_owners(&out, libraries,
               game->members.count && list->top < SIZE_MAX ? (list->top + 2) / 3 : list->top);
    if (driver->members.count == list->sites->count) {
        put_party(&out, driver, "In the driver:", "");
        put_owners(&out, driver, list->top);
    } else if (driver->members.count) {
        put_party(&out, driver, "In the driver", "--party driver shows which calls caused it");
    }
    phi_table_print(&out.table);
    for (int party = 0; party < PHI_PARTIES; party++)
        free(of[party].members.items);
    free(out.visible.items);
}
