#include "infer/messages.h"

#include "infer/parse.h"
#include "util/text.h"

#include <string.h>

enum meaning {
    UNREAD,
    NOTHING,
    SOURCE,
    HEADER,
    SIGNATURE,
    PREFIX,   /* a message that starts with a function's name */
    OWN_NAME, /* perhaps a __func__ */
    WORD,     /* a name as well, but as likely a plain word */
    FORMAT,   /* a message that starts with "%s: ", which a __func__ may fill */
};

enum {
    CALL_BYTES = 40,         /* the arguments of one call are loaded within this distance */
    NAMED_BYTES_MAX = 640,   /* a name in a longer function is as likely an inlined callee's */
    BYTES_PER_ASSERT = 1500, /* how much of a function one assert speaks for, in a mixed program */
};

typedef struct {
    uint32_t name;
    enum meaning meaning;
} message;

/* Who mentions a name. */
typedef struct {
    const phi_function *last_user;
    uint32_t users;
    bool is_imported;
    bool is_source; /* a path that is used as a __FILE__ is, and not as the name of an asset */
} mention;

typedef struct {
    phi_program *program;
    message *by_reference;
    PHI_VECTOR(mention) mentions; /* by name */
    phi_map sites;                /* an assert -> the function that has it, or SHARED */
} messages;

enum { SHARED = 1 };

static enum meaning meaning_of_path(const char *text, size_t length, char *name)
{
    enum phi_path_kind kind = phi_parse_path(text, length, name);
    return kind == PHI_PATH_SOURCE ? SOURCE : kind == PHI_PATH_HEADER ? HEADER : NOTHING;
}

/* Rust passes a panic the address of a file's name, its length, a line and a column. */
static enum meaning read_panic_location(phi_program *program, uint64_t address, char *name)
{
    uint64_t length = phi_elf_image_word(&program->image, address + 8);
    uint32_t line = (uint32_t)phi_elf_image_word(&program->image, address + 16);
    if (length < 4 || length >= PHI_NAME_BYTES || !line || line > 1000000)
        return NOTHING;
    phi_machine_code path =
        phi_elf_image_bytes(&program->image, phi_elf_image_word(&program->image, address), length);
    if (path.size != length || memcmp(path.bytes + length - 3, ".rs", 3) != 0)
        return NOTHING;
    program->has_rust = true;
    return meaning_of_path((const char *)path.bytes, length, name);
}

static enum meaning read_message(phi_program *program, uint64_t address, char *name)
{
    const char *text = phi_elf_image_text(&program->image, address);
    enum meaning found = meaning_of_path(text, strnlen(text, PHI_NAME_BYTES), name);
    if (found != NOTHING || (found = read_panic_location(program, address, name)) != NOTHING)
        return found;
    if (phi_parse_signature(text, name))
        return SIGNATURE;
    if (phi_parse_message_prefix(text, name))
        return PREFIX;
    if (phi_parse_identifier(text, name))
        return phi_looks_like_code(name) ? OWN_NAME : WORD;
    *name = '\0';
    return phi_text_starts(text, "%s: ") || phi_text_starts(text, "%s(") ? FORMAT : NOTHING;
}

static message message_at(phi_program *program, phi_map *by_address, uint64_t address)
{
    uint64_t *packed = phi_map_put(by_address, address);
    if (!*packed) {
        char name[PHI_NAME_BYTES];
        enum meaning meaning = read_message(program, address, name);
        uint64_t number = meaning == NOTHING ? 0 : phi_strings_intern(&program->names, name);
        *packed = number << 32 | meaning;
    }
    return (message){(uint32_t)(*packed >> 32), (enum meaning)(uint32_t)*packed};
}

static void read_messages(messages *all)
{
    enum { AHEAD = 16 };
    const phi_reference *references = all->program->references.items;
    size_t count = all->program->references.count;
    phi_map by_address = {0};
    all->by_reference = phi_zalloc_table(count, sizeof *all->by_reference);
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count && references[i + AHEAD].kind == PHI_REFERS_TO_DATA)
            phi_map_prefetch(&by_address, references[i + AHEAD].target);
        all->by_reference[i] = references[i].kind == PHI_REFERS_TO_DATA && references[i].target
                                   ? message_at(all->program, &by_address, references[i].target)
                                   : (message){0, NOTHING};
    }
    phi_map_fini(&by_address);
}

static message message_of(const messages *all, const phi_reference *reference)
{
    return all->by_reference[reference - all->program->references.items];
}

static mention *mention_of(messages *all, uint32_t name)
{
    while (all->mentions.count <= name)
        *PHI_PUSH(&all->mentions) = (mention){0};
    return &all->mentions.items[name];
}

/* The call that a string is loaded for, or some other reference if there is none nearby. */
static const phi_reference *call_after(const phi_function *function, const phi_reference *text)
{
    const phi_reference *call = text;
    while (call + 1 != function->references_end && call - text < 8 &&
           call->kind == PHI_REFERS_TO_DATA)
        call++;
    return call;
}

/* The copies of one assert have its file and line in common. */
static uint64_t *site_of(messages *all, const phi_function *function, const phi_reference *path)
{
    return phi_map_put(&all->sites, path->target << 16 | call_after(function, path)->numbers);
}

static void count_mentions(messages *all)
{
    phi_program *program = all->program;
    phi_map imports = {0};
    PHI_EACH_FUNCTION (function, program) {
        PHI_EACH_REFERENCE (reference, function) {
            char name[PHI_NAME_BYTES];
            if (reference->kind == PHI_REFERS_TO_IMPORT &&
                !(*phi_map_put(&imports, reference->target))++ &&
                phi_parse_identifier(phi_elf_image_text(&program->image, reference->target), name))
                mention_of(all, phi_strings_intern(&program->names, name))->is_imported = true;
            mention *named = mention_of(all, message_of(all, reference).name);
            named->users += named->last_user != function;
            named->last_user = function;
            if (message_of(all, reference).meaning == SOURCE) {
                uint64_t *site = site_of(all, function, reference);
                *site = *site && *site != (uintptr_t)function ? SHARED : (uintptr_t)function;
            }
        }
    }
    phi_map_fini(&imports);
}

/* Whether a string with this meaning goes to the same call. */
static bool is_beside(messages *all, const phi_function *function, const phi_reference *reference,
                      enum meaning meaning)
{
    for (int step = -1; step <= 1; step += 2)
        for (const phi_reference *other = reference;
             step < 0 ? other != function->references : other + 1 != function->references_end;) {
            other += step;
            if (other->kind != PHI_REFERS_TO_DATA ||
                other->address - reference->address + CALL_BYTES > 2 * CALL_BYTES)
                break;
            if (message_of(all, other).meaning == meaning)
                return true;
        }
    return false;
}

/* `std::ostream << __FILE__ << ':' << __LINE__` takes several calls. */
static bool is_streamed_with_line(const phi_program *program, const phi_function *function,
                                  const phi_reference *call)
{
    for (const phi_reference *at = call; at != function->references_end && at - call < 6; at++)
        if (at->has_line && phi_text_matches("_ZN*lsEi", phi_program_import(program, at)))
            return true;
    return false;
}

/* A __FILE__ comes with a line number or a function's name. A shader or script of the same ending
 * comes alone, with its length, or with the flags for opening it. */
static bool is_file_macro(messages *all, const phi_function *function, const phi_reference *path)
{
    const phi_program *program = all->program;
    const phi_reference *call = call_after(function, path);
    const char *text = phi_elf_image_text(&program->image, path->target);
    const char *callee = phi_program_import(program, call);
    size_t length = strnlen(text, PHI_NAME_BYTES);
    char name[PHI_NAME_BYTES];
    if (meaning_of_path(text, length, name) != SOURCE)
        return true; /* it is Rust's, with a line of its own */
    if (strstr(callee, "open") || strstr(callee, "FromFile") || strcmp(callee, "access") == 0)
        return false;
    return (call->has_line && call->numbers != (uint16_t)phi_hash(length)) ||
           strstr(callee, "assert") || is_beside(all, function, path, SIGNATURE) ||
           is_beside(all, function, path, OWN_NAME) ||
           is_streamed_with_line(program, function, call);
}

static void find_sources(messages *all)
{
    PHI_EACH_FUNCTION (function, all->program) {
        PHI_EACH_REFERENCE (reference, function) {
            message found = message_of(all, reference);
            if (found.meaning == SOURCE && !mention_of(all, found.name)->is_source &&
                is_file_macro(all, function, reference))
                mention_of(all, found.name)->is_source = true;
        }
    }
}

/* The one name that all offers agree on. */
typedef struct {
    phi_clue clue;
    bool is_disputed;
} vote;

static void offer(vote *tally, uint32_t name, const char *evidence)
{
    tally->is_disputed |= tally->clue.name && tally->clue.name != name;
    tally->clue = (phi_clue){name, evidence};
}

static phi_clue outcome(const vote *tally)
{
    return tally->is_disputed ? (phi_clue){0} : tally->clue;
}

static void offer_function(messages *all, const phi_function *function,
                           const phi_reference *reference, vote *tally)
{
    message found = message_of(all, reference);
    const char *name = phi_program_name(all->program, found.name);
    const mention *named = mention_of(all, found.name);
    if (named->is_imported || phi_is_standard_name(name) || strstr(name, "::_M_") ||
        is_beside(all, function, reference, HEADER))
        return;
    if (found.meaning == SIGNATURE)
        offer(tally, found.name, "a message in it has this signature");
    else if (found.meaning == PREFIX)
        offer(tally, found.name, "a message in it starts with this name");
    else if (found.meaning == OWN_NAME && is_beside(all, function, reference, FORMAT))
        offer(tally, found.name, "it logs under this name");
}

static void find_own_name(messages *all, phi_function *function)
{
    vote tally = {0};
    PHI_EACH_REFERENCE (reference, function)
        if (message_of(all, reference).meaning >= SIGNATURE && message_of(all, reference).name)
            offer_function(all, function, reference, &tally);

    /* A name that several functions mention has been inlined into them. */
    phi_clue name = outcome(&tally);
    if (name.name && mention_of(all, name.name)->users == 1)
        function->clues[PHI_GUESS_FUNCTION] = name;
}

/* A header's asserts are inlined anywhere. In a mixed program a source file's are too: there, an
 * assert must occur only once, and a long function needs several. */
static void find_file(messages *all, phi_function *function)
{
    bool is_mixed = all->program->is_mixed;
    vote tally = {0};
    uint64_t asserts = 0;
    uint32_t header = 0;
    PHI_EACH_REFERENCE (reference, function) {
        message found = message_of(all, reference);
        if (found.meaning == HEADER)
            header = found.name;
        if (found.meaning != SOURCE || !mention_of(all, found.name)->is_source ||
            (is_mixed && *site_of(all, function, reference) == SHARED))
            continue;
        offer(&tally, found.name, "a message in it names this file");
        asserts++;
    }
    function->header = asserts ? 0 : header;
    function->clues[PHI_GUESS_FILE] =
        is_mixed && function->size > asserts * BYTES_PER_ASSERT ? (phi_clue){0} : outcome(&tally);
}

/* In a plain build, no file's functions turn up again after another file's. Rust inlines
 * across files in any build. */
static bool are_files_mixed(const phi_program *program)
{
    enum { FILES_PER_RETURN = 5 };
    PHI_AUTO bool *is_seen = phi_zalloc(program->names.texts.count, sizeof *is_seen);
    size_t files = 0, returns = 0, of_rust = 0;
    uint32_t last = 0;
    PHI_EACH_FUNCTION (function, program) {
        uint32_t file = function->clues[PHI_GUESS_FILE].name;
        if (!file || file == last || function->is_displaced)
            continue;
        ++*(is_seen[file] ? &returns : &files);
        of_rust += !is_seen[file] && strstr(phi_program_name(program, file), ".rs");
        is_seen[last = file] = true;
    }
    return returns * FILES_PER_RETURN > files || 2 * of_rust > files;
}

void phi_infer_from_messages(phi_program *program)
{
    messages all = {.program = program};
    read_messages(&all);
    count_mentions(&all);
    find_sources(&all);
    PHI_EACH_FUNCTION (function, program) {
        find_file(&all, function);
        if (function->size <= NAMED_BYTES_MAX)
            find_own_name(&all, function);
    }
    program->is_mixed = are_files_mixed(program);
    if (program->is_mixed)
        PHI_EACH_FUNCTION (function, program)
            find_file(&all, function);
    free(all.by_reference);
    phi_map_fini(&all.sites);
    free(all.mentions.items);
}
