// The file operations that standard C++ lacks. After a function has reported a failure by its
// result, `last_system_error` gives the cause.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace impasto {

using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Returns the system's message for this thread's last failed call, including those of `<cstdio>`.
std::string last_system_error();

enum class OpenMode : std::uint8_t {
  Read,
  Write,   ///< The file must exist, as a pipe does.
  Create,  ///< The file must not exist. It can be read back.
};
/// Opens a binary stream. Returns null on failure.
FileHandle open_file(const std::filesystem::path& path, OpenMode mode);

/// Creates an unnamed file in `folder` (`O_TMPFILE` on Linux), which vanishes however the program ends.
/// Returns null if the file system does not support that.
FileHandle open_unnamed(const std::filesystem::path& folder);
/// Links a file from `open_unnamed` into the file system as `name`, which must not exist yet.
bool link_unnamed(std::FILE* file, const std::filesystem::path& name);

/// Renames `from` to `to` in one step, in place of any file of that name.
bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Waits until a file's content, or a folder's list of names, would survive a power cut.
bool flush_to_disk(const std::filesystem::path& path);

/// Returns whether an existing file may be written and replaced.
bool is_writable(const std::filesystem::path& path);
void set_permissions(std::FILE* file, std::filesystem::perms permissions);

/// Reads at `offset` whatever the file position, so several threads may call it at once. Returns the
/// number of bytes read, which is 0 at the end of the file and -1 on failure.
std::int64_t read_at(std::FILE* file, std::uint64_t offset, std::span<std::byte> to);
/// Seeks as `std::fseek` does, with 64-bit offsets. Returns the new position, or -1 on failure.
std::int64_t seek(std::FILE* file, std::int64_t offset, int origin);

/// Identifies a file independently of its path. On Linux, these are the device and inode numbers.
struct FileId {
  std::uint64_t volume = 0;
  std::uint64_t index = 0;

  auto operator<=>(const FileId&) const = default;
};
/// Returns the identity of the file at `path`, or nothing if there is no such file.
std::optional<FileId> file_id(const std::filesystem::path& path);

/// Returns whether both paths lead to one existing file.
inline bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  const std::optional<FileId> id = file_id(a);
  return id && id == file_id(b);
}

// MinGW's `std::filesystem` knows neither links nor pipes, so these take the place of its functions.

/// Returns whether `path` is a symbolic link or a junction.
bool is_link(const std::filesystem::path& path);
/// Returns whether `path` is a named pipe.
bool is_pipe(const std::filesystem::path& path);
/// Returns the absolute path with all links resolved, as far as it exists.
std::filesystem::path resolved(const std::filesystem::path& path);

/// Returns the user's folder for files that may be deleted at any time, or an empty path if there is none.
std::filesystem::path cache_folder();

/// Returns a path that resolves to the file from which standard input is redirected.
std::filesystem::path standard_input_path();

}  // namespace impasto
