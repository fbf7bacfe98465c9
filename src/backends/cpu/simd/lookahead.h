// A task that first waits for its inputs, then multiplies, then waits for its stores would leave either the
// memory or the multipliers idle. So the loops that multiply also prefetch what comes next, at an even pace.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace impasto::cpu {

class Lookahead {
 public:
  /// Rows of consecutive bytes.
  struct Area {
    const std::byte* first = nullptr;
    std::int64_t bytes = 0;  ///< In a row.
    std::int64_t stride = 0;
    std::int64_t rows = 0;
  };

  /// Prefetches for the second-level cache, a line at most with each call.
  struct Cursor {
    const std::byte* next = nullptr;
    std::int64_t step = 0;

    void prefetch() {
      __builtin_prefetch(next, 0, 2);
      next += step;
    }
  };

  static constexpr std::int64_t kLineBytes = 64;

  /// Areas are taken in this order. Being a hint, one may be dropped.
  void add(const Area& area) {
    if (area.rows <= 0 || area.bytes <= 0 || count_ == areas_.size()) return;
    areas_[count_++] = area;
    bytes_ += area.rows * area.bytes;
  }

  /// Sets the pace, such that all is fetched a little before this many multiplications of floats are done.
  void spread_over(double products) {
    pace_ = static_cast<float>(1.25 * static_cast<double>(bytes_) / products);
  }

  /// For a loop of `calls` prefetches, with `products` multiplications from each to the next. Once all is
  /// fetched, the cursor rests at `idle`.
  Cursor take(std::int64_t calls, int products, const void* idle) {
    if (current_ == count_) return {static_cast<const std::byte*>(idle)};
    Area& area = areas_[current_];
    const auto step = static_cast<std::int64_t>(pace_ * static_cast<float>(products)) + 1;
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
  std::int64_t taken_ = 0;  ///< Of the current row.
  float pace_ = 0;          ///< Bytes for each multiplication.
};

}  // namespace impasto::cpu
