// Decodes GIF with giflib.
#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "media/pictures/bytes.h"
#include "media/pictures/canvas.h"
#include "media/pictures/codecs.h"
#include "media/pictures/samples.h"

namespace impasto {
namespace {

class GifDecoder {
 public:
  explicit GifDecoder(std::string_view file) : input_{file} {
    const auto read = [](GifFileType* gif, GifByteType* to, int count) {
      const std::string_view bytes = static_cast<ByteCursor*>(gif->UserData)->take(count);
      std::ranges::copy(bytes, to);
      return static_cast<int>(bytes.size());
    };
    int error = 0;
    gif_.reset(DGifOpen(&input_, read, &error));
    if (!gif_) throw Error(input_.rest.empty() ? kTruncatedMessage : GifErrorString(error));
  }

  Picture decode(FrameSelection frames) && {
    Canvas canvas(gif_->SHeight, gif_->SWidth, 1);
    picture_.animation.plays = 1;
    try {
      for (std::int64_t count = 0; next_image();) {
        if (frames == FrameSelection::First && count == 1) {
          leave_out(picture_, kLaterFrames);
          break;
        }
        Canvas(gif_->SHeight, gif_->SWidth,
               ++count);  // This checks the limits, since no header counts the frames.
        canvas.draw(read_image());
      }
    } catch (const Error&) {
      if (!input_.rest.empty()) throw;
      picture_.is_cut_off = true;
    }
    std::move(canvas).finish(picture_, false);
    return std::move(picture_);
  }

 private:
  void check(int status) const {
    if (status != GIF_OK) fail("{}", gif_->Error != 0 ? GifErrorString(gif_->Error) : "it is damaged");
  }

  /// Reads the extensions before the next image, and returns whether there is one. Some files lack the
  /// trailer.
  bool next_image() {
    control_ = {.TransparentColor = NO_TRANSPARENT_COLOR};
    for (GifRecordType type{}; !input_.rest.empty();) {
      check(DGifGetRecordType(gif_.get(), &type));
      if (type != EXTENSION_RECORD_TYPE) return type == IMAGE_DESC_RECORD_TYPE;
      read_extension();
    }
    return false;
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    std::string content;
    for (check(DGifGetExtension(gif_.get(), &code, &block)); block != nullptr;
         check(DGifGetExtensionNext(gif_.get(), &block)))
      content.append(block + 1, block + 1 + block[0]);
    if (code == GRAPHICS_EXT_FUNC_CODE) DGifExtensionToGCB(content.size(), unsigned_data(content), &control_);
    if (code == COMMENT_EXT_FUNC_CODE) add_text(picture_, {.text = content});
    if (code != APPLICATION_EXT_FUNC_CODE) return;
    ByteCursor application{content};
    if (application.skip("NETSCAPE2.0\1")) {
      const std::uint32_t repeats = application.take_little_endian(2);
      picture_.animation.plays = repeats == 0 ? 0 : repeats + 1;
    } else if (application.skip("ICCRGBG1012")) {
      picture_.icc_profile = bytes_of(application.rest);
    } else {
      leave_out(picture_, fmt::format("the GIF extension {:?}", application.take(8)));
    }
  }

  Subframe read_image() {
    check(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& image = gif_->Image;
    const ColorMapObject* palette = image.ColorMap != nullptr ? image.ColorMap : gif_->SColorMap;
    if (palette == nullptr) fail("it has no palette");
    Tensor pixels = allocate_pixels(DataType::UInt8, image.Height, image.Width, 4);
    std::vector<GifPixelType> indices(image.Width);
    // An interlaced image has four passes, each with its first row and its step.
    using Passes = std::vector<std::pair<int, int>>;
    for (const auto& [first, step] :
         image.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (std::int64_t y = first; y < image.Height; y += step) {
        check(DGifGetLine(gif_.get(), indices.data(), image.Width));
        std::uint8_t* to = &pixels.values<std::uint8_t>()[y * image.Width * 4];
        for (const int index : indices) {
          const GifColorType colour = index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
          const GifByteType alpha = index == control_.TransparentColor ? 0 : 255;
          to = std::ranges::copy(std::array{colour.Red, colour.Green, colour.Blue, alpha}, to).out;
        }
      }
    }
    return {.pixels = pixels,
            .left = image.Left,
            .top = image.Top,
            .blends = true,
            .disposal = control_.DisposalMode == DISPOSE_BACKGROUND ? Subframe::Disposal::Background
                        : control_.DisposalMode == DISPOSE_PREVIOUS ? Subframe::Disposal::Previous
                                                                    : Subframe::Disposal::None,
            // Browsers show a frame of under 2 hundredths of a second for 10, and files rely on that.
            .delay = {control_.DelayTime < 2 ? 10U : static_cast<std::uint32_t>(control_.DelayTime), 100}};
  }

  ByteCursor input_;
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif_{
      nullptr, [](GifFileType* gif) { DGifCloseFile(gif, nullptr); }};
  GraphicsControlBlock control_{};
  Picture picture_;
};

}  // namespace

Picture decode_gif(std::string_view file, const Selection& selection) {
  return GifDecoder(file).decode(selection.frames);
}

}  // namespace impasto
