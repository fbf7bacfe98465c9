// Decodes and encodes OpenEXR with its own library.
#include <ImfChannelList.h>
#include <ImfFrameBuffer.h>
#include <ImfInputPart.h>
#include <ImfMultiPartInputFile.h>
#include <ImfOutputFile.h>
#include <ImfStandardAttributes.h>
#include <ImfStdIO.h>
#include <ImfVersion.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <ranges>

#include "base/text.h"
#include "media/pictures/codecs.h"
#include "media/pictures/colour_tags.h"
#include "media/pictures/samples.h"

namespace impasto {
namespace exr {
namespace {

/// The channels of one part whose names have the same prefix.
struct Layer {
  int part = 0;
  std::map<std::string, std::string> channels;  ///< The full names, by their last component in lower case.
};
using Layers = std::map<std::string, Layer>;

Layers list_layers(const Imf::MultiPartInputFile& file) {
  Layers layers;
  for (int part = 0; part < file.parts(); ++part) {
    const Imf::Header& header = file.header(part);
    for (auto channel = header.channels().begin(); channel != header.channels().end(); ++channel) {
      const std::string name = channel.name();
      const std::size_t dot = name.rfind('.');
      const std::string prefix = dot != std::string::npos       ? name.substr(0, dot)
                                 : part > 0 && header.hasName() ? header.name()
                                                                : "";
      Layer& layer = layers.try_emplace(prefix, Layer{part}).first->second;
      if (layer.part == part) layer.channels[lower_case(name.substr(dot + 1))] = name;
    }
  }
  return layers;
}

/// Returns the layer's channels in the order of a picture, or none if they make no picture.
std::vector<std::string> picture_channels(const Layer& layer) {
  using Names = std::vector<std::string>;
  const auto has = [&](const std::string& name) { return layer.channels.contains(name); };
  if (has("ry")) fail("it stores luminance and chroma; save it as RGB");
  for (Names names : {Names{"r", "g", "b"}, {"red", "green", "blue"}, {"x", "y", "z"}, {"y"}}) {
    if (!std::ranges::all_of(names, has)) continue;
    if (has("a") || has("alpha")) names.emplace_back(has("a") ? "a" : "alpha");
    for (std::string& name : names) name = layer.channels.at(name);
    return names;
  }
  return layer.channels.size() == 1 ? Names{layer.channels.begin()->second} : Names();
}

/// Finds a layer by its name or by the end of it, in any letter case. A single channel counts as a layer too.
Layer find_layer(const Layers& layers, const std::string& wanted) {
  const auto matching = [&](const std::string& name) {
    std::vector<Layer> found;
    for (const auto& [prefix, layer] : layers) {
      if (prefix == name) return std::vector{layer};
      if (!name.empty() && lower_case("." + prefix).ends_with("." + lower_case(name))) found.push_back(layer);
    }
    return found;
  };
  std::vector<Layer> found = matching(wanted);
  if (wanted.empty() && (found.empty() || (layers.size() > 1 && picture_channels(found[0]).size() < 3))) {
    for (const char* usual : {"combined", "beauty", "rgba", "color"}) {
      if (!matching(usual).empty()) found = matching(usual);
    }
    if (layers.size() == 1) found = {layers.begin()->second};
  }
  for (const auto& [prefix, layer] : layers) {
    for (const auto& [key, name] : layer.channels) {
      if (found.empty() && name == wanted) found.push_back({layer.part, {{key, name}}});
    }
  }
  if (found.size() == 1 && !picture_channels(found[0]).empty()) return found[0];
  fail("{}; name one of {::?} after a colon, as in FILE.exr:LAYER",
       wanted.empty() ? "it has no main layer"
                      : fmt::format("it has no single layer {:?} that is a picture", wanted),
       std::vector<std::string>(std::views::keys(layers).begin(), std::views::keys(layers).end()));
}

/// Points a frame buffer at pixels that cover `window`.
Imf::FrameBuffer frame_buffer(const Tensor& pixels, const std::vector<std::string>& channels,
                              const Imath::Box2i& window) {
  const std::size_t size = size_of(pixels.type());
  Imf::FrameBuffer buffer;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    buffer.insert(channels[i],
                  Imf::Slice::Make(size == 2 ? Imf::HALF : Imf::FLOAT, &pixels.bytes()[i * size], window,
                                   channels.size() * size, pixels.bytes().size() / pixels.shape()[0]));
  }
  return buffer;
}

/// The data window has the pixels, and the display window is the picture. It is black where the two differ.
Tensor read_pixels(Imf::InputPart& part, const std::vector<std::string>& channels, Picture& picture) {
  const Imf::Header& header = part.header();
  const bool is_half = std::ranges::all_of(
      channels, [&](const std::string& name) { return header.channels()[name].type == Imf::HALF; });
  const auto allocate = [&](const Imath::Box2i& box) {
    return allocate_pixels(is_half ? DataType::Float16 : DataType::Float32,
                           std::int64_t{box.max.y} - box.min.y + 1, std::int64_t{box.max.x} - box.min.x + 1,
                           std::ssize(channels));
  };
  const Imath::Box2i data = header.dataWindow();
  const Imath::Box2i display = header.displayWindow();
  Tensor stored = allocate(data);
  part.setFrameBuffer(frame_buffer(stored, channels, data));
  part.readPixels(data.min.y, data.max.y);
  if (data == display) return stored;

  if (!display.intersects(data.min) || !display.intersects(data.max))
    leave_out(picture, "the pixels outside the display window");
  Tensor shown = allocate(display);
  const std::size_t pixel_bytes = channels.size() * size_of(stored.type());
  const std::int64_t left = std::max(data.min.x, display.min.x);
  const std::int64_t columns = std::min(data.max.x, display.max.x) - left + 1;
  for (std::int64_t y = std::max(data.min.y, display.min.y);
       columns > 0 && y <= std::min(data.max.y, display.max.y); ++y) {
    std::copy_n(
        &stored.bytes()[((y - data.min.y) * stored.shape()[1] + left - data.min.x) * pixel_bytes],
        columns * pixel_bytes,
        &shown.bytes()[((y - display.min.y) * shown.shape()[1] + left - display.min.x) * pixel_bytes]);
  }
  return shown;
}

/// Returns whether an attribute describes how the pixels are stored, so that another file has its own.
bool is_structural(std::string_view name) {
  constexpr std::string_view kNames[] = {"channels",
                                         "chunkCount",
                                         "compression",
                                         "dataWindow",
                                         "displayWindow",
                                         "dwaCompressionLevel",
                                         "lineOrder",
                                         "multiView",
                                         "name",
                                         "originalDataWindow",
                                         "pixelAspectRatio",
                                         "preview",
                                         "screenWindowCenter",
                                         "screenWindowWidth",
                                         "tiles",
                                         "type",
                                         "version",
                                         "view",
                                         "xDensity"};
  return std::ranges::count(kNames, name) > 0;
}

void read_attributes(const Imf::Header& header, Picture& picture) {
  if (const double aspect = header.pixelAspectRatio();
      Imf::hasXDensity(header) && Imf::xDensity(header) > 0) {
    picture.resolution = {Imf::xDensity(header), Imf::xDensity(header) * aspect};
  } else if (aspect != 1) {
    picture.resolution = {1000, 1000 * aspect, /*has_unit=*/false};
  }
  if (Imf::hasChromaticities(header)) {
    const Imf::Chromaticities& stated = Imf::chromaticities(header);
    const auto point = [](const Imath::V2f& xy) { return Chromaticity{xy.x, xy.y}; };
    const Chromaticities gamut{point(stated.white), point(stated.red), point(stated.green),
                               point(stated.blue)};
    if (const auto chunk = chrm_chunk(gamut); chunk && gamut != kSrgbGamut)
      picture.png_chunks["cHRM"] = *chunk;
  }
  for (auto entry = header.begin(); entry != header.end(); ++entry) {
    if (is_structural(entry.name())) continue;
    if (const auto* text = dynamic_cast<const Imf::StringAttribute*>(&entry.attribute())) {
      add_text(picture, {entry.name(), text->value()});
    } else if (Imf::Attribute::knownType(entry.attribute().typeName())) {
      Imf::StdOSStream value;
      entry.attribute().writeValueTo(value, Imf::EXR_VERSION);
      picture.exr_attributes[entry.name()] = std::string(entry.attribute().typeName()) + '\0' + value.str();
    } else {
      leave_out(picture, fmt::format("the OpenEXR attribute {:?}", entry.name()));
    }
  }
}

void add_attributes(Picture& picture, Imf::Header& header) {
  leave_out_tags(picture);
  if (!picture.icc_profile.empty()) leave_out(picture, "the ICC profile");
  if (const std::optional<Resolution>& resolution = picture.resolution) {
    header.pixelAspectRatio() = static_cast<float>(resolution->y / resolution->x);
    if (resolution->has_unit) Imf::addXDensity(header, static_cast<float>(resolution->x));
  }
  if (const std::optional<ColourTags> tags = read_colour_tags(picture.png_chunks);
      tags && tags->gamut != kSrgbGamut) {
    const auto point = [](Chromaticity xy) {
      return Imath::V2f(static_cast<float>(xy.x), static_cast<float>(xy.y));
    };
    const auto& [white, red, green, blue] = tags->gamut;
    Imf::addChromaticities(header, {point(red), point(green), point(blue), point(white)});
  }
  for (const auto& [name, stored] : picture.exr_attributes) {
    const std::unique_ptr<Imf::Attribute> attribute(Imf::Attribute::newAttribute(stored.c_str()));
    Imf::StdISStream value;
    value.str(stored.substr(stored.find('\0') + 1));
    attribute->readValueFrom(value, static_cast<int>(value.str().size()), Imf::EXR_VERSION);
    header.insert(name, *attribute);
  }
  for (const PictureText& text : picture.texts) {
    if (text.keyword.empty() || is_structural(text.keyword) || header.find(text.keyword) != header.end()) {
      leave_out(picture, fmt::format("the text {:?}", text.keyword));
    } else {
      header.insert(text.keyword, Imf::StringAttribute(text.text));
    }
  }
}

Picture decode(std::string_view bytes, const std::string& wanted) {
  Imf::StdISStream stream;
  stream.str(std::string(bytes));
  Imf::MultiPartInputFile file(stream);
  const Layers layers = list_layers(file);
  const Layer layer = find_layer(layers, wanted);
  const std::vector<std::string> channels = picture_channels(layer);
  if (!file.partComplete(layer.part)) throw Error(kTruncatedMessage);
  Imf::InputPart part(file, layer.part);
  Picture picture;
  picture.pixels = read_pixels(part, channels, picture);
  read_attributes(part.header(), picture);
  if (layers.size() > 1 || channels.size() < layer.channels.size())
    leave_out(picture, "the file's other layers");
  return picture;
}

std::string encode(Picture& picture) {
  const Tensor& pixels = picture.pixels;
  using Names = std::vector<std::string>;
  Names channels = colour_channels(pixels) == 3 ? Names{"R", "G", "B"} : Names{"Y"};
  if (has_alpha_channel(pixels)) channels.emplace_back("A");
  Imf::Header header(static_cast<int>(pixels.shape()[1]), static_cast<int>(pixels.shape()[0]));
  header.compression() = Imf::ZIP_COMPRESSION;
  for (const std::string& name : channels)
    header.channels().insert(name, Imf::Channel(pixels.type() == DataType::Float16 ? Imf::HALF : Imf::FLOAT));
  add_attributes(picture, header);
  Imf::StdOSStream stream;
  {
    Imf::OutputFile file(stream, header);  // Its destructor writes the table of offsets.
    file.setFrameBuffer(frame_buffer(pixels, channels, header.dataWindow()));
    file.writePixels(static_cast<int>(pixels.shape()[0]));
  }
  return stream.str();
}

}  // namespace
}  // namespace exr

Picture decode_exr(std::string_view file, const Selection& selection) try {
  return exr::decode(file, selection.layer);
} catch (const Iex::BaseExc& error) {
  const std::string_view message = error.what();
  throw Error(message.find("end of file") != std::string_view::npos ? kTruncatedMessage : error.what());
}

void encode_exr(Picture& picture, std::optional<int> /*quality*/, std::FILE* file) try {
  const std::string bytes = exr::encode(picture);
  // A failure sets the stream's error flag, which is checked later.
  std::fwrite(bytes.data(), 1, bytes.size(), file);
} catch (const Iex::BaseExc& error) {
  throw Error(error.what());
}

}  // namespace impasto
