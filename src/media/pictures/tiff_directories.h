// Walks the image file directories (IFDs) of a classic TIFF file. EXIF data has the same structure.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace impasto {

struct TiffEntry {
  std::uint32_t tag = 0;
  std::uint32_t type = 0;
  std::uint32_t count = 0;
  std::string_view value;  ///< The bytes in the file's order.
};

/// What is malformed or lies outside the file counts as absent, as does all of a BigTIFF file.
class TiffDirectories {
 public:
  static constexpr std::size_t kHeaderBytes = 8;

  explicit TiffDirectories(std::string_view file);

  bool is_big_endian() const { return file_.starts_with("MM"); }
  /// Returns the entries of the first directory that EXIF shares with TIFF, such as the artist.
  std::vector<TiffEntry> descriptive_texts() const;
  /// These two return 0 if there is no such directory.
  std::uint32_t exif_offset() const;
  std::uint32_t gps_offset() const;
  std::vector<TiffEntry> entries_at(std::uint64_t offset) const;

 private:
  std::string_view bytes_at(std::uint64_t offset, std::uint64_t count) const;
  std::uint32_t number(std::string_view bytes) const;
  std::uint32_t pointer(std::uint32_t tag) const;

  std::string_view file_;
  std::vector<TiffEntry> first_;
};

}  // namespace impasto
