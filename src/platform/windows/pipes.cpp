#include "platform/pipes.h"

#include <algorithm>
#include <atomic>

#include "base/fail.h"
#include "platform/windows/win32.h"

namespace impasto {
namespace {

FileHandle duplicate(DWORD standard_stream, const char* mode) {
  HANDLE copy = nullptr;
  DuplicateHandle(GetCurrentProcess(), GetStdHandle(standard_stream), GetCurrentProcess(), &copy, 0, FALSE,
                  DUPLICATE_SAME_ACCESS);
  return {open_stream(own_handle(copy), mode), std::fclose};
}

}  // namespace

FileHandle open_standard_input() { return duplicate(STD_INPUT_HANDLE, "rb"); }

FileHandle open_standard_output() { return duplicate(STD_OUTPUT_HANDLE, "wb"); }

// A pipe's size is fixed by its creator, but a large read or write goes straight to the other end's buffer.
void enlarge_pipe(std::FILE* /*pipe*/) {}

std::size_t read_unbuffered(std::FILE* stream, std::span<std::byte> to, const std::stop_token& stop) {
  // A pipe cannot be waited on, so a stop cancels the blocking read. It tries again, since the read may not
  // have begun yet.
  std::atomic<bool> is_reading = false;
  const std::stop_callback cancel(stop, [&] {
    for (; is_reading; Sleep(1)) CancelIoEx(handle_of(stream), nullptr);
  });
  std::size_t done = 0;
  DWORD failure = ERROR_SUCCESS;
  is_reading = true;
  for (DWORD count = 1; done < to.size() && count > 0 && !stop.stop_requested(); done += count) {
    const auto wanted = static_cast<DWORD>(std::min(to.size() - done, kMaxTransferBytes));
    if (ReadFile(handle_of(stream), to.data() + done, wanted, &count, nullptr) == 0) failure = GetLastError();
  }
  is_reading = false;
  // A broken pipe is one whose writer has finished, and a message may be longer than what was asked for.
  if (failure == ERROR_SUCCESS || failure == ERROR_BROKEN_PIPE || failure == ERROR_MORE_DATA ||
      stop.stop_requested())
    return done;
  SetLastError(failure);
  fail("{}", last_system_error());
}

bool write_unbuffered(std::FILE* stream, std::span<const std::byte> bytes) {
  for (DWORD count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
    const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kMaxTransferBytes));
    if (WriteFile(handle_of(stream), bytes.data(), wanted, &count, nullptr) == 0) return false;
  }
  return true;
}

std::optional<std::int64_t> unread_bytes(std::FILE* stream) {
  HANDLE file = handle_of(stream);
  LARGE_INTEGER size{};
  LARGE_INTEGER position{};
  if (GetFileType(file) != FILE_TYPE_DISK || GetFileSizeEx(file, &size) == 0 ||
      SetFilePointerEx(file, {}, &position, FILE_CURRENT) == 0)
    return std::nullopt;
  return size.QuadPart - position.QuadPart;
}

}  // namespace impasto
