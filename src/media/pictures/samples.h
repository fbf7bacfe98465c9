// Operations on a picture's pixels, which are [height, width, channels] of uint8 or uint16.
#pragma once

#include <cstdint>

#include "impasto/tensor.h"

namespace impasto {

/// Calls `action` with a zero of the samples' C++ type, so that a generic lambda can deduce the type.
template <class Action>
void with_sample_type(const Tensor& pixels, const Action& action) {
  pixels.type() == DataType::UInt8 ? action(std::uint8_t{}) : action(std::uint16_t{});
}

inline bool has_alpha_channel(const Tensor& pixels) { return pixels.shape()[2] % 2 == 0; }
inline std::int64_t colour_channels(const Tensor& pixels) { return pixels.shape()[2] >= 3 ? 3 : 1; }

/// Throws if the pixels of all frames together exceed the limit.
void check_pixel_count(std::int64_t height, std::int64_t width, std::int64_t frames = 1);
/// Allocates zeroed pixels for a decoder, after `check_pixel_count`.
Tensor allocate_pixels(DataType type, std::int64_t height, std::int64_t width, std::int64_t channels);

/// Returns the first `count` rows, which a decoder recovered from a truncated file. Throws if there are none.
Tensor top_rows(const Tensor& pixels, std::int64_t count);

/// Rotates and flips pixels that are stored in the given EXIF orientation, so that they are upright.
Tensor apply_orientation(const Tensor& pixels, int orientation);

/// Returns these channels of pixels of any type.
Tensor select_channels(const Tensor& pixels, const std::vector<int>& channels);

/// Multiplies the colours of pixels of any type by their alpha, or divides them by it.
void premultiply(Tensor& pixels);
void unpremultiply(Tensor& pixels);

/// Composites pixels over white and removes their alpha channel. Pixels without alpha are unchanged.
Tensor flatten_over_white(const Tensor& pixels);

/// Converts row `y` to 8-bit samples with `channels` channels, dropping alpha or replicating grey as needed.
void convert_row_to_8_bits(const Tensor& pixels, std::int64_t y, int channels, std::uint8_t* row);

}  // namespace impasto
