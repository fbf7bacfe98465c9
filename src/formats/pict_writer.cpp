#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "formats/pict.h"

namespace impasto {
namespace {

constexpr int kCodes = 256;

/// Returns levels that are evenly spaced under the mu-law, and so are densest near zero, where most weights
/// are.
std::array<float, kCodes> make_codebook(const NamedTensors& weights) {
  float low = 0;
  float high = std::numeric_limits<float>::min();
  for (const auto& [name, tensor] : weights) {
    const auto [smallest, largest] = std::ranges::minmax(tensor.values<float>());
    low = std::min(low, smallest);
    high = std::max(high, largest);
  }
  const double unit = std::max(-low, high) / (kCodes - 1.0);
  const auto compressed = [&](double weight) {
    return std::copysign(std::log1p(std::abs(weight) / unit), weight);
  };
  std::array<float, kCodes> book{};
  for (int code = 0; code < kCodes; ++code) {
    const double centre = std::lerp(compressed(low), compressed(high), (code + 0.5) / kCodes);
    book[code] = static_cast<float>(std::copysign(unit * std::expm1(std::abs(centre)), centre));
  }
  return book;
}

char nearest_code(const std::array<float, kCodes>& book, float weight) {
  const auto above = std::lower_bound(book.begin() + 1, book.end() - 1, weight);
  return static_cast<char>(above - book.begin() - (weight - above[-1] < *above - weight ? 1 : 0));
}

void append_block(std::string& file, std::string_view block) {
  for (const int shift : {24, 16, 8, 0}) file += static_cast<char>(block.size() >> shift);
  file += block;
}

}  // namespace

std::string write_pict(const Graph& generator) {
  const auto is_foreign = [](const auto& entry) {
    return !entry.first.starts_with("generator/") || entry.second.type() != DataType::Float32 ||
           entry.second.count() == 0;
  };
  if (std::ranges::any_of(generator.constants, is_foreign) ||
      generator.constants.size() != blank_generator(1).constants.size())
    fail("a .pict file holds only its own kind of pix2pix generator; end the name in .onnx");

  const std::array book = make_codebook(generator.constants);
  nlohmann::json list;
  std::string codes;
  for (const auto& [name, tensor] : generator.constants) {
    const Shape& shape = tensor.shape();
    const std::span weights = tensor.values<float>();
    const bool is_kernel = shape.size() == 4;
    list.push_back(
        {{"name", name}, {"shape", is_kernel ? Shape{shape[2], shape[3], shape[1], shape[0]} : shape}});
    // The loop transposes from [b, a, tap] to [tap, a, b].
    const auto [bs, as, taps] = is_kernel ? std::array{shape[0], shape[1], shape[2] * shape[3]}
                                          : std::array<std::int64_t, 3>{tensor.count(), 1, 1};
    for (std::int64_t i = 0; i < tensor.count(); ++i)
      codes += nearest_code(book, weights[(i % bs * as + i / bs % as) * taps + i / bs / as]);
  }
  list.front()["metadata"] = generator.metadata;
  std::string file;
  append_block(file, list.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
  append_block(file, {reinterpret_cast<const char*>(book.data()), sizeof(book)});
  append_block(file, codes);
  return file;
}

}  // namespace impasto
