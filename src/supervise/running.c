#include "supervise/running.h"

#include "attach/obstacles.h"
#include "attach/presents.h"
#include "attach/steps.h"
#include "collect/game/clock.h"
#include "collect/game/control.h"
#include "util/install.h"
#include "util/process.h"
#include "util/thread.h"
#include "util/units.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Each program that the process runs gets ids of its own for its image. */
enum { IMAGES_PER_PROGRAM = 1 << 20, PROGRAMS_MAX = 1000 };

/* The hooks get this long to see a present, since a breakpoint takes a descriptor for each thread
 * and processor. */
enum { PRESENT_PATIENCE_NS = 50000000 };

static atomic_bool is_asked_to_end;

static void on_signal(int number) { is_asked_to_end = number != 0; }

static void handle_signals(void)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP};
    for (size_t i = 0; i < PHI_COUNT(ending); i++) {
        struct sigaction before;
        sigaction(ending[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                  &before);
        if (ending[i] == SIGHUP && before.sa_handler == SIG_IGN) /* as under nohup */
            sigaction(SIGHUP, &before, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
}

typedef struct {
    phi_recording_job *job;
    phi_attachment attachment;
    char name[64];
    uint64_t presents_due_ns;

    enum phi_attach_step step;
    phi_error error;
    int result;
} attacher;

static void *take_step(void *context)
{
    attacher *self = context;
    self->result = phi_attachment_step(&self->attachment, self->step, &self->error);
    return NULL;
}

/* The game may wait for the collector during a step. Ctrl-Z would leave its thread stopped. */
static bool step(attacher *self, enum phi_attach_step which)
{
    sigset_t stop, before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    sigprocmask(SIG_BLOCK, &stop, &before);
    self->step = which;
    pthread_t thread = phi_start_thread(take_step, self, "ph-attach");
    if (which == PHI_ATTACH_LEAVE)
        pthread_join(thread, NULL);
    else
        while (pthread_tryjoin_np(thread, NULL) != 0)
            phi_recording_step(self->job);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return self->result == 0;
}

static void read_name(attacher *self, pid_t pid)
{
    phi_process_read(pid, "comm", self->name, sizeof self->name);
    self->name[strcspn(self->name, "/\n")] = '\0';
}

static void say_refusal(const attacher *self)
{
    /* A second line holds a command to type. */
    const char *text = self->error.text, *command = strchr(text, '\n');
    PHI_AUTO char *who = *self->name ? phi_format("%s (pid %d)", self->name, self->attachment.pid)
                                     : phi_format("pid %d", self->attachment.pid);
    if (command)
        phi_say("cannot attach to %s: %.*s\n%s", who, (int)(command - text), text, command + 1);
    else
        phi_say("cannot attach to %s: %s", who, text);
}

/* A launcher may run the game in its place at any moment, and then we begin again. */
static bool attach(attacher *self)
{
    phi_attachment *attachment = &self->attachment;
    bool has_joined, has_started;
    do {
        attachment->request.least_image += IMAGES_PER_PROGRAM;
        if ((has_joined = step(self, PHI_ATTACH_JOIN)))
            phi_collector_catch_up(self->job->collector);
        has_started = has_joined && step(self, PHI_ATTACH_START);
    } while (has_joined && !has_started && phi_attachment_was_replaced(attachment) &&
             attachment->request.least_image < PROGRAMS_MAX * IMAGES_PER_PROGRAM);
    if (!has_started) {
        /* Its end explains whatever else went wrong. */
        if (!phi_process_rss(phi_live_thread(attachment->pid)))
            phi_fail(&self->error, "it has ended");
        say_refusal(self);
        return false;
    }
    if (attachment->uses_marks)
        phi_collector_missed_marks(self->job->collector);
    read_name(self, attachment->pid);
    self->presents_due_ns = phi_monotonic_ns() + PRESENT_PATIENCE_NS;
    if (!self->job->options.quiet)
        phi_say("recording %s (pid %d); Ctrl-C ends the recording, and the game runs on",
                self->name, attachment->pid);
    return true;
}

static void watch_presents_if_unseen(attacher *self)
{
    if (phi_monotonic_ns() < self->presents_due_ns)
        return;
    self->presents_due_ns = UINT64_MAX;
    uint64_t addresses[PHI_BREAKPOINTS_MAX];
    if (phi_collector_lacks_presents(self->job->collector))
        phi_collector_watch_presents(self->job->collector, addresses,
                                     phi_find_presents(self->attachment.pid, addresses));
}

static void record_until(attacher *self, uint64_t end_ns)
{
    phi_collector *collector = self->job->collector;
    phi_attachment *attachment = &self->attachment;
    while (!is_asked_to_end && phi_monotonic_ns() < end_ns &&
           !phi_collector_has_stopped(collector) && phi_process_is_alive(attachment->pid)) {
        phi_recording_step(self->job);
        watch_presents_if_unseen(self);
        if (!phi_attachment_was_replaced(attachment))
            continue;
        phi_collector_replaced(collector);
        if (attachment->request.least_image >= PROGRAMS_MAX * IMAGES_PER_PROGRAM || !attach(self))
            return;
    }
}

/* If this fails, the recorder unhooks itself once it notices that the session has stopped. */
static void leave(attacher *self)
{
    phi_attachment *attachment = &self->attachment;
    bool is_there = attachment->memory >= 0 && !phi_attachment_was_replaced(attachment) &&
                    phi_process_is_alive(attachment->pid);
    if (!is_there)
        return;
    bool has_left = step(self, PHI_ATTACH_LEAVE);
    if (has_left && !self->job->options.quiet)
        phi_say("left %s running; attaching and leaving held up one of its threads for at most %s",
                self->name, phi_show_time(attachment->held_ns).text);
    else if (!has_left && phi_process_is_alive(attachment->pid))
        phi_say("%s could not be unhooked just now; it will do that itself as it runs on",
                self->name);
}

static int record(attacher *self, uint64_t duration_ns)
{
    phi_recording_job *job = self->job;
    phi_attachment *attachment = &self->attachment;
    phi_segments_give_to(phi_process_user(attachment->pid));
    handle_signals();
    if (!phi_recording_open(job, *self->name ? self->name : "game"))
        return PHI_EXIT_NOT_STARTED;
    phi_recording_begin(job, attachment->pid);
    snprintf(attachment->request.address, sizeof attachment->request.address, "%s",
             phi_collector_address(job->collector));
    bool has_started = attach(self);
    if (has_started)
        record_until(self, duration_ns ? phi_monotonic_ns() + duration_ns : UINT64_MAX);
    if (attachment->memory < 0 && !phi_collector_process(job->collector, 0, NULL)) {
        phi_recording_cancel(job);
        return PHI_EXIT_NOT_STARTED;
    }
    phi_collector_wind_down(job->collector);
    leave(self);
    return phi_recording_conclude(job) && has_started ? 0 : PHI_EXIT_NOT_STARTED;
}

static int parse(const char *typed_pid, const char *typed_duration, uint64_t *pid,
                 uint64_t *duration_ns, phi_error *error)
{
    phi_error why;
    char *end;
    *pid = strtoull(typed_pid, &end, 10);
    if (!strchr("123456789", *typed_pid) || *end || *pid - 1 >= INT32_MAX)
        return phi_fail(error, "--pid cannot be '%.80s'; give one number, as `pidof -s GAME` does",
                        typed_pid);
    if (typed_duration && phi_parse_time(typed_duration, duration_ns, &why) != 0)
        return phi_fail(error, "--duration: %s", why.text);
    if (typed_duration && *duration_ns - 1 >= UINT64_MAX / 2)
        return phi_fail(error, "--duration cannot be %s; give a time such as 30s", typed_duration);
    return 0;
}

int phi_attach_and_record(phi_recording_job *job, const char *typed_pid, const char *typed_duration)
{
    attacher self = {.job = job};
    uint64_t pid, duration_ns = 0;
    PHI_AUTO char *library = phi_install_library("libpanoheap.so");
    if (parse(typed_pid, typed_duration, &pid, &duration_ns, &self.error) != 0 ||
        phi_record_options_check_late(&job->options, &self.error) != 0 ||
        (!library && phi_fail(&self.error, "libpanoheap.so is missing; install panoheap again"))) {
        phi_say("%s", self.error.text);
        return PHI_EXIT_NOT_STARTED;
    }
    read_name(&self, (pid_t)pid);
    int status = PHI_EXIT_NOT_STARTED;
    if (phi_attachment_open(&self.attachment, (pid_t)pid, &self.error) == 0) {
        self.attachment.library = library;
        self.attachment.is_cancelled = &is_asked_to_end;
        job->is_detached = job->is_attached = true;
        status = record(&self, duration_ns);
    } else {
        say_refusal(&self);
    }
    phi_attachment_close(&self.attachment);
    return status;
}
