#include "serve/http.h"

#include "base/file_names.h"
#include "util/install.h"
#include "util/memory.h"

#include <dlfcn.h>

#define LIBRARY "libmicrohttpd.so.12"

static int refuse(phi_error *error)
{
    return phi_fail(error,
                    "`view` needs libmicrohttpd (%s). On Debian: apt-get install "
                    "libmicrohttpd-dev. `panoheap report` works without it",
                    dlerror());
}

int phi_http_load(phi_http *http, phi_error *error)
{
    PHI_AUTO char *bundled = phi_install_library(PHI_BUNDLED_FOLDER LIBRARY);
    void *library = dlopen(bundled ? bundled : LIBRARY, RTLD_NOW);
    if (!library)
        return refuse(error);
#define LOAD(name)                                                                                 \
    if (!(http->name = dlsym(library, "MHD_" #name)))                                              \
        return refuse(error);
    PHI_HTTP_FUNCTIONS(LOAD)
    return 0;
}
