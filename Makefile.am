# One non-recursive build: each folder's Makemodule.am adds to the lists below.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir)/src/include
AM_CFLAGS = -std=gnu11 $(WARNINGS) -Wstrict-prototypes -pthread
AM_CXXFLAGS = -std=c++17 $(WARNINGS) -pthread
ARFLAGS = cr

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
noinst_DATA =
lib_LIBRARIES =
pkginclude_HEADERS = src/include/panoheap/marks.h
EXTRA_DIST = LICENSE
CLEANFILES =

# Shared objects are linked as programs with -shared, so that they run from the build folder.
solibdir = $(libdir)
solib_PROGRAMS =

# All that runs outside the game, shared by the command and the unit tests.
noinst_LIBRARIES = liboffline.a
liboffline_a_SOURCES =
OFFLINE_LIBS = liboffline.a $(DW_LIBS) $(ELF_LIBS) $(IBERTY_LIBS) $(ZSTD_LIBS) $(XXHASH_LIBS) \
	$(LZMA_LIBS) $(Z_LIBS) $(DEFLATE_LIBS) $(DECODER_LIBS) -lm

include src/arch/Makemodule.am
include src/base/Makemodule.am
include src/util/Makemodule.am
include src/alloc/Makemodule.am
include src/malloc/Makemodule.am
include src/symbols/Makemodule.am
include src/trace/Makemodule.am
include src/infer/Makemodule.am
include src/patch/Makemodule.am
include src/recorder/Makemodule.am
include src/scan/Makemodule.am
include src/collect/Makemodule.am
include src/attach/Makemodule.am
include src/config/Makemodule.am
include src/heap/Makemodule.am
include src/attribute/Makemodule.am
include src/query/Makemodule.am
include src/analysis/Makemodule.am
include src/history/Makemodule.am
include src/race/Makemodule.am
include src/present/Makemodule.am
include src/supervise/Makemodule.am
include src/serve/Makemodule.am
include src/cli/Makemodule.am
include examples/Makemodule.am
include scripts/Makemodule.am
include tests/Makemodule.am

# These have the configured folders compiled in, which can change while their sources do not.
FOLDER_OBJECTS = src/util/install.$(OBJEXT) src/recorder/process/libpanoheap_so-launch.$(OBJEXT)
$(FOLDER_OBJECTS): Makefile
src/util/install.$(OBJEXT): AM_CPPFLAGS += -DPHI_BINDIR='"$(bindir)"'

# The folders that are ours alone, innermost first. One that holds anything else stays.
uninstall-hook:
	for folder in '$(cidir)' '$(sparkdir)' '$(docdir)/examples' '$(manualdir)' '$(docdir)' '$(assetsdir)' \
		'$(templatesdir)' '$(explorerdir)' '$(panoramadir)' '$(pkgdatadir)' '$(pkgincludedir)'; do \
		rmdir '$(DESTDIR)'"$$folder" 2>/dev/null || :; \
	done
