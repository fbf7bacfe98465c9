#include "platform/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>

namespace impasto {
namespace {

/// An unprivileged process can link an `O_TMPFILE` file only through its entry in this folder.
constexpr const char* kOpenFiles = "/proc/self/fd/";

}  // namespace

std::string last_system_error() { return std::strerror(errno); }

FileHandle open_file(const std::filesystem::path& path, OpenMode mode) {
  return {std::fopen(path.c_str(), std::array{"rbe", "wbe", "w+bxe"}[static_cast<int>(mode)]), std::fclose};
}

FileHandle open_unnamed(const std::filesystem::path& folder) {
  const int descriptor =
      access(kOpenFiles, F_OK) == 0 ? open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666) : -1;
  return {descriptor < 0 ? nullptr : fdopen(descriptor, "w+b"), std::fclose};
}

bool link_unnamed(std::FILE* file, const std::filesystem::path& name) {
  const std::string link = kOpenFiles + std::to_string(fileno(file));
  return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

bool flush_to_disk(const std::filesystem::path& path) {
  const FileHandle file = open_file(path, OpenMode::Read);
  // Some network file systems cannot flush a folder, and say so with EINVAL.
  return file && (fsync(fileno(file.get())) == 0 || errno == EINVAL);
}

bool is_writable(const std::filesystem::path& path) { return access(path.c_str(), W_OK) == 0; }

void set_permissions(std::FILE* file, std::filesystem::perms permissions) {
  fchmod(fileno(file), static_cast<mode_t>(permissions));
}

std::int64_t read_at(std::FILE* file, std::uint64_t offset, std::span<std::byte> to) {
  return pread(fileno(file), to.data(), to.size(), static_cast<off_t>(offset));
}

std::int64_t seek(std::FILE* file, std::int64_t offset, int origin) {
  return fseeko(file, offset, origin) == 0 ? ftello(file) : -1;
}

std::optional<FileId> file_id(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileId{status.st_dev, status.st_ino};
}

bool is_link(const std::filesystem::path& path) {
  std::error_code missing;
  return is_symlink(path, missing);
}

bool is_pipe(const std::filesystem::path& path) {
  std::error_code missing;
  return is_fifo(path, missing);
}

std::filesystem::path resolved(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path canonical = weakly_canonical(absolute(path, error), error);
  return error ? path : canonical;
}

std::filesystem::path cache_folder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && cache[0] == '/') return cache;
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] == '/' ? std::filesystem::path(home) / ".cache" : std::filesystem::path();
}

std::filesystem::path standard_input_path() { return "/dev/stdin"; }

}  // namespace impasto
