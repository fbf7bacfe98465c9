// Images in the pixel formats of games and video libraries, and their conversion to and from tensors.
#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "impasto/device.h"

namespace impasto {

struct Size {
  std::int64_t width = 0;
  std::int64_t height = 0;

  bool operator==(const Size&) const = default;
};

/// The channels of a pixel format, and how they are divided among planes.
enum class Layout : std::uint8_t {
  // These layouts are packed: all channels are interleaved in one plane.
  Grey,
  GreyAlpha,
  Rg,
  Rgb,
  Rgba,
  Bgra,
  // These layouts are planar: each channel has its own plane, except in `YuvPairs`.
  RgbPlanes,
  Yuv,
  Yuva,
  YuvPairs,  ///< Semi-planar YUV, as in NV12 and P010: a plane of Y and a plane of interleaved U and V.
  // In these layouts a pixel is one uint32, with red in the lowest bits.
  Rgb10A2,    ///< Three colours of 10 bits, and alpha of 2.
  R11G11B10,  ///< Unsigned floats of 11, 11 and 10 bits.
};

/// The matrix coefficients that convert between YUV and RGB.
enum class Matrix : std::uint8_t { Bt601, Bt709, Bt2020 };

/// The chroma sample location: where a chroma sample lies among the pixels that share it.
enum class Siting : std::uint8_t { Left, Centre, TopLeft };

/// Describes how pixels are stored.
struct PixelFormat {
  Layout layout = Layout::Rgb;
  /// The sample type: uint8, uint16, float16 or float32, or uint32 for the layouts that need it. Floats have
  /// white at 1, and cannot be YUV or limited range.
  DataType type = DataType::UInt8;
  /// The number of significant bits in a uint16 sample, such as 10, or 0 for all. They are the low bits,
  /// except in `YuvPairs`, where they are the high bits.
  int bits = 0;
  bool linear = false;  ///< Whether the values are linear light rather than sRGB or a similar gamma encoding.
  /// Whether the values are limited range, as in most video: at 8 bits, black is 16 and white is 235.
  bool limited = false;
  bool opaque = false;  ///< Whether alpha is ignored on input and written as fully opaque, which is faster.

  Matrix matrix = Matrix::Bt709;
  Size chroma{2, 2};  ///< The chroma subsampling factors, each 1, 2 or 4. The default is 4:2:0.
  Siting siting = Siting::Left;

  /// Whether the colours are multiplied by alpha, as renderers give them. Otherwise alpha is straight.
  bool premultiplied = false;

  /// `nv12` and `p010` return those formats with BT.709 coefficients and limited range.
  static PixelFormat nv12() { return {.layout = Layout::YuvPairs, .limited = true}; }
  static PixelFormat p010() { return {Layout::YuvPairs, DataType::UInt16, 10, false, true}; }

  /// Returns the shape [rows, columns, samples] of each plane of an image of this size. Throws if the format
  /// or the size is invalid.
  std::vector<Shape> planes(Size size) const;
  bool operator==(const PixelFormat&) const = default;
};

/// The kind of memory that `Plane::data` refers to.
enum class Memory : std::uint8_t {
  Host,
  Device,       ///< A pointer into the memory of the device that runs the work.
  CudaArray,    ///< A `cudaArray_t`, which may be 2D, 3D or layered.
  OpenGl,       ///< The value of `GlTexture::handle`.
  VulkanImage,  ///< A pointer to a `VulkanImage`, which must live until the work is done.
};

struct Plane {
  void* data = nullptr;
  std::size_t pitch = 0;  ///< The bytes from one row to the next, or 0 if the rows are tightly packed.
  /// The bytes from one slice to the next, or 0 if the slices are tightly packed.
  std::size_t slice_pitch = 0;
};

/// A non-owning view of an image. Do not touch its pixels until the work that uses them is done.
struct Texture {
  PixelFormat format;
  Size size;  ///< The size as stored, before any rotation.
  std::array<Plane, 4> planes;
  Memory memory = Memory::Host;
  int slices = 1;  ///< The number of layers of an array texture, or the depth of a 3D texture.

  /// `bottom_up` and `quarter_turns` give the orientation, so that a network sees the image upright. The
  /// image is first flipped vertically if `bottom_up` is set, which means that the first row is the bottom
  /// one, as in OpenGL. It is then rotated clockwise by `quarter_turns` times 90 degrees.
  bool bottom_up = false;
  int quarter_turns = 0;

  /// Returns a view of a tensor of shape [height, width, channels], whose 1 to 4 channels are grey, grey and
  /// alpha, RGB or RGBA.
  static Texture of(const Tensor& frame);
  Size upright_size() const { return quarter_turns % 2 == 0 ? size : Size{size.height, size.width}; }
};

/// Registers an OpenGL texture with a CUDA device. Registering is slow, so keep this object for as long as
/// the texture's storage lives. The OpenGL context must be current whenever this object is created, used or
/// destroyed.
class GlTexture {
 public:
  /// `target` is GL_TEXTURE_2D, GL_TEXTURE_2D_ARRAY or GL_TEXTURE_3D. The texture must have 1, 2 or 4
  /// channels.
  GlTexture(const Device& device, unsigned name, unsigned target);

  void* handle() const { return resource_.get(); }

 private:
  std::shared_ptr<void> resource_;
};

/// Reads a colour lookup table (LUT) from a .cube file. A 3D LUT with the domain 0..1 is a float32 tensor of
/// shape [blue, green, red, 3]. docs/pictures.md describes the other forms.
Tensor read_lut(const std::filesystem::path& file);

/// Describes how a `Converter`'s tensor holds images. By default they are upright and NCHW, with white at 1.
struct ConversionOptions {
  /// Whether the tensor is NHWC rather than NCHW.
  bool channels_last = false;
  /// The tensor's channels in order: letters from "rgba", or "y" for the mean of r, g and b. By default
  /// `to_tensor` uses a texture's own channels, with red first. By default `to_textures` replicates one
  /// channel to all of RGBA, writes two as (r, g, 0, 1), and writes three as (r, g, b, 1).
  std::string channels;
  /// Whether several images are concatenated along the channel axis rather than the batch axis.
  bool stack_channels = false;
  /// Whether the tensor holds linear light (true) or sRGB (false). By default no transfer function is
  /// applied.
  std::optional<bool> linear;
  /// Both directions compute `value * scale + bias` for each of r, g, b and a. `to_tensor` does so after the
  /// colour conversion and resizing, and `to_textures` before them.
  std::array<double, 4> scale{1, 1, 1, 1};
  std::array<double, 4> bias{0, 0, 0, 0};

  // These members apply to `to_tensor`.
  DataType type = DataType::Float32;
  /// The size of the tensor's images, to which each texture is resized. The default is the first texture's
  /// upright size.
  std::optional<Size> size;

  // These members apply to `to_textures`, which resizes each image to its texture's size.
  std::int64_t first_image = 0;    ///< The batch index of the first image to read.
  std::int64_t first_channel = 0;  ///< The index of the first channel to read, counted from 0.
  /// A colour lookup table, as `read_lut` returns it. It applies after `scale` and `bias`.
  std::optional<Tensor> lut;
};

/// Converts between textures and device tensors. The work is queued on the device, so the calls return at
/// once. Each slice of each texture is one image. Use a converter from one thread at a time.
class Converter {
 public:
  explicit Converter(Queue queue, ConversionOptions options = {});
  Converter(Converter&& other) noexcept;
  Converter& operator=(Converter&& other) noexcept;
  ~Converter();

  /// Converts textures to one tensor. The textures are in use until the tensor's `writer` fence is done.
  DeviceTensor to_tensor(std::span<const Texture> textures);
  /// Writes the images of a 4D float tensor to textures.
  Fence to_textures(const DeviceTensor& tensor, std::span<const Texture> textures);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
