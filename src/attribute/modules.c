#include "attribute/modules.h"
#include "arch/arch.h"
#include "attribute/names.h"
#include "base/file_names.h"
#include "util/text.h"
#include <string.h>

/* With fewer locations, a library's share of them says nothing about the game. */
enum { ENGINE_LOCATIONS_MIN = 100 };

enum { ENGINE_CODE_BYTES_MIN = 64 << 10 };

bool phi_module_is_runtime(const phi_module *module)
{
    return phi_file_is_cxx_runtime(module->name) || phi_file_is_allocator(module->name) ||
           PHI_FILE_IS(module->name, "libc", PHI_LOADER_NAMES, "libgcc_s", "libpanoheap",
                       "libpanoheap-engine");
}

bool phi_module_is_installed(const phi_module *module)
{
    static const char *const folders[] = {"/usr/local/lib", "/usr/local/lib64", "/run/host",
                                          "/nix/store"};
    bool is_inside = phi_path_is_system(module->path);
    for (size_t i = 0; i < PHI_COUNT(folders); i++)
        is_inside |= phi_path_is_in(module->path, folders[i]);
    return phi_module_is_runtime(module) || (is_inside && phi_file_is_library(module->name));
}

bool phi_module_matches(const phi_module *module, const char *pattern)
{
    PHI_AUTO char *library = phi_name_library(module->name);
    bool matches = phi_text_matches(pattern, strchr(pattern, '/') ? module->path : module->name) ||
                   phi_text_matches(pattern, library);
    return matches;
}

/* As liblove is for love, libdoom-core for doom, and /usr/lib/games/doom/render.so too. */
static bool is_named_after(const phi_module *module, const phi_process *process)
{
    size_t length = strcspn(process->name, ".");
    if (length < 3 || phi_process_is_tool(process))
        return false;
    const char *stem = module->name + (phi_text_starts(module->name, "lib") ? 3 : 0);
    if (strncasecmp(stem, process->name, length) == 0 && strchr(".-_", stem[length]))
        return true;
    PHI_AUTO char *folder = phi_format("/%s/", process->name);
    return phi_module_is_installed(module) && strstr(module->path, folder);
}

/* NULL if it is not known. */
static const phi_survey *survey_of_executable(const phi_trace *trace)
{
    int game = phi_trace_game(trace);
    for (size_t i = 0; game >= 0 && i < trace->modules.count; i++) {
        const phi_module *module = &trace->modules.items[i];
        if (module->survey.is_known && strcmp(module->name, trace->processes.items[game].name) == 0)
            return &module->survey;
    }
    return NULL;
}

/* An engine has most of the code. Others' libraries have a version in their name, but for some. */
static bool is_sized_like_engine(const phi_module *module, const phi_survey *executable)
{
    if (phi_text_matches("*.so.[0-9]*", module->name) ||
        phi_text_matches("libSDL[23]_*.so", module->name) ||
        PHI_FILE_IS(module->name, "libfmod", "libfmodL", "libfmodex", "libfmodex64",
                    "libfmodstudio", "libfmodstudioL", "libcef", "libsteam_api",
                    "libEOSSDK-Linux-Shipping", "libdiscord_game_sdk", "libdiscord_partner_sdk",
                    "libdiscord-rpc", "libSDL", "libSDL2", "libSDL3", "libopenal", "libffmpeg"))
        return false;
    return module->survey.code_bytes >= ENGINE_CODE_BYTES_MIN &&
           module->survey.code_bytes / 2 >= executable->code_bytes;
}

static enum phi_party party_of(const phi_trace *trace, const phi_module *module, bool is_large)
{
    if (module->is_driver)
        return PHI_PARTY_DRIVER;
    if (!*module->path || phi_module_is_runtime(module))
        return PHI_PARTY_LIBRARY;
    /* What ships with the game and is no libNAME is a plugin, such as gamex86_64.so. */
    bool is_plugin = !phi_module_is_installed(module) && !phi_text_starts(module->name, "lib");
    bool is_game = !phi_file_is_library(module->name) || is_plugin ||
                   (is_large && !phi_module_is_installed(module));
    for (size_t i = 0; i < trace->processes.count && !is_game; i++)
        is_game = is_named_after(module, &trace->processes.items[i]);
    return is_game ? PHI_PARTY_GAME : PHI_PARTY_LIBRARY;
}

uint8_t *phi_module_parties(const phi_trace *trace, const phi_config *config)
{
    size_t all = 0;
    PHI_AUTO size_t *locations = phi_zalloc(trace->modules.count + 1, sizeof *locations);
    for (size_t i = 0; i < trace->locations.count; i++) {
        uint32_t module = trace->locations.items[i].module;
        locations[module]++;
        all += !trace->modules.items[module].is_driver && !trace->modules.items[module].is_script;
    }
    const phi_survey *executable = survey_of_executable(trace);
    uint8_t *parties = phi_zalloc(trace->modules.count + 1, 1);
    for (size_t i = 0; i < trace->modules.count; i++) {
        const phi_module *module = &trace->modules.items[i];
        bool is_large = executable && module->survey.is_known
                            ? is_sized_like_engine(module, executable)
                            : locations[i] >= ENGINE_LOCATIONS_MIN && locations[i] > all / 3;
        parties[i] = party_of(trace, module, is_large);
        for (int party = PHI_PARTIES; party-- > 0;)
            for (size_t j = 0; j < config->modules_of[party].count; j++)
                if (phi_module_matches(module, config->modules_of[party].items[j]))
                    parties[i] = (uint8_t)party;
    }
    return parties;
}

bool phi_trace_has_build(const phi_trace *trace, const char *build_id)
{
    for (size_t i = 0; *build_id && i < trace->modules.count; i++)
        if (strcmp(trace->modules.items[i].build_id, build_id) == 0)
            return true;
    return false;
}
