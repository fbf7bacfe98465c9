#include "platform/files.h"

#include <random>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/text.h"
#include "platform/memory.h"
#include "platform/thread_pool.h"

namespace impasto {

namespace fs = std::filesystem;

namespace {

/// Returns `wanted` if no file has that name, and else the first free one of a.LABEL.mp4, a.LABEL-2.mp4 and
/// so on.
fs::path free_name(const fs::path& wanted, std::string_view label) {
  fs::path name = wanted;
  std::error_code unknown;
  for (int number = 1; fs::exists(fs::symlink_status(name, unknown)); ++number) {
    name.replace_filename(wanted.stem()) += label;
    if (number > 1) name += fmt::format("-{}", number);
    name += wanted.extension();
  }
  return name;
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  if (is_pipe(path_) || fs::is_other(path_, error))
    fail("cannot read {}: it is not a regular file", utf8(path_));
  size_ = fs::file_size(path_, error);
  if (error) fail("cannot read {}: {}", utf8(path_), error.message());
  file_ = open_file(path_, OpenMode::Read);
  if (!file_) fail("cannot read {}: {}", utf8(path_), last_system_error());
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> to) {
  if (offset > size_ || to.size() > size_ - offset) {
    fail("{} is cut off: it has {} bytes, and {} are needed from byte {} on", utf8(path_), size_, to.size(),
         offset);
  }
  // Large reads run in parallel, since one thread copies from the page cache into fresh memory at only 1 to 3
  // GB/s.
  constexpr std::size_t kChunkBytes = 4 * kHugePage;
  constexpr std::size_t kMaxThreads = 8;
  if (to.size() <= kChunkBytes) return read_chunk(offset, to);
  prefer_huge_pages(to);
  const std::size_t chunks = divide_up(to.size(), kChunkBytes);
  ThreadPool pool(std::min(static_cast<int>(std::min(chunks, kMaxThreads)), available_cores()));
  pool.run(static_cast<std::int64_t>(chunks), [&](std::int64_t chunk, int /*thread*/) {
    const std::size_t first = chunk * kChunkBytes;
    read_chunk(offset + first, to.subspan(first, std::min(kChunkBytes, to.size() - first)));
  });
}

void InputFile::read_chunk(std::uint64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const std::int64_t count = read_at(file_.get(), offset, to);
    if (count <= 0) fail("cannot read {}: {}", utf8(path_), count == 0 ? "it shrank" : last_system_error());
    offset += count;
    to = to.subspan(count);
  }
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  const fs::file_status status =
      is_pipe(path_) ? fs::file_status(fs::file_type::fifo) : fs::status(path_, error);
  if (fs::exists(status)) {
    // The final rename would replace a device, a pipe or a symbolic link with a regular file.
    if (!fs::is_regular_file(status)) fail("cannot write {}: it is not a regular file", utf8(path_));
    // A rename would also bypass the file's write protection.
    if (!is_writable(path_)) fail_to_write();
    if (is_link(path_)) path_ = resolved(path_);
  } else if (!fs::status_known(status)) {
    fail("cannot write {}: {}", utf8(path_), error.message());
  }
  const fs::path folder = path_.parent_path() / ".";
  temp_path_ = folder / fmt::format(".impasto-{:08x}", std::random_device{}());
  file_ = open_unnamed(folder);
  if (!file_) {
    file_ = open_file(temp_path_, OpenMode::Create);
    if (!file_) fail_to_write();
    has_name_ = true;
  }
  if (fs::exists(status)) set_permissions(file_.get(), status.permissions());
}

AtomicFile::~AtomicFile() {
  if (std::error_code ignored; has_name_) fs::remove(temp_path_, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
    fail_to_write();
}

void AtomicFile::close() {
  if (std::ferror(file_.get()) != 0 || std::fflush(file_.get()) != 0) fail_to_write();
  if (!has_name_) {
    if (!link_unnamed(file_.get(), temp_path_)) fail_to_write();
    has_name_ = true;
  }
  if (std::fclose(file_.release()) != 0) fail_to_write();
}

bool AtomicFile::rename_to(const fs::path& path) {
  has_name_ = !replace_file(temp_path_, path);
  return !has_name_;
}

void AtomicFile::commit(IfBlocked if_blocked) {
  close();
  if (rename_to(path_)) return;
  const std::string cause = last_system_error();
  const fs::path other = free_name(path_, ".new");
  if (if_blocked == IfBlocked::Keep && other != path_ && rename_to(other))
    fail("cannot replace {}: {}; the result is in {}", utf8(path_), cause, utf8(other));
  fail("cannot write {}: {}", utf8(path_), cause);
}

fs::path AtomicFile::commit_as_partial() {
  path_ = free_name(path_, ".partial");
  commit();
  return path_;
}

void AtomicFile::fail_to_write() const { fail("cannot write {}: {}", utf8(path_), last_system_error()); }

}  // namespace impasto
