#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "commands.h"
#include "impasto/error.h"
#include "platform/console.h"
#include "text.h"

int main(int argc, char** argv) {
  using namespace impasto::cli;
  impasto::configure_process();
  // SVT-AV1 bypasses FFmpeg's log and prints its settings, unless SVT_LOG limits it to errors.
  impasto::set_default_environment_variable("SVT_LOG", "1");
  try {
    if (const std::optional<Command> command = parse_command_line(argc, argv)) {
      std::visit([](const auto& chosen) { execute(chosen); }, *command);
    }
    if (std::fflush(stdout) != 0) throw impasto::Error("cannot write to standard output");
    return EXIT_SUCCESS;
  } catch (const Exit& exit) {
    return exit.status;
  } catch (const std::bad_alloc&) {
    log_message("not enough memory");
  } catch (const std::exception& error) {
    log_message(error.what());
  }
  return EXIT_FAILURE;
}
