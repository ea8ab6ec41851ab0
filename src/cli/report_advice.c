#include "cli/report_advice.h"

#include "analyze/advice.h"
#include "cli/advice_json.h"
#include "cli/report_catalog.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ITEMS = 12, WITHHELD = 5 };

static void write_text(phi_json *json, const char *key, char *text)
{
    phi_json_string(json, key, text);
    free(text);
}

static void write_items(phi_json *json, phi_catalog *catalog, const phi_advice *advice,
                        bool is_withheld)
{
    const phi_advice_items *items = is_withheld ? &advice->withheld : &advice->items;
    phi_json_array(json, is_withheld ? "withheld" : "edits");
    for (size_t i = 0; i < PHI_MIN(items->count, is_withheld ? WITHHELD : ITEMS); i++) {
        const phi_advice_item *item = &items->items[i];
        phi_json_object(json, NULL);
        phi_json_string(json, "kind", phi_advice_name(item->kind));
        phi_json_uint(json, "saves_calls", item->saves.blocks);
        phi_json_uint(json, "saves_bytes", item->saves.bytes);
        phi_json_uint(json, "stacks", item->stacks.count);
        phi_catalog_refer(catalog, json, "stack", item->stack);
        if (is_withheld)
            write_text(json, "objection", phi_advice_objection(advice, item));
        else
            phi_json_remedy(json, advice, item);
        phi_json_end(json);
    }
    phi_json_end(json);
}

static void advise(FILE *out, const phi_scope *scope)
{
    phi_advice advice;
    phi_consumer consumers[PHI_ADVICE_CONSUMERS];
    phi_advice_init(&advice, scope, consumers);
    phi_pass_run(scope, consumers, PHI_ADVICE_CONSUMERS);
    phi_advice_conclude(&advice);

    phi_json json = {.out = out};
    phi_catalog catalog = phi_catalog_minor(scope->places);
    phi_json_object(&json, NULL);
    phi_json_uint(&json, "count", advice.items.count);
    phi_json_uint(&json, "saves_calls", advice.saves_calls);
    write_items(&json, &catalog, &advice, false);
    write_items(&json, &catalog, &advice, true);
    phi_catalog_finish(&catalog, &json);
    phi_json_end(&json);
    phi_advice_fini(&advice);
}

phi_adviser phi_adviser_start(const phi_scope *scope)
{
    int fd = memfd_create("advice", MFD_CLOEXEC);
    phi_adviser adviser = {.result = fd < 0 ? NULL : fdopen(fd, "w+"), .scope = scope};
    if (!adviser.result)
        return adviser;
    adviser.pid = fork();
    if (adviser.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        advise(adviser.result, scope);
        _exit(fclose(adviser.result) != 0);
    }
    return adviser;
}

void phi_adviser_finish(phi_adviser *adviser, phi_json *json)
{
    int status = -1;
    while (adviser->pid > 0 && waitpid(adviser->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    fputs(",\"advice\":", json->out);
    if (status == 0 && fseek(adviser->result, 0, SEEK_SET) == 0) {
        for (int byte; (byte = getc(adviser->result)) != EOF;)
            putc(byte, json->out);
    } else {
        advise(json->out, adviser->scope);
    }
    if (adviser->result)
        fclose(adviser->result);
}
