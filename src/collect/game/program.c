#include "collect/game/program.h"

#include "arch/debugger.h"
#include "base/file_names.h"
#include "util/memory.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool is_program(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

char *phi_program_find(const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? phi_strdup(name) : NULL;
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        char *path = phi_format("%.*s%s%s", length, at, length ? "/" : "", name);
        if (is_program(path))
            return path;
        free(path);
        at += length;
        if (!*at)
            return NULL;
    }
}

static bool read_at(int fd, void *data, size_t size, uint64_t offset)
{
    return pread(fd, data, size, (off_t)offset) == (ssize_t)size;
}

/* The loader has no interpreter either, but unlike a static program it has a name as a library. */
static bool has_soname(int fd, const Elf64_Phdr *dynamic)
{
    Elf64_Dyn entry;
    for (uint64_t at = 0; at < dynamic->p_filesz && at < 4096; at += sizeof entry)
        if (read_at(fd, &entry, sizeof entry, dynamic->p_offset + at) && entry.d_tag == DT_SONAME)
            return true;
    return false;
}

static const char *linking_obstacle(int fd, const Elf64_Ehdr *header)
{
    for (unsigned i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        char interpreter[256] = "";
        if (!read_at(fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment) ||
            (segment.p_type == PT_DYNAMIC && has_soname(fd, &segment)))
            return NULL;
        if (segment.p_type != PT_INTERP)
            continue;
        read_at(fd, interpreter, PHI_MIN(segment.p_filesz, sizeof interpreter - 1),
                segment.p_offset);
        return PHI_FILE_IS(interpreter, PHI_MUSL_LOADER)
                   ? "it is linked to musl, and the recorder needs glibc; build it against glibc"
                   : NULL;
    }
    return "it is statically linked, so no library can be preloaded into it; link it dynamically";
}

static const char *privilege_obstacle(const char *path, const struct stat *file)
{
    struct statvfs system;
    if (statvfs(path, &system) == 0 && system.f_flag & ST_NOSUID)
        return NULL;
    if ((file->st_mode & S_ISUID && file->st_uid != getuid()) ||
        (file->st_mode & S_ISGID && file->st_mode & S_IXGRP && file->st_gid != getgid()))
        return "it is setuid or setgid, so the loader ignores LD_PRELOAD; record a plain copy of "
               "it";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "it has file capabilities, so the loader ignores LD_PRELOAD; record a plain copy of "
               "it";
    return NULL;
}

static const char *format_obstacle(int fd, const Elf64_Ehdr *start)
{
    Elf64_Ehdr header;
    if (start->e_ident[EI_CLASS] != ELFCLASS64)
        return "it is a 32-bit program, and the recorder is 64-bit; record a 64-bit build";
    if (start->e_machine != PHI_ELF_MACHINE)
        return "it is not an " PHI_MACHINE_NAME " program; record an " PHI_MACHINE_NAME " build";
    return read_at(fd, &header, sizeof header, 0) ? linking_obstacle(fd, &header) : NULL;
}

static const char *find_obstacle(const char *path, bool is_to_start)
{
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return is_to_start ? privilege_obstacle(path, &file) : NULL;
    Elf64_Ehdr header = {0};
    bool is_elf =
        read_at(fd, &header, sizeof(Elf32_Ehdr), 0) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    const char *obstacle = is_elf ? format_obstacle(fd, &header) : NULL;
    close(fd);

    /* The kernel ignores a script's setuid bits. */
    return is_to_start && is_elf && !obstacle ? privilege_obstacle(path, &file) : obstacle;
}

const char *phi_program_obstacle(const char *path) { return find_obstacle(path, true); }
const char *phi_program_format_obstacle(const char *path) { return find_obstacle(path, false); }
