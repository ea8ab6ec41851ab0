/* A thread behind a bounded command queue. */
#include "game.h"

static void *serve(void *user)
{
    struct helper *helper = user;
    pthread_setname_np(pthread_self(), helper->system);
    ph_mark_system_push(helper->system);
    struct command command;
    while (ph_queue_pop(&helper->commands, &command)) {
        if (command.run)
            command.run(helper->game, &command);
        else
            ph_queue_push(&helper->replies, "");
    }
    ph_mark_system_pop();
    return NULL;
}

int helper_start(struct helper *helper, struct game *game, const char *system)
{
    helper->game = game;
    helper->system = system;
    ph_queue_desc commands = {.region = {helper->command_memory, sizeof helper->command_memory},
                              .command_bytes = sizeof(struct command)};
    ph_queue_desc replies = {.region = {helper->reply_memory, 1}, .command_bytes = 1};
    return ph_queue_init(&helper->commands, &commands) ||
           ph_queue_init(&helper->replies, &replies) ||
           pthread_create(&helper->thread, NULL, serve, helper);
}

void helper_send(struct helper *helper, struct command command)
{
    ph_queue_push(&helper->commands, &command);
}

/* Returns when everything sent so far has run. */
void helper_wait(struct helper *helper)
{
    char reply;
    helper_send(helper, (struct command){0});
    ph_queue_pop(&helper->replies, &reply);
}

void helper_stop(struct helper *helper)
{
    ph_queue_close(&helper->commands);
    pthread_join(helper->thread, NULL);
    ph_queue_fini(&helper->commands);
    ph_queue_fini(&helper->replies);
}
