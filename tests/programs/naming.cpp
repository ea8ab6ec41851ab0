// Calls probe() from each kind of function. Prints a label, the call's line and its return address
// as the ELF file numbers it. Lines that end in a comment are looked up by the tests.
#include <link.h>
#include <stdio.h>

#define APART __attribute__((noinline))
#define INLINED inline __attribute__((always_inline))
#define PROBE(label)                                                                               \
    do {                                                                                           \
        probe(label, __LINE__);                                                                    \
        __asm__ volatile("");                                                                      \
    } while (0)

extern "C" APART void probe(const char *label, int line)
{
    printf("%s %d %lx\n", label, line,
           (unsigned long)__builtin_return_address(0) - _r_debug.r_map->l_addr);
}

namespace audio
{
struct Mixer {
    APART void mix(int) const { PROBE("method"); }
    INLINED void grow(long) { PROBE("inlined"); }
    APART __attribute__((abi_tag("v2"))) void tagged() { PROBE("tagged"); }
};

static INLINED void reserve(Mixer &mixer)
{
    mixer.grow(1); // in reserve
}

APART void load(Mixer &mixer)
{
    reserve(mixer); // in load
}

APART void load(int) { PROBE("overload"); }

template <typename Sample> APART Sample decode(Sample sample)
{
    PROBE("template");
    return sample;
}

namespace
{
struct Voice {
    INLINED void start() { PROBE("anonymous"); }
};
} // namespace

static APART void hidden(int) { PROBE("static"); }

APART void play()
{
    Voice().start();
    auto apart = [](int) APART { PROBE("lambda"); };
    apart(1);
    []() __attribute__((always_inline)) { PROBE("inlined-lambda"); }
    ();
}
} // namespace audio

APART void rust_legacy() __asm__("_ZN4game5world5spawn17h0123456789abcdefE");
void rust_legacy() { PROBE("rust-legacy"); }

APART void rust_v0() __asm__("_RNvNtCs1234_4game5world4tick");
void rust_v0() { PROBE("rust-v0"); }

extern "C" APART void __engine_step() { PROBE("alias"); }
extern "C" void step() __attribute__((weak, alias("__engine_step")));

int main()
{
    audio::Mixer mixer;
    mixer.mix(1);
    mixer.tagged();
    audio::load(mixer);
    audio::load(1);
    audio::decode(1.0f);
    audio::hidden(1);
    audio::play();
    rust_legacy();
    rust_v0();
    step();
}
