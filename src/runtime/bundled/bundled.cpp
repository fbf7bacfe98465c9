// This file has its own folder so that the unity build keeps it a separate object, which the linker can drop.
#include "impasto/bundled.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "base/embed.h"
#include "base/fail.h"
#include "base/text.h"

IMPASTO_EMBED(kFlowers, IMPASTO_MODELS "/flowers.onnx");
IMPASTO_EMBED(kGlass, IMPASTO_MODELS "/glass.onnx");
IMPASTO_EMBED(kPaint, IMPASTO_MODELS "/paint.onnx");
IMPASTO_EMBED(kUpscaler, IMPASTO_MODELS "/upscale2x.onnx");
IMPASTO_EMBED(kWoodcut, IMPASTO_MODELS "/woodcut.onnx");

namespace impasto {
namespace {

struct Bundled {
  std::string_view name;
  const std::byte* begin;
  const std::byte* end;
};

constexpr Bundled kBundled[] = {{"flowers", kFlowersBegin, kFlowersEnd},
                                {"glass", kGlassBegin, kGlassEnd},
                                {"paint", kPaintBegin, kPaintEnd},
                                {"upscale2x", kUpscalerBegin, kUpscalerEnd},
                                {"woodcut", kWoodcutBegin, kWoodcutEnd}};

}  // namespace

std::vector<std::string_view> bundled_model_names() {
  std::vector<std::string_view> names;
  std::ranges::transform(kBundled, std::back_inserter(names), &Bundled::name);
  return names;
}

std::span<const std::byte> bundled_model(const std::string& name) {
  std::error_code unreadable;
  const auto* found = std::ranges::find(kBundled, name, &Bundled::name);
  if (found != std::end(kBundled) && !std::filesystem::is_regular_file(utf8_path(name), unreadable))
    return {found->begin, found->end};
  if (name.find_first_of("./\\") == std::string::npos &&
      !std::filesystem::exists(utf8_path(name), unreadable))
    fail("there is no model file '{}'; the bundled models are {}", name,
         fmt::to_string(fmt::join(bundled_model_names(), ", ")));
  return {};
}

Model load_model(const std::string& name) {
  const std::span<const std::byte> bytes = bundled_model(name);
  return bytes.empty() ? Model::load(utf8_path(name)) : Model::from_bytes(bytes);
}

}  // namespace impasto
