#include "platform/file_system.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "platform/windows/win32.h"

namespace impasto {
namespace {

/// A redirected file may have no name that we can open, so this one, which no file can have, stands for it.
constexpr const wchar_t* kStandardInput = L"<standard input>";

namespace fs = std::filesystem;

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

OwnedHandle create_file(const fs::path& path, DWORD access, DWORD disposition, DWORD flags = 0) {
  return own_handle(CreateFileW(path.c_str(), access, kShareAll, nullptr, disposition, flags, nullptr));
}

/// Opens a file or a folder only to ask about it. A pipe is left alone, since opening it would connect to it.
OwnedHandle open_for_queries(const fs::path& path, DWORD flags = 0) {
  if (is_pipe(path)) return own_handle(nullptr);
  return create_file(path, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags);
}

/// Sets whether the file is deleted when its handle closes, which happens however the process ends.
bool set_delete_pending(HANDLE file, bool is_pending) {
  FILE_DISPOSITION_INFO disposition{static_cast<BOOLEAN>(is_pending)};
  return SetFileInformationByHandle(file, FileDispositionInfo, &disposition, sizeof(disposition)) != 0;
}

/// Gives a new file the access control list of the one that it replaces, if that has one.
void copy_access_list(const fs::path& from, const fs::path& to) {
  DWORD bytes = 0;
  GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &bytes);
  std::vector<std::byte> descriptor(bytes);
  if (bytes > 0 &&
      GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), bytes, &bytes))
    SetFileSecurityW(to.c_str(), DACL_SECURITY_INFORMATION, descriptor.data());
}

}  // namespace

std::FILE* open_stream(OwnedHandle handle, const char* mode) {
  if (!handle) return nullptr;
  const int descriptor = _open_osfhandle(reinterpret_cast<std::intptr_t>(handle.release()), _O_BINARY);
  return descriptor < 0 ? nullptr : _fdopen(descriptor, mode);
}

fs::path final_path(HANDLE file) {
  std::wstring name(GetFinalPathNameByHandleW(file, nullptr, 0, 0), L'\0');
  const DWORD length = GetFinalPathNameByHandleW(file, name.data(), static_cast<DWORD>(name.size()), 0);
  name.resize(length < name.size() ? length : 0);
  // The name comes as \\?\C:\file or \\?\UNC\server\share\file, which not every std::filesystem can parse.
  if (name.starts_with(LR"(\\?\UNC\)")) return name.erase(2, 6);
  return name.erase(0, 4);
}

std::string last_system_error() {
  const DWORD code = GetLastError();
  std::array<wchar_t, 512> message{};
  FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
                 nullptr, code, 0, message.data(), message.size(), nullptr);
  std::string text = utf8(message.data());
  text.erase(text.find_last_not_of(". ") + 1);
  return text.empty() ? fmt::format("error {}", code) : text;
}

FileHandle open_file(const fs::path& path, OpenMode mode) {
  if (mode == OpenMode::Create)
    return {open_stream(create_file(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW), "w+b"), std::fclose};
  const bool reads = mode == OpenMode::Read;
  return {open_stream(create_file(path, reads ? GENERIC_READ : GENERIC_WRITE, OPEN_EXISTING),
                      reads ? "rb" : "wb"),
          std::fclose};
}

// NTFS journals its folders in order, so only files need a flush.
bool flush_to_disk(const fs::path& path) {
  if (std::error_code missing; fs::is_directory(path, missing)) return true;
  const OwnedHandle file = create_file(path, GENERIC_WRITE, OPEN_EXISTING);
  return file && FlushFileBuffers(file.get()) != 0;
}

// Windows has no unnamed files, but one whose deletion is pending cannot be opened, and vanishes likewise.
FileHandle open_unnamed(const fs::path& folder) {
  const fs::path name = folder / fmt::format(".impasto-{:08x}", std::random_device{}());
  OwnedHandle file = create_file(name, GENERIC_READ | GENERIC_WRITE | DELETE, CREATE_NEW);
  if (file && !set_delete_pending(file.get(), true)) {
    file.reset();
    DeleteFileW(name.c_str());
  }
  return {open_stream(std::move(file), "w+b"), std::fclose};
}

bool link_unnamed(std::FILE* file, const fs::path& name) {
  if (!set_delete_pending(handle_of(file), false)) return false;
  const std::wstring target = fs::absolute(name).native();
  std::vector<std::byte> bytes(sizeof(FILE_RENAME_INFO) + target.size() * sizeof(wchar_t));
  auto& rename = *reinterpret_cast<FILE_RENAME_INFO*>(bytes.data());
  rename.FileNameLength = static_cast<DWORD>(target.size() * sizeof(wchar_t));
  std::memcpy(&bytes[offsetof(FILE_RENAME_INFO, FileName)], target.data(), rename.FileNameLength);
  if (SetFileInformationByHandle(handle_of(file), FileRenameInfo, &rename, static_cast<DWORD>(bytes.size())))
    return true;
  const DWORD cause = GetLastError();
  set_delete_pending(handle_of(file), true);
  SetLastError(cause);
  return false;
}

bool replace_file(const fs::path& from, const fs::path& to) {
  // A virus scanner or an indexer opens a new file for a moment, and no open file can be moved or replaced.
  constexpr DWORD kLongestWaitMs = 512;
  copy_access_list(to, from);
  for (DWORD wait = 1; MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING) == 0; wait *= 2) {
    const bool may_be_open =
        GetLastError() == ERROR_SHARING_VIOLATION || GetLastError() == ERROR_ACCESS_DENIED;
    if (!may_be_open || wait > kLongestWaitMs) return false;
    Sleep(wait);
  }
  return true;
}

bool is_writable(const fs::path& path) {
  return create_file(path, GENERIC_WRITE | DELETE, OPEN_EXISTING) != nullptr;
}

// Nobody can open the new file until `replace_file`, which copies the access control list.
void set_permissions(std::FILE* /*file*/, fs::perms /*permissions*/) {}

std::int64_t read_at(std::FILE* file, std::uint64_t offset, std::span<std::byte> to) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  const auto wanted = static_cast<DWORD>(std::min(to.size(), kMaxTransferBytes));
  if (ReadFile(handle_of(file), to.data(), wanted, &count, &position) != 0) return count;
  return GetLastError() == ERROR_HANDLE_EOF ? 0 : -1;
}

std::int64_t seek(std::FILE* file, std::int64_t offset, int origin) {
  return _fseeki64(file, offset, origin) == 0 ? _ftelli64(file) : -1;
}

std::optional<FileId> file_id(const fs::path& path) {
  const OwnedHandle opened = open_for_queries(path);
  HANDLE file = path.native() == kStandardInput ? handle_of(stdin) : opened.get();
  BY_HANDLE_FILE_INFORMATION information{};
  if (file == nullptr || GetFileInformationByHandle(file, &information) == 0) return std::nullopt;
  const std::uint64_t index = std::uint64_t{information.nFileIndexHigh} << 32 | information.nFileIndexLow;
  // Some network and virtual drives number no files. The resolved path then tells them apart.
  const bool is_numbered = index != 0 && index != UINT64_MAX;
  return FileId{information.dwVolumeSerialNumber, is_numbered ? index : fs::hash_value(final_path(file))};
}

bool is_link(const fs::path& path) {
  const OwnedHandle file = open_for_queries(path, FILE_FLAG_OPEN_REPARSE_POINT);
  FILE_ATTRIBUTE_TAG_INFO information{};
  // Other reparse points, such as OneDrive's placeholders, stand for themselves.
  return file &&
         GetFileInformationByHandleEx(file.get(), FileAttributeTagInfo, &information, sizeof(information)) !=
             0 &&
         (information.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
         IsReparseTagNameSurrogate(information.ReparseTag) != 0;
}

bool is_pipe(const fs::path& path) {
  constexpr std::wstring_view kPipes = LR"(\\.\pipe\)";
  return _wcsnicmp(fs::path(path).make_preferred().c_str(), kPipes.data(), kPipes.size()) == 0;
}

fs::path resolved(const fs::path& path) {
  if (const OwnedHandle file = open_for_queries(path)) {
    if (fs::path name = final_path(file.get()); !name.empty()) return name;
  }
  std::error_code error;
  const fs::path full = fs::absolute(path, error);
  if (error) return path;
  return full.has_relative_path() ? resolved(full.parent_path()) / full.filename() : full;
}

fs::path cache_folder() {
  const wchar_t* folder = _wgetenv(L"LOCALAPPDATA");
  return folder != nullptr ? folder : L"";
}

fs::path standard_input_path() {
  return GetFileType(handle_of(stdin)) == FILE_TYPE_DISK ? kStandardInput : fs::path();
}

}  // namespace impasto
