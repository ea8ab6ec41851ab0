AC_PREREQ([2.69])
AC_INIT([panoheap], [0.1.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AS_CASE([$host], [x86_64-*linux-gnu | aarch64-*linux-gnu], [],
    [AC_MSG_ERROR([panoheap needs x86-64 or aarch64 Linux with glibc, and this is $host])])
AM_CONDITIONAL([AARCH64], [test "$host_cpu" = aarch64])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AS
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S

dnl Everything missing is named at once, so that one apt-get command mends it.
missing=
dnl PH_NEED(VARIABLE, HEADER, LIBRARY, FUNCTION, DEBIAN PACKAGE)
AC_DEFUN([PH_NEED], [
    found=no
    AC_CHECK_HEADER([$2], [AC_CHECK_LIB([$3], [$4], [found=yes])])
    AS_IF([test $found = yes], [$1=-l$3], [missing="$missing $5"])
    AC_SUBST([$1])])

PH_NEED([UNWIND_LIBS], [libunwind.h], [unwind], [unw_backtrace], [libunwind-dev])
PH_NEED([DW_LIBS], [elfutils/libdw.h], [dw], [dwfl_begin], [libdw-dev])
PH_NEED([ELF_LIBS], [gelf.h], [elf], [elf_begin], [libelf-dev])
dnl Fedora's binutils-devel has these headers at the top, and Debian in a folder.
AC_CHECK_HEADER([libiberty/demangle.h], [iberty=libiberty/], [iberty=])
AC_DEFINE_UNQUOTED([PHI_DEMANGLE_HEADER], [<${iberty}demangle.h>], [Where demangle.h is.])
PH_NEED([IBERTY_LIBS], [${iberty}demangle.h], [iberty], [cplus_demangle], [libiberty-dev])
PH_NEED([LZMA_LIBS], [lzma.h], [lzma], [lzma_stream_decoder], [liblzma-dev])
PH_NEED([Z_LIBS], [zlib.h], [z], [deflate], [zlib1g-dev])
PH_NEED([DEFLATE_LIBS], [libdeflate.h], [deflate], [libdeflate_zlib_decompress], [libdeflate-dev])
PH_NEED([ZSTD_LIBS], [zstd.h], [zstd], [ZSTD_compress2], [libzstd-dev])
PH_NEED([XXHASH_LIBS], [xxhash.h], [xxhash], [XXH3_64bits], [libxxhash-dev])
AS_IF([test "$host_cpu" = aarch64],
    [PH_NEED([DECODER_LIBS], [capstone/capstone.h], [capstone], [cs_disasm_iter], [libcapstone-dev])],
    [PH_NEED([DECODER_LIBS], [Zydis/Zydis.h], [Zydis], [ZydisDecoderDecodeFull], [libzydis-dev])])
dnl Only `view` loads it, so that the TLS libraries behind it stay out of every other command.
AC_CHECK_HEADER([microhttpd.h], [], [missing="$missing libmicrohttpd-dev"])
AS_IF([test -n "$missing"],
    [AC_MSG_ERROR([libraries are missing. On Debian: apt-get install$missing])])

dnl Of the functions that we call, this one came last.
AC_CHECK_LIB([dw], [dwfl_frame_reg], [:],
    [AC_MSG_ERROR([elfutils 0.188 or later is needed, and this libdw is older. Debian 12 and
Ubuntu 24.04 have it; or build elfutils, and name its folders in CPPFLAGS and LDFLAGS])])

dnl The command is often run with a game's LD_LIBRARY_PATH, which may hold older copies of its
dnl libraries. It is linked with their archives where those work. Elsewhere it gets an RPATH, which
dnl unlike a RUNPATH comes before that variable, and holds for the libraries' own libraries too.
AC_ARG_WITH([shared-libraries], [AS_HELP_STRING([--with-shared-libraries],
    [link the command with shared libraries even where there are archives])])
AC_MSG_CHECKING([whether the command can be linked with archives])
shared_libs="$DW_LIBS $ELF_LIBS $IBERTY_LIBS $ZSTD_LIBS $XXHASH_LIBS $LZMA_LIBS $Z_LIBS $DEFLATE_LIBS"
COMMAND_LIBS="-Wl,--push-state,-Bstatic $shared_libs -lbz2 -Wl,--pop-state"
saved_libs=$LIBS LIBS="$COMMAND_LIBS $LIBS" has_archives=no
AS_IF([test "$with_shared_libraries" != yes],
    [AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <elfutils/libdwfl.h>]],
        [[return dwfl_linux_proc_report(0, 0) + dwfl_getthread_frames(0, 0, 0, 0);]])],
        [has_archives=yes])])
LIBS=$saved_libs
AC_MSG_RESULT([$has_archives])
dnl Debian has no archive of Zydis, and that of Capstone has the tables of all machines.
shared_files="lib${DECODER_LIBS#-l}.so libmicrohttpd.so"
AS_IF([test $has_archives = no],
    [COMMAND_LIBS=$shared_libs shared_files="$shared_files libdw.so.1 libz.so.1 libm.so.6"])
COMMAND_LIBS="$COMMAND_LIBS $DECODER_LIBS -Wl,--disable-new-dtags"
for flag in $LDFLAGS; do
    AS_CASE([$flag], [-L/*], [COMMAND_LIBS="$COMMAND_LIBS -Wl,-rpath,`echo $flag | cut -c3-`"])
done
for library in $shared_files; do
    path=`$CC -print-file-name=$library`
    AS_CASE([$path], [/*], [COMMAND_LIBS="$COMMAND_LIBS -Wl,-rpath,`realpath "${path%/*}"`"])
done
AC_SUBST([COMMAND_LIBS])

dnl For the same reason, the recorder loads libunwind by its path.
path=`$CC -print-file-name=libunwind-$host_cpu.so.8`
AC_DEFINE_UNQUOTED([PHI_LIBUNWIND_DIR], ["`realpath "${path%/*}"`"], [The folder of libunwind.])

AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <features.h>]], [[char new[__GLIBC_PREREQ(2, 31) - 1];]])],
    [], [AC_MSG_ERROR([glibc 2.31 or later is needed (Debian 11's libc6-dev has it)])])
dnl Before glibc 2.34, dlopen has a library of its own.
AC_SEARCH_LIBS([dlopen], [dl])

dnl The empty library that 32-bit programs get in place of the recorder needs no 32-bit C library.
AC_MSG_CHECKING([whether an empty 32-bit library can be linked])
AC_SUBST([EMPTY_32_BIT_FLAGS], ["-m32 -shared -nostdlib -s -Wl,-z,noexecstack,-z,relro,-z,now"])
has_32_bit=no
AS_IF([$CC $EMPTY_32_BIT_FLAGS -x c /dev/null -o conftest.so 2>&AS_MESSAGE_LOG_FD], [has_32_bit=yes])
AC_MSG_RESULT([$has_32_bit])
AM_CONDITIONAL([WITH_32_BIT_PLATFORMS], [test $has_32_bit = yes])

AC_CHECK_LIB([cmocka], [_cmocka_run_group_tests], [:],
    [AC_MSG_WARN([the tests need cmocka. On Debian: apt-get install libcmocka-dev])])

dnl The first python3 on PATH is often a private one without the distribution's modules.
AC_ARG_VAR([PYTHON], [the Python 3 that draws the panorama])
AC_CACHE_CHECK([for a Python with matplotlib and Jinja2], [ac_cv_path_PYTHON],
    [AC_PATH_PROGS_FEATURE_CHECK([PYTHON], [python3],
        [AS_IF(["$ac_path_PYTHON" -c 'import matplotlib, jinja2' 2>/dev/null],
            [ac_cv_path_PYTHON=$ac_path_PYTHON ac_path_PYTHON_found=:])],
        [ac_cv_path_PYTHON=none], [/usr/bin$PATH_SEPARATOR$PATH])])
PYTHON=$ac_cv_path_PYTHON
AS_IF([test "$PYTHON" = none], [
    PYTHON=/usr/bin/python3
    AC_MSG_WARN([`panoheap report' will not work. On Debian: apt-get install python3-matplotlib python3-jinja2])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wshadow"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_ARG_ENABLE([assertions], [AS_HELP_STRING([--enable-assertions], [check internal invariants])])
AS_IF([test "$enable_assertions" = yes], [CPPFLAGS="$CPPFLAGS -DPHI_ASSERTIONS"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
