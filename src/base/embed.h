#pragma once

#include <cstddef>

/// Embeds a file between the symbols `nameBegin` and `nameEnd`, aligned to 16 bytes. It uses `.incbin`, since
/// the compiler would take a minute to parse megabytes of array literals.
#define IMPASTO_EMBED(name, path)                                                                            \
  asm(".pushsection .rodata\n.balign 16\n" #name "Begin: .incbin \"" path "\"\n" #name "End:\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const std::byte name##Begin[];                                    \
  extern "C" [[gnu::visibility("hidden")]] const std::byte name##End[]
