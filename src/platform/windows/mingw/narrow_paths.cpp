// GCC 12 gives a path's `string()` in UTF-8, but reads a narrow string in the C locale, which the system's C
// library cannot set to UTF-8 (GCC bug 95048). The linker's --wrap sends its conversions here, so that every
// path survives both ways.
#include <algorithm>
#include <bit>
#include <cerrno>
#include <cwchar>
#include <utility>

#include "platform/windows/win32.h"

/// A character beyond the first 65,536 takes two calls: all but its last byte give the high surrogate, and
/// that byte the low one.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the linker sets this name
extern "C" std::size_t __wrap_mbrtowc(wchar_t* to, const char* from, std::size_t size,
                                      std::mbstate_t* state) {
  constexpr auto kInvalid = static_cast<std::size_t>(-1);
  constexpr auto kIncomplete = static_cast<std::size_t>(-2);
  std::mbstate_t own_state = 0;
  std::mbstate_t& low_surrogate = state != nullptr ? *state : own_state;
  if (from == nullptr) return low_surrogate = 0;
  if (size == 0) return kIncomplete;

  wchar_t units[2] = {static_cast<wchar_t>(std::exchange(low_surrogate, 0))};
  int length = 1;
  if (units[0] == 0) {
    length = std::max(1, std::countl_one(static_cast<unsigned char>(*from)));
    if (std::cmp_greater(length, size)) return kIncomplete;
    if (MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, from, length, units, 2) == 0) {
      errno = EILSEQ;
      return kInvalid;
    }
  }
  low_surrogate = units[1];
  if (to != nullptr) *to = units[0];
  return units[0] == 0 ? 0 : length - (units[1] != 0 ? 1 : 0);
}
