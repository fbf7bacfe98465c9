#include "platform/console.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace impasto {
namespace {

std::atomic<int> caught_signal = 0;

}  // namespace

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

void write_text(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
}

void configure_process() {
  for (const int signal : {SIGXFSZ, SIGPIPE}) std::signal(signal, SIG_IGN);
}

void catch_interruptions() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { caught_signal = signal; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

int interruption() { return caught_signal; }

void set_default_environment_variable(const char* name, const char* value) { setenv(name, value, 0); }

}  // namespace impasto
