/* Automatic groups: a system for code that no tag or rule claims. */
#ifndef PHI_ATTRIBUTE_GROUPS_H
#define PHI_ATTRIBUTE_GROUPS_H

#include "attribute/callstacks.h"
#include "config/config.h"

enum phi_origin {
    PHI_ORIGIN_CONFIG,
    PHI_ORIGIN_TAG,
    PHI_ORIGIN_LIBRARY,
    PHI_ORIGIN_NAMESPACE,
    PHI_ORIGIN_FOLDER,
    PHI_ORIGIN_FILE,
    PHI_ORIGIN_THREAD,
    PHI_ORIGIN_FUNCTION,
    PHI_ORIGIN_MODULE, /* the game's code, where nothing is known of it */
    PHI_ORIGIN_SMALL,  /* the sum of the small groups */
    PHI_ORIGINS
};

const char *phi_origin_name(enum phi_origin origin);

/* The strings are to be freed. */
typedef struct {
    char *name;    /* NULL for no group */
    phi_rule rule; /* matches the same code; its pattern is NULL if none can */
    enum phi_origin origin;
    bool is_guessed;
} phi_group;

/* What has to be known of the whole game to group one call site. */
typedef struct {
    const phi_trace *trace;
    uint32_t process;
    bool is_old;       /* see old_groups.h */
    bool has_guesses;  /* about the game's code; for modules that have no survey */
    char *umbrella;    /* a namespace around most of the game, or else the game's name */
    char *main_folder; /* holds the source of main; or NULL */
} phi_grouper;

void phi_grouper_init(phi_grouper *grouper, const phi_trace *trace, uint32_t process,
                      const phi_config *config);
void phi_grouper_fini(phi_grouper *grouper);

/* The call site that a stack is grouped by; NULL for an empty one. */
const phi_call_site *phi_group_choose_call_site(phi_callstacks *callstacks, uint32_t stack);

/* The first that applies of library, namespace or class, source folder or file, function, and
 * module. The name depends on the build alone. */
phi_group phi_group_of_call_site(const phi_grouper *grouper, const phi_call_site *call);

/* Call sites with the same key have the same group, which then need not be worked out again. */
uint64_t phi_group_key(const phi_grouper *grouper, const phi_call_site *call);

/* No group unless the game named the thread. */
phi_group phi_group_of_thread(const phi_grouper *grouper, const phi_thread *thread);

/* The steps, which the old groups share. A name without a namespace gives no group. */
void phi_grouper_survey(phi_grouper *grouper, const bool *is_game_by_module);
phi_group phi_group_by_library(const phi_call_site *call);
phi_group phi_group_by_namespace(const phi_grouper *grouper, const char *qualified);
phi_group phi_group_by_source(const phi_grouper *grouper, const char *file);
phi_group phi_group_by_function(const char *qualified);

#endif
