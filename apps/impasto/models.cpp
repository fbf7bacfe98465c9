#include "models.h"

#include <algorithm>
#include <filesystem>
#include <span>

#include "impasto/error.h"

// The assembler takes in a file of megabytes at once, where the compiler would parse it for a minute.
#define IMPASTO_EMBED(name, file)                                                             \
  asm(".pushsection .rodata\n" #name "Begin: .incbin \"" IMPASTO_MODELS "/" file "\"\n" #name \
      "End:\n.popsection");                                                                   \
  extern "C" [[gnu::visibility("hidden")]] const std::byte name##Begin[];                     \
  extern "C" [[gnu::visibility("hidden")]] const std::byte name##End[]

IMPASTO_EMBED(kFlowers, "flowers.pict");
IMPASTO_EMBED(kPaint, "paint.pict");
IMPASTO_EMBED(kUpscaler, "upscale2x.onnx");

namespace impasto::cli {
namespace {

struct Bundled {
  std::span<const std::byte> bytes() const { return {begin, end}; }

  std::string_view name;
  const std::byte* begin;
  const std::byte* end;
  bool takes_edges = false;
};

constexpr Bundled kBundled[] = {{"flowers", kFlowersBegin, kFlowersEnd, true},
                                {"paint", kPaintBegin, kPaintEnd, true},
                                {"upscale2x", kUpscalerBegin, kUpscalerEnd}};

/// Null for a file. Refuses a bare word that is neither.
const Bundled* find_bundled(const std::string& name) {
  std::error_code unreadable;
  if (const auto* found = std::ranges::find(kBundled, name, &Bundled::name); found != std::end(kBundled))
    return std::filesystem::is_regular_file(name, unreadable) ? nullptr : found;
  if (name.find_first_of("./") == std::string::npos && !std::filesystem::exists(name, unreadable))
    throw Error("there is no model file '" + name + "'; the bundled models are flowers, paint and upscale2x");
  return nullptr;
}

}  // namespace

Model load_model(const std::string& name) {
  const Bundled* bundled = find_bundled(name);
  return bundled != nullptr ? Model::from_bytes(bundled->bytes()) : Model::load(name);
}

ModelInfo inspect_model(const std::string& name) {
  return find_bundled(name) != nullptr ? load_model(name).info() : Model::inspect(name);
}

bool paints_from_edges(const std::string& name) {
  const Bundled* bundled = find_bundled(name);
  return bundled != nullptr && bundled->takes_edges;
}

EffectSettings usual_settings(const std::string& name) {
  return paints_from_edges(name) ? EffectSettings{.edge_threshold = 0.15, .edge_intensity = 1}
                                 : EffectSettings();
}

void save_model(const std::string& name, const std::filesystem::path& file, const FrameOptions& options) {
  const Bundled* bundled = find_bundled(name);
  bundled != nullptr ? convert_model(bundled->bytes(), file, options) : convert_model(name, file, options);
}

}  // namespace impasto::cli
