#include "platform/console.h"

#include "platform/windows/win32.h"

#include <mmsystem.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string>

namespace impasto {
namespace {

std::atomic<int> caught_signal = 0;

BOOL WINAPI on_console_event(DWORD event) {
  const bool is_key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
  if (caught_signal.exchange(is_key ? SIGINT : SIGTERM) != 0 && is_key) return FALSE;
  // When its console closes, a process ends as soon as this returns, and otherwise has seconds to finish.
  if (!is_key) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

// `_isatty` would also be true for NUL.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) != 0;
}

void write_text(std::FILE* stream, std::string_view text) {
  if (!is_terminal(stream)) {
    std::fwrite(text.data(), 1, text.size(), stream);
    if (stream == stderr) std::fflush(stream);  // The C runtime buffers it if it is redirected.
    return;
  }
  std::wstring wide(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  const char* start = text.data();
  const int length = MultiByteToWideChar(CP_UTF8, 0, start, size, wide.data(), size);
  WriteConsoleW(handle_of(stream), wide.data(), length, nullptr, nullptr);
}

void configure_process() { timeBeginPeriod(1); }

void catch_interruptions() {
  [[maybe_unused]] static const BOOL is_registered = SetConsoleCtrlHandler(on_console_event, TRUE);
}

int interruption() { return caught_signal; }

void set_default_environment_variable(const char* name, const char* value) {
  if (std::getenv(name) == nullptr) _putenv_s(name, value);
}

}  // namespace impasto
