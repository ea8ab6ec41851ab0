/* From a linker's symbol to the name that a programmer wrote. */
#ifndef PHI_SYMBOLS_DEMANGLE_H
#define PHI_SYMBOLS_DEMANGLE_H

#include <stdbool.h>

/* Whether it is a C++ or Rust symbol, which holds its own scopes. */
bool phi_is_mangled(const char *symbol);

/* Whether it names a piece that the compiler split off a function, and so no entry point. */
bool phi_is_fragment(const char *symbol);

/* The qualified name, to be freed. Return types, ABI tags, Rust's hashes, symbol versions and the
 * suffixes of compiler-made copies are left out, so that a name is the same in every build. */
char *phi_demangle(const char *symbol, bool parameters);

#endif
