// The decoders and encoders of the rows in codecs.cpp. Each pair is in the file of its format's name.
#pragma once

#include "media/pictures/codec.h"

namespace impasto {

Picture decode_avif(std::string_view file, const Selection& selection);
Picture decode_bmp(std::string_view file, const Selection& selection);
Picture decode_exr(std::string_view file, const Selection& selection);
Picture decode_gif(std::string_view file, const Selection& selection);
Picture decode_heic(std::string_view file, const Selection& selection);
Picture decode_jpeg(std::string_view file, const Selection& selection);
Picture decode_png(std::string_view file, const Selection& selection);
Picture decode_tiff(std::string_view file, const Selection& selection);
Picture decode_webp(std::string_view file, const Selection& selection);

void encode_avif(Picture& picture, std::optional<int> quality, std::FILE* file);
void encode_bmp(Picture& picture, std::optional<int> quality, std::FILE* file);
void encode_exr(Picture& picture, std::optional<int> quality, std::FILE* file);
void encode_jpeg(Picture& picture, std::optional<int> quality, std::FILE* file);
void encode_png(Picture& picture, std::optional<int> quality, std::FILE* file);
void encode_tiff(Picture& picture, std::optional<int> quality, std::FILE* file);
void encode_webp(Picture& picture, std::optional<int> quality, std::FILE* file);

}  // namespace impasto
