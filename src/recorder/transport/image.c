#include "recorder/transport/image.h"

#include "base/environment.h"
#include "recorder/loader/lookup.h"
#include "recorder/process/launch.h"
#include "recorder/process/libpthread.h"
#include "recorder/process/thread_cache.h"
#include "recorder/transport/claim.h"
#include "recorder/transport/modules.h"
#include "recorder/unwind/rule_cache.h"

#include <sys/auxv.h>
#include <sys/shm.h>
#include <sys/stat.h>

enum { START_SLEEP_NS = 50000 };

static bool has_tried_to_join;

/* An ended or damaged session needs no message: its collector tells the user. */
static enum phi_attach_answer check_header(const phi_session_header *header, uint64_t token)
{
    if (header->token != token || header->magic != PHI_SESSION_MAGIC)
        return PHI_ATTACH_NO_SESSION;
    if (header->version != PHI_PROTOCOL_VERSION || header->layout != PHI_SESSION_LAYOUT)
        return PHI_ATTACH_OTHER_BUILD;
    return header->checksum == phi_session_checksum(header) ? PHI_ATTACH_DONE
                                                            : PHI_ATTACH_NO_SESSION;
}

/* A later session takes the place of the first, since any thread may be about to look at that. */
static enum phi_attach_answer attach(const char *address)
{
    const char *at = address;
    uint64_t segment = phi_read_decimal(&at);
    if (*at++ != ':' || strlen(address) > 40)
        return PHI_ATTACH_NO_SESSION;
    long mapped = PHI_SYS(shmat, segment);
    if (phi_sys_failed(mapped))
        return PHI_ATTACH_NO_SESSION;
    phi_session *session = (phi_session *)mapped;
    phi_session_header header;
    memcpy(&header, &session->header, sizeof header);
    atomic_signal_fence(memory_order_seq_cst); /* only the copy is checked, so only it is used */
    enum phi_attach_answer answer = check_header(&header, phi_read_decimal(&at));
    if (answer == PHI_ATTACH_DONE && phi_session_stopped(session))
        answer = PHI_ATTACH_NO_SESSION;
    if (answer != PHI_ATTACH_DONE || phi_recorder.session)
        PHI_SYS(shmdt, mapped);
    if (answer != PHI_ATTACH_DONE)
        return answer;
    session = phi_recorder.session ?: session;
    if (phi_recorder.session && phi_sys_failed(PHI_SYS(shmat, segment, session, SHM_REMAP)))
        return PHI_ATTACH_NO_SESSION;
    PHI_SYS(madvise, session, sizeof *session, MADV_DONTDUMP);
    stpcpy(stpcpy(phi_recorder.session_entry, PHI_SESSION_VARIABLE "="), address);
    phi_recorder.settings = header.settings;
    phi_recorder.records_all = !header.settings.sample_bytes;
    phi_recorder.samples_directly = header.settings.sample_bytes && !phi_startup.allocator.size;
    phi_thread_cache_start();
    phi_recorder.has_ordered_cycles = phi_has_ordered_cycles();
    phi_recorder.session = session;

    /* The C library's own: a game's clock may be faked. */
    phi_recorder.read_clock =
        (__typeof__(clock_gettime) *)phi_object_find(phi_startup.libc, "clock_gettime");
    phi_process_wipe_on_fork(&phi_this_process, sizeof phi_this_process);
    phi_modules_init();
    phi_rule_cache_init();
    phi_on_join();
    return PHI_ATTACH_DONE;
}

static void join_session(void)
{
    has_tried_to_join = true;
    phi_lookup_ensure();
    phi_libpthread_find();

    /* With LD_PRELOAD exported, `panoheap leaks` must not record over the trace that it reads. */
    bool is_panoheap = strcmp(phi_file_name((const char *)getauxval(AT_EXECFN)), "panoheap") == 0;

    char started[48];
    const char *address = phi_environment_find(phi_environment(), PHI_SESSION_VARIABLE);
    if (!address && !is_panoheap && phi_launch_collector(started, sizeof started))
        address = started;
    if (address && attach(address) == PHI_ATTACH_OTHER_BUILD)
        phi_complain(phi_startup.self->l_name,
                     " and the panoheap program come from different builds; ",
                     "install both again");
}

static const char *executable_path(char *buffer, size_t capacity)
{
    /* Without a separate loader, /proc/self/exe is the loader that was run by hand. */
    long length =
        getauxval(AT_BASE) ? PHI_SYS(PHI_READLINK_CALL("/proc/self/exe", buffer, capacity - 1)) : 0;
    if (length <= 0)
        return (const char *)getauxval(AT_EXECFN);
    buffer[length] = '\0';
    return buffer;
}

/* A game that has run for a while may have pointed its arguments anywhere. */
static bool can_read_argument(const char *argument, const char *at)
{
    bool is_new_page = at == argument || (uintptr_t)at % PHI_MIN_PAGE_BYTES == 0;
    return !phi_startup.is_late || !is_new_page || phi_sys_can_read((uintptr_t)at);
}

/* In the form of PHI_NOTE_COMMAND. */
static void join_arguments(char *buffer, size_t capacity)
{
    char *end = buffer, *last = buffer + capacity - 3;
    for (char **argument = phi_arguments(); *argument && end < last; argument++) {
        for (const char *at = *argument; can_read_argument(*argument, at) && *at && end < last;
             at++) {
            if (*at == ' ' || *at == '\\')
                *end++ = '\\';
            *end++ = *at;
        }
        *end = end + 1 < last ? ' ' : '\\';
        end++;
    }
    *end = '\0';
}

static void introduce_image(phi_sender *sender, uint32_t parent)
{
    static char buffer[PHI_NOTE_TEXT_MAX], arguments[PHI_NOTE_TEXT_MAX / 4];
    static struct stat pid_namespace;
    static const char *path;

    /* A forked child whose seccomp filter forbids this keeps its parent's answers. */
    if (!path || phi_seccomp_allows(PHI_NEED_OWN_PROC)) {
        pid_namespace.st_ino = 0;
        PHI_SYS(PHI_STAT_CALL("/proc/self/ns/pid", &pid_namespace));
        path = executable_path(buffer, sizeof buffer);
    }
    join_arguments(arguments, sizeof arguments);
    phi_sender_write(sender, &(phi_note){PHI_NOTE_COMMAND, .text = arguments});
    phi_sender_write(
        sender, &(phi_note){PHI_NOTE_IMAGE,
                            PHI_VALUES((uint64_t)phi_this_process.pid, pid_namespace.st_ino, parent,
                                       phi_this_process.fork_id, phi_startup.malloc_is_replaced,
                                       (uintptr_t)(phi_arguments() - 1)),
                            .text = path, .is_path = true});
    phi_modules_announce(sender, phi_startup.executable, path);
    phi_sender_introduce(sender, false);
}

static void start_image(void)
{
    if (!has_tried_to_join)
        join_session();
    if (!phi_recorder.session) {
        phi_recorder.off = true;
        return;
    }
    phi_process_identify(phi_seccomp_allows(PHI_NEED_OWN_PROC) ? (pid_t)PHI_SYS(getpid)
                                                               : phi_own_tid());
    uint32_t parent = phi_recorder.image;
    phi_sender *sender = phi_sender_claim_first();
    if (sender)
        introduce_image(sender, parent);
    if (!phi_recorder.off)
        phi_this_process.image = phi_recorder.image;
}

enum phi_attach_answer phi_image_join(const phi_attach_request *request)
{
    bool has_joined_before = phi_recorder.session != NULL;
    phi_seccomp.filters_read = phi_seccomp.forbidden = 0; /* the collector has checked them all */
    enum phi_attach_answer answer = attach(request->address);
    if (answer != PHI_ATTACH_DONE)
        return answer;
    if (has_joined_before) {
        phi_rings_forget(request->is_quiet);
        phi_modules_forget_all();
        phi_rule_cache_forget((phi_mem_range){0, UINTPTR_MAX});
    }
    phi_this_process.sole_thread = NULL;
    phi_this_process.pid = (pid_t)PHI_SYS(getpid);
    phi_recorder.image_base = PHI_MAX(phi_recorder.image, request->least_image);
    phi_sender *sender = phi_sender_claim_first();
    if (!sender) {
        phi_image_leave();
        return PHI_ATTACH_NO_SESSION;
    }
    introduce_image(sender, 0);
    sender->holder = (uintptr_t)&sender;
    for (phi_object *object = phi_startup.executable; object; object = object->l_next)
        phi_modules_announce(sender, object, object->l_name);
    phi_sender_close(sender);
    return PHI_ATTACH_DONE;
}

void phi_image_leave(void)
{
    phi_recorder.off = true;
    phi_this_process.image = 0;
    phi_rings_disconnect();
    phi_process_clear_pages(phi_recorder.session, sizeof *phi_recorder.session);
}

bool phi_image_start(void)
{
    if (phi_startup.is_late) {
        if (phi_this_process.image && !phi_recorder.off)
            return true;
        phi_on_unrecorded_call();
        return false;
    }
    while (!phi_this_process.image && !phi_recorder.off) {
        uint64_t mask = phi_signals_block();
        if (atomic_exchange(&phi_this_process.starting, 1))
            phi_sleep(START_SLEEP_NS);
        else
            start_image();
        phi_signals_restore(mask);
    }
    return !phi_recorder.off;
}

phi_sender *phi_sender_open_slow(uintptr_t holder)
{
    if (phi_this_thread.is_internal || !phi_image_start())
        return NULL;
    phi_sender *sender = phi_sender_take(holder);
    atomic_signal_fence(memory_order_seq_cst);
    if (sender && !phi_sender_ensure_room(sender)) {
        phi_sender_close(sender);
        return NULL;
    }
    return sender;
}

void phi_send(const phi_note *note)
{
    PHI_WITH_SENDER (sender)
        phi_sender_write(sender, note);
}

bool phi_ask(const phi_note *note)
{
    bool is_yes = false;
    PHI_WITH_SENDER (sender)
        is_yes = phi_sender_ask(sender, note);
    return is_yes;
}
