#include "collect/writer/symbolizer.h"

#include "infer/guesses.h"
#include "infer/survey.h"
#include "symbols/symbols.h"
#include "util/strings.h"
#include "util/thread.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

struct phi_module_file {
    char *path, *build_id;
    uint32_t module;
    atomic_bool is_driver;

    /* Under the symbolizer's lock. */
    int fd;
    phi_root *root;
    unsigned version; /* changes with `fd` */
    size_t waiting;   /* requests */
    bool is_withdrawn;

    /* The naming thread's. */
    phi_symbols *symbols;
    phi_guess_table *guesses; /* NULL until some code wants a guess */
    unsigned opened_version;
    bool is_surveyed, is_surveyed_with_guesses;

    phi_unwind_table *unwind_table; /* the draining thread's; NULL until the game needs it */
};

typedef PHI_VECTOR(phi_name_request) request_list;

struct phi_symbolizer {
    phi_output *output;
    const char *const *folders;
    size_t folder_count;
    pthread_t thread;
    phi_strings strings;
    phi_chunk chunk;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    PHI_VECTOR(phi_module_file *) files;
    request_list requests;
    bool has_news, is_finishing;
};

/* Called with the lock. The result stays valid without it, until it is released. */
static phi_symbols_desc describe(const phi_symbolizer *symbolizer, const phi_module_file *file)
{
    return (phi_symbols_desc){.fd = file->fd >= 0 ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1,
                              .path = file->path,
                              .build_id = file->build_id,
                              .folders = symbolizer->folders,
                              .folder_count = symbolizer->folder_count,
                              .root = phi_root_keep(file->root)};
}

static void release(const phi_symbols_desc *desc)
{
    if (desc->fd >= 0)
        close(desc->fd);
    phi_root_release(desc->root);
}

static void close_symbols(phi_module_file *file)
{
    phi_symbols_close(file->symbols);
    phi_guesses_close(file->guesses);
    file->symbols = NULL;
    file->guesses = NULL;
}

/* A library of the system is read for guesses late or never, and then surveyed again. */
static void survey_once(phi_symbolizer *symbolizer, phi_module_file *file)
{
    if (file->guesses ? file->is_surveyed_with_guesses : file->is_surveyed)
        return;
    if (!phi_elf_file_unchanged(phi_symbols_file(file->symbols)))
        return;
    phi_survey survey = phi_survey_module(file->symbols, file->guesses);
    phi_define_survey(&symbolizer->chunk.columns[0], file->module, &survey);
    file->is_surveyed = true;
    file->is_surveyed_with_guesses = file->guesses;
    free((char *)survey.umbrella);
}

/* Called with the lock, which it gives up meanwhile. */
static void name_from(phi_symbolizer *symbolizer, phi_module_file *file, uint64_t offset,
                      phi_naming *naming)
{
    unsigned version = file->version;
    bool reopens = file->opened_version != version;
    phi_symbols_desc desc = reopens ? describe(symbolizer, file) : (phi_symbols_desc){.fd = -1};
    pthread_mutex_unlock(&symbolizer->lock);
    if (reopens) {
        close_symbols(file);
        file->symbols = phi_symbols_open(&desc);
        file->opened_version = version;
    }
    release(&desc);
    naming->function_start = naming->count = 0;
    if (file->symbols)
        phi_symbols_name(file->symbols, offset, naming);
    if (file->symbols && !file->guesses && !file->is_driver &&
        phi_is_worth_guessing(file->path, naming->count))
        file->guesses = phi_guesses_open(phi_symbols_file(file->symbols));
    if (file->symbols)
        survey_once(symbolizer, file);
    pthread_mutex_lock(&symbolizer->lock);
}

static uint32_t string_number(phi_symbolizer *symbolizer, const char *text)
{
    size_t known = symbolizer->strings.texts.count;
    uint32_t number = phi_strings_intern(&symbolizer->strings, text);
    if (number == known)
        phi_define_text(&symbolizer->chunk.columns[0], PHI_DEFINE_STRING, text);
    return number;
}

static phi_stored_guess stored_guess(phi_symbolizer *symbolizer, phi_code_guess guess)
{
    phi_stored_guess stored = {.kind = guess.kind, .is_library_code = guess.is_library_code};
    if (guess.kind) {
        stored.text = string_number(symbolizer, guess.text);
        stored.evidence = string_number(symbolizer, guess.evidence);
    }
    return stored;
}

static void name_location(phi_symbolizer *symbolizer, phi_name_request request)
{
    phi_naming naming;
    naming.function_start = naming.count = 0;
    if (request.file) {
        /* A file that was replaced meanwhile may have been read half overwritten. */
        pthread_mutex_lock(&symbolizer->lock);
        do
            name_from(symbolizer, request.file, request.offset, &naming);
        while (request.file->opened_version != request.file->version);
        request.file->waiting--;
        pthread_mutex_unlock(&symbolizer->lock);
    }
    phi_stored_symbol symbols[PHI_INLINED_MAX];
    for (uint32_t i = 0; i < naming.count; i++) {
        symbols[i].function = string_number(symbolizer, naming.symbols[i].function);
        symbols[i].file = string_number(symbolizer, naming.symbols[i].file);
        symbols[i].line = naming.symbols[i].line;
    }
    phi_stored_guess guess = {0};
    if (request.file && request.file->guesses &&
        phi_is_worth_guessing(request.file->path, naming.count))
        guess = stored_guess(symbolizer,
                             phi_guess_beside(phi_guesses_at(request.file->guesses, request.offset),
                                              naming.count ? naming.symbols[0].file : ""));
    phi_define_names(&symbolizer->chunk.columns[0],
                     naming.function_start ? request.offset - naming.function_start : 0, symbols,
                     naming.count, guess);
}

static void name_script_location(phi_symbolizer *symbolizer, phi_name_request request)
{
    phi_stored_symbol symbol = {.line = request.script.line};
    symbol.function = string_number(symbolizer, request.script.function);
    symbol.file = string_number(symbolizer, request.script.file);
    phi_define_names(&symbolizer->chunk.columns[0], request.script.into_function, &symbol, 1,
                     (phi_stored_guess){0});
    free(request.script.function);
    free(request.script.file);
}

static void set_descriptor(phi_module_file *file, int fd)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = fd;
    file->version++;
}

/* Hours of hot reloading would otherwise keep every build open. */
static void close_withdrawn(phi_symbolizer *symbolizer)
{
    for (size_t i = 0; i < symbolizer->files.count; i++) {
        phi_module_file *file = symbolizer->files.items[i];
        if (!file->is_withdrawn || file->waiting)
            continue;
        close_symbols(file);
        file->is_withdrawn = false;
        set_descriptor(file, -1);
    }
}

static void *name_requests(void *argument)
{
    /* Where cores are short, the game and the rings come first. Much lower, and the last names
     * would take long on a machine that is busy with other work. It applies to this thread only. */
    enum { NICENESS = 6 };
    (void)!nice(NICENESS);
    phi_symbolizer *symbolizer = argument;
    for (bool is_last = false; !is_last;) {
        pthread_mutex_lock(&symbolizer->lock);
        close_withdrawn(symbolizer);
        while (!symbolizer->has_news)
            pthread_cond_wait(&symbolizer->changed, &symbolizer->lock);
        request_list batch = symbolizer->requests;
        symbolizer->requests = (request_list){0};
        symbolizer->has_news = false;
        is_last = symbolizer->is_finishing;
        pthread_mutex_unlock(&symbolizer->lock);

        for (size_t i = 0; i < batch.count; i++) {
            if (batch.items[i].script.function)
                name_script_location(symbolizer, batch.items[i]);
            else
                name_location(symbolizer, batch.items[i]);
            if (i + 1 == batch.count || symbolizer->chunk.columns[0].count >= PHI_COLUMN_BYTES_FULL)
                phi_output_put(symbolizer->output, &symbolizer->chunk);
        }
        free(batch.items);
    }
    return NULL;
}

phi_symbolizer *phi_symbolizer_start(phi_output *output, const char *const *folders,
                                     size_t folder_count)
{
    phi_symbolizer *symbolizer = phi_zalloc(1, sizeof *symbolizer);
    *symbolizer = (phi_symbolizer){.output = output,
                                   .folders = folders,
                                   .folder_count = folder_count,
                                   .chunk.type = PHI_CHUNK_DEFINITIONS,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER};
    symbolizer->thread = phi_start_thread(name_requests, symbolizer, "ph-symbols");
    return symbolizer;
}

static void tell_and_unlock(phi_symbolizer *symbolizer)
{
    symbolizer->has_news = true;
    pthread_cond_signal(&symbolizer->changed);
    pthread_mutex_unlock(&symbolizer->lock);
}

phi_module_file *phi_symbolizer_add_file(phi_symbolizer *symbolizer, uint32_t module,
                                         const char *path, const char *build_id)
{
    phi_module_file *file = phi_zalloc(1, sizeof *file);
    *file =
        (phi_module_file){phi_strdup(path), phi_strdup(build_id), module, .fd = -1, .version = 1};
    pthread_mutex_lock(&symbolizer->lock);
    *PHI_PUSH(&symbolizer->files) = file;
    pthread_mutex_unlock(&symbolizer->lock);
    return file;
}

void phi_symbolizer_set_driver(phi_module_file *file, bool is_driver)
{
    file->is_driver = is_driver;
}

static bool is_same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

void phi_symbolizer_offer(phi_symbolizer *symbolizer, phi_module_file *file, int fd, phi_root *root)
{
    pthread_mutex_lock(&symbolizer->lock);
    if (!file->is_withdrawn && is_same_file(file->fd, fd)) {
        close(fd);
    } else if (fd >= 0 || (file->fd < 0 && root != file->root)) {
        set_descriptor(file, fd);
        phi_root_release(file->root);
        file->root = phi_root_keep(root);
        file->is_withdrawn = false;
    }
    pthread_mutex_unlock(&symbolizer->lock);
}

void phi_symbolizer_request(phi_symbolizer *symbolizer, const phi_name_request *requests,
                            size_t count)
{
    pthread_mutex_lock(&symbolizer->lock);
    for (size_t i = 0; i < count; i++) {
        *PHI_PUSH(&symbolizer->requests) = requests[i];
        if (requests[i].file)
            requests[i].file->waiting++;
    }
    tell_and_unlock(symbolizer);
}

const phi_unwind_table *phi_symbolizer_unwind_table(phi_symbolizer *symbolizer,
                                                    phi_module_file *file)
{
    if (!file->unwind_table) {
        pthread_mutex_lock(&symbolizer->lock);
        phi_symbols_desc desc = describe(symbolizer, file);
        pthread_mutex_unlock(&symbolizer->lock);
        file->unwind_table = phi_unwind_table_open(&desc);
        release(&desc);
    }
    return file->unwind_table;
}

/* -1 if it fails, or if nothing could overwrite the original anyway. */
static int copy_file(int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0 || file.st_nlink == 0)
        return -1;
    int copy = memfd_create("panoheap-plugin", MFD_CLOEXEC);
    for (off_t done = 0; copy >= 0 && done < file.st_size;) {
        if (sendfile(copy, fd, &done, (size_t)(file.st_size - done)) <= 0) {
            close(copy);
            copy = -1;
        }
    }
    return copy;
}

void phi_symbolizer_withdraw(phi_symbolizer *symbolizer, phi_module_file *file)
{
    phi_unwind_table_close(file->unwind_table);
    file->unwind_table = NULL;
    pthread_mutex_lock(&symbolizer->lock);
    int copy = file->waiting ? copy_file(file->fd) : -1;
    if (copy >= 0)
        set_descriptor(file, copy);
    file->is_withdrawn = true;
    tell_and_unlock(symbolizer);
}

void phi_symbolizer_finish(phi_symbolizer *symbolizer)
{
    pthread_mutex_lock(&symbolizer->lock);
    symbolizer->is_finishing = true;
    tell_and_unlock(symbolizer);
    pthread_join(symbolizer->thread, NULL);
    for (size_t i = 0; i < symbolizer->files.count; i++) {
        phi_module_file *file = symbolizer->files.items[i];
        close_symbols(file);
        set_descriptor(file, -1);
        phi_unwind_table_close(file->unwind_table);
        phi_root_release(file->root);
        free(file->path);
        free(file->build_id);
        free(file);
    }
    free(symbolizer->files.items);
    phi_strings_fini(&symbolizer->strings);
    free(symbolizer);
}
