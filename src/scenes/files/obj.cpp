// Reads and writes Wavefront OBJ. A vertex's colour follows its position, in sRGB, as in most tools.
#include <fmt/format.h>

#include "scenes/files/formats.h"

namespace impasto::scenes {

Mesh parse_obj(std::string_view text) {
  Mesh mesh;
  std::vector<double> numbers;
  while (!text.empty()) {
    std::string_view line = take_line(text);
    const std::string_view kind = take_word(line);
    if (kind != "v" && kind != "f") continue;
    numbers.clear();
    for (std::string_view word; !(word = take_word(line)).empty() && word[0] != '#';) {
      if (word == "\\") {
        line = take_line(text);
      } else {
        numbers.push_back(to_number(word.substr(0, word.find('/'))));
      }
    }
    if (numbers.size() < 3) fail("a vertex or a face has only {} numbers", numbers.size());
    if (kind == "f") {
      for (double& corner : numbers) corner += corner < 0 ? static_cast<double>(mesh.positions.size()) : -1;
      add_polygon(mesh, numbers);
      continue;
    }
    const auto level = [&](int i) { return to_linear(to_float(numbers[i])); };
    mesh.positions.push_back(from_glm({numbers[0], numbers[1], numbers[2]}));
    if (numbers.size() >= 6) mesh.colours.push_back({level(3), level(4), level(5)});
  }
  if (mesh.positions.empty()) fail("it has no vertices");
  if (mesh.colours.size() != mesh.positions.size()) mesh.colours.clear();
  return mesh;
}

std::string format_obj(const Mesh& mesh) {
  std::string text = "# Impasto\n";
  const auto out = std::back_inserter(text);
  for (std::size_t i = 0; i < mesh.positions.size(); ++i) {
    fmt::format_to(out, "v {} {} {}", mesh.positions[i][0], mesh.positions[i][1], mesh.positions[i][2]);
    for (int channel = 0; channel < 3 && !mesh.colours.empty(); ++channel)
      fmt::format_to(out, " {:.3f}", to_srgb(mesh.colours[i][channel]));
    text += '\n';
  }
  for (const auto& [x, y, z] : mesh.normals) fmt::format_to(out, "vn {:.4f} {:.4f} {:.4f}\n", x, y, z);
  const auto face = fmt::runtime(mesh.normals.empty() ? "f {0} {1} {2}\n" : "f {0}//{0} {1}//{1} {2}//{2}\n");
  for (const auto& [a, b, c] : mesh.triangles) fmt::format_to(out, face, a + 1, b + 1, c + 1);
  return text;
}

}  // namespace impasto::scenes
