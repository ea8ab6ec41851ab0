/* The parts that the output of several commands has in common. */
#ifndef PHI_PRESENT_VIEW_H
#define PHI_PRESENT_VIEW_H

#include "analysis/parties.h"
#include "present/caveat_text.h"
#include "present/estimates.h"
#include "present/stacks.h"
#include "query/breakdown.h"
#include "query/describe.h"

/* How the user wants a result shown. */
typedef struct {
    bool json;
    size_t top;       /* SIZE_MAX if absent, and for `--top all` */
    bool has_top;     /* whether it was given */
    size_t depth;     /* call sites to show of each stack */
    const char *sort; /* of frames; may be NULL */
    bool by_count;    /* of systems */
    bool has_config;  /* --config was given, so a suggested command needs it too */
} phi_view;

/* How many rows a table shows: --top, or else `usual`. */
static inline size_t phi_view_rows(const phi_view *view, size_t usual)
{
    return view->has_top ? view->top : usual;
}

/* Opens the outermost object on standard output, with the keys that say what was analysed. */
phi_json phi_json_start(const phi_query *query);
void phi_json_scope(phi_json *json, const phi_query *query);
void phi_json_process(phi_json *json, const char *key, const phi_process *process);

/* Takes over the text, and writes nothing for NULL. */
void phi_json_owned(phi_json *json, const char *key, char *text);

/* Says which trace, process and frames follow, and if they are not to be trusted. */
void phi_print_title(const phi_query *query);

/* The same without the caveats. */
void phi_print_subject(const phi_scope *scope);

/* "48.0 MiB in 3 blocks". */
phi_shown phi_show_amount(phi_amount amount, const char *unit);

/* The same for all the sites of a list, with their error. */
phi_shown phi_show_listed(const phi_site_list *list, const char *unit);

/* A thread's name and number; to be freed. */
char *phi_thread_label(const phi_trace *trace, uint32_t thread);

/* As the shared options want them shown: for a table, the first `usual` unless --top is given. */
phi_site_list phi_list_sites(const phi_scope *scope, const phi_view *view, const phi_sites *sites,
                             size_t usual);

/* Prints a heading and the sites, if there are any. */
void phi_print_section(const phi_site_list *list, const char *format, ...) PHI_PRINTF(2, 3);

/* The members that systems and arenas share, inside an open object. */
void phi_json_category(phi_json *json, const phi_stats *stats, const phi_category *category);

void phi_json_arenas(phi_json *json, const phi_heap_stats *arenas, size_t top);
/* A table of all heaps of one kind, if that kind has a heading. */
void phi_print_heaps(const phi_scope *scope, const phi_heap_stats *heaps, size_t top);

/* The member `parties`; and a sentence such as "the game's own 80 MiB (40%), libraries 2 MiB (1%),
 * the driver 118 MiB (59%)", to be freed. That is NULL if all is the game's. */
void phi_json_parties(phi_json *json, const phi_party_totals *totals);
char *phi_describe_parties(const uint64_t figures[PHI_PARTIES], phi_shown (*show)(uint64_t));

/* Prints that sentence for the bytes or the calls of sites, unless the scope has one party. */
void phi_print_site_parties(const phi_scope *scope, const phi_sites *sites, enum phi_order order);

#endif
