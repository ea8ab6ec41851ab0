#include <cstdio>

#include <panoheap/pool.hpp>

struct bullet {
    float x, y;
};

int main() // NOLINT(bugprone-exception-escape): the test then fails
{
    static char memory[1 << 16];
    ph::pool<bullet> bullets("bullets", {memory, sizeof memory});
    for (int i = 0; i < 3; i++)
        bullets.create(1.0f, 2.0f);
    std::printf("%zu bullets\n", bullets.size());
}
