// Reads Open Sound Control 1.0.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace impasto::viewer {

/// Sets one control, such as "/hue". OSC and presets both consist of these.
struct Message {
  std::string address;
  std::vector<double> numbers;
};

/// Returns the messages of a packet, in order. A bundle's time is ignored, and true and false become 1 and 0.
/// Throws if the packet is malformed, or has an argument that is no number.
std::vector<Message> parse_osc(std::string_view packet);

}  // namespace impasto::viewer
