// usage: running_out HOW [handler]. Built with and without exceptions.
#include <cstdio>
#include <cstring>

#include <panoheap/engine.hpp>

struct spark {
    double x, y, z;
};

static char memory[4096];
static ph_context context;

static void run_out(const char *how)
{
    ph_stack level;
    ph_allocator_desc desc = {"level", {memory, sizeof memory}, &context, false};
    ph_stack_init(&level, &desc);
    ph::allocator<double> doubles(&level.allocator);
    if (!std::strcmp(how, "allocator"))
        (void)doubles.allocate(1000);
    if (!std::strcmp(how, "overflow"))
        (void)doubles.allocate(SIZE_MAX / sizeof(double) + 2); // which would wrap to one
    if (!std::strcmp(how, "resource"))
        (void)ph::memory_resource(&level.allocator).allocate(5000);
    ph_stack_fini(&level);

    std::size_t bytes = std::strcmp(how, "region") ? sizeof memory : 10;
    ph_pool_desc options = PH_DEFAULTS;
    options.name = "sparks";
    options.region = {memory, bytes};
    options.context = &context;
    options.high_water = PH_POOL_NO_WARNING;
    ph::pool<spark> sparks(options);
    for (std::size_t i = 0; i <= sparks.capacity(); i++)
        sparks.create();
}

int main(int argc, char **argv)
{
    if (argc > 2)
        context.handler = [](const ph_report *report, void *) {
            std::fprintf(stderr, "handled: %s\n", report->message);
        };
#ifdef __cpp_exceptions
    try {
        run_out(argv[1]);
    } catch (const std::bad_alloc &error) {
        std::puts(error.what());
    }
#else
    run_out(argv[1]);
#endif
}
