#pragma once

#include <cstddef>

// These switch to the object format's section for constants and back, and spell a C name's symbol.
#if defined(_WIN32)
#define IMPASTO_IN_CONSTANTS(lines) ".section .rdata,\"dr\"\n" lines ".text"
#define IMPASTO_SYMBOL(name) #name
#elif defined(__APPLE__)
#define IMPASTO_IN_CONSTANTS(lines) ".pushsection __TEXT,__const\n" lines ".popsection"
#define IMPASTO_SYMBOL(name) "_" #name
#else
#define IMPASTO_IN_CONSTANTS(lines) ".pushsection .rodata\n" lines ".popsection"
#define IMPASTO_SYMBOL(name) #name
#endif

/// Embeds a file between the symbols `nameBegin` and `nameEnd`, aligned to 16 bytes. It uses `.incbin`, since
/// the compiler would take a minute to parse megabytes of array literals.
#define IMPASTO_EMBED(name, path)                                                                      \
  asm(IMPASTO_IN_CONSTANTS(".balign 16\n" IMPASTO_SYMBOL(name) "Begin: .incbin \"" path                \
                                                               "\"\n" IMPASTO_SYMBOL(name) "End:\n")); \
  extern "C" const std::byte name##Begin[];                                                            \
  extern "C" const std::byte name##End[]
