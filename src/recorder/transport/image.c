#include "recorder/transport/image.h"

#include "base/environment.h"
#include "recorder/loader/lookup.h"
#include "recorder/process/launch.h"
#include "recorder/transport/claim.h"
#include "recorder/transport/modules.h"
#include "recorder/unwind/rule_cache.h"

#include <sys/auxv.h>
#include <sys/stat.h>

enum { START_SLEEP_NS = 50000 };

static bool has_tried_to_join;

/* An ended or damaged session needs no message: its collector tells the user. */
static bool can_join(const phi_session_header *header, uint64_t token)
{
    if (header->token != token || header->magic != PHI_SESSION_MAGIC)
        return false;
    if (header->version != PHI_PROTOCOL_VERSION || header->layout != PHI_SESSION_LAYOUT) {
        phi_complain(phi_startup.self->l_name,
                     " and the panoheap program come from different builds; ",
                     "install both again");
        return false;
    }
    return header->checksum == phi_session_checksum(header);
}

static void attach(const char *address)
{
    const char *at = address;
    uint64_t segment = phi_read_decimal(&at);
    if (*at++ != ':' || strlen(address) > 40)
        return;
    long mapped = PHI_SYS(shmat, segment);
    if (phi_sys_failed(mapped))
        return;
    phi_session *session = (phi_session *)mapped;
    phi_session_header header;
    memcpy(&header, &session->header, sizeof header);
    atomic_signal_fence(memory_order_seq_cst); /* only the copy is checked, so only it is used */
    if (!can_join(&header, phi_read_decimal(&at)) || phi_session_stopped(session)) {
        PHI_SYS(shmdt, mapped);
        return;
    }
    PHI_SYS(madvise, mapped, sizeof *session, MADV_DONTDUMP);
    stpcpy(stpcpy(phi_recorder.session_entry, PHI_SESSION_VARIABLE "="), address);
    phi_recorder.settings = header.settings;
    phi_recorder.records_all = !header.settings.sample_bytes;
    phi_recorder.has_ordered_cycles = phi_has_ordered_cycles();
    phi_recorder.session = session;
}

static void join_session(void)
{
    has_tried_to_join = true;
    phi_lookup_ensure();
    /* The C library's own: a game's clock may be faked. */
    phi_recorder.read_clock =
        (__typeof__(clock_gettime) *)phi_object_find(phi_startup.libc, "clock_gettime");

    /* With LD_PRELOAD exported, `panoheap leaks` must not record over the trace that it reads. */
    bool is_panoheap = strcmp(phi_file_name((const char *)getauxval(AT_EXECFN)), "panoheap") == 0;

    char started[48];
    const char *address = phi_environment_find(phi_environment(), PHI_SESSION_VARIABLE);
    if (address)
        attach(address);
    else if (!is_panoheap && phi_launch_collector(started, sizeof started))
        attach(started);
    if (phi_recorder.session) {
        phi_process_wipe_on_fork(&phi_this_process, sizeof phi_this_process);
        phi_modules_init();
        phi_rule_cache_init();
        phi_on_join();
    }
}

static const char *executable_path(char *buffer, size_t capacity)
{
    /* Without a separate loader, /proc/self/exe is the loader that was run by hand. */
    long length =
        getauxval(AT_BASE) ? PHI_SYS(readlink, "/proc/self/exe", buffer, capacity - 1) : 0;
    if (length <= 0)
        return (const char *)getauxval(AT_EXECFN);
    buffer[length] = '\0';
    return buffer;
}

/* In the form of PHI_NOTE_COMMAND. */
static void join_arguments(char *buffer, size_t capacity)
{
    char *end = buffer, *last = buffer + capacity - 3;
    for (char **argument = phi_arguments(); *argument && end < last; argument++) {
        for (const char *at = *argument; *at && end < last; at++) {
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
        PHI_SYS(stat, "/proc/self/ns/pid", &pid_namespace);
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

bool phi_image_start(void)
{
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
