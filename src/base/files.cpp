#include "base/files.h"

#include <cerrno>
#include <cstring>
#include <random>

#include "base/fail.h"

namespace impasto {

namespace fs = std::filesystem;

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  size_ = fs::file_size(path_, error);
  if (error) fail("cannot read {}: {}", path_.string(), error.message());
  file_.reset(std::fopen(path_.c_str(), "rb"));
  if (!file_) fail("cannot read {}: {}", path_.string(), std::strerror(errno));
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> to) {
  if (offset > size_ || to.size() > size_ - offset) {
    fail("{} is cut off: it has {} bytes, and {} are needed from byte {} on", path_.string(), size_,
         to.size(), offset);
  }
  if (to.empty()) return;
  if (fseeko(file_.get(), static_cast<off_t>(offset), SEEK_SET) != 0 ||
      std::fread(to.data(), 1, to.size(), file_.get()) != to.size()) {
    fail("cannot read {}: {}", path_.string(), std::feof(file_.get()) ? "it shrank" : std::strerror(errno));
  }
}

PendingFile::PendingFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (fs::exists(status)) {
    // A rename would put a plain file in the place of a device, a pipe or a link.
    if (!fs::is_regular_file(status)) fail("cannot write {}: it is not a regular file", path_.string());
    if (fs::is_symlink(path_)) path_ = fs::canonical(path_);
  }
  temporary_ = path_;
  temporary_.replace_filename(
      fmt::format(".impasto-{:08x}{}", std::random_device{}(), path_.extension().string()));
  file_.reset(std::fopen(temporary_.c_str(), "wbx"));
  if (!file_) fail_to_write();
  if (fs::exists(status)) fs::permissions(temporary_, status.permissions(), error);
}

PendingFile::~PendingFile() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void PendingFile::write(std::span<const std::byte> bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
    fail_to_write();
}

void PendingFile::commit() {
  if (std::ferror(file_.get()) != 0 || std::fclose(file_.release()) != 0) fail_to_write();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

void PendingFile::fail_to_write() const { fail("cannot write {}: {}", path_.string(), std::strerror(errno)); }

}  // namespace impasto
