#include "supervise/steam.h"

#include "util/memory.h"
#include "util/message.h"
#include "util/steam_paths.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

const char *phi_steam_game(char *const *words)
{
    while (*words && !phi_path_is_of_steam(*words))
        words++;
    while (*words && phi_path_is_of_steam(*words)) {
        while (*words && strcmp(*words, "--") != 0)
            words++;
        words += *words != NULL;
    }
    return *words;
}

char *phi_steam_open_log(void)
{
    const char *home = getenv("HOME");
    if (!home || *home != '/')
        return NULL;
    PHI_AUTO char *folder = phi_format("%s/panoheap", home);
    PHI_AUTO char *path = phi_format("%s/record.log", folder);
    mkdir(folder, 0700);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return NULL;
    phi_say_also_to(fd);
    return phi_strdup(folder);
}
