#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "impasto/side_files.h"
#include "platform/files.h"
#include "scenes/files/formats.h"

namespace impasto::scenes {

std::string_view take_word(std::string_view& text) {
  const auto is_space = [](char letter) { return static_cast<unsigned char>(letter) <= ' '; };
  const auto first = std::find_if_not(text.begin(), text.end(), is_space);
  const std::string_view word(first, std::find_if(first, text.end(), is_space));
  text = {word.end(), text.end()};
  return word;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

double to_number(std::string_view word) {
  constexpr std::size_t kMaxQuoteLength = 20;
  if (word.empty()) fail("it is cut off, or a line lacks a number");
  if (word.starts_with('+')) word.remove_prefix(1);
  double number = 0;
  const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || rest != word.data() + word.size())
    fail("{:?} is not a number", word.substr(0, kMaxQuoteLength));
  return number;
}

void add_polygon(Mesh& mesh, std::span<const double> corners) {
  const auto corner = [&](std::size_t i) {
    return static_cast<std::uint32_t>(
        check_range("a face's vertex", corners[i], 0, std::numeric_limits<int>::max()));
  };
  for (std::size_t i = 2; i < corners.size(); ++i)
    mesh.triangles.push_back({corner(0), corner(i - 1), corner(i)});
}

}  // namespace impasto::scenes

namespace impasto {
namespace {

std::string ending_of(const std::filesystem::path& file) { return lower_case(utf8(file.extension())); }

/// Returns the file's bytes, without a byte order mark.
std::string content_of_mesh(const std::filesystem::path& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  InputFile input(file);
  if (!has_mesh_ending(file))
    fail("the name of a mesh ends in .glb, .gltf, .obj or .ply, unlike {}", utf8(file));
  std::string bytes(input.size(), ' ');
  input.read(0, std::as_writable_bytes(std::span(bytes)));
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  return bytes;
}

}  // namespace

std::vector<std::filesystem::path> side_files_of_mesh(const std::filesystem::path& file) {
  if (ending_of(file) != ".gltf" && ending_of(file) != ".glb") return {};
  const std::string content = content_of_mesh(file);
  try {
    return scenes::gltf_side_files(content, file.parent_path());
  } catch (const Error& error) {
    fail("cannot read {}: {}", utf8(file), error.what());
  }
}

bool has_mesh_ending(const std::filesystem::path& file) {
  return std::ranges::count(std::array{".glb", ".gltf", ".obj", ".ply"}, ending_of(file)) > 0;
}

Mesh read_mesh(const std::filesystem::path& file, std::string_view animation) {
  using namespace scenes;
  const std::string content = content_of_mesh(file);
  try {
    Mesh mesh = ending_of(file) == ".ply"   ? parse_ply(content)
                : ending_of(file) == ".obj" ? parse_obj(content)
                                            : parse_gltf(content, file.parent_path(), animation);
    check_mesh(mesh);
    if (!animation.empty() && !mesh.skin) fail("it has no animations");
    return mesh;
  } catch (const Error& error) {
    fail("cannot read {}: {}", utf8(file), error.what());
  }
}

void check_mesh_output(const std::filesystem::path& file) {
  if (!has_mesh_ending(file))
    fail("the name of a mesh ends in .glb, .gltf, .obj or .ply, unlike {}", utf8(file));
  const AtomicFile trial(file);
}

void write_mesh(const std::filesystem::path& file, const Mesh& mesh) {
  using namespace scenes;
  check_mesh_output(file);
  check_mesh(mesh);
  if (!std::ranges::all_of(mesh.positions, is_finite, to_glm)) fail("a position of the mesh is not finite");
  const std::string ending = ending_of(file);
  const std::string bytes = ending == ".ply"   ? format_ply(mesh)
                            : ending == ".obj" ? format_obj(mesh)
                                               : format_gltf(mesh, ending == ".glb");
  AtomicFile output(file);
  output.write(std::as_bytes(std::span(bytes)));
  output.commit();
}

}  // namespace impasto
