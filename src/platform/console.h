// Terminals, signals and the environment. Most of these change the whole process, so only programs call them.
#pragma once

#include <cstdio>
#include <string_view>

namespace impasto {

bool is_terminal(std::FILE* stream);

/// Writes UTF-8 text to a standard stream, so that a terminal shows it whatever its code page.
void write_text(std::FILE* stream, std::string_view text);

/// Gives the process the same behaviour on every system. A closed pipe or a limit on file sizes fails the
/// write instead of killing the process, so that an unfinished file can be removed, and timers are exact to a
/// millisecond.
void configure_process();

/// From now on, the first Ctrl-C or request to terminate is only recorded. A second one ends the process.
void catch_interruptions();
/// Returns the number of the recorded signal, or 0 if none has arrived.
int interruption();

/// Sets an environment variable, unless the user has set it.
void set_default_environment_variable(const char* name, const char* value);

}  // namespace impasto
