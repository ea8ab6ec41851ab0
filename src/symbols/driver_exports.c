#include "symbols/driver_exports.h"

#include "arch/arch.h"
#include "base/file_names.h"
#include "util/memory.h"
#include "util/text.h"

#include <fnmatch.h>

typedef struct {
    const char *functions[2]; /* all of which it defines; a final * stands for any ending */
    const char *file;         /* NULL if only drivers define them; else its usual name */
} interface;

static const interface interfaces[] = {
    /* What a loader looks up in a driver. */
    {{"vk_icdGetInstanceProcAddr"}, NULL},
    {{"vk_icdNegotiateLoaderICDInterfaceVersion"}, NULL},
    {{"vkNegotiateLoaderLayerInterfaceVersion"}, NULL},
    {{"__glx_Main"}, NULL},
    {{"__egl_Main"}, NULL},
    {{"loadEGLExternalPlatform"}, NULL},
    {{"__driDriverGetExtensions*"}, NULL}, /* Mesa up to 24.1 */
    {{"dri_loader_get_extensions"}, NULL}, /* 24.2 */
    {{"driCreateNewScreen3"}, NULL},       /* since 24.3 */
    {{"gbmint_get_backend"}, NULL},
    {{"__vaDriverInit_*"}, NULL},
    {{"vdp_imp_device_create_x11"}, NULL},
    {{"clIcdGetPlatformIDsKHR"}, NULL},

    /* What a game calls, and so a wrapper of its own may define too. */
    {{"vkGetInstanceProcAddr", "vkCreateInstance"}, "libvulkan.so*"},
    {{"vkGetInstanceProcAddr", "vkGetDeviceProcAddr"}, "libVkLayer_*"},
    {{"glXCreateContext", "glXQueryServerString"}, "libGLX.so*"},
    {{"eglInitialize", "eglQueryString"}, "libEGL.so*"},
    {{"glGetString", "glDrawArrays"}, "libGL.so*"},
    {{"glGetString", "glDrawArrays"}, "libGLESv[12]*"},
    {{"glGetString", "glDrawArrays"}, "libOpenGL.so*"},
    {{"__glDispatchInit", "__glDispatchMakeCurrent"}, "libGLdispatch.so*"},
    {{"_glapi_get_proc_address", "_glapi_set_dispatch"}, "libglapi.so*"},
    {{"OSMesaCreateContext", "OSMesaMakeCurrent"}, "libOSMesa.so*"},
    {{"gbm_create_device", "gbm_bo_create"}, "libgbm.so*"},
    {{"clGetExtensionFunctionAddress", "clGetPlatformInfo"}, "libOpenCL.so*"},
    {{"cuInit", "cuGetExportTable"}, "libcuda.so*"},
};

_Static_assert(PHI_COUNT(interfaces) <= 64, "each has a bit");

static bool is_function(const char *wanted, const char *name)
{
    while (*wanted && *wanted == *name)
        wanted++, name++;
    return *wanted == *name || *wanted == '*';
}

void phi_driver_exports_add(phi_driver_exports *exports, const char *function)
{
    if (phi_text_starts(function, "_Z")) /* most of all names, and none of these */
        return;
    for (size_t i = 0; i < PHI_COUNT(interfaces); i++)
        for (size_t j = 0; j < 2 && interfaces[i].functions[j]; j++)
            exports->bits[j] |= (uint64_t)is_function(interfaces[i].functions[j], function) << i;
}

/* Steam's runtime shows the host's drivers under the last two. */
static bool is_in_system_folder(const char *path)
{
    return phi_path_is_system(path) || phi_path_is_in(path, "/run/opengl-driver") ||
           phi_path_is_in(path, "/run/host") || phi_path_is_in(path, "/overrides");
}

static bool has_name(const char *path, const char *pattern)
{
    return fnmatch(pattern, phi_file_name(path), 0) == 0;
}

bool phi_driver_exports_suffice(phi_driver_exports exports, const char *path, bool is_loaded_late)
{
    for (size_t i = 0; i < PHI_COUNT(interfaces); i++) {
        const interface *known = &interfaces[i];
        if (!(exports.bits[0] >> i & 1) || (known->functions[1] && !(exports.bits[1] >> i & 1)))
            continue;
        if (is_in_system_folder(path) ||
            (known->file ? has_name(path, known->file) : is_loaded_late))
            return true;
    }
    return false;
}

bool phi_path_is_known_driver(const char *path)
{
    static const char *const drivers[] = {"*_dri.so",     "libgallium*.so",       "libGLX_*.so*",
                                          "libEGL_*.so*", "libvulkan_*.so",       "amdvlk*.so",
                                          "*_gbm.so",     "*_drv_video.so",       "libvdpau_*.so*",
                                          "libdrm_*.so*", "libnvidia-*.so.[0-9]*"};
    bool is_known = false;
    for (size_t i = 0; i < PHI_COUNT(drivers); i++)
        is_known |= has_name(path, drivers[i]);
    for (size_t i = 0; i < PHI_COUNT(interfaces); i++)
        is_known |= interfaces[i].file && has_name(path, interfaces[i].file);
    return is_known && is_in_system_folder(path);
}

bool phi_library_is_common(const char *path)
{
    return phi_file_is_cxx_runtime(path) || phi_file_is_allocator(path) ||
           PHI_FILE_IS(path, PHI_LOADER_NAMES, "libc", "libm", "libdl", "librt", "libpthread",
                       "libgcc_s", "libz", "libudev", "libdbus-1", "libxcb") ||
           has_name(path, "libX[1a-z]*.so.*") || has_name(path, "libwayland-*.so.*");
}
