#include "util/steam_paths.h"

#include "base/compiler.h"
#include "base/file_names.h"
#include "util/text.h"

bool phi_path_is_of_steam(const char *path)
{
    static const char *const names[] = {"steam-launch-wrapper", "steam-runtime-",
                                        "pressure-vessel-", "_v2-entry-point"};
    static const char *const parts[] = {"/pressure-vessel/",   "/steam-runtime-tools-0/",
                                        "/SteamLinuxRuntime",  "/ubuntu12_32/steam-runtime/",
                                        "/ubuntu12_32/reaper", "/steamrt64/reaper"};
    for (size_t i = 0; i < PHI_COUNT(names); i++)
        if (phi_text_starts(phi_file_name(path), names[i]))
            return true;
    for (size_t i = 0; i < PHI_COUNT(parts); i++)
        if (strstr(path, parts[i]))
            return true;
    return false;
}

bool phi_path_is_run_by_steam(const char *path)
{
    return phi_path_is_of_steam(path) || phi_text_starts(phi_file_name(path), "ldconfig");
}
