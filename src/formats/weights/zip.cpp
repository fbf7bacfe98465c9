#include "formats/weights/zip.h"

#include "formats/weights/byte_reader.h"

namespace impasto::weights {

// An archive under 4 GB can be read without its Zip64 records. Only their count of files can overflow, so the
// central directory is read to its end instead.
std::map<std::string_view, std::string_view> stored_files(std::string_view archive) {
  const std::size_t end_record = archive.rfind("PK\5\6");
  const auto directory_offset = ByteReader(archive).skip(end_record).skip(16).take<std::uint32_t>();
  ByteReader directory = ByteReader(archive).skip(directory_offset);
  std::map<std::string_view, std::string_view> files;
  while (directory.take(4) == "PK\1\2") {
    const auto method = directory.skip(6).take<std::uint16_t>();
    const auto size = directory.skip(8).take<std::uint32_t>();
    const auto name_size = directory.skip(4).take<std::uint16_t>();
    const auto extra_size = directory.take<std::uint16_t>();
    const auto comment_size = directory.take<std::uint16_t>();
    ByteReader local = ByteReader(archive).skip(directory.skip(8).take<std::uint32_t>());
    const std::string_view name = directory.take(name_size);
    directory.skip(extra_size + comment_size);
    if (method != 0) continue;
    const auto local_name_size = local.skip(26).take<std::uint16_t>();
    const auto local_extra_size = local.take<std::uint16_t>();
    files[name] = local.skip(local_name_size + local_extra_size).take(size);
  }
  return files;
}

}  // namespace impasto::weights
