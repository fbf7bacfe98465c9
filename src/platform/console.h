// Terminals, signals and the environment. All but `is_terminal` change the whole process, so only programs
// call them, and never the library.
#pragma once

#include <cstdio>

namespace impasto {

bool is_terminal(std::FILE* stream);

/// Makes a closed pipe or a limit on file sizes fail the write, as a full disk does, instead of killing the
/// process. An unfinished file can then be removed.
void ignore_write_signals();

/// From now on, the first Ctrl-C or request to terminate is only recorded. A second one ends the process.
void catch_interruptions();
/// Returns the number of the recorded signal, or 0 if none has arrived.
int interruption();

/// Sets an environment variable, unless the user has set it.
void set_default_environment_variable(const char* name, const char* value);

}  // namespace impasto
