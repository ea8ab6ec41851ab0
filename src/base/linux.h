/* What the headers of glibc 2.31 and Linux 5.10 lack. The portable build is made with those, and
 * runs on later kernels. These numbers are the same on all machines that we support. */
#ifndef PHI_BASE_LINUX_H
#define PHI_BASE_LINUX_H

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The recorder defines these, and has no next definition to pass them on to. */
#if !__GLIBC_PREREQ(2, 34)
pid_t _Fork(void);
int execveat(int folder, const char *path, char *const arguments[], char *const environment[],
             int flags);
#endif

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

#endif
