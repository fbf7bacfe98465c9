#include "platform/pipes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/fail.h"

namespace impasto {

FileHandle open_standard_input() { return {fdopen(dup(STDIN_FILENO), "rb"), std::fclose}; }

FileHandle open_standard_output() { return {fdopen(dup(STDOUT_FILENO), "wb"), std::fclose}; }

void enlarge_pipe(std::FILE* pipe) { fcntl(fileno(pipe), F_SETPIPE_SZ, 1 << 20); }

std::size_t read_unbuffered(std::FILE* stream, std::span<std::byte> to, const std::stop_token& stop) {
  constexpr int kPollTimeoutMs = 100;
  std::size_t done = 0;
  for (pollfd ready{fileno(stream), POLLIN}; done < to.size() && !stop.stop_requested();) {
    if (poll(&ready, 1, kPollTimeoutMs) <= 0) continue;
    const ssize_t count = read(ready.fd, to.data() + done, to.size() - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail("{}", std::strerror(errno));
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

bool write_unbuffered(std::FILE* stream, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fileno(stream), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
  return true;
}

std::optional<std::int64_t> unread_bytes(std::FILE* stream) {
  struct stat status{};
  if (fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size - lseek(fileno(stream), 0, SEEK_CUR);
}

}  // namespace impasto
