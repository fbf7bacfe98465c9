// The parsers and writers of the mesh formats, which work on bytes in memory. The caller validates the mesh,
// and adds the file's name to errors.
#pragma once

#include <string>

#include "scenes/vectors.h"

namespace impasto::scenes {

Mesh parse_ply(std::string_view bytes);
std::string format_ply(const Mesh& mesh);

Mesh parse_obj(std::string_view text);
std::string format_obj(const Mesh& mesh);

/// Parses .gltf or .glb. External files are looked up in `folder`.
Mesh parse_gltf(std::string_view bytes, const std::filesystem::path& folder, std::string_view animation);
/// Returns the external buffers and textures that a glTF file refers to.
std::vector<std::filesystem::path> gltf_side_files(std::string_view bytes,
                                                   const std::filesystem::path& folder);
std::string format_gltf(const Mesh& mesh, bool is_binary);

/// These two remove a word or a line from the front of `text` and return it. The result is empty at the end
/// of the text.
std::string_view take_word(std::string_view& text);
std::string_view take_line(std::string_view& text);
double to_number(std::string_view word);

/// Adds a polygon as a triangle fan.
void add_polygon(Mesh& mesh, std::span<const double> corners);

}  // namespace impasto::scenes
