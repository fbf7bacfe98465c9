// Software prefetching. A task that loads, computes and stores in turn leaves either the memory or the FMA
// units idle, so the compute loops prefetch the upcoming data at an even pace.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace impasto::cpu {

class Prefetcher {
 public:
  /// A pitched region of memory.
  struct Area {
    const std::byte* first = nullptr;
    std::int64_t bytes = 0;  ///< The bytes per row.
    std::int64_t stride = 0;
    std::int64_t rows = 0;
  };

  /// Prefetches into L2, advancing by at most one cache line per call.
  struct Cursor {
    const std::byte* next = nullptr;
    std::int64_t step = 0;

    void prefetch() {
      __builtin_prefetch(next, 0, 2);
      next += step;
    }
  };

  static constexpr std::int64_t kLineBytes = 64;

  /// Appends an area to prefetch. Prefetching is only a hint, so an area is dropped if the list is full.
  void add(const Area& area) {
    if (area.rows <= 0 || area.bytes <= 0 || count_ == areas_.size()) return;
    areas_[count_++] = area;
    bytes_ += area.rows * area.bytes;
  }

  /// Sets the pace so that all areas are fetched shortly before this many scalar multiply-adds are done.
  void spread_over(double multiply_adds) {
    pace_ = static_cast<float>(1.25 * static_cast<double>(bytes_) / multiply_adds);
  }

  /// Returns a cursor for a loop of `calls` prefetches that are `multiply_adds` apart. Once all areas are
  /// fetched, the cursor stays at `idle`.
  Cursor take(std::int64_t calls, int multiply_adds, const void* idle) {
    if (current_ == count_) return {static_cast<const std::byte*>(idle)};
    Area& area = areas_[current_];
    const auto step = static_cast<std::int64_t>(pace_ * static_cast<float>(multiply_adds)) + 1;
    const Cursor cursor{area.first + taken_, std::min(step, kLineBytes)};
    taken_ += calls * cursor.step;
    if (taken_ >= area.bytes) {
      taken_ = 0;
      area.first += area.stride;
      if (--area.rows == 0) ++current_;
    }
    return cursor;
  }

 private:
  std::array<Area, 8> areas_;
  std::size_t count_ = 0;
  std::size_t current_ = 0;
  std::int64_t bytes_ = 0;
  std::int64_t taken_ = 0;  ///< The bytes of the current row that cursors have taken.
  float pace_ = 0;          ///< The bytes to prefetch per multiply-add.
};

}  // namespace impasto::cpu
