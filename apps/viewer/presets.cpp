#include "presets.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "impasto/error.h"
#include "platform/files.h"

namespace impasto::viewer {
namespace {

using Json = nlohmann::json;
using Presets = std::map<std::string, std::vector<std::pair<std::string, std::vector<double>>>>;

constexpr int kPresetsVersion = 1;

Presets read_presets(const std::filesystem::path& path) try {
  constexpr std::uint64_t kMaxBytes = 1 << 20;
  if (!std::filesystem::exists(path)) return {};
  InputFile file(path);
  if (file.size() > kMaxBytes) throw Error(fmt::format("{} is too large for presets", path.string()));
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  const Json json = Json::parse(text);
  if (json.at("version").get<int>() > kPresetsVersion)
    throw Error(fmt::format("{} needs a newer Impasto", path.string()));
  return json.at("presets").get<Presets>();
} catch (const Json::exception& error) {
  throw Error(fmt::format("cannot read {} as presets: {}", path.string(), error.what()));
}

}  // namespace

std::vector<Message> load_preset(const std::filesystem::path& file, int number) {
  std::vector<Message> messages;
  for (Presets presets = read_presets(file); const auto& [address, numbers] : presets[std::to_string(number)])
    messages.push_back({address, numbers});
  if (messages.empty()) throw Error(fmt::format("{} has no preset {}", file.string(), number));
  return messages;
}

void save_preset(const std::filesystem::path& file, int number, const std::vector<Message>& messages) {
  Presets presets = read_presets(file);
  auto& preset = presets[std::to_string(number)] = {};
  for (const auto& [address, numbers] : messages) preset.emplace_back(address, numbers);
  const std::string text = Json{{"version", kPresetsVersion}, {"presets", presets}}.dump(1) + '\n';
  AtomicFile output(file);
  output.write(std::as_bytes(std::span(text)));
  output.commit();
}

}  // namespace impasto::viewer
