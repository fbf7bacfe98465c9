// The file operations that standard C++ lacks. A function that reports a failure by its result sets `errno`.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

namespace impasto {

using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Opens a file as `std::fopen` does. Gives null if that fails.
FileHandle open_file(const std::filesystem::path& path, const char* mode);

/// Creates a file in `folder` that has no name, and so vanishes however the program ends. Gives null if the
/// file system has no such files.
FileHandle open_unnamed(const std::filesystem::path& folder);
/// Gives such a file a name that is not taken yet.
bool link_unnamed(std::FILE* file, const std::filesystem::path& name);

bool is_writable(const std::filesystem::path& path);
void set_permissions(std::FILE* file, std::filesystem::perms permissions);

/// Reads from `offset` on without moving the file's position, so several threads may call it at once. Gives
/// the number of bytes read, which is 0 at the end and -1 after a failure.
std::int64_t read_at(std::FILE* file, std::uint64_t offset, std::span<std::byte> to);
/// Seeks as `std::fseek` does, with 64-bit offsets. Gives the new position, or -1 after a failure.
std::int64_t seek(std::FILE* file, std::int64_t offset, int origin);

/// Identifies a file, whichever link or spelling leads to it.
struct FileId {
  std::uint64_t volume = 0;
  std::uint64_t index = 0;

  auto operator<=>(const FileId&) const = default;
};
/// Gives nothing if there is no such file.
std::optional<FileId> file_id(const std::filesystem::path& path);

/// A path that leads to the file from which standard input is redirected.
std::filesystem::path standard_input_path();

}  // namespace impasto
