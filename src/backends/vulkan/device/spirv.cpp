#include "backends/vulkan/device/spirv.h"

namespace impasto::vulkan {
namespace {

constexpr std::size_t kHeaderWords = 5;
constexpr std::uint32_t kOpName = 5;
constexpr std::uint32_t kOpEntryPoint = 15;
constexpr std::uint32_t kOpExecutionMode = 16;
constexpr std::uint32_t kOpCapability = 17;
constexpr std::uint32_t kOpDecorate = 71;
constexpr std::uint32_t kSpecId = 1;

// An instruction's first word holds its number of words, and then its opcode.
constexpr std::uint32_t opcode_of(std::uint32_t word) { return word & 0xFFFF; }
constexpr std::uint32_t length_of(std::uint32_t word) { return word >> 16; }
constexpr std::uint32_t first_word(std::uint32_t opcode, std::uint32_t length) {
  return length << 16 | opcode;
}

}  // namespace

std::map<std::string_view, std::uint32_t> constant_ids_of(std::span<const std::uint32_t> words) {
  std::map<std::uint32_t, std::string_view> names;
  std::map<std::string_view, std::uint32_t> ids;
  for (std::size_t at = kHeaderWords; at < words.size(); at += length_of(words[at])) {
    if (opcode_of(words[at]) == kOpName) names[words[at + 1]] = reinterpret_cast<const char*>(&words[at + 2]);
    if (opcode_of(words[at]) == kOpDecorate && words[at + 2] == kSpecId)
      ids[names[words[at + 1]]] = words[at + 3];
  }
  return ids;
}

void add_fp16_control(std::vector<std::uint32_t>& words, FloatControl control) {
  auto entry = words.begin() + kHeaderWords;
  while (opcode_of(*entry) != kOpEntryPoint) entry += length_of(*entry);
  words.insert(entry + length_of(*entry), {first_word(kOpExecutionMode, 4), entry[2], control.mode, 16});
  words.insert(words.begin() + kHeaderWords, {first_word(kOpCapability, 2), control.capability});
}

}  // namespace impasto::vulkan
