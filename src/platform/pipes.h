// Unbuffered streaming through the standard streams, named pipes and files.
#pragma once

#include <stop_token>

#include "platform/file_system.h"

namespace impasto {

/// These open a second, binary handle of a standard stream. They give null if that fails.
FileHandle open_standard_input();
FileHandle open_standard_output();

/// Enlarges a pipe's buffer for video, where the usual 64 KB would wake both ends hundreds of times for each
/// frame. It does nothing to a file.
void enlarge_pipe(std::FILE* pipe);

/// Fills `to` and gives the number of bytes read, which is smaller only at the end of the stream or once
/// `stop` is requested. Throws the system's message after a failure.
std::size_t read_unbuffered(std::FILE* stream, std::span<std::byte> to, const std::stop_token& stop);
/// Writes all of `bytes`. Gives false after a failure, whose cause `last_system_error` has.
bool write_unbuffered(std::FILE* stream, std::span<const std::byte> bytes);

/// Gives the bytes that `read_unbuffered` has yet to read of a regular file, and nothing for a pipe.
std::optional<std::int64_t> unread_bytes(std::FILE* stream);

}  // namespace impasto
