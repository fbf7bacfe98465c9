#include "canvas.h"

namespace impasto {
namespace {

class Conversion : public testing::Test {
 protected:
  Tensor read(std::span<const Texture> textures, const ConversionOptions& options = {}) const {
    return queue_.read(Converter(queue_, options).to_tensor(textures));
  }
  std::vector<double> values(const Canvas& canvas, const ConversionOptions& options = {}) const {
    return doubles_of(read(canvas.one(), options));
  }
  void write(const Tensor& tensor, std::span<const Texture> textures,
             const ConversionOptions& options = {}) const {
    Converter(queue_, options).to_textures(queue_.upload(tensor), textures).wait();
  }
  /// Converts a tensor of one pixel to a float RGBA texture, and returns that pixel.
  std::vector<double> written(const std::vector<float>& channels,
                              const ConversionOptions& options = {}) const {
    const Canvas canvas({Layout::Rgba, DataType::Float32}, {1, 1});
    write(Tensor::floats({1, std::ssize(channels), 1, 1}, channels), canvas.one(), options);
    return canvas.at(0, 0);
  }

 private:
  Queue queue_{Device()};
};

TEST_F(Conversion, EveryCodeOfTheBitFieldsIsExact) {
  constexpr int kFiniteCodes = 31 * 64;
  const auto small_float = [](int code) {
    return code < 64 ? std::ldexp(code, -20) : std::ldexp(64 + code % 64, code / 64 - 21);
  };
  for (const Layout layout : {Layout::Rgb10A2, Layout::R11G11B10}) {
    Canvas from({layout, DataType::UInt32}, {kFiniteCodes, 1});
    std::vector<double> expected;
    for (int x = 0; x < kFiniteCodes; ++x) {
      const int other = kFiniteCodes - 1 - x;
      if (layout == Layout::Rgb10A2) {
        from.set(x, 0,
                 {x % 1024 + std::ldexp(other % 1024, 10) + std::ldexp(x >> 1, 20) + std::ldexp(x % 4, 30)});
        expected.insert(expected.end(),
                        {x % 1024 / 1023.0, other % 1024 / 1023.0, (x >> 1) / 1023.0, x % 4 / 3.0});
      } else {
        // 64512 is the largest value that is written.
        const int red = std::min(x, kFiniteCodes - 2);
        const int green = std::min(other, kFiniteCodes - 2);
        from.set(x, 0, {red + std::ldexp(green, 11) + std::ldexp(x >> 1, 22)});
        expected.insert(expected.end(), {small_float(red), small_float(green), small_float(x & ~1)});
      }
    }
    const Tensor tensor = read(from.one(), {.channels_last = true});
    const std::vector<double> values = doubles_of(tensor);
    ASSERT_EQ(values.size(), expected.size());
    for (std::size_t i = 0; i < values.size(); ++i)
      ASSERT_NEAR(values[i], expected[i], 1e-6 * expected[i]) << i;
    const Canvas to({layout, DataType::UInt32}, {kFiniteCodes, 1});
    write(tensor, to.one(), {.channels_last = true});
    for (int x = 0; x < kFiniteCodes; ++x) ASSERT_EQ(to.at(x, 0), from.at(x, 0)) << x;
  }
}

TEST_F(Conversion, BitFieldsAreClamped) {
  const Tensor wild = Tensor::floats({1, 3, 1, 1}, {-1, 1e9, 1});
  const Canvas codes({Layout::Rgb10A2, DataType::UInt32}, {1, 1});
  write(wild, codes.one());
  EXPECT_EQ(codes.at(0, 0)[0], 0xFFFFFC00);
  const Canvas floats({Layout::R11G11B10, DataType::UInt32}, {1, 1});
  write(wild, floats.one());
  EXPECT_THAT(values(floats), near({0, 64512, 1}, 0.01));
}

TEST_F(Conversion, EveryPackedFormatRoundTrips) {
  const std::vector<double> rgba{1, 0.2, 0, 0.6};
  for (const auto& [type, white] : {std::pair(DataType::UInt8, 255.0),
                                    {DataType::UInt16, 65535},
                                    {DataType::Float16, 1},
                                    {DataType::Float32, 1}}) {
    for (const auto& [layout, order] : {std::pair(Layout::Grey, std::vector{0}),
                                        {Layout::GreyAlpha, {0, 1}},
                                        {Layout::Rg, {0, 1}},
                                        {Layout::Rgb, {0, 1, 2}},
                                        {Layout::Rgba, {0, 1, 2, 3}},
                                        {Layout::Bgra, {2, 1, 0, 3}}}) {
      SCOPED_TRACE(testing::Message() << name_of(type) << " in layout " << static_cast<int>(layout));
      std::vector<double> stored;
      for (const int channel : order) stored.push_back(std::round(rgba[channel] * white * 1000) / 1000);
      Canvas from({layout, type}, {5, 3});
      from.set(4, 2, stored);
      const ConversionOptions options{.channels_last = true,
                                      .channels = layout == Layout::GreyAlpha ? "ya" : ""};
      const Tensor tensor = read(from.one(), options);
      ASSERT_EQ(tensor.shape(), (Shape{1, 3, 5, std::ssize(order)}));
      const std::vector<double> all = doubles_of(tensor);
      EXPECT_THAT(std::vector(all.end() - std::ssize(order), all.end()),
                  near({rgba.begin(), rgba.begin() + std::ssize(order)}));

      const Canvas to({layout, type}, {5, 3});
      write(tensor, to.one(), options);
      EXPECT_THAT(to.at(4, 2), near(stored));
      EXPECT_THAT(to.at(5, 0)[0], 0) << "the gap after a row";
    }
  }
}

TEST_F(Conversion, RedInEachMatrixAndRange) {
  struct Case {
    Matrix matrix;
    bool limited;
    double y, u, v;
  };
  for (const Case& red : {Case{Matrix::Bt601, true, 81, 90, 240},
                          {Matrix::Bt709, true, 63, 102, 240},
                          {Matrix::Bt2020, true, 74, 97, 240},
                          {Matrix::Bt601, false, 76, 85, 255}}) {
    PixelFormat format = PixelFormat::nv12();
    format.matrix = red.matrix;
    format.limited = red.limited;
    const Canvas canvas(format, {3, 3});
    write(Tensor::floats({1, 3, 1, 1}, {1, 0, 0}), canvas.one());
    EXPECT_THAT(canvas.at(2, 2), near({red.y}));
    EXPECT_THAT(canvas.at(1, 1, 1), near({red.u, red.v}));
    EXPECT_THAT(values(canvas, {.size = Size{1, 1}}), near({1, 0, 0}, 0.006));
  }
}

TEST_F(Conversion, P010IsMsbAligned) {
  const Canvas canvas(PixelFormat::p010(), {2, 2});
  write(Tensor::floats({1, 3, 1, 1}, {1, 0, 0}), canvas.one());
  EXPECT_THAT(canvas.at(0, 0), near({250 << 6}));
  EXPECT_THAT(canvas.at(0, 0, 1), near({409 << 6, 960 << 6}));
  EXPECT_THAT(values(canvas, {.size = Size{1, 1}}), near({1, 0, 0}, 0.002));
}

TEST_F(Conversion, ChannelsAreChosenScaledAndFilledIn) {
  Canvas rgb({Layout::Rgb}, {1, 1});
  rgb.fill({255, 51, 0});
  EXPECT_THAT(values(rgb, {.channels = "bga"}), near({0, 0.2, 1}));
  EXPECT_THAT(values(rgb, {.channels = "y"}), near({0.4}));
  EXPECT_THAT(values(rgb, {.channels = "rgba", .scale = {2, 3, 4, 5}, .bias = {-1, 0, 1, 2}}),
              near({1, 0.6, 1, 7}));
  EXPECT_THAT(values(Canvas({Layout::Rg}, {1, 1}).fill({51, 102}), {.channels = "rgba"}),
              near({0.2, 0.4, 0, 1}));
  EXPECT_EQ(read(rgb.one(), {.type = DataType::Float16}).type(), DataType::Float16);

  EXPECT_THAT(written({0.5}), near({0.5, 0.5, 0.5, 0.5}));
  EXPECT_THAT(written({0.5, 0.25}), near({0.5, 0.25, 0, 1}));
  EXPECT_THAT(written({1, 2, 3}, {.scale = {2, 2, 2, 2}, .bias = {1, 0, 0, 0}}), near({3, 4, 6, 1}));
  EXPECT_THAT(written({1, 2, 3, 4, 5, 6}, {.first_channel = 1}), near({2, 3, 4, 5}));
  EXPECT_THAT(written({1, 2}, {.channels = "ab"}), near({0, 0, 2, 1}));
}

TEST_F(Conversion, SlicesAndTexturesBecomeABatchOrChannels) {
  Canvas array({Layout::Rg, DataType::Float32}, {1, 1}, 2);
  Canvas single({Layout::Rg, DataType::Float16}, {4, 4});
  array.set(0, 0, {1, 2});
  array.set(0, 1, {3, 4});
  single.fill({5, 6});
  const std::array textures{array.texture, single.texture};
  for (const bool stacks : {false, true}) {
    const Tensor tensor = read(textures, {.stack_channels = stacks});
    EXPECT_EQ(tensor.shape(), (stacks ? Shape{1, 6, 1, 1} : Shape{3, 2, 1, 1}));
    EXPECT_THAT(doubles_of(tensor), near({1, 2, 3, 4, 5, 6}));
    const Canvas back(array.texture.format, {2, 1}, 3);
    write(tensor, back.one(), {.stack_channels = stacks});
    EXPECT_THAT(back.at(1, 2), near({5, 6}));
  }
  write(read(textures), single.one(), {.first_image = 1});
  EXPECT_THAT(single.at(3, 3), near({3, 4}));
}

TEST_F(Conversion, FlipsAndRotates) {
  Canvas canvas({Layout::Grey, DataType::Float32}, {3, 2});
  for (int i = 0; i < 6; ++i) canvas.set(i % 3, i / 3, {i + 1.0});
  canvas.texture.quarter_turns = 1;
  EXPECT_THAT(values(canvas), near({4, 1, 5, 2, 6, 3}));
  canvas.texture.bottom_up = true;
  EXPECT_THAT(values(canvas), near({1, 4, 2, 5, 3, 6}));
  for (const int turns : {0, 1, 2, 3}) {
    Canvas back(canvas.texture.format, {3, 2});
    back.texture.quarter_turns = canvas.texture.quarter_turns = turns;
    back.texture.bottom_up = true;
    write(read(canvas.one()), back.one());
    EXPECT_THAT(back.at(2, 0), near({3}));
  }
  canvas.texture.quarter_turns = 0;
  EXPECT_THAT(values(canvas), near({4, 5, 6, 1, 2, 3}));
}

TEST_F(Conversion, TheSrgbTransferFunctionIsExact) {
  Canvas codes({Layout::Grey}, {256, 1});
  std::vector<double> light;
  for (int code = 0; code < 256; ++code) {
    codes.set(code, 0, {1.0 * code});
    light.push_back(code <= 10 ? code / 255.0 / 12.92 : std::pow((code / 255.0 + 0.055) / 1.055, 2.4));
  }
  const Tensor tensor = read(codes.one(), {.linear = true});
  EXPECT_THAT(doubles_of(tensor), near(light, 2e-6));
  const Canvas back({Layout::Grey}, {256, 1});
  write(tensor, back.one(), {.linear = true});
  for (int code = 0; code < 256; ++code) ASSERT_EQ(back.at(code, 0)[0], code);
}

TEST_F(Conversion, ALutComesAfterScaleAndBias) {
  std::vector<float> swap;
  for (int corner = 0; corner < 8; ++corner) {
    for (const int bit : {2, 1, 0}) swap.push_back(static_cast<float>(corner >> bit & 1));
  }
  EXPECT_THAT(written({0.1, 0.2, 0.9}, {.scale = {2, 2, 2, 1}, .lut = Tensor::floats({2, 2, 2, 3}, swap)}),
              near({1, 0.4, 0.2, 1}));
}

TEST_F(Conversion, InvalidArgumentsGiveClearErrors) {
  const Canvas good({Layout::Rgb}, {4, 4});
  const auto refusal = [&](const auto& change) {
    Texture texture = good;
    change(texture);
    return refusal_of([&] { read({&texture, 1}); });
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal([](Texture& t) { t.planes[0].pitch = 11; }), HasSubstr("a row takes 12"));
  EXPECT_THAT(refusal([](Texture& t) { t.format.layout = Layout::Yuv; }), HasSubstr("plane 1"));
  EXPECT_THAT(refusal([](Texture& t) { t.format.bits = 10; }), HasSubstr("cannot have 10 bits"));
  EXPECT_THAT(refusal([](Texture& t) { t.size.width = 0; }), HasSubstr("cannot be 0x4"));
  EXPECT_THAT(refusal_of([&] { read({}); }), HasSubstr("no texture"));
  EXPECT_THAT(refusal_of([&] { values(good, {.channels = "rx"}); }), HasSubstr("some of r, g, b"));
  EXPECT_THAT(refusal_of([&] { written({1, 2}, {.channels = "rgb"}); }), HasSubstr("does not hold"));
  EXPECT_THAT(refusal_of([&] { GlTexture(Device("cpu"), 1, 0); }), HasSubstr("need that GPU"));
}

}  // namespace
}  // namespace impasto
